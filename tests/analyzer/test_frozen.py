import json

import pytest

from tests.analyzer import frozen

VERDICTS = [json.loads(line) for line in frozen.FILE.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("part", range(4))
def test_seeded_verdicts_are_as_they_were(part):
    for number in range(part, frozen.TEAMS, 4):
        found, expected = frozen.verdict_of(number), VERDICTS[number]
        assert (found["outcome"], found["first"]) == (expected["outcome"], expected["first"]), number
        # Simulated runs are added up in single precision, which processors round differently.
        assert found["p_value"] == pytest.approx(expected["p_value"], abs=0.004), number
        assert found["further_trials"] == pytest.approx(expected["further_trials"], rel=0.05), number
