"""Times a sample of a target's space on every size, and records the table that `replay.py` and `cost_model.py` read.

    python benchmarks/exhaustive.py sm_90 SHAPES.csv benchmarks/tables/sm_90.json.gz

Every solution is checked once, and then gets a short sample on each size. The leaders of a size are checked and
timed again by the benchmark client, whose times also correct the fixed cost that a short sample carries.
"""

from __future__ import annotations

import argparse
import csv
import logging
import math
import multiprocessing
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from recorded import Row, Table, write_table

from gemmsmith.core.arch import Arch, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Status
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices import open_device
from gemmsmith.devices.base import Device, Stopwatch
from gemmsmith.families import family, family_names, launcher
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build_all
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.copies import Copies
from gemmsmith.measure.timing import SCREEN, Effort
from gemmsmith.measure.trials import Trials
from gemmsmith.pipeline.locks import hold
from gemmsmith.search.task import Task
from gemmsmith.search.tile_fit import GPU_PROBES, HOST_PROBES, probe_cases

LEADERS, HEAT = 24, 8
MOST_WORKSPACE = 1 << 30
GLANCE = {"gpu": (4e-5, 16), "host": (1e-4, 12)}  # a short sample: its seconds by the roofline, and its most calls
LONGEST_TUNED = {"gpu": 4e-4, "host": 2e-2}  # by the roofline; on the host, that of one thread


def sample_space(problem: ProblemType, target: Target, codes: int, solutions: int) -> list[Solution]:
    """Random code objects, as many of each family, with random launch-time variants of each in turn."""
    names, chooser, variants = family_names(target.arch), random.Random(0), []
    for module in map(family, names):
        by_code = defaultdict(list)
        for solution in module.space.candidates(problem, target):
            if not module.reject(problem, solution, target):
                by_code[module.source.generate(problem, solution, target)[0].filename].append(solution)
        print(f"{module.name}: {len(by_code)} code objects, {sum(map(len, by_code.values()))} solutions")
        chosen = chooser.sample(list(by_code.values()), min(len(by_code), codes // len(names)))
        variants += [chooser.sample(own, len(own)) for own in chosen]
    chooser.shuffle(variants)
    in_turn = (own[turn] for turn in range(max(map(len, variants))) for own in variants if turn < len(own))
    return sorted(islice(in_turn, solutions))


def untuned_sizes(problem: ProblemType, arch: Arch) -> Iterator[Size]:
    """Log-uniform sizes. M and K are multiples of 16, as layers' widths are; N, the tokens, is any number."""
    least, greatest, longest = HOST_PROBES if arch.backend == "host" else GPU_PROBES
    generator = np.random.default_rng(2)
    while True:
        m, n, k = np.rint(np.exp(generator.uniform(np.log(least), np.log(greatest)))).astype(int).tolist()
        size = Size(m // 16 * 16, n, 1, k // 16 * 16)
        if floor_seconds(problem, size, arch) < longest:
            yield size


def listed_sizes(path: Path) -> list[Size]:
    with path.open(newline="") as file:
        return [Size(*(int(line[name]) for name in ("m", "n", "batch", "k"))) for line in csv.DictReader(file)]


def checked(kernels: list[Kernel], arch: Arch, scratch: Path) -> list[Kernel]:
    """Those that are right on one size, tried in a worker process, where a crash costs only its kernel."""
    with Bench(arch.name, scratch / "journal", rotating_bytes=0) as bench:
        results = bench.measure(Case(Size(272, 208, 1, 1040)), kernels, Effort(1, 0))
    return [kernel for kernel, result in zip(kernels, results, strict=True) if result.status is Status.OK]


def stopwatches(device: Device, kernels: list[Kernel], operands: Copies, calls: int) -> dict[int, Stopwatch]:
    """One for each kernel that takes the size, in random order and on the next copies of the operands."""
    needs, units = {}, device.info.compute_units
    for index in np.random.default_rng(operands.size[:4]).permutation(len(kernels)).tolist():
        module, about = launcher(kernels[index].solution.family), (operands.problem, kernels[index].solution)
        if not module.refusal(*about, operands.calls[0]):
            needs[index] = module.workspace(*about, operands.calls[0], units)
    needs = {index: needed for index, needed in needs.items() if needed < MOST_WORKSPACE}
    workspace = operands.workspace(max(needs.values()))
    turns, watches = cycle(call._replace(workspace=workspace) for call in operands.calls), {}
    for index in needs:
        plan = partial(launcher(kernels[index].solution.family).launches, kernels[index], device=device)
        watches[index] = device.stopwatch([launch for call in islice(turns, calls) for launch in plan(call)])
    return watches


def glances(watches: dict[int, Stopwatch], count: int) -> np.ndarray:
    """The least of up to three runs. The first is slow on a GPU, and the last is for those near the best."""
    times = np.full(count, np.nan)
    for margin in (math.inf, 2.5, 1.3):
        limit = margin * np.nanmin(times, initial=math.inf)
        for index, watch in watches.items():
            if not times[index] > limit:
                times[index] = np.fmin(times[index], watch.run())
    return times


def record(kernels: list[Kernel], lock: Path, cases: list[tuple[str, Case]]) -> list[Row]:
    """Several processes may share a GPU: each prepares its launches meanwhile, and times only under the lock."""
    arch, problem, rows = architecture(kernels[0].arch), kernels[0].problem, []
    logging.getLogger(hold.__module__).setLevel(logging.ERROR)
    device = open_device(arch.name, 0)
    trials, (length, most) = Trials(device, lambda position: None), GLANCE["host" if arch.backend == "host" else "gpu"]
    for role, case in cases:
        calls = min(most, math.ceil(length / floor_seconds(problem, case.size, arch, device.info)))
        with hold(lock, ""):
            operands = Copies(device, problem, case)
            device.synchronize()
        watches = stopwatches(device, kernels, operands, calls)
        with hold(lock, ""):
            rows.append(row := with_leaders(trials, kernels, role, case, glances(watches, len(kernels)) / calls))
            operands.close()
        for watch in watches.values():
            watch.close()
        best = kernels[np.nanargmin(row.seconds)].solution.name
        print(f"{role} {case.size}: {np.nanmin(row.seconds) * 1e6:.1f} us, {best}", flush=True)
    return rows


def with_leaders(trials: Trials, kernels: list[Kernel], role: str, case: Case, glance: np.ndarray) -> Row:
    leaders, timed, overheads = glance.argsort()[:LEADERS], {}, []
    for heat in np.array_split(leaders, LEADERS // HEAT):
        results = trials.heat([kernels[index] for index in heat], case, SCREEN, False, math.inf, math.inf)
        for position, result in results.items():
            timed[heat[position]] = time_ = result.seconds or np.nan
            overheads.append(result.spent - time_ - len(result.samples) * max(time_, SCREEN.sample_seconds))
    retimed, times = np.array(list(timed)), np.array(list(timed.values()))
    glance -= np.nanmedian(glance[retimed] - times)
    glance[retimed[np.isnan(times)]] = np.nan
    seconds = np.maximum(glance, np.nanmin(times))  # only a checked time may be a size's best
    seconds[retimed] = times
    return Row(role, case, glance, seconds, max(0.0, float(np.nanmedian(overheads))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arch")
    parser.add_argument("shapes", type=Path, help="a shape CSV, whose sizes are the tuned ones")
    parser.add_argument("table", type=Path)
    parser.add_argument("--transposes", default="TN", choices=("NN", "NT", "TN", "TT"))
    parser.add_argument("--codes", type=int, default=700, help="code objects to compile")
    parser.add_argument("--solutions", type=int, default=1100)
    parser.add_argument("--untuned", type=int, default=100)
    parser.add_argument("--processes", type=int, default=1, help="that prepare launches for one GPU")
    parser.add_argument("--cache", type=Path, help="a kernel cache to reuse")
    options, started = parser.parse_args(), time.monotonic()

    arch = architecture(options.arch)
    kind = "host" if arch.backend == "host" else "gpu"
    trans_a, trans_b = (letter == "T" for letter in options.transposes)
    problem = ProblemType.of(DataType.F32 if kind == "host" else DataType.BF16, trans_a=trans_a, trans_b=trans_b)
    with closing(open_device(arch.name, 0)) as device:
        target = Target(arch, device.info.isa)
    tuned = [size for size in listed_sizes(options.shapes) if floor_seconds(problem, size, arch) < LONGEST_TUNED[kind]]
    cases = [("tuned", Case(size)) for size in tuned]
    cases += [("probe", case) for case in probe_cases(Task(problem, arch, {}, ()))]
    cases += [("untuned", Case(size)) for size in islice(untuned_sizes(problem, arch), options.untuned)]
    with tempfile.TemporaryDirectory() as scratch:
        pairs = [(problem, solution) for solution in sample_space(problem, target, options.codes, options.solutions)]
        built = build_all(pairs, target, options.cache or Path(scratch))
        print(f"{time.monotonic() - started:.0f} s: compiled", flush=True)
        kernels = checked([kernel for kernel in built.values() if isinstance(kernel, Kernel)], arch, Path(scratch))
        codes = len({kernel.code().sha256 for kernel in kernels})
        print(f"{time.monotonic() - started:.0f} s: {len(kernels)} of {len(pairs)} solutions, in {codes} code objects")
        count = options.processes
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
            parts = pool.map(partial(record, kernels, Path(scratch, "lock")), (cases[at::count] for at in range(count)))
            rows = {row.case: row for part in parts for row in part}
    write_table(options.table, Table(problem, device.info, kernels, [rows[case] for _, case in cases]))
    print(f"{time.monotonic() - started:.0f} s: {len(rows)} sizes")


if __name__ == "__main__":
    main()
