"""The Gaussian process alone, on a cost model whose errors are known."""

import itertools
import math

import numpy as np
import pytest

from gemmsmith.core.arch import architecture
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, Size
from gemmsmith.core.solution import Solution
from gemmsmith.search.surrogate import Surrogate, encode

SPACE = [
    Solution("triton", m, n, 64, stages=stages)
    for m, n, stages in itertools.product((32, 64, 128, 256), (32, 64, 128, 256), (3, 4))
]
EVERY, DEEP = np.arange(len(SPACE)), np.array([one.stages == 4 for one in SPACE])
PREDICTED = 1e-5 * (1 + EVERY // 2 / 100)  # blind to the stages
TRUE = 3 * PREDICTED * np.where(DEEP, 0.75, 1)
SEEN = np.array([0, 3, 9, 12, 18, 21, 27, 30])
CASE, NEAR, FAR = (Case(Size(side, side, 1, side)) for side in (1024, 1100, 16))


def timed(case, positions):
    return [Measurement(case, SPACE[at], Timing.MEASURED, samples=(TRUE[at],)) for at in positions]


@pytest.fixture
def surrogate():
    return Surrogate(SPACE, lambda case: PREDICTED, architecture("sm_90"))


def test_with_nothing_timed_it_believes_the_model(surrogate):
    assert np.exp(surrogate.belief(CASE, EVERY).mean) == pytest.approx(PREDICTED)


def test_it_learns_the_level_and_a_parameter_that_the_model_ignores(surrogate):
    before = surrogate.belief(CASE, EVERY)
    surrogate.learn(timed(CASE, SEEN))
    after, unseen = surrogate.belief(CASE, EVERY), np.setdiff1d(EVERY, SEEN)
    assert np.exp(after.mean[SEEN]) == pytest.approx(TRUE[SEEN], rel=0.02)
    assert np.exp(after.mean[unseen]) == pytest.approx(TRUE[unseen], rel=0.1)
    assert after.variance[SEEN].max() < after.variance[unseen].min()
    assert (after.variance < before.variance).all()
    assert DEEP[after.gains(math.log(TRUE[SEEN].min())).argmax()]


def test_a_near_size_borrows_more_than_a_far_one(surrogate):
    surrogate.learn(timed(CASE, SEEN))
    means = (surrogate.belief(case, EVERY).mean for case in (NEAR, FAR))
    near, far = ((mean[~DEEP] - mean[DEEP]).mean() for mean in means)
    assert -math.log(0.75) > near > far > 0


def test_a_planned_try_narrows_the_belief_as_a_real_one_does(surrogate):
    surrogate.learn(timed(CASE, SEEN))
    planned = surrogate.belief(CASE, EVERY)
    planned.expect(7)
    surrogate.learn(timed(CASE, [7]))
    assert planned.variance == pytest.approx(surrogate.belief(CASE, EVERY).variance, rel=1e-6)


def test_a_failure_teaches_nothing_and_only_the_fastest_leads(surrogate):
    surrogate.learn([Measurement(CASE, SPACE[1], Timing.MEASURED, Status.WRONG, (1e-9,))])
    assert surrogate.seen == {}
    for at in (0, 3):
        surrogate.learn(timed(CASE, [at]))
        assert [one for one in SPACE if surrogate.leads(one)] == [SPACE[at]]


def test_solutions_are_alike_by_the_rank_of_their_values():
    alike = (codes := encode(SPACE)) @ codes.T
    assert np.diag(alike) == pytest.approx(1)
    assert alike[0, -1] == pytest.approx(-1)
    assert alike[0, 2] > alike[0, 4] > alike[0, 6]
