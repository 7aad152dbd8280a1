"""Scores the cost model on sizes that it was not fitted to. With --fit, it first fits the rates and stores them.

    python benchmarks/cost_model.py [--measured FOLDER] [--fit] [--journal FILE]

Our own tables are fitted on their probe sizes, and the CUDA family also on the timings of searches over ranges of
tokens. The rates of quantised weights and of direct reads are fitted afterwards, on timings of such layers.
`--journal` adds a run's timings to those two. FOLDER holds AMD's published winners, which are fitted on every other
(m, k) pair: they are AMD's kernels, so they test the model's shape and say nothing of our kernels' speed.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from recorded import TABLES, Row, Table, geomean, read_table
from tabulate import tabulate

from gemmsmith import families
from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.families.columns import FIELDS
from gemmsmith.families.gpu_cost import GpuRates
from gemmsmith.formats.own.journal import read_journal
from gemmsmith.formats.workloads.projections import Projection
from gemmsmith.search.cost import CostModel
from gemmsmith.search.least_squares import minimise

SEARCHED, LAYERS = TABLES / "sm_90-ranges.csv.gz", TABLES / "sm_90-layers.csv.gz"
LAYER_RATES = GpuRates._fields[GpuRates._fields.index("unpacking") :]
SMALL_N = 256
SAMPLE = 120  # of the published rows with small n, and of the others, that are fitted
PUBLISHED_RATES = (
    "launch",
    "matrix",
    "lds_flow",
    "cache_flow",
    "shared_flow",
    "latency",
    "tile",
    "store_flow",
    "reuse",
)


class Winner(NamedTuple):
    """A published row: one kernel's time on one size."""

    model: CostModel
    case: Case
    seconds: float

    def error(self) -> float:
        return float(self.model.seconds(self.case)[0] / self.seconds)


def fit(start: Any, names: Sequence[str], errors: Callable[[Any], np.ndarray], caution: float) -> Any:
    """The rates with the least errors. `caution` is the price of moving a rate away from its default."""

    def rates(point: np.ndarray) -> Any:
        scaled = zip(names, np.exp(point), strict=True)
        return start._replace(**{name: float(getattr(start, name) * factor) for name, factor in scaled})

    def residuals(point: np.ndarray) -> np.ndarray:
        found = errors(rates(point))
        tamed = found / (1 + (found / 0.15) ** 2) ** 0.25  # beyond 15%, an error counts linearly
        return np.concatenate([tamed / np.sqrt(len(found)), caution * point])

    return rates(minimise(residuals, np.zeros(len(names)), 40))


def model_of(table: Table, compiled: bool) -> CostModel:
    kernels = {kernel.solution: kernel for kernel in table.kernels}
    return CostModel(
        table.problem, list(kernels), architecture(table.info.arch), table.info, (compiled and kernels) or None
    )


def store_timings(journal: Path) -> None:
    """Of linear layers against bf16 on an H100. Plain weights with few timings are the sweep's, and are left out."""
    timings = ((entry.problem, entry.measurement) for entry in read_journal(journal))
    frame = pd.DataFrame(
        {"family": one.solution.family, "weights": problem.weights or "bf16"}
        | dict(zip("mnk", np.take(one.case.size, [0, 1, 3]), strict=True))
        | {"ns": round(one.seconds * 1e9), **{name: getattr(one.solution, name) for name in FIELDS}}
        | dict(one.solution.options)
        for problem, one in timings
        if one.seconds and problem.op == "linear" and not one.final
    )
    of_layers = (frame.weights != "bf16") | (frame.get("DirectRead", 0) > 0)
    searched = frame[~of_layers & (frame.family == "cuda")].drop(columns=["family", "weights"])
    searched = searched.groupby(["m", "k"]).filter(lambda line: len(line) > 1000)
    for path, new in (SEARCHED, searched), (LAYERS, frame[of_layers]):
        if len(new):
            both = pd.concat([pd.read_csv(path), new.dropna(axis=1, how="all")]).fillna(0)
            both.convert_dtypes().to_csv(path, index=False, compression={"method": "gzip", "mtime": 0})


def solutions_in(line: pd.DataFrame, family: str) -> list[Solution]:
    records = line.drop(columns=["family", "weights", "m", "n", "k", "ns"], errors="ignore").to_dict("records")
    return [Solution(family, *map(one.pop, FIELDS)).with_options(**one) for one in records]


def fit_layers(rates: GpuRates, family: str, info: DeviceInfo) -> GpuRates:
    """The fastest at each size weigh most."""
    frame, lines = pd.read_csv(LAYERS), []
    for (weights, m, k), line in frame[frame.family == family].groupby(["weights", "m", "k"]):
        problem = Projection(DataType.BF16, (m,), k, weights=weights.removeprefix("bf16")).call(1)[0]
        model = CostModel(problem, solutions_in(line, family), architecture(info.arch), info)
        shares = (line.groupby("n").ns.transform("min") / line.ns).to_numpy() ** 2
        lines.append((model, Case(Size(m, line.n.to_numpy(), 1, k)), line.ns.to_numpy() / 1e9, shares))

    def errors(rates: GpuRates) -> Iterator[np.ndarray]:
        for model, case, times, shares in lines:
            model.rates[family] = rates
            yield shares * np.log(model.seconds(case) / times)

    start = rates._replace(**{name: GpuRates._field_defaults[name] for name in LAYER_RATES})
    return fit(start, LAYER_RATES, lambda rates: np.concatenate(list(errors(rates))), 0.002)


def searched_errors(info: DeviceInfo) -> Callable[[Any], np.ndarray]:
    """Most of an error that neighbouring counts share is forgiven: it ranks nothing wrong."""
    problem, lines = ProblemType.of(DataType.BF16, trans_a=True, batched=False, op="linear"), []
    for (m, k), line in pd.read_csv(SEARCHED).groupby(["m", "k"]):
        model, counts = CostModel(problem, solutions_in(line, "cuda"), architecture(info.arch), info), line.n.to_numpy()
        near = np.unique(np.round(6 * np.log2(counts)), return_inverse=True)[1]
        lines.append((model, Case(Size(m, counts, 1, k)), np.log(line.ns.to_numpy() / 1e9), near))

    def errors(rates: Any) -> Iterator[np.ndarray]:
        for model, case, times, near in lines:
            model.rates["cuda"] = rates
            found = np.log(model.seconds(case)) - times
            yield found - 0.8 * (np.bincount(near, found) / np.bincount(near))[near]

    return lambda rates: np.concatenate(list(errors(rates)))


def fit_table(table: Table, family: str) -> Any:
    """Fast solutions weigh most, since the model's job is to tell them apart."""
    members = np.array([kernel.solution.family == family for kernel in table.kernels])
    own = Table(table.problem, table.info, [kernel for kernel in table.kernels if kernel.solution.family == family], [])
    model, rows = model_of(own, True), table.having("probe")
    times = np.log([row.seconds[members] for row in rows])
    timed = ~np.isnan(times)
    weights = np.where(timed, 0.02 + np.exp(5 * (np.nanmin(times, axis=1, keepdims=True) - times)), 0)
    weights /= weights.mean(axis=1, keepdims=True)

    searched = searched_errors(table.info) if family == "cuda" else lambda _: np.zeros(0)

    def errors(rates: Any) -> np.ndarray:
        model.rates[family] = rates
        found = np.where(timed, np.log([model.seconds(row.case) for row in rows]) - times, 0)
        level = (found * weights).mean(axis=1, keepdims=True)  # an error that a size's solutions share ranks none wrong
        return np.concatenate([((found - 0.6 * level) * np.sqrt(weights))[timed], 4 * searched(rates)])

    start = type(model.rates[family])()
    rates = fit(start, [name for name in start._fields if name not in LAYER_RATES], errors, 0.004)
    return fit_layers(rates, family, table.info) if table.info.arch == "sm_90" else rates


def score_rows(model: CostModel, rows: Sequence[Row]) -> list[float]:
    """The first choice's share of the best speed, in geomean and at worst, and its time's median error."""
    shares, errors = [], []
    for row in rows:
        predicted = np.where(np.isnan(row.seconds), np.inf, model.seconds(row.case))
        shares.append(np.nanmin(row.seconds) / row.seconds[predicted.argmin()])
        errors.append(abs(predicted.min() / row.seconds[predicted.argmin()] - 1))
    return [geomean(shares), min(shares), float(np.median(errors))]


def gfx942_winners(folder: Path) -> Iterator[Winner]:
    problem, models = ProblemType.of(DataType.F8_FNUZ, trans_a=True), {}
    for row in pd.read_csv(folder / "fp8-gfx942-winners.csv.gz").itertuples():
        tile = row.tile_m, row.tile_n, row.tile_k
        solution = Solution("", *tile, row.threads // 64, row.mfma_mn, 2, 1 << row.split_k_log2)
        if solution not in models:
            models[solution] = CostModel(problem, [solution], architecture("gfx942"))
        yield Winner(models[solution], Case(Size(row.m, row.n, 1, row.k)), row.time_us / 1e6)


def gfx90a_winners(folder: Path) -> Iterator[Winner]:
    for row in pd.read_csv(folder / "half-gfx90a-winners.csv.gz").itertuples():
        problem = ProblemType.of(DataType.named(row.dtype), trans_a=row.trans_a == "T", trans_b=row.trans_b == "T")
        waves = int(np.prod([int(side) for side in row.MIWaveGroup.split("x")]))
        tile, stages = (row.MacroTile0, row.MacroTile1, row.DepthU), row.PrefetchGlobalRead + 1
        solution = Solution("", *tile, waves, 0, stages, row.GlobalSplitU, 0, row.WorkGroupMapping)
        model = CostModel(problem, [solution], architecture("gfx90a"), DeviceInfo("gfx90a", "", row.cu_folder, 0, 0))
        size = Size(row.m, row.n, row.batch, row.k)
        yield Winner(model, Case(size), size.flops(problem) / row.gflops / 1e9)


def halves(winners: Sequence[Winner]) -> tuple[list[Winner], list[Winner]]:
    """The rows of every other (m, k) pair, and the rest."""
    fitted = set(sorted({winner.case.size[0:4:3] for winner in winners})[::2])
    inside = [winner for winner in winners if winner.case.size[0:4:3] in fitted]
    return inside, [winner for winner in winners if winner.case.size[0:4:3] not in fitted]


def by_n(winners: Sequence[Winner]) -> dict[str, list[Winner]]:
    small = [winner for winner in winners if winner.case.size.n <= SMALL_N]
    return {f"n <= {SMALL_N}": small, f"n > {SMALL_N}": [one for one in winners if one.case.size.n > SMALL_N]}


def errors_with(rates: Any, winners: Sequence[Winner]) -> np.ndarray:
    for winner in winners:
        winner.model.rates[""] = rates
    return np.array([winner.error() for winner in winners])


def fit_published(winners: Sequence[Winner]) -> Any:
    sample = [winner for part in by_n(winners).values() for winner in part[:: max(1, len(part) // SAMPLE)]]
    return fit(GpuRates(), PUBLISHED_RATES, lambda rates: np.log(errors_with(rates, sample)), 0.03)


def store(family: str, arch: str, rates: Any) -> None:
    path = Path(families.__file__).with_name(family) / "rates.json"
    stored = json.loads(path.read_bytes())
    changed = {name: value for name, value in rates._asdict().items() if value != rates._field_defaults[name]}
    stored[arch] = {name: float(f"{value:.3g}") for name, value in changed.items()}
    path.write_text(json.dumps(stored, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, default=sorted(TABLES.glob("*.json.gz")))
    parser.add_argument("--measured", type=Path, help="the folder of AMD's published winners")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--journal", type=Path, help="of a search over ranges, to add to the stored timings")
    options, lines = parser.parse_args(), []
    if options.journal:
        store_timings(options.journal)
    for table in map(read_table, options.tables):
        model = model_of(table, False)
        for family in model.rates if options.fit else ():
            model.rates[family] = fit_table(table, family)
            store(family, table.info.arch, model.rates[family])
        for role in ("tuned", "untuned"):
            if rows := table.having(role):
                lines.append([table.info.name, f"{len(rows)} {role}", *score_rows(model, rows)])
    print(
        tabulate(lines, ["device", "held-out sizes", "first choice / best", "worst", "median error"], "github", ".3f")
    )
    lines = []
    for name, read in {"gfx942": gfx942_winners, "gfx90a": gfx90a_winners}.items() if options.measured else ():
        fitted, held_out = halves(list(read(options.measured)))
        rates = fit_published(fitted) if options.fit else fitted[0].model.rates[""]
        if options.fit:
            store("triton", name, rates)
        for label, winners in by_n(held_out).items():
            errors = np.abs(errors_with(rates, winners) - 1)
            lines.append([name, label, len(winners), *np.quantile(errors, (0.5, 0.9))])
    print(tabulate(lines, ["AMD's kernels on", "held out", "rows", "median error", "90th percentile"], "github", ".3f"))


if __name__ == "__main__":
    main()
