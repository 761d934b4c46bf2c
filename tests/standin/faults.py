"""What goes wrong around one runtime, and how slow its services are."""

import random
from collections import Counter
from dataclasses import dataclass, field

KINDS = (
    "invoke_throttled",  # 429
    "invoke_conflict",  # 409
    "invoke_broken",  # 500, after the agent took the turn
    "start_failed",  # 424 from a container that did not come up
    "stream_cut",  # the connection drops in mid-reply
    "token_revoked",
    "token_endpoint_down",
    "model_throttled",
    "model_down",
    "trace_lost",
    "trace_partly_lost",
    "control_throttled",
    "query_throttled",
    "query_failed",
    "query_running",  # partial rows first
    "evaluate_throttled",
    "evaluate_broken",
    "evaluate_quota",  # 402
    "evaluate_no_spans",  # 400
    "result_error",  # HTTP 200 with an errorCode
    "result_dropped",
)
# With part of its trace lost too, a reply that never comes cannot be told from an agent that hangs.
UNSCHEDULED = ("reply_stalled", "model_denied")  # the second stops a run


@dataclass
class Faults:
    rates: dict[str, float] = field(default_factory=dict)  # the chance of each kind, at each opportunity
    first: dict[str, int] = field(default_factory=dict)  # kinds that strike at their first N opportunities
    seed: int = 0
    trace_delay: tuple[float, float] = (0, 0)  # each part of a turn's trace arrives in this range of seconds
    trace_parts: int = 3
    arrival: object = None  # or a function from a document to its delay, None for never
    agent_seconds: float = 0
    query_seconds: float = 0
    judge_seconds: float = 0
    page_size: int = 10_000
    row_limit: int = 100_000

    def __post_init__(self):
        assert {*self.rates, *self.first} <= {*KINDS, *UNSCHEDULED}
        self.random = random.Random(self.seed)
        self.struck = Counter()

    def strikes(self, kind):
        hit = self.struck[kind] < self.first.get(kind, 0) or self.random.random() < self.rates.get(kind, 0)
        self.struck[kind] += hit
        return hit

    def arrivals(self, documents):
        """When each document becomes visible: in parts, in no order, and some never."""
        if self.arrival:
            return [self.arrival(document) for document in documents]
        if self.strikes("trace_lost"):
            return [None] * len(documents)
        delays = [self.random.uniform(*self.trace_delay) for _ in range(self.trace_parts)]
        if self.strikes("trace_partly_lost"):
            delays[0] = None
        return [self.random.choice(delays) for _ in documents]

    @classmethod
    def schedule(cls, seed):
        """A few kinds of trouble at once, from occasional to total."""
        choice = random.Random(f"schedule {seed}")
        kinds = choice.sample(KINDS, choice.randint(1, 6))
        rates = {kind: choice.choice([0.1, 0.3, 0.3, 0.6, 1.0]) for kind in kinds}
        if "start_failed" in rates:  # a container that never starts at all is the agent's failure
            rates["start_failed"] = min(rates["start_failed"], 0.3)
        return cls(
            rates=rates,
            seed=seed,
            trace_delay=(0, choice.choice([0.05, 0.3, 0.8])),
            trace_parts=choice.choice([1, 2, 3, 8]),
            page_size=choice.choice([25, 10_000]),
        )
