"""A trial's model calls and what came of them, and the form in which that is stored."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from typing import Any, Self

import pyarrow as pa

from regate.collector.adapters.interface import Cue, LiveTrial
from regate.collector.adapters.payloads import prompt_text
from regate.collector.messages.model_calls import ModelCall
from regate.collector.worker.taps.matching import SESSION, Matcher, request_of, without_session
from regate.warehouse.records import Score

_LAYOUT = 1  # raise it when requests or outcomes are kept differently: older recordings then count as none
_CODEC = pa.Codec("zstd", 6)


@dataclass
class KeptCall:
    request: dict[str, Any]
    status: int | None
    headers: dict[str, str]
    body: bytes

    @classmethod
    def of(cls, call: ModelCall, session_id: str) -> Self:
        request = request_of(call.turn, call.url, call.settings or {}, call.body, session_id)
        headers = dict(call.response_headers)
        return cls(request, call.status, headers, _swapped(call.response_body, headers, session_id, SESSION))


@dataclass
class TrialRecording:
    problem: str | None = None  # why the trial is no evidence, as a clause. Nothing else is then kept.
    trial: int = 0
    measure: dict[str, str] = field(default_factory=dict)  # the fingerprints of all that scores the scenario
    setup: str = ""  # a digest of the agent's configuration and the scenario's severity
    volatile: list[str] = field(default_factory=list)
    calls: list[KeptCall] = field(default_factory=list)
    judge_calls: dict[str, list[KeptCall]] = field(default_factory=dict)  # of the judges that are played back too
    is_parallel: bool = False  # some of its model calls overlapped in time
    prompts: list[str] = field(default_factory=list)  # of every turn, where the user was simulated
    answers: list[str] = field(default_factory=list)
    tool_calls: list[dict[str, Any]] | None = None
    coverage: int = 0
    scores: dict[str, list[Any]] = field(default_factory=dict)  # the status, score and veto of each that is run

    @classmethod
    def of(cls, attempt: LiveTrial, calls: Sequence[ModelCall], scores: Sequence[Score]) -> Self:
        """`scores` are those of the evaluators that a playback is to run."""
        session_id, names = attempt.session_id, {score.evaluator for score in scores}
        tool_calls = None if attempt.tool_calls is None else [call.model_dump() for call in attempt.tool_calls]
        turns = attempt.scenario.turns if attempt.scenario.simulated_user else ()
        return cls(
            trial=attempt.trial,
            calls=[KeptCall.of(call, session_id) for call in calls],
            judge_calls={
                name: [KeptCall.of(call, session_id) for call in made]
                for name, made in attempt.judge_calls.items()
                if name in names
            },
            is_parallel=any(later.started < (call.ended or 0) for call, later in pairwise(calls)),
            prompts=[without_session(prompt_text(turn.input), session_id) for turn in turns],
            answers=[without_session(answer, session_id) for answer in attempt.responses],
            tool_calls=json.loads(without_session(json.dumps(tool_calls), session_id)),
            coverage=int(attempt.coverage),
            scores={score.evaluator: [score.status, score.score, score.veto] for score in scores},
        )

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(call["name"] for call in self.tool_calls or ())

    @property
    def all_calls(self) -> list[KeptCall]:
        return [*self.calls, *(call for calls in self.judge_calls.values() for call in calls)]

    def of_judge(self, name: str) -> "TrialRecording":
        return TrialRecording(calls=self.judge_calls.get(name, []))

    def matcher(self, volatile: Sequence[str]) -> Matcher:
        return Matcher(volatile, b"".join(call.body for call in self.calls))

    def marks(self, in_suite: Collection[str]) -> list[str]:
        """Only what main marked too counts as volatile, or a change could mark its own difference."""
        return [pattern for pattern in self.volatile if pattern in in_suite]

    def cue(self, volatile: Sequence[str]) -> Cue:
        def for_worker(session_id: str, evaluator: str | None) -> dict[str, Any]:
            part = self.of_judge(evaluator) if evaluator else self
            key = part.matcher(volatile).key
            responses = [
                (key(call.request), call.status, call.headers, _swapped(call.body, call.headers, SESSION, session_id))
                for call in part.calls
            ]
            return {"responses": responses, "volatile": list(volatile)}

        return Cue(for_worker, set(self.scores))

    def packed(self) -> bytes:
        """Each request repeats the messages and tools of the one before, which are kept once."""
        parts: dict[str, int] = {}

        def place(value: Any) -> int:
            return parts.setdefault(json.dumps(value), len(parts))

        def rows(calls: list[KeptCall]) -> Iterable[list[Any]]:
            for call in calls:
                fields = call.request["body"].items()
                body = {
                    name: list(map(place, each)) if isinstance(each, list) else place(each) for name, each in fields
                }
                yield [call.request | {"body": body}, call.status, call.headers, call.body.decode("latin-1")]

        judged = {name: list(rows(calls)) for name, calls in self.judge_calls.items()}
        fields = vars(self) | {"calls": list(rows(self.calls)), "judge_calls": judged}
        text = json.dumps([_LAYOUT, fields, list(parts)]).encode()
        return b"%d %b" % (len(text), _CODEC.compress(text, asbytes=True))

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        size, _, compressed = data.partition(b" ")
        layout, fields, texts = json.loads(_CODEC.decompress(compressed, int(size), asbytes=True))
        if layout != _LAYOUT:
            return cls("another version of regate recorded it")
        parts = list(map(json.loads, texts))

        def call(request: dict[str, Any], status: int, headers: dict[str, str], response: str) -> KeptCall:
            places = request["body"].items()
            body = {name: [parts[i] for i in at] if isinstance(at, list) else parts[at] for name, at in places}
            return KeptCall(request | {"body": body}, status, headers, response.encode("latin-1"))

        judged = {name: list(starmap(call, rows)) for name, rows in fields["judge_calls"].items()}
        return cls(**fields | {"calls": list(starmap(call, fields["calls"])), "judge_calls": judged})


def _swapped(body: bytes, headers: dict[str, str], old: str, new: str) -> bytes:
    """A model may repeat the session id that it was told. Amazon's streams have checksums, and stay as they are."""
    is_framed = "amazon.eventstream" in headers.get("content-type", "")
    return body if is_framed or not old else body.replace(old.encode(), new.encode())
