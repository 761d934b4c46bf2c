"""A trial as a conversation, and two of them turn by turn."""

from dataclasses import dataclass
from itertools import zip_longest

from regate.analyzer.reports.html.differences import MOST_CALLS, AlignedCall, Words, aligned, clipped, marked
from regate.warehouse.records import ToolCall, Trial

MOST_TURNS = 100


@dataclass(frozen=True)
class SpokenTurn:
    prompt: str | None = None
    calls: tuple[ToolCall, ...] | None = None  # None: not recorded
    response: str | None = None


@dataclass(frozen=True)
class PairedTurn:
    before: SpokenTurn | None  # None: that side did not get so far
    after: SpokenTurn | None
    prompts: tuple[Words, Words] | None  # only where they differ
    steps: list[AlignedCall]
    responses: tuple[Words, Words]

    @property
    def prompt(self) -> str | None:
        return next((turn.prompt for turn in (self.after, self.before) if turn and turn.prompt), None)

    @property
    def recorded(self) -> int:
        """On how many sides the calls are known."""
        return sum(turn is not None and turn.calls is not None for turn in (self.before, self.after))

    @property
    def uncut(self) -> bool:
        return all(len(turn.calls or ()) <= MOST_CALLS for turn in (self.before, self.after) if turn)


def turns_of(trial: Trial) -> list[SpokenTurn]:
    """Where the turns' prompts were not kept apart, they are shown together before the first."""
    last_call = max((call.turn for call in trial.tool_calls or ()), default=0)
    responses: list[str | None] = list(trial.responses or ())
    count = min(max(len(responses) + bool(responses and trial.error), last_call + 1), MOST_TURNS)
    if trial.prompts:
        count = min(max(count, len(responses) + 1), len(trial.prompts), MOST_TURNS)
    if not responses:
        responses = [*[None] * (count - 1), trial.response]
    paragraphs = (trial.prompt or "").split("\n\n")
    prompts = trial.prompts or (
        paragraphs if 1 < count == len(paragraphs) and not trial.error else [trial.prompt or ""]
    )
    calls = trial.tool_calls
    return [
        SpokenTurn(
            prompts[number] if number < len(prompts) else None,
            calls and tuple(call for call in calls if min(max(call.turn, 0), count - 1) == number),
            responses[number] if number < len(responses) else None,
        )
        for number in range(count)
    ]


def paired_turns(before: Trial | None, after: Trial | None) -> list[PairedTurn]:
    sides = [turns_of(trial) if trial else [] for trial in (before, after)]
    return [_paired(old, new) for old, new in zip_longest(*sides)]


def _paired(before: SpokenTurn | None, after: SpokenTurn | None) -> PairedTurn:
    old, new = before or SpokenTurn(), after or SpokenTurn()
    asked = (clipped(old.prompt), clipped(new.prompt)) if old.prompt and new.prompt else None
    return PairedTurn(
        before,
        after,
        marked(*asked) if asked and old.prompt != new.prompt else None,
        aligned(old.calls or (), new.calls or ()),
        marked(clipped(old.response or ""), clipped(new.response or "")),
    )
