"""What hipblaslt-bench prints, and the override file that hipBLASLt reads. Columns are paired with values by name."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gemmsmith.formats.workloads.logs.results import header_in, paired

_DETAIL = re.compile(r"--(Solution index|kernel name):\s*(\S+)")
_VERSION = re.compile(r"git version:\s*(\S+)", re.IGNORECASE)
_ARCH = re.compile(r"Device ID \d+ *:.* (gfx\S+)")
# ROCm 6.4 reads an entry by position, and only if it has these 37 cells. Later releases read one by its header.
_POSITIONAL = (
    *("transA", "transB", "grouped_gemm", "batch_count", "m", "n", "k", "alpha", "lda", "stride_a", "beta", "ldb"),
    *("stride_b", "ldc", "stride_c", "ldd", "stride_d", "a_type", "b_type", "c_type", "d_type", "compute_type"),
    *("scaleA", "scaleB", "scaleC", "scaleD", "amaxD", "activation_type", "bias_vector", "bias_type"),
    *("rotating_buffer", "hipblaslt-Gflops", "hipblaslt-GB/s", "us", "solution_index", "gcnArchName", "CUs"),
)


@dataclass
class Result:
    """One timed solution."""

    columns: dict[str, str]
    winner: bool
    details: dict[str, str] = field(default_factory=dict)  # the lines that start with `--`

    @property
    def index(self) -> int | None:
        """The library's index of the solution, not its position in the run."""
        text = self.details.get("Solution index") or self.columns.get("solution_index", "")
        return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None

    @property
    def microseconds(self) -> float | None:
        try:
            value = float(self.columns.get("us", ""))
        except ValueError:
            return None
        return value if 0 < value < math.inf else None


@dataclass
class Output:
    results: list[Result] = field(default_factory=list)
    version: str = ""
    arch: str = ""
    no_solution: bool = False

    def best(self) -> Result | None:
        """The declared winner, or else the fastest result. One without a time or an index never counts."""
        usable = [result for result in self.results if result.microseconds and result.index is not None]
        return min(usable, key=lambda result: (not result.winner, result.microseconds), default=None)

    def override_entry(self, result: Result) -> dict[str, str]:
        """A result as an entry that every release reads. A cell that the output does not tell is 0."""
        known = result.columns | {"solution_index": str(result.index), "gcnArchName": self.arch}
        return {name: known.get(name) or "0" for name in _POSITIONAL}


def parse_output(lines: Iterable[str]) -> Output:
    """Reads a run's output, or an override file."""
    output, winner = Output(), False
    names: list[str] = []
    latest: Result | None = None
    for line in lines:
        if header := header_in(line):
            names, latest = header[1], None
        elif names and (columns := paired(names, line)):
            output.results.append(latest := Result(columns, winner))
            names, winner = [], False
        elif latest and (detail := _DETAIL.search(line)):
            latest.details[detail[1]] = detail[2]
        elif version := _VERSION.search(line):
            output.version = version[1]
        elif arch := _ARCH.match(line):
            output.arch = output.arch or arch[1]
        winner |= line.lstrip().startswith("Winner:")
        output.no_solution |= "NO solution found" in line
    return output


def override_text(version: str, entries: Iterable[Mapping[str, str]]) -> str:
    lines = [f"    {','.join(cells)}" for entry in entries for cells in (entry.keys(), entry.values())]
    return "\n".join([f"Git Version: {version}", *lines, ""])
