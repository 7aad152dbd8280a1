"""An exhaustive table: every solution's time on every size, as `exhaustive.py` records it for replay."""

from __future__ import annotations

import gzip
import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.formats.own.records import code_object_from, plain, problem_from, solution_from
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.solution_names import Name, parse_name

VERSION = 1
TABLES = Path(__file__).parent / "tables"


@dataclass(frozen=True)
class Row:
    role: str  # "tuned", "probe" or "untuned"
    case: Case
    glance: np.ndarray  # one short sample of each kernel, in seconds; NaN where it was refused or wrong
    seconds: np.ndarray  # the same, but for the leaders the median of the client's own samples
    overhead: float  # seconds that the client spent on a kernel beyond its calls


@dataclass(frozen=True)
class Table:
    problem: ProblemType
    info: DeviceInfo
    kernels: list[Kernel]
    rows: list[Row]

    def having(self, *roles: str) -> list[Row]:
        return [row for row in self.rows if row.role in roles]


def write_table(path: Path, table: Table) -> None:
    kernels = [
        [plain(kernel.solution), plain(kernel.code()) | {"path": "", "sha256": kernel.code().sha256[:8]}]
        for kernel in table.kernels
    ]
    rows = []
    for row in table.rows:
        retimed = np.flatnonzero(np.nan_to_num(row.seconds) != np.nan_to_num(row.glance))
        leaders = [[int(index), _nanoseconds(row.seconds[index])] for index in retimed]
        rows.append([row.role, row.case.size[:4], [*map(_nanoseconds, row.glance)], leaders, round(row.overhead, 6)])
    data = {"version": VERSION, "problem": plain(table.problem), "device": plain(table.info)}
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(data | {"kernels": kernels, "rows": rows}, separators=(",", ":"))
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def read_table(path: Path) -> Table:
    data = json.loads(gzip.decompress(path.read_bytes()))
    if data["version"] != VERSION:
        raise SystemExit(f"{path} has version {data['version']}. Record it again with exhaustive.py.")
    problem, info = problem_from(data["problem"]), DeviceInfo(**data["device"])
    kernels = [
        Kernel(problem, solution_from(solution), info.arch, (code_object_from(code, Path()),))
        for solution, code in data["kernels"]
    ]
    rows = []
    for role, size, first, leaders, overhead in data["rows"]:
        glance = np.array(first, float) / 1e9
        seconds = glance.copy()
        for index, nanoseconds in leaders:
            seconds[index] = nanoseconds / 1e9
        rows.append(Row(role, Case(Size(*size)), glance, seconds, overhead))
    return Table(problem, info, kernels, rows)


def client_table(path: Path) -> Table:
    """A CSV of Tensile's client. All that is known of a solution is its name, and nothing of the device.

    The cost model takes the device for a gfx90a, the oldest that it knows.
    """
    csv = read_client_csv(path)
    names = [parse_name(name) for name in csv.names]
    operation, dtype = names[0].operation, DataType.F16 if names[0].types[0] == "H" else DataType.F32
    problem = ProblemType.of(dtype, trans_a="_Alik" in operation, trans_b="_Bjlk" in operation)
    columns: dict[Solution, list[int]] = {}
    for column, name in enumerate(names):
        columns.setdefault(_named(name), []).append(column)
    kernels = [
        Kernel(problem, one, "gfx90a", (CodeObject("gemm", "", Path(), repr(one.without_launch)),)) for one in columns
    ]
    rows = {}
    for size, speeds in zip(csv.sizes, csv.speeds, strict=True):
        seconds = size.flops(problem) / 1e9 / np.array([np.fmax.reduce(speeds[own]) for own in columns.values()])
        if np.isfinite(seconds).any():
            rows[size] = Row("tuned", Case(size), seconds, seconds, 0.0)
    return Table(problem, DeviceInfo("gfx90a", path.parent.name, 110, 0, 0), kernels, list(rows.values()))


def _named(name: Name) -> Solution:
    tokens = {short: tuple(map(int, values)) for short, values in name.tokens.items()}
    (split_k,), (group,) = tokens.pop("GSU", (1,)), tokens.pop("WGM", (8,))
    waves = max(1, math.prod(tokens.get("WG", (256,))) // 64)
    solution = Solution("", *name.tile, waves, next(iter(name.instruction), 0), split_k=split_k, group=group)
    options = {f"{short}_{at}": value for short, values in tokens.items() for at, value in enumerate(values)}
    return solution.with_options(**options)


def geomean(values: object) -> float:
    return float(np.exp(np.mean(np.log(np.asarray(values, float)))))


def _nanoseconds(seconds: float) -> int | None:
    return None if np.isnan(seconds) else round(float(f"{seconds * 1e9:.4g}"))
