"""A request to a model provider and its response, as they crossed the wire."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class ModelCall:
    """Made from the event `model_request`, and completed by `model_response`. It holds no credentials."""

    id: str | int
    turn: int
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes
    started: float
    settings: Mapping[str, str] | None = None  # other headers and parameters; None if it was seen only once it was sent
    status: int | None = None  # None: no response arrived
    response_headers: Mapping[str, str] = field(default_factory=dict)
    complete: bool = False  # the body was read to its end
    ended: float | None = None  # None: still in flight when the trial ended
    error: str | None = None  # of the connection
    _received: bytearray = field(default_factory=bytearray)

    @property
    def response_body(self) -> bytes:
        """Decompressed, with a stream's framing."""
        return bytes(self._received)

    def receive(self, body: bytes, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        """One more piece of a stream, which may be the last that the worker lives to send."""
        if headers is not None:
            self.status, self.response_headers = status, headers
        self._received += body

    def answer(
        self,
        status: int | None,
        headers: Mapping[str, str],
        body: bytes,
        complete: bool,
        ended: float,
        error: str | None = None,
    ) -> None:
        self.status, self.response_headers, self._received = status, headers, bytearray(body)
        self.complete, self.ended, self.error = complete, ended, error


def take_event(calls: list[ModelCall], kind: str, fields: Mapping[str, Any]) -> ModelCall | None:
    """Apply one of a tap's events (`model_request`, `model_data` or `model_response`), and give its call."""
    if kind == "model_request":
        calls.append(ModelCall(**fields))
        return calls[-1]
    if call := next((call for call in reversed(calls) if call.id == fields["id"]), None):
        rest = {name: value for name, value in fields.items() if name != "id"}
        if kind == "model_data":
            call.receive(**rest)
        else:
            call.answer(**rest)
    return call
