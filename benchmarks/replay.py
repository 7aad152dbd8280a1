"""Compares search strategies, and selection for untuned sizes, by replaying recorded exhaustive tables.

    python benchmarks/replay.py [--measured FOLDER] [--results FOLDER]

--measured holds the published search spaces of CLBlast's kernel on four GPUs, and --results a folder of Tensile's
client CSVs for each run.
"""

from __future__ import annotations

import argparse
import math
import random
import timeit
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from recorded import TABLES, Row, Table, client_table, geomean, read_table
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.measure.timing import FINAL, SCREEN
from gemmsmith.runtime.selection import Selector, TileModel
from gemmsmith.search import rounds as search
from gemmsmith.search.choice import choose
from gemmsmith.search.cost import CostModel
from gemmsmith.search.proposal import shortlist
from gemmsmith.search.task import Task
from gemmsmith.search.tile_fit import tile_models
from gemmsmith.search.winners import contenders

SEEDS, TRIES, TOP = range(5), 100, 30
JITTER = 0.01  # added to each recorded time, so that seeds differ


class Replay:
    """A device that answers from a table, and charges what the client's sampling rules would cost."""

    def __init__(self, table: Table, seed: int):
        self.kernels = {kernel.solution: kernel for kernel in table.kernels}
        self._columns = {solution: column for column, solution in enumerate(self.kernels)}
        self._rows, self._random = {row.case: row for row in table.rows}, np.random.default_rng(seed)

    def __call__(
        self, case: Case, kernels: Sequence[Kernel], final: bool, left: float, beat: float
    ) -> list[Measurement]:
        row, effort, found = self._rows[case], FINAL if final else SCREEN, []
        for kernel in kernels:
            time = (row.seconds if final else row.glance)[self._columns[kernel.solution]]
            if np.isnan(time):
                found.append(Measurement(case, kernel.solution, Timing.MEASURED, Status.REFUSED))
                continue
            time *= self._random.lognormal(0, JITTER / 2 if final else JITTER)
            beat = min(beat, time)
            spent = (
                row.overhead
                + time
                + (1 if time > effort.cutoff * beat else effort.rounds) * max(time, effort.sample_seconds)
            )
            if (left := left - spent) < 0:
                return [] if final else found
            found.append(Measurement(case, kernel.solution, Timing.MEASURED, Status.OK, (time,), "", final, spent))
        return found

    def share(self, case: Case, solution: Solution) -> float:
        """The solution's speed as a share of the table's best."""
        return np.nanmin(self._rows[case].seconds) / self._rows[case].seconds[self._columns[solution]]

    def tune(self, task: Task) -> tuple[list[Measurement], int]:
        """A search's measurements, and how many code objects it compiled."""
        history: list[Measurement] = []
        built: dict[Solution, Kernel] = {}
        for round_ in range(task.rounds):
            built |= {solution: self.kernels[solution] for solution in search.propose(task, history, round_, built)}
            history += search.run_round(task, history, round_, built, self)
        return history, len(set(map(task.code, built)))

    def at_random(self, task: Task, budgets: dict[Case, float]) -> tuple[list[Measurement], int]:
        history: list[Measurement] = []
        order = random.Random(task.seed).sample(list(self.kernels.values()), len(self.kernels))
        for case, budget in budgets.items():
            screened = self(case, order, False, budget * (1 - search.FINAL_SHARE), math.inf)
            finalists = [self.kernels[one.solution] for one in contenders(screened)[:2]]
            history += screened + self(case, finalists, True, budget - spent(screened), math.inf)
        return history, len({task.code(one.solution) for one in history})

    def listed(self, task: Task, lists: dict[Case, Sequence[Solution]]) -> tuple[list[Measurement], int]:
        """Each case's list is screened, and its fastest are timed again."""
        history: list[Measurement] = []
        for case, solutions in lists.items():
            screened = self(case, [self.kernels[one] for one in solutions], False, math.inf, math.inf)
            finalists = [self.kernels[one.solution] for one in contenders(screened)[: search.FINALISTS]]
            history += screened + self(case, finalists, True, math.inf, math.inf)
        return history, len({task.code(one.solution) for one in history})


def favourites(task: Task, counts: dict[Case, int]) -> dict[Case, Sequence[Solution]]:
    """The search that learns nothing: so many of the cost model's first choices for each case."""
    model = CostModel(task.problem, task.space, task.arch, task.info)
    ranked = {case: shortlist(task, case, task.space, model.seconds(case)) for case in counts}
    return {case: [task.space[at] for at in ranked[case][:count]] for case, count in counts.items()}


def spent(history: Sequence[Measurement]) -> float:
    return sum(one.spent for one in history)


def task_of(table: Table, rows: Sequence[Row], cores: int) -> Task:
    codes = {kernel.solution: kernel.code().sha256 for kernel in table.kernels}
    counts = dict.fromkeys((row.case for row in rows), 1)
    arch = architecture(table.info.arch)
    return Task(table.problem, arch, counts, list(codes), info=table.info, cores=cores, code=codes.__getitem__)


def strategies(table: Table, cores: int) -> list[list[object]]:
    outcomes = {}
    for seed in SEEDS:
        replay, task = (
            Replay(table, seed),
            replace(task_of(table, table.having("tuned"), cores), seed=seed, tolerance=0),
        )
        everything = replay.tune(replace(task, exhaustive=True))
        tenths = {case: spent([one for one in everything[0] if one.case == case]) / 10 for case in task.counts}
        runs = {
            "exhaustive": everything,
            "auto, a tenth of the time": replay.tune(replace(task, budget=sum(tenths.values()))),
            "random, a tenth of the time": replay.at_random(task, tenths),
            "auto, no budget given": replay.tune(task),
            f"the model's top {TOP}": replay.listed(task, favourites(task, dict.fromkeys(task.counts, TOP))),
        }
        for name, (history, compiled) in runs.items():
            rows = choose(task, history).rows
            speed = geomean([replay.share(case, rows[case].solution) for case in task.counts])
            outcomes.setdefault(name, []).append((speed, spent(history), compiled))
    lines = []
    for name, figures in outcomes.items():
        speed, time, _ = (np.array(figures) / outcomes["exhaustive"]).T
        lines.append(
            [table.info.name, name, speed.mean(), speed.min(), time.mean(), round(np.mean(figures, axis=0)[2])]
        )
    return lines


def selection(table: Table, cores: int, tuned: Sequence[Row]) -> list[object]:
    """The speed on the untuned sizes, as a share of the whole space's best, of a library tuned for `tuned`."""
    figures = []
    for seed in SEEDS:
        replay, task = Replay(table, seed), replace(task_of(table, tuned, cores), seed=seed)
        history, _ = replay.tune(task)
        choice = choose(task, history)
        kept = list(choice.solutions)
        for row in table.having("probe"):
            history += replay(row.case, [replay.kernels[solution] for solution in kept], False, math.inf, math.inf)
        fitted = tile_models(task, kept, history)
        exact = {case.size[:4]: kept.index(row.solution) for case, row in choice.rows.items()}
        ours = Selector(exact, [TileModel(**fitted[solution]) for solution in kept])
        nearest, shares = Selector(exact, [None] * len(kept)), []
        for row in table.having("untuned"):
            speeds = np.array([replay.share(row.case, solution) for solution in kept])
            ranked = [speeds[list(selector.ranked(*row.case.size[:4]))] for selector in (ours, nearest)]
            shares.append([*(order[~np.isnan(order)][0] for order in ranked), np.nanmax(speeds)])
        figures.append([len(kept), *map(geomean, np.array(shares).T)])
    sizes = [(4096 + step, 100, 1, 4096) for step in range(1000)]
    first, again = (timeit.timeit(lambda: [ours.ranked(*size) for size in sizes], number=1) * 1e3 for _ in range(2))
    return [table.info.name, len(tuned), *np.mean(figures, axis=0), first, again]


def client_runs(folder: Path, cores: int) -> list[object]:
    """One run's CSVs, each a search of its own. The rivals get as many timings of each size as the search took."""
    tables, speeds, shares = list(map(client_table, sorted(folder.glob("*.csv")))), [], []
    for seed in SEEDS:
        found, timings = [], 0
        for table in tables:
            replay, draw = Replay(table, seed), random.Random(seed)
            task = replace(task_of(table, table.rows, cores), seed=seed, tolerance=0, refusal=lambda *call: None)
            guided = replay.tune(task)
            tries = Counter(one.case for one in guided[0] if not one.final)
            lists = {case: draw.sample(task.space, count) for case, count in tries.items()}
            tops = (favourites(task, counts) for counts in (tries, dict.fromkeys(tries, TOP)))
            runs = [guided, *(replay.listed(task, each) for each in (lists, *tops))]
            chosen = [choose(task, history).rows for history, _ in runs]
            found += [[replay.share(case, rows[case].solution) for rows in chosen] for case in task.counts]
            timings += tries.total()
        speeds.append(list(map(geomean, np.transpose(found))))
        shares.append(timings / sum(len(table.rows) * len(table.kernels) for table in tables))
    guided, *rivals = np.transpose(speeds)
    return [folder.name, len(found), np.mean(shares), guided.mean(), guided.min(), *np.mean(rivals, axis=1)]


def published_task(times: dict[Solution, float], seed: int = 0) -> Task:
    problem, counts = ProblemType.of(DataType.F32), {Case(Size(4096, 4096, 1, 4096)): 1}
    return Task(problem, architecture("sm_80"), counts, list(times), seed=seed, refusal=lambda *call: None)


def published(times: dict[Solution, float], seed: int) -> float:
    """The best of the search's first hundred tries, as a share of the space's best."""
    task, tried = published_task(times, seed), []
    kernels = {one: Kernel(task.problem, one, "sm_80", (CodeObject("gemm", "", Path(), ""),)) for one in times}

    def measure(case: Case, wanted: Sequence[Kernel], *limits: object) -> list[Measurement]:
        solutions = [kernel.solution for kernel in wanted[: TRIES - len(tried)]]
        tried.extend(Measurement(case, one, Timing.IMPORTED, samples=(times[one],)) for one in solutions)
        return tried[len(tried) - len(solutions) :]

    for round_ in range(task.rounds):
        search.run_round(task, [*tried], round_, kernels, measure)
    return min(times.values()) / min(one.seconds for one in tried)


def published_spaces(folder: Path) -> list[list[object]]:
    lines, names = [], ["MDIMC", "NDIMC", "MDIMA", "NDIMB", "VWM", "VWN", "SA", "SB"]
    for device, rows in pd.read_csv(folder / "sgemm-4096-rtx-spaces.csv.gz").groupby("device"):
        times = {}
        for row in rows.to_dict("records"):
            solution = Solution("", row["MWG"], row["NWG"], 32, row["MDIMC"] * row["NDIMC"] // 32)
            times[solution.with_options(**{name: row[name] for name in names})] = row["time_ms"] / 1e3
        guided = list(map(partial(published, times), SEEDS))
        draws = np.random.default_rng(0).choice(rows.time_ms, (2000, TRIES)).min(axis=1)
        task = published_task(times)
        (top,) = favourites(task, dict.fromkeys(task.counts, TRIES)).values()
        tops = [min(times.values()) / min(map(times.__getitem__, top[:count])) for count in (TRIES, TOP)]
        lines.append([device, len(times), np.mean(guided), min(guided), np.mean(rows.time_ms.min() / draws), *tops])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, default=sorted(TABLES.glob("*.json.gz")))
    parser.add_argument("--measured", type=Path, help="the folder of the published search spaces")
    parser.add_argument("--results", type=Path, help="the folder of Tensile's runs")
    parser.add_argument("--cores", type=int, default=16, help="that compile, which decides how much a search builds")
    options = parser.parse_args()
    tables = list(map(read_table, options.tables))
    threadpool_limits(1)  # as in the workflow's jobs

    def show(lines: list[list[object]], *headings: str) -> None:
        print(tabulate(lines, headings, "github", ".3f"), end="\n\n", flush=True)

    lines = [line for table in tables for line in strategies(table, options.cores)]
    show(lines, "device", "search", "speed / exhaustive", "worst seed", "device time", "code objects")
    workloads = (("tuned",), ("tuned", "probe"))
    lines = [selection(table, options.cores, table.having(*roles)) for table in tables for roles in workloads]
    show(lines, "device", "tuned sizes", "kept", "models", "nearest size", "best kept", "first, us", "again, us")
    rivals = ("random, as many", "the model's top, as many", f"its top {TOP}")
    if options.measured:
        show(published_spaces(options.measured), "device", "configurations", "auto", "worst seed", *rivals)
    if options.results:
        folders = sorted({path.parent for path in options.results.rglob("*.csv")})
        lines = [client_runs(folder, options.cores) for folder in folders]
        show(lines, "run", "sizes", "share of the timings", "auto", "worst seed", *rivals)


if __name__ == "__main__":
    main()
