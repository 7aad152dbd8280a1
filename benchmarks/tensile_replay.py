"""Replays the search of the tensile family on results tables of Tensile's own client.

    python benchmarks/tensile_replay.py shared/corpus/results/run-*/*.csv

Each table is one search. A solution's parameters are those that its name states. The tables' GPUs have no row in the
cost model, so gfx90a's stands in. Seeds shuffle the candidates and add noise to what the search sees; a pick is scored
by the table's own figure.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.tensile.candidates import candidate
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.solution_names import keys_from_name, parse_name
from gemmsmith.search.choice import choose
from gemmsmith.search.task import Task
from gemmsmith.search.wholesale import propose_batch, run_batch

SEEDS, GOAL = range(5), 0.99
JITTER = 0.01  # of a screening time; a final one has half as much
HEADINGS = ("table", "sizes", "solutions", "guided", "worst seed", "timings", "random, as many", "random needs")


class Replay:
    """A client that answers from a table."""

    def __init__(self, path: Path):
        table = read_client_csv(path)
        names = [parse_name(name) for name in table.names]
        dtype = DataType.F16 if names[0].types.startswith("H") else DataType.F32
        self.problem = ProblemType.of(dtype, trans_a="Alik" in names[0].operation, trans_b="Bjlk" in names[0].operation)
        self.info = DeviceInfo("gfx90a", "", 110 if names[0].instruction else 60, 0, 0)
        keys = ({"WorkGroup": [16, 16, 1]} | keys_from_name(name, Dialect.CLASSIC) for name in names)
        self.columns = {candidate(own): column for column, own in enumerate(keys)}
        assert len(self.columns) == len(names), "two names state the same parameters"
        rows = zip(table.sizes, np.nan_to_num(table.speeds), strict=True)
        self.speeds = {Case(size): row for size, row in rows if row.any()}

    def search(self, seed: int, chosen: int | None = None) -> tuple[float, float]:
        """The picks' speed as a share of the table's winners', and the share of its cells that were timed."""
        self._random = np.random.default_rng(seed)
        space = random.Random(seed).sample(list(self.columns), len(self.columns))[:chosen]
        counts, arch = dict.fromkeys(self.speeds, 1), architecture("gfx90a")
        task = Task(self.problem, arch, counts, space, bool(chosen), tolerance=0, info=self.info, code=lambda one: one)
        history: list[Measurement] = []
        built: dict[Solution, Kernel] = {}
        for round_ in range(task.rounds):
            built |= {one: Kernel(self.problem, one, "", ()) for one in propose_batch(task, history, round_, [*built])}
            history += run_batch(task, history, round_, built, self._measure)
        picks = choose(task, history).rows
        shares = [row[self.columns[picks[case].solution]] / row.max() for case, row in self.speeds.items()]
        return float(np.exp(np.log(shares).mean())), len(history) / len(counts) / len(self.columns)

    def random_needs(self) -> float:
        """The share of the solutions at which a random order reaches the goal, with no noise to mislead it."""
        table, generator = np.array([*self.speeds.values()]), np.random.default_rng(0)
        best = (np.maximum.accumulate(generator.permutation(table, axis=1), axis=1) for _ in range(100))
        curve = np.mean([np.exp(np.log(np.maximum(one / one[:, -1:], 1e-9)).mean(axis=0)) for one in best], axis=0)
        return float((curve >= GOAL).argmax() + 1) / len(curve)

    def _measure(self, wanted: Mapping[Case, Sequence[Kernel]], final: bool, left: float) -> list[Measurement]:
        return [self._one(case, kernel.solution, final) for case, kernels in wanted.items() for kernel in kernels]

    def _one(self, case: Case, solution: Solution, final: bool) -> Measurement:
        if not (speed := self.speeds[case][self.columns[solution]]):
            return Measurement(case, solution, Timing.IMPORTED, Status.REFUSED)
        time = case.size.flops(self.problem) / speed / 1e9 * self._random.lognormal(0, JITTER / (1 + final))
        return Measurement(case, solution, Timing.IMPORTED, samples=(time,), final=final)


def line(path: Path) -> list[object]:
    replay = Replay(path)
    speeds, shares = np.array([replay.search(seed) for seed in SEEDS]).T
    count = len(replay.columns)
    blind = [replay.search(seed, round(count * share))[0] for seed, share in zip(SEEDS, shares, strict=True)]
    figures = speeds.mean(), speeds.min(), shares.mean(), np.mean(blind), replay.random_needs()
    return [f"{path.parent.name}/{path.stem}", len(replay.speeds), count, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    threadpool_limits(1)  # as in the workflow's jobs
    lines = [line(path) for path in parser.parse_args().tables]
    sizes, solutions, *figures = np.array([own[1:] for own in lines], float).T
    cells = sizes * solutions
    weights = (sizes, None, cells, sizes, cells)
    totals = [
        column.min() if by is None else np.average(column, weights=by)
        for column, by in zip(figures, weights, strict=True)
    ]
    print(tabulate([*lines, ["all", int(sizes.sum()), None, *totals]], HEADINGS, "github", ".3f"))


if __name__ == "__main__":
    main()
