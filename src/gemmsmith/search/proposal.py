"""Which kernels are worth compiling. A code object costs a second; its launch-time variants come free."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cache

import numpy as np

from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.families import nominal_call
from gemmsmith.search.cost import CostModel
from gemmsmith.search.surrogate import Belief, Surrogate, numbered
from gemmsmith.search.task import Task
from gemmsmith.search.winners import contenders, latest

SHORTLIST, JUDGED = 1500, 40_000  # the model's best, which the surrogate judges: of a case at least, and of all
VOTERS = 48  # cases that choose the kernels, spread over the workload
ROUND_SHARES = (0.45, 0.33, 0.22)
RECALLED = 3  # of each case's fastest in earlier runs
NEGLIGIBLE = 2e-4  # an expected gain that is not worth a compilation


def kernel_allowance(task: Task) -> int:
    """Code objects that a guided search may compile, over all its rounds."""
    cases = min(len(task.counts), VOTERS)
    if task.modelled:
        return 4 + 2 * min(cases, 16)
    return scaled_to_cores(task, 36 + 3 * cases)


def scaled_to_cores(task: Task, allowance: int) -> int:
    """An allowance that is given for two cores."""
    return round(allowance * math.sqrt(min(max(task.cores, 2), 32) / 2))


def round_share(task: Task, allowance: int, round_: int) -> int:
    return math.ceil(allowance * (1 if task.rounds == 1 else ROUND_SHARES[round_]))


def propose(
    task: Task, history: Sequence[Measurement], round_: int, proposed: Collection[Solution] = ()
) -> list[Solution]:
    """The solutions to build in a round, beyond those `proposed` in earlier ones."""
    before = set(proposed)
    wanted = [*task.space] if task.exhaustive else _promising(task, history, round_, before) if task.counts else []
    wanted += [task.fallback] if task.fallback else []
    return [solution for solution in dict.fromkeys(wanted) if solution not in before]


def shortlist(task: Task, case: Case, solutions: Sequence[Solution], predicted: np.ndarray) -> np.ndarray:
    """Positions of the model's favourites among the solutions that may run the case.

    Launch-time variants with the very same prediction do the same on this size, so only the first is listed.
    """
    allowed = set(task.only[case]) if task.only and case in task.only else None
    call, found = nominal_call(task.problem, case.size, case.reads_c), {}
    for position in predicted.argsort(kind="stable").tolist():
        solution = solutions[position]
        work = task.code(solution), predicted[position], solution.option("DependentLaunch")
        if work in found or (allowed is not None and solution not in allowed):
            continue
        if not task.refusal(task.problem, solution, call):
            found[work] = position
            if len(found) >= max(SHORTLIST, JUDGED // len(task.counts)):
                break
    return np.array(list(found.values()), int)


def recalled(task: Task, case: Case, earlier: Iterable[Measurement]) -> list[Solution]:
    """The case's fastest solutions in earlier runs."""
    allowed = set(task.candidates(case))
    return [one.solution for one in contenders(one for one in earlier if one.solution in allowed)[:RECALLED]]


def _promising(task: Task, history: Sequence[Measurement], round_: int, before: set[Solution]) -> list[Solution]:
    codes = numbered(map(task.code, task.space))
    model = cache(CostModel(task.problem, task.space, task.arch, task.info).seconds)
    surrogate = Surrogate(task.space, model, task.arch)
    surrogate.learn([*task.earlier, *history])
    taken = {int(codes[surrogate.positions[one]]) for one in before if one in surrogate.positions}
    for case, row in latest(task.earlier).items():
        if case in task.counts:
            taken |= {int(codes[surrogate.positions[one]]) for one in recalled(task, case, row.values())}
    voters = [_Voter(task, case, surrogate, model(case), codes) for case in _voting_cases(task)]
    weights = np.array([task.counts[voter.case] * model(voter.case).min() for voter in voters])
    weights = 1 + weights / weights.mean()
    for _ in range(round_share(task, kernel_allowance(task), round_)):
        scores = weights @ np.array([voter.scores for voter in voters])
        scores[list(taken)] = 0
        if scores.max(initial=0) < NEGLIGIBLE:
            break
        taken.add(choice := int(scores.argmax()))
        for voter in voters:
            voter.expect(choice)
    return [solution for solution, code in zip(task.space, codes, strict=True) if code in taken]


def _voting_cases(task: Task) -> list[Case]:
    """Every case of a small workload; of a large one, the heaviest and an even spread of the others."""
    ranked = sorted(task.counts, key=lambda case: -task.counts[case] * case.size.flops(task.problem))
    heavy, rest = ranked[: VOTERS // 2], ranked[VOTERS // 2 :]
    return heavy + rest[:: max(1, math.ceil(len(rest) / (VOTERS // 2)))]


class _Voter:
    """What one case expects to gain from each code object: the gain of its most promising variant."""

    def __init__(self, task: Task, case: Case, surrogate: Surrogate, predicted: np.ndarray, codes: np.ndarray):
        positions = shortlist(task, case, task.space, predicted)
        self.case, self._codes = case, codes[positions]
        self._belief: Belief = surrogate.belief(case, positions)
        unseen = self._belief.mean.min(initial=math.inf) + 0.5
        self._best = min(surrogate.seen.get(case, {}).values(), default=unseen)
        self.scores = np.zeros(codes.max() + 1)
        self._score()

    def expect(self, code: int) -> None:
        """Counts on the code's best variant being timed, if this case has much use for it."""
        if self.scores[code] > 0.2 * self.scores.max():
            position = int(np.where(self._codes == code, self._gains, -1).argmax())
            self._best = min(self._best, self._belief.mean[position])
            self._belief.expect(position)
            self._score()

    def _score(self) -> None:
        self._gains = self._belief.gains(self._best)
        self.scores[:] = 0
        np.maximum.at(self.scores, self._codes, self._gains)
