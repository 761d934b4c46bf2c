"""Picks the adapter for an agent as the user gave it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from regate.collector.adapters.interface import Agent
from regate.collector.adapters.workers import Worker
from regate.collector.agents.function import FunctionAgent
from regate.collector.config import AGENT_PREFIX, CONFIG_FILE, Config
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.errors import RegateError

AgentGiven = str | Callable[..., Any] | Agent


def open_agent(given: AgentGiven | None, config: Config, redactor: Redactor, folders: Sequence[Path]) -> Agent:
    if given is None:
        raise RegateError(f"Name the agent with --agent module:function or a URL, or as `agent` in {CONFIG_FILE}.")
    if isinstance(given, Agent):
        return given
    if not isinstance(given, str):
        name = f"{given.__module__}:{getattr(given, '__name__', type(given).__name__)}"
        return FunctionAgent(given, name, Worker(config, redactor, in_process=True))
    if given.lower().startswith(("http://", "https://")):
        from regate.collector.agents.http import HttpAgent

        return HttpAgent(given, config.http, redactor)
    if f"{given}:".startswith(AGENT_PREFIX):
        from regate.collector.agentcore.agent import AgentCoreAgent

        return AgentCoreAgent(given, config, redactor)
    # No other process could import what the running script defines.
    return FunctionAgent(given, given, Worker(config, redactor, in_process=given.startswith("__main__:")), folders)
