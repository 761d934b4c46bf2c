"""A request to a model provider and its response, as they crossed the wire."""

from collections.abc import Mapping
from dataclasses import dataclass, field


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
    status: int | None = None  # None: no response arrived
    response_headers: Mapping[str, str] = field(default_factory=dict)
    response_body: bytes = b""  # decompressed, with a stream's framing
    complete: bool = False  # the body was read to its end
    ended: float | None = None  # None: still in flight when the trial ended
    error: str | None = None  # of the connection

    def answer(
        self,
        status: int | None,
        headers: Mapping[str, str],
        body: bytes,
        complete: bool,
        ended: float,
        error: str | None = None,
    ) -> None:
        self.status, self.response_headers, self.response_body = status, headers, body
        self.complete, self.ended, self.error = complete, ended, error
