"""What must hold for any tables."""

import numpy as np
import pyarrow as pa
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import decide, outcome_under
from regate.analyzer.rules.evidence import weigh
from regate.analyzer.rules.verdict import Verdict
from tests.benchmarks import simulation_teams as teams
from tests.benchmarks.simulation import fixed_verdict, random_shape

SEVERITY = {"pass": 0, "review": 1, "unscored": 1, "fail": 2}
pytestmark = pytest.mark.filterwarnings("error")


def case(seed):
    """A small random team: main's table, and the candidate's scores [run, scenario, trial, evaluator]."""
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, [teams.unchanged, *teams.REGRESSIONS])
    size, trials = int(rng.choice([1, 2, 5, 20])), int(rng.integers(1, 5))
    team = teams.new_team(rng, **shape | {"scenarios": size, "runs": min(shape["runs"], 10)})
    return rng, teams.runs_table(team.history), team.draw(np.arange(size).repeat(trials)).reshape(1, size, trials, -1)


@pytest.mark.parametrize("seed", range(40))
def test_a_worse_score_never_improves_a_verdict(seed):
    rng, history, scores = case(seed)
    policy = Policy(churn=float(rng.choice([0, 0.1])), min_drops={"check-00000": float(rng.choice([0, 0.05]))})
    before = compare(history, teams.runs_table(scores, 99), policy)
    for _ in range(5):
        scores.flat[rng.integers(scores.size)] *= rng.choice([0, 0.5, 0.9])
        after = compare(history, teams.runs_table(scores, 99), policy)
        if before.p_value is not None:
            assert after.p_value <= before.p_value + 1e-9
            assert SEVERITY[after.outcome] >= SEVERITY[before.outcome]
        before = after


@pytest.mark.parametrize("seed", range(30))
def test_row_order_and_names_change_nothing(seed):
    rng, history, scores = case(seed)
    candidate = teams.runs_table(scores, 99)
    names = {
        name: f"{rng.random()}"
        for column in ("run_id", "scenario_id", "evaluator")
        for table in (history, candidate)
        for name in table[column].unique().to_pylist()
    }

    def disguised(table):
        for column in ("run_id", "scenario_id", "evaluator"):
            renamed = pa.array([names[name] for name in table[column].to_pylist()])
            table = table.set_column(table.column_names.index(column), column, renamed)
        return table.take(rng.permutation(table.num_rows))

    plain, other = compare(history, candidate), compare(disguised(history), disguised(candidate))
    assert (other.outcome, other.p_value) == (plain.outcome, pytest.approx(plain.p_value, rel=1e-3))
    assert set(other.regressed) == {names[name] for name in plain.regressed}
    assert other.next_trials == {names[name]: count for name, count in plain.next_trials.items()}


@pytest.mark.parametrize("seed", range(30))
def test_a_verdict_is_sound_and_the_same_however_it_is_reached(seed):
    rng, history, scores = case(seed)
    candidate, policy = teams.runs_table(scores, 99), Policy(churn=rng.uniform(0, 0.1), grey_zone=rng.uniform())
    verdict, evidence = compare(history, candidate, policy), weigh(history, candidate, Policy())
    assert decide(evidence, policy) == verdict == Verdict.model_validate_json(verdict.model_dump_json())
    assert outcome_under(evidence, policy) == verdict.outcome
    for each in [*verdict.evaluators, *verdict.scenarios]:
        if each.change:
            assert -1 - 1e-9 <= each.change.low <= each.change.estimate <= each.change.high <= 1 + 1e-9


def test_harmless_changes_are_seldom_stopped_and_broken_scenarios_nearly_always():
    def stops(change, count):
        rng = np.random.default_rng(11)
        shapes = (random_shape(rng, [change]) | {"scenarios": 20, "runs": 10, "trials": 3} for _ in range(count))
        return np.mean([fixed_verdict(teams.new_team(rng, **shape)).outcome != "pass" for shape in shapes])

    assert stops(teams.unchanged, 200) < 0.09
    assert stops(teams.one_broken, 60) > 0.8


@pytest.mark.parametrize("seed", range(15))
def test_more_tolerance_never_stops_more(seed):
    _, history, scores = case(seed)
    evidence = weigh(history, teams.runs_table(scores, 99), Policy())
    for policies in (
        [Policy(churn=churn) for churn in np.linspace(0, 0.4, 9)],
        [Policy(min_drops={"check-00000": drop}) for drop in np.linspace(0, 1, 9)],
    ):
        p_values = [decide(evidence, policy).p_value or 0 for policy in policies]
        assert np.diff(p_values).min() >= -1e-12


@pytest.mark.parametrize("lowered", [slice(1), slice(None)])
@pytest.mark.parametrize("score", [0.99, 0.97, 0.95, 0.9, 0.6])
def test_one_partial_score_on_main_does_not_decide_how_the_candidate_is_read(score, lowered):
    history, candidate = np.ones((20, 20, 3, 1)), np.ones((1, 20, 3, 1))
    candidate[0, lowered] = score
    outcomes = []
    for stray in (1, 0.99):
        history[7, 5, 0] = stray
        outcomes.append(compare(teams.runs_table(history), teams.runs_table(candidate, 99)).outcome)
    assert outcomes[0] == outcomes[1]
