"""One round of a search: which of the built kernels are timed on which case, within the budget."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.search.cost import CostModel, floor_seconds
from gemmsmith.search.proposal import kernel_allowance, propose, recalled, shortlist
from gemmsmith.search.slices import scaled, slice_of
from gemmsmith.search.surrogate import Surrogate
from gemmsmith.search.task import Task
from gemmsmith.search.winners import contenders, faulty, latest, seconds

__all__ = ["Estimate", "Measure", "budget_of", "estimate", "propose", "run_round", "slices", "split_budget"]

# (case, kernels, final, the seconds that the call may take, the time to beat); what it does not reach is left out
Measure = Callable[[Case, Sequence[Kernel], bool, float, float], Sequence[Measurement]]

BATCH = 6
TRIES = 60  # of one case in one round, at most
ENOUGH = 3e-5  # an expected gain that is not worth a try
SECONDS_A_CASE = 4.0  # the budget of a guided search that is given none
FINALISTS, CLOSE = 5, 4  # a finalist lies within so many times the noise of the fastest
LAUNCH_SECONDS = 3e-6
FINAL_SHARE = 0.2  # of the budget
TRY_SECONDS, TRY_CALLS = 0.005, 5  # what a try costs, for planning: a fixed time and some calls
LONGEST_CALL = 0.2  # that a try is planned with: a slower size is usually sliced


class Estimate(NamedTuple):
    """What a search will cost at most, by the cost model."""

    kernels: int
    measurements: int
    device_seconds: float


def estimate(task: Task) -> Estimate:
    model = CostModel(task.problem, task.space, task.arch, task.info)
    kernels, measurements, total = len({task.code(solution) for solution in task.space}), 0, 0.0
    for case in task.counts if task.space else ():
        tries = len(task.candidates(case))
        times = np.sort(model.seconds(case))
        if not task.exhaustive:
            tries = min(tries, TRIES * task.rounds)
            times = times[:tries]
        measurements += tries
        total += tries * (TRY_SECONDS + TRY_CALLS * float(times.mean()))
    kernels = kernels if task.exhaustive else min(kernels, kernel_allowance(task))
    return Estimate(kernels, measurements, 0.0 if task.modelled else min(total, budget_of(task)))


def split_budget(budget: float, chains: Sequence[tuple[Arch, Sequence[Shape]]]) -> list[float]:
    """Each chain's part of a budget, by the rule that divides it between cases, with the roofline for a time."""
    shapes = [
        (index, shape.count, floor_seconds(shape.problem, shape.case.size, arch) + LAUNCH_SECONDS)
        for index, (arch, own) in enumerate(chains)
        for shape in own
    ]
    owners, counts, times = np.array(shapes).reshape(-1, 3).T
    parts = np.bincount(owners.astype(int), _shares(counts, times), len(chains))
    return [budget * float(part) if math.isfinite(budget) else budget for part in parts]


def slices(task: Task) -> dict[Case, Case]:
    """The slice of each case that its share of the budget cannot search whole. One that fits no memory gets none."""
    if task.modelled or not task.counts:
        return {}
    floor, room = (
        partial(floor_seconds, task.problem, arch=task.arch, info=task.info),
        task.info and task.info.memory_bytes,
    )
    times = np.array([floor(case.size) + LAUNCH_SECONDS for case in task.counts])
    budgets = budget_of(task) * _shares(np.array(list(task.counts.values()), float), times)
    found = {
        case: slice_of(task.problem, case, float(budget), floor)
        for case, budget in zip(task.counts, budgets, strict=True)
        if case.size.traffic(task.problem) < (room or math.inf)
    }
    return {case: part for case, part in found.items() if part != case}


def _shares(counts: np.ndarray, times: np.ndarray, timed: np.ndarray | float = 1.0) -> np.ndarray:
    """Half the time goes by calls times latency, and half gives every case as many tries of its `timed` part."""
    loads, tries = counts * times, TRY_SECONDS + TRY_CALLS * np.minimum(times * timed, LONGEST_CALL)
    return (loads / loads.sum() + tries / tries.sum()) / 2


def run_round(
    task: Task, history: Sequence[Measurement], round_: int, kernels: Mapping[Solution, Kernel], measure: Measure
) -> list[Measurement]:
    """The round's measurements. `history` is of the earlier rounds; `kernels` is all that has been built so far."""
    if not kernels:
        return []
    search = _Round(task, history, kernels, measure)
    rounds_left = task.rounds - round_
    shares = search.shares()
    reserve = 0.0 if math.isinf(search.left) else search.left * (1 - 1 / rounds_left)
    weight = sum(shares.values())
    for case, share in shares.items():
        allowance = (search.left - reserve) * share / max(weight, share)
        search.visit(case, allowance, last=rounds_left == 1)
        weight -= share
    if rounds_left == 1:
        search.rescue(next(iter(shares)))
    return search.results


def budget_of(task: Task) -> float:
    """The seconds of device time that the search may take."""
    unbounded = task.exhaustive or task.modelled or math.isfinite(task.budget)
    return task.budget if unbounded else SECONDS_A_CASE * len(task.counts)


class _Round:
    def __init__(
        self, task: Task, history: Sequence[Measurement], kernels: Mapping[Solution, Kernel], measure: Measure
    ):
        self.task, self.kernels, self.measure = task, kernels, measure
        self.results: list[Measurement] = []
        self.table, self.earlier = latest(history), latest(task.earlier)
        self.left = budget_of(task) - sum(map(self._price, history))
        self.faulty = faulty(self.table)
        self.solutions = list(kernels)
        self.model = cache(CostModel(task.problem, self.solutions, task.arch, task.info, kernels).seconds)
        self.surrogate = Surrogate(self.solutions, self.model, task.arch)
        self.surrogate.learn([*task.earlier, *history])
        self.random = np.random.default_rng([task.seed, len(history)])

    def shares(self) -> dict[Case, float]:
        """Each case's share of the round, heaviest first."""
        cases, counts = list(self.task.counts), np.array(list(self.task.counts.values()), float)
        times = np.array([self._best(case) for case in cases])
        times = np.where(np.isfinite(times), times, [self.model(case).min() for case in cases])
        flops = [[max(one.size.flops(self.task.problem), 1) for one in (self._timed(case), case)] for case in cases]
        shares = _shares(counts, times, np.divide(*np.array(flops, float).T))
        return {cases[index]: float(shares[index]) for index in (-counts * times).argsort(kind="stable")}

    def visit(self, case: Case, allowance: float, last: bool) -> None:
        """Spends the allowance on one case. Its first time may take more, while the whole budget lasts."""
        bounded = math.isfinite(allowance)
        floor = self.left - allowance if bounded else -math.inf
        finals = last and not self.task.modelled
        screening_floor = floor + allowance * FINAL_SHARE * self.task.rounds if finals and bounded else floor
        if self.task.exhaustive or self.task.modelled:
            self._sweep(case, screening_floor)
        else:
            self._explore(case, screening_floor)
        if finals and len(finalists := self._finalists(case)) > 1:
            self._time(case, finalists, floor, final=True)

    def rescue(self, case: Case) -> None:
        """If no case got a time, this one gets its first beyond the budget: there can be no logic file without."""
        if all(math.isinf(self._best(one)) for one in self.task.counts):
            self.left = math.inf
            self._secure(case, [self.solutions[position] for position in self.model(case).argsort(kind="stable")])

    def _sweep(self, case: Case, floor: float) -> None:
        """Every candidate, the model's favourites first, since the budget may end the sweep."""
        allowed = set(self.task.candidates(case))
        ranked = [self.solutions[position] for position in self.model(case).argsort(kind="stable")]
        self._time(case, [solution for solution in ranked if solution in allowed], floor)
        self._secure(case, ranked)

    def _explore(self, case: Case, floor: float) -> None:
        row = self.table.setdefault(case, {})
        positions = shortlist(self.task, case, self.solutions, self.model(case))
        known = recalled(self.task, case, self.earlier.get(case, {}).values())
        self._time(case, [one for one in known if one in self.kernels and one not in row], floor)
        for _ in range(TRIES // BATCH):
            batch = self._next_batch(case, positions)
            if not batch or self._time(case, batch, floor) < len(batch):
                break
        self._secure(case, [self.solutions[position] for position in positions])

    def _secure(self, case: Case, ranked: Sequence[Solution]) -> None:
        """Gives a case that has no time yet its first one out of the whole budget, by the fallback if need be."""
        allowed = set(self.task.candidates(case)) if math.isinf(self._best(case)) else set()
        untried = [one for one in ranked if one in allowed and one not in self.table.get(case, {})]
        for solution in filter(None, (*untried[:2], self.task.fallback)):
            if math.isinf(self._best(case)) and solution in self.kernels and solution not in self.table.get(case, {}):
                self._time(case, [solution], 0)

    def _next_batch(self, case: Case, positions: np.ndarray) -> list[Solution]:
        closed = self.faulty.union(self.table[case], self.earlier.get(case, ()))
        positions = positions[~np.isin(positions, [self.surrogate.positions.get(one, -1) for one in closed])]
        if not len(positions):
            return []
        belief = self.surrogate.belief(case, positions)
        best = min(self.surrogate.seen.get(case, {}).values(), default=float(belief.mean.min()))
        favour, batch = self.random.uniform(0.95, 1.05, len(positions)), []
        for _ in range(BATCH):
            gains = belief.gains(best) * favour
            if gains[choice := int(gains.argmax())] < ENOUGH:
                break
            batch.append(self.solutions[positions[choice]])
            favour[choice] = 0
            belief.expect(choice)
        return batch

    def _finalists(self, case: Case) -> list[Solution]:
        """The case's fastest, and other cases' leaders that come close: they may make the library smaller."""
        ranked = contenders(one for one in self.table.get(case, {}).values() if one.solution not in self.faulty)
        margin = 1 + CLOSE * self.surrogate.spread.noise
        close = [one.solution for one in ranked if seconds(one) <= margin * seconds(ranked[0])]
        return close[:FINALISTS] + [solution for solution in close[FINALISTS:] if self.surrogate.leads(solution)][:2]

    def _time(self, case: Case, solutions: Sequence[Solution], floor: float, final: bool = False) -> int:
        """Measures until the budget is down to `floor`, and says how many solutions it reached."""
        allowance = self.left - max(floor, 0)
        if not solutions or allowance <= 0:
            return 0
        problem, timed = self.task.problem, self._timed(case)
        beat = self._best(case) * (timed.size.flops(problem) / case.size.flops(problem) if timed != case else 1)
        found = self.measure(timed, [self.kernels[one] for one in solutions], final, allowance, beat)
        found = [scaled(problem, one, case) for one in found]
        row = self.table.setdefault(case, {})
        row |= {one.solution: one for one in found}
        self.left -= sum(map(self._price, found))
        self.faulty |= faulty({case: row})
        self.surrogate.learn(found)
        self.results += found
        return len(found)

    def _timed(self, case: Case) -> Case:
        return self.task.slices.get(case, case)

    def _best(self, case: Case) -> float:
        return min(map(seconds, self.table.get(case, {}).values()), default=math.inf)

    def _price(self, measurement: Measurement) -> float:
        known = self.earlier.get(measurement.case, {}).get(measurement.solution)
        return 0.0 if known and known.final >= measurement.final else measurement.spent
