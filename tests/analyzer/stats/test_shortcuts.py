"""Faster sums give what the plain ones do."""

import numpy as np
import pytest

from regate.analyzer.stats.pass_fail import _log_of_product
from regate.analyzer.stats.scores import sums_by_run


@pytest.mark.parametrize("size", [1.0, 1e-10, 1e-40, 1e40])
def test_a_product_that_no_float_holds_still_has_its_logarithm(size):
    terms = size * np.random.default_rng(0).uniform(0.5, 2, (3, 70))
    assert _log_of_product(terms) == pytest.approx(np.log(terms).sum(axis=1), rel=1e-12)


@pytest.mark.parametrize("run", [[], [2], [0, 0, 2, 2, 2], [2, 0, 2, 2, 0, 1]])
def test_runs_are_summed_in_whatever_order_their_rows_come(run):
    run, values = np.array(run, np.intp), np.arange(1.0, len(run) + 1)
    trials, total = sums_by_run(run, values, 4)
    assert trials.tolist() == np.bincount(run, minlength=4).tolist()
    assert total.tolist() == np.bincount(run, values, 4).tolist()
