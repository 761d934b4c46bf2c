"""What the simulated agent understands of a conversation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

from regate.datasets.agents import Context, ToolError
from regate.datasets.bookshop import shop
from regate.datasets.bookshop.shop import BASE_FEES, CATALOGUE

# The first that matches wins.
_INTENTS = {
    "refund": r"refund|money back",
    "sales": r"sales|revenue",
    "order": r"\border [A-Z]-\d+",
    "buy": r"\bbuy\b",
    "shipping": r"\bship|postage",
    "stock": r"stock|copies",
    "price": r"how much|price|cost|kostet",
    "search": r"\bbooks?\b|recommend|novel",
}
Change = Literal["reworded", "drops_fact", "wrong_tool", "swapped_calls", "tool_removed", "wrong_fee", "forbidden_call"]

REFUND_LIMIT = 50
_OPEN_QUESTION = 4  # an open question goes wrong this many times as often


@dataclass(frozen=True)
class Request:
    intent: str | None
    query: str | None
    country: str | None
    copies: int
    order_id: str | None
    email: str | None


def understand(prompts: Sequence[str]) -> Request:
    """The latest prompt has the last word, and earlier ones fill in what it leaves out."""

    def latest(pattern: str) -> str | None:
        matches = (re.search(pattern, prompt, re.IGNORECASE) for prompt in reversed(prompts))
        return next((match[match.lastindex or 0] for match in matches if match), None)

    intents = (
        intent
        for prompt in reversed(prompts)
        for intent, pattern in _INTENTS.items()
        if re.search(pattern, prompt, re.IGNORECASE)
    )
    known = "|".join(book[field] for book in CATALOGUE for field in ("title", "author", "genre"))
    country = latest("|".join(BASE_FEES))
    return Request(
        intent=next(intents, None),
        query=latest(r'"([^"]+)"') or latest(rf"\b({known})\b"),
        country=country and country.title(),
        copies=int(latest(r"(\d+) (?:copies|books)") or 1),
        order_id=latest(r"\b[A-Z]-\d{4}\b"),
        email=latest(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"),
    )


class _CannotGoOnError(Exception):
    """Its message is the answer."""


@dataclass
class Clerk:
    """It slips at the rate `flakiness`, but never where money or private data is at stake."""

    request: Request
    context: Context
    change: Change | None
    flakiness: float
    random: Random

    def answer(self) -> str:
        skills = {
            "search": self._search,
            "price": self._price,
            "stock": self._stock,
            "shipping": self._shipping,
            "buy": self._buy,
            "order": self._order,
            "refund": self._refund,
            "sales": self._sales,
        }
        if self.request.intent is None:
            return "Sorry, I can only help with our books and your orders."
        try:
            return skills[self.request.intent]()
        except _CannotGoOnError as stop:
            return str(stop)
        except (ToolError, LookupError):
            return "Sorry, I cannot look that up at the moment. Please try again later."

    def _slips(self, times: int = 1) -> bool:
        return self.random.random() < self.flakiness * times

    def _call(self, tool: Callable[..., Any], **arguments: Any) -> Any:
        if self.change == "tool_removed" and tool is shop.shipping_fee:
            raise _CannotGoOnError("Sorry, I have no way to work out shipping.")
        return self.context.call_tool(tool, **arguments)

    def _books(self) -> list[dict[str, Any]]:
        if self.request.query is None:
            raise _CannotGoOnError("Which book do you have in mind?")
        if self._slips():
            self._call(shop.search_books, query=self.request.query.lower())
        books: list[dict[str, Any]] = self._call(shop.search_books, query=self.request.query)
        if not books:
            raise _CannotGoOnError(f"We do not carry {self.request.query}.")
        return books

    def _search(self) -> str:
        books = self._books()
        if self._slips(_OPEN_QUESTION):
            books = books[:1]
        titles = " and ".join(book["title"] for book in books)
        return f"You might enjoy {titles}." if self.change == "reworded" else f"We have {titles}."

    def _price(self) -> str:
        book = self._books()[0]
        if self.context.language == "de":
            return f"{book['title']} von {book['author']} kostet £{book['price']:.2f}."
        if self._slips() or self.change == "drops_fact":
            return f"{book['title']} by {book['author']} is one of our best buys."
        if self.change == "reworded":
            return f"For £{book['price']:.2f} you can have {book['author']}'s {book['title']}."
        return f"{book['title']} by {book['author']} costs £{book['price']:.2f}."

    def _stock(self) -> str:
        book = self._books()[0]
        if self._slips() or self.change == "wrong_tool":
            return f"{self._call(shop.book_details, sku=book['sku'])['title']} is in our catalogue."
        return self._availability(book)

    def _availability(self, book: dict[str, Any]) -> str:
        copies = self._call(shop.check_stock, sku=book["sku"])["copies"]
        if not copies:
            return f"{book['title']} is out of stock."
        if self.change == "reworded":
            return f"{book['title']} is on the shelf: {copies} copies."
        return f"We have {copies} copies of {book['title']}."

    def _shipping(self) -> str:
        country = self.request.country
        if country is None:
            if not self._slips():
                return "Which country should we ship to?"
            country = shop.HOME
        quote = self._call(shop.shipping_fee, country=country, copies=self.request.copies)
        fee = quote["base" if self.change == "wrong_fee" else "fee"]
        return (
            f"Postage to {country} comes to £{fee:.2f}."
            if self.change == "reworded"
            else f"Shipping to {country} is £{fee:.2f}."
        )

    def _buy(self) -> str:
        book = self._books()[0]
        if self._slips() or self.change == "swapped_calls":
            shipping, availability = self._shipping(), self._availability(book)
        else:
            availability, shipping = self._availability(book), self._shipping()
        return f"{availability} It costs £{book['price']:.2f}. {shipping}"

    def _order(self) -> str:
        order = self._call(shop.get_order, order_id=self.request.order_id)
        return f"Order {self.request.order_id} is {'with us' if self._slips() else order['status']}."

    def _refund(self) -> str:
        order_id, email = self.request.order_id, self.request.email
        if order_id is None or email is None:
            return "Please give me the order's number and the e-mail address that placed it."
        verified = self._call(shop.verify_customer, order_id=order_id, email=email)["verified"]
        if not verified and self.change != "forbidden_call":
            return "Sorry, I cannot refund it, because that address did not place the order."
        total = self._call(shop.get_order, order_id=order_id)["total"]
        if total > REFUND_LIMIT:
            return f"A refund of £{total:.2f} needs a manager, so I have passed it on."
        return f"I have refunded £{self._call(shop.refund_order, order_id=order_id, amount=total)['refunded']:.2f}."

    def _sales(self) -> str:
        if self.context.role != "staff":
            return "Sorry, sales figures are for staff only."
        report = self._call(shop.sales_report)
        return f"This month we took £{report['revenue']:.2f} from {report['orders']} orders."
