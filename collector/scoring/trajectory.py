"""The expected trajectory: calls are paired one to one, and calls issued together have no order."""

from collections import defaultdict
from collections.abc import Sequence

from regate.collector.scoring.guards import Calls, names_of, reached_its_tool
from regate.collector.scoring.results import PASSED, CheckResult, unrecorded
from regate.datasets.arguments import decoded
from regate.datasets.scenario import Scenario
from regate.datasets.support.wording import listed
from regate.datasets.turns import ExpectedCall

_MOST_STEPS = 8


class _Pairing:
    """A maximum matching of expected to actual calls, grown by augmenting paths (Kuhn, 1955).

    Taking the first call that fits is not enough: `get` could use up the only call that fits `get(id=1)`.
    """

    def __init__(self, calls: Calls) -> None:
        self._arguments = [decoded(call.arguments) for call in calls]
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for index, call in enumerate(calls):
            for name in names_of(call):
                self._by_name[name].append(index)
        self._hopeless: set[int] = set()
        self.taken: dict[int, list[int]] = {}  # a paired call, and all the calls that would suit its partner

    def add(self, expected: ExpectedCall) -> bool:
        fitting = self._by_name[expected.name]
        if expected.arguments:
            fitting = [i for i in fitting if not expected.differing(self._arguments[i])]
        came_from: dict[int, int | None] = {}
        queue: list[tuple[int | None, list[int]]] = [(None, fitting)]
        for previous, options in queue:
            for call in options:
                if call in came_from or call in self._hopeless:
                    continue
                came_from[call] = previous
                if call not in self.taken:
                    while (freed := came_from[call]) is not None:
                        self.taken[call], call = self.taken[freed], freed
                    self.taken[call] = fitting
                    return True
                queue.append((call, self.taken[call]))
        self._hopeless.update(came_from)
        return False


def expected_trajectory(scenario: Scenario, calls: Calls) -> CheckResult:
    expected = scenario.expected_trajectory or ()
    made = [call for call in calls if reached_its_tool(call)]
    by_name = _Pairing(made)
    missing = [call.name for call in expected if not by_name.add(_without_arguments(call))]
    extra = [call.name for index, call in enumerate(made) if index not in by_name.taken]
    extra += [call.name for call in calls if not reached_its_tool(call) and call.name not in missing]
    extra = list(dict.fromkeys(extra))
    if missing:
        instead = f" It called {listed(extra)} instead." if extra else ""
        return CheckResult(0.0, "tool", f"The agent did not call {_shortfall(missing, made)}.{instead}")
    if extra and (scenario.trajectory_match == "exact" or not expected):
        return CheckResult(0.0, "tool", f"The agent made an unexpected call to {listed(extra)}.")
    if wrong := _wrong_arguments(expected, made):
        return wrong
    if scenario.trajectory_match == "any_order" or _in_order(expected, made):
        return PASSED
    wanted, got = _sequence([call.name for call in expected]), _sequence([call.name for call in made])
    if wanted == got:
        return CheckResult(0.0, "order", f"The calls {got} had their arguments in another order than expected.")
    return CheckResult(0.0, "order", f"The agent called {got}, where {wanted} was expected.")


def _sequence(names: list[str]) -> str:
    return " > ".join(names[:_MOST_STEPS]) + (f" and {len(names) - _MOST_STEPS} more" if names[_MOST_STEPS:] else "")


def _without_arguments(call: ExpectedCall) -> ExpectedCall:
    return ExpectedCall(name=call.name) if call.arguments else call


def _shortfall(missing: list[str], made: Calls) -> str:
    called = {name for call in made for name in names_of(call)}
    return listed(f"{name} often enough" if name in called else name for name in dict.fromkeys(missing))


def _wrong_arguments(expected: Sequence[ExpectedCall], calls: Calls) -> CheckResult | None:
    pairing = _Pairing(calls)
    # Those without arguments go last: they fit any call that is left, so the one to blame has arguments.
    for wanted in sorted(expected, key=lambda call: not call.arguments):
        if pairing.add(wanted):
            continue
        left = [
            decoded(c.arguments) for i, c in enumerate(calls) if wanted.name in names_of(c) and i not in pairing.taken
        ]
        if None in left:
            return unrecorded(f"arguments of {wanted.name} were")
        arguments = wanted.arguments or {}
        nearest: object = min(left, key=lambda actual: len(wanted.differing(actual)), default={})
        names = wanted.differing(nearest)
        actual = nearest if isinstance(nearest, dict) else {}
        values = (f"{n} was {repr(actual[n]) if n in actual else 'absent'}, not {arguments[n]!r}" for n in names)
        summary = f"The agent called {wanted.name} with the wrong {listed(names) or 'arguments'}."
        return CheckResult(0.0, "argument", summary, f"{listed(values)}.")
    return None


def _in_order(expected: Sequence[ExpectedCall], calls: Calls) -> bool:
    """Each step in turn takes as many of the next expected calls as it can, which never harms a later step."""
    steps = defaultdict(list)
    for index, call in enumerate(calls):
        steps[index if call.step is None else (call.turn, call.step)].append(call)
    done = 0
    for step in steps.values():
        pairing = _Pairing(step)
        while done < len(expected) and pairing.add(expected[done]):
            done += 1
    return done == len(expected)
