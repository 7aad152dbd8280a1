from itertools import combinations

import numpy as np
import pytest

from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, Size
from gemmsmith.core.solution import Solution
from gemmsmith.search.kernel_set import greedy_cover, smallest_set
from gemmsmith.search.winners import winner


@pytest.mark.parametrize("seed", range(5))
def test_the_set_is_as_small_as_brute_force_finds(seed):
    generator = np.random.default_rng(seed)
    times = np.where(generator.random((14, 9)) < 0.1, np.nan, 1 + generator.random((14, 9)) / 12)
    covers = times <= 1.02 * np.nanmin(times, axis=1, keepdims=True)
    fewest = next(n for n in range(1, 10) if any(covers[:, c].any(axis=1).all() for c in combinations(range(9), n)))
    kept = smallest_set(times, 0.02)
    assert (len(kept.columns), kept.gap) == (fewest, 0)
    assert covers[range(14), kept.choice].all()


def test_it_beats_greedy_where_greedy_is_misled():
    covers = np.zeros((6, 3), bool)
    covers[:3, 0] = covers[3:, 1] = covers[1:5, 2] = True
    assert len(greedy_cover(covers)) == 3
    assert smallest_set(np.where(covers, 1.0, 2.0), 0.02).columns == (0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_max_kernels_minimises_the_weighted_time(seed):
    generator = np.random.default_rng(seed)
    times, weights = 1 + generator.random((12, 8)), generator.integers(1, 100, 12)
    best = min(weights @ times[:, columns].min(axis=1) for columns in combinations(range(8), 2))
    kept = smallest_set(times, 0.0, weights, max_kernels=2)
    assert weights @ times[range(12), kept.choice] == pytest.approx(best)


def test_a_solver_out_of_time_is_no_worse_than_greedy():
    times = 1 + np.random.default_rng(0).random((150, 300)) / 2
    covers = times <= 1.02 * times.min(axis=1, keepdims=True)
    kept = smallest_set(times, 0.02, time_limit=0.2)
    assert len(kept.columns) <= len(greedy_cover(covers))
    assert covers[range(150), kept.choice].all()
    assert 0 < kept.gap <= 1


def test_untimed_cells_and_rows_never_count():
    assert smallest_set(np.array([[0, 2, np.nan], [np.nan, -1, np.inf]]), 0.02).choice == (1, -1)


def timed(samples, split_k=1, final=False):
    solution = Solution("triton", 64, 64, 32, split_k=split_k)
    return Measurement(Case(Size(1, 1, 1, 1)), solution, Timing.MEASURED, samples=samples, final=final)


def test_a_lucky_screening_time_does_not_beat_a_final_one():
    assert winner([timed((0.5,)), timed((1.0,), 2, final=True), timed((0.0,), 4, final=True)]).seconds == 1.0


def test_a_difference_within_the_noise_is_a_tie():
    assert winner([timed((0.9, 1.0, 1.1), 4), timed((0.9, 1.005, 1.1))]).solution.split_k == 1
    assert winner([timed((1.0, 1.0, 1.0), 4), timed((1.005, 1.005, 1.005))]).solution.split_k == 4
