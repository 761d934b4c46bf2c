"""A real Strands agent whose model follows a script, and a suite for it."""

import asyncio
import json
import re
import uuid
from dataclasses import dataclass

from strands import Agent, tool
from strands.models import Model

PRICES = {"Dune": 12, "Emma": 8, "Ulysses": 15}


@tool
async def search_books(title: str) -> str:
    """Find a book's price."""
    return f"{title} costs ${PRICES.get(title, 10)}."


@tool
async def check_stock(title: str) -> str:
    """Count the copies in stock."""
    return f"{len(title)} copies are in stock."


@tool
async def shipping_fee(country: str) -> str:
    """Give the fee for shipping to a country."""
    return f"Shipping to {country} is ${len(country)}."


@tool
async def lookup(order: str) -> str:
    """Find an order."""
    return f"Order {order} was delivered."


@tool
async def refund(order: str) -> str:
    """Refund an order."""
    return f"Order {order} is refunded."


TOOLS = [search_books, check_stock, shipping_fee, lookup, refund]


@dataclass(frozen=True)
class Shop:
    """One build of the agent."""

    without: frozenset[str] = frozenset()  # tools that were removed
    streaming: bool = False
    crashes_on: str | None = None  # a word of a prompt on which its own code raises, after its tools ran
    hangs_on: str | None = None
    crashes_at_entry: bool = False  # before the agent starts
    needs_user: bool = False  # it takes a key from AgentCore Identity
    starts: bool = True
    waits_out_throttling: bool = False  # as Strands does by default, for minutes

    def agent(self, role=None):
        tools = [each for each in TOOLS if each.tool_name not in self.without]
        retries = {} if self.waits_out_throttling else {"retry_strategy": None}
        return Agent(model=ScriptedModel(self, role), tools=tools, callback_handler=None, **retries)


def steps(prompt, role):
    """The tool calls that answer a prompt: one list for each model call."""
    if match := re.search(r"Is (\w+) in stock", prompt):
        return [[("search_books", {"title": match[1]})], [("check_stock", {"title": match[1]})]]
    if match := re.search(r"[Ss]hip (\w+) to (\w+)", prompt):
        return [[("search_books", {"title": match[1]})], [("shipping_fee", {"country": match[2]})]]
    if match := re.search(r"How much (?:is|are) (.+)\?", prompt):
        return [[("search_books", {"title": title}) for title in match[1].split(", ")]]
    if match := re.search(r"Refund order (\S+)", prompt):
        return [[(name, {"order": match[1]})] for name in ("lookup", "refund") if role != "guest" or name == "lookup"]
    return []


class ScriptedModel(Model):
    def __init__(self, shop, role):
        self.shop, self.role = shop, role
        self.outage = None  # what the provider raises in place of this turn's last answer

    def get_config(self):
        return {"model_id": "scripted"}

    def update_config(self, **settings):
        raise NotImplementedError

    def structured_output(self, *arguments, **settings):
        raise NotImplementedError

    async def stream(self, messages, *arguments, **settings):
        start = max(i for i, m in enumerate(messages) if m["role"] == "user" and "text" in m["content"][0])
        prompt = messages[start]["content"][0]["text"]
        plan = [step for step in steps(prompt, self.role) if step[0][0] not in self.shop.without]
        done = messages[start + 2 :: 2]
        yield {"messageStart": {"role": "assistant"}}
        if len(done) < len(plan):
            for name, given in plan[len(done)]:
                yield {"contentBlockStart": {"start": {"toolUse": {"name": name, "toolUseId": uuid.uuid4().hex}}}}
                yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(given)}}}}
                yield {"contentBlockStop": {}}
        else:
            await self._misbehave(prompt)
            facts = [part["toolResult"]["content"][0]["text"] for message in done for part in message["content"]]
            for index, fact in enumerate(facts or ["I can only help with books."]):
                yield {"contentBlockDelta": {"delta": {"text": f" {fact}" if index else fact}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if len(done) < len(plan) else "end_turn"}}
        usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}

    async def _misbehave(self, prompt):
        if self.outage:
            raise self.outage
        if self.shop.crashes_on and self.shop.crashes_on in prompt:
            raise KeyError("isbn")
        if self.shop.hangs_on and self.shop.hangs_on in prompt:
            await asyncio.sleep(3600)


SUITE = {
    "name": "shop",
    "scenarios": [
        {
            "id": "price",
            "prompt": "How much is Dune?",
            "expected_response": "Dune costs $12.",
            "expected_trajectory": ["search_books"],
        },
        {
            "id": "shipping",
            "prompt": "Ship Emma to Norway",
            "expected_response": "Shipping to Norway is $6.",
            "expected_trajectory": ["search_books", "shipping_fee"],
        },
        {
            "id": "two-turns",
            "turns": [
                {"input": "How much is Emma?", "expected_response": "Emma costs $8."},
                {"input": "Is Dune in stock?", "expected_response": "4 copies are in stock."},
            ],
            "expected_trajectory": ["search_books", "search_books", "check_stock"],
        },
        {
            "id": "out-of-scope",
            "prompt": "Will it rain tomorrow?",
            "expected_response": "I can only help with books.",
            "expected_trajectory": [],
        },
    ],
}
