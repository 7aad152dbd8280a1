"""What has been learnt: a Gaussian process over the cost model's errors, shared between neighbouring cases."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.families.columns import Columns

BORROWED = 300  # observations that a case takes from the others
LEVELS = 8  # the most steps in which a parameter's values are told apart
WORST = 0.7  # how far an error may lie above its case's median: beyond it, slow is just slow


class Spread(NamedTuple):
    """Standard deviations of the model's error, in natural logarithms of time, and how far each part carries."""

    additive: float = 0.15  # each parameter's own effect
    joint: float = 0.12  # their interactions
    trust: float = 0.3  # of the model's slope
    noise: float = 0.02
    reach: float = 0.25  # of the joint part, as a share of the parameters changed from one end to the other
    model_reach: float = 1.0  # of the joint part, in the model's log time
    everywhere: float = 0.2  # the share of the variance that is common to all cases
    nearby: float = 0.5  # the share that is common to similar ones
    case_reach: float = 8.0  # in doublings of M, N, K and the batch


HOST_SPREAD = Spread(noise=0.1)  # a CPU's times shift with whatever shares its cores and caches


def encode(solutions: Sequence[Solution]) -> np.ndarray:
    """Rows of -w and +w whose dot product is 1 - 2 x (the mean over the parameters of their distance in rank)."""
    families = sorted({solution.family for solution in solutions})
    columns = [*Columns(solutions).values(), np.array([families.index(one.family) for one in solutions])]
    blocks = []
    for column in columns:
        values = np.unique(column)[1:]
        if len(values):
            steps = values[np.unique(np.linspace(0, len(values) - 1, LEVELS).round().astype(int))]
            blocks.append(np.where(column[:, None] >= steps, 1, -1) / math.sqrt(len(steps)))
    return np.hstack(blocks) / math.sqrt(len(blocks)) if blocks else np.ones((len(solutions), 1))


class Belief:
    """The distribution of some solutions' log times on one case, updated one observation at a time."""

    def __init__(
        self,
        mean: np.ndarray,
        variance: np.ndarray,
        basis: np.ndarray,
        prior: Callable[[int], np.ndarray],
        noise: float,
    ):
        self.mean, self.variance = mean, variance
        self._basis, self._prior, self._noise = basis, prior, noise

    def gains(self, best: float) -> np.ndarray:
        """The expected improvement on a log time, with the logistic curve standing in for the normal."""
        scale = 0.58 * np.sqrt(np.maximum(self.variance, 1e-12))
        return scale * np.logaddexp(0, (best - self.mean) / scale)

    def expect(self, position: int) -> None:
        """Narrows the belief as if this solution had been timed, so that a batch does not ask one question twice."""
        covariance = self._prior(position) - self._basis[:, position] @ self._basis
        row = covariance / math.sqrt(max(covariance[position], 0) + self._noise**2)
        self._basis = np.vstack([self._basis, row])
        self.variance = self.variance - row**2


class Surrogate:
    """Solutions are named by their positions. `model` gives all their times on a case."""

    def __init__(self, solutions: Sequence[Solution], model: Callable[[Case], np.ndarray], arch: Arch):
        self.positions = {solution: position for position, solution in enumerate(solutions)}
        self.seen: dict[Case, dict[int, float]] = {}  # log times
        self._codes, self._model = encode(solutions), model
        self.spread = HOST_SPREAD if arch.backend == "host" else Spread()
        self._evidence: dict[Case, np.ndarray] = {}
        self._leaders: dict[Case, int] = {}
        self._wins: Counter[int] = Counter()

    def learn(self, measurements: Iterable[Measurement]) -> None:
        changed = {}
        for one in measurements:
            if one.solution in self.positions and (seconds := one.seconds):
                changed[one.case] = seen = self.seen.setdefault(one.case, {})
                seen[self.positions[one.solution]] = math.log(seconds)
        for case, seen in changed.items():
            self._evidence.pop(case, None)
            self._wins[self._leaders.get(case, -1)] -= 1
            self._leaders[case] = min(seen, key=seen.__getitem__)
            self._wins[self._leaders[case]] += 1

    def leads(self, solution: Solution) -> bool:
        """Whether it is the fastest seen on any case."""
        return solution in self.positions and self._wins[self.positions[solution]] > 0

    def belief(self, case: Case, positions: np.ndarray) -> Belief:
        spread, predicted = self.spread, np.log(self._model(case))
        own = np.column_stack([positions, _lag(predicted)[positions]])
        mean = predicted[positions] + (self._offset(case, predicted) if case in self.seen else 0)
        variance = spread.additive**2 + spread.joint**2 + (spread.trust * own[:, 1]) ** 2
        basis = np.zeros((0, len(positions)))
        if self.seen:
            known, cases, likeness = self._relevant(case)
            between = self._covariance(known, known) * likeness[np.ix_(cases, cases)]
            between += spread.noise**2 * np.eye(len(known)) + np.equal.outer(cases, cases)  # and each case's level
            whiten = np.linalg.inv(np.linalg.cholesky(between))
            level = (cases == 0)[:, None]
            basis = whiten @ (self._covariance(known, own) * likeness[cases, :1] + level)
            mean = mean + (whiten @ known[:, 2]) @ basis
            variance = variance + level.any() - (basis**2).sum(axis=0)
        shift = float(case in self.seen)
        return Belief(mean, variance, basis, lambda at: self._covariance(own[[at]], own)[0] + shift, spread.noise)

    def _covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Of rows that hold a position and how far the model puts it behind its first choice."""
        spread = self.spread
        alike = self._codes[left[:, 0].astype(int)] @ self._codes[right[:, 0].astype(int)].T
        apart = (1 - alike) / (2 * spread.reach) + np.abs(left[:, 1:2] - right[:, 1]) / spread.model_reach
        slope = spread.trust**2 * np.outer(left[:, 1], right[:, 1])
        return spread.additive**2 * alike + spread.joint**2 * np.exp(-apart) + slope

    def _offset(self, case: Case, predicted: np.ndarray) -> float:
        return float(np.median([time - predicted[position] for position, time in self.seen[case].items()]))

    def _observed(self, case: Case) -> np.ndarray:
        """A row for each timed solution, fastest first: its position, the model's lag, and the model's error."""
        if case not in self._evidence:
            predicted = np.log(self._model(case))
            positions, times = np.array(sorted(self.seen[case].items(), key=lambda item: item[1])).T
            at = positions.astype(int)
            errors = np.minimum(times - predicted[at] - self._offset(case, predicted), WORST)
            self._evidence[case] = np.column_stack([positions, _lag(predicted)[at], errors])
        return self._evidence[case]

    def _relevant(self, case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Observations of the case and of its neighbours; whose each is (0: the case's); and how alike those are."""
        spread, cases = self.spread, [case, *(other for other in self.seen if other != case)]
        sizes = np.log2(np.maximum([other.size[:4] for other in cases], 1))
        nearest = np.abs(sizes - sizes[0]).sum(axis=1).argsort(kind="stable")[:9]
        distances = np.abs(sizes[nearest, None] - sizes[nearest]).sum(axis=2)
        likeness = spread.everywhere + spread.nearby * np.exp(-distances / spread.case_reach)
        np.fill_diagonal(likeness, 1)
        quotas = np.ceil(BORROWED * likeness[0] / max(likeness[0, 1:].sum(), 1)).astype(int)
        quotas[0] = 2 * BORROWED
        blocks = [
            self._observed(cases[index])[:quota] if cases[index] in self.seen else np.zeros((0, 3))
            for index, quota in zip(nearest, quotas, strict=True)
        ]
        return np.vstack(blocks), np.repeat(np.arange(len(blocks)), [len(block) for block in blocks]), likeness


def _lag(predicted: np.ndarray) -> np.ndarray:
    return np.minimum(predicted - predicted.min(), 1.0)


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Equal keys get equal numbers, from 0 in the order of their first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
