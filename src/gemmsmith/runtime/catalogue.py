"""A library's kernels for one device, and the choice among them for a call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import InputError, NoDeviceError, UnsupportedError
from gemmsmith.core.isa import runs
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.families import launcher, require_launchable
from gemmsmith.formats.own.library import REBUILD, Master, Table
from gemmsmith.formats.tensile.intervals import Interval, Intervals
from gemmsmith.formats.tensile.logic import Row, new_logic
from gemmsmith.runtime import tables
from gemmsmith.runtime.selection import Selector, model_of


class _Choice:
    """Ranks the kernels of one table."""

    def __init__(self, table: Table, compute_units: int):
        self.table, self.general = table, table.rule in ("GridBased", *tables.DISTANCES)
        rows = sorted(table.rows, key=lambda row: row.speed)  # the fastest of a repeated size comes last, and stays
        self.exact = {Size(*row.size).full(table.problem): row.position for row in rows}
        self.sizes = {Size(*row.size)[:4]: row.position for row in rows}
        self.intervals = Intervals.of(table.models)
        self._selector = Selector(self.sizes, [model_of(keys, compute_units) for keys in table.models])

    def tuned(self, size: Size) -> bool:
        return size[:4] in self.sizes or self.intervals.find(*size[:4]) is not None

    def ranked(self, size: Size) -> Iterator[Kernel]:
        return map(self.table.kernels.__getitem__, self._positions(size))

    def _positions(self, size: Size) -> Iterator[int]:
        if self.general:
            yield from (pick.position for pick in self._tensile_rule.ranked(*size[:4]))
        elif size[:4] in self.sizes:
            yield self.exact.get(size, self.sizes[size[:4]])
        if interval := self.intervals.find(*size[:4]):
            yield interval.position
        yield from self._selector.ranked(*size[:4])
        yield len(self.table.kernels) - 1

    @cached_property
    def _tensile_rule(self) -> tables.Table:
        """The rule on the rows alone: the assertions of Tensile's solutions do not bind our kernels."""
        table = self.table
        logic = new_logic(
            schedule=table.source,
            arch=table.arch,
            problem={"OperationType": "GEMM", "DataType": "S", "Batched": True},
            solutions=[{}] * len(table.kernels),
            rows=[Row(Size(*size), position, speed) for size, position, speed in table.rows],
            provenance={},
            library_type=table.rule,
        )
        return tables.Table(logic)


class Catalogue:
    def __init__(self, master: Master, info: DeviceInfo):
        self.info, self.arch = info, info.arch
        self.tables = _fitting(master, info)
        self.kernels = tuple(dict.fromkeys(kernel for table in self.tables for kernel in table.kernels))
        require_launchable(self.kernels, master.folder)
        self._choices: dict[ProblemType, list[_Choice]] = {}
        for table in self.tables:
            self._choices.setdefault(table.problem, []).append(_Choice(table, info.compute_units))
        self.problems = tuple(self._choices)

    def tuned(self, problem: ProblemType, size: Size) -> bool:
        """Whether the size was tuned, itself or within a range."""
        return any(choice.tuned(size) for choice in self._choices.get(problem, ()))

    def intervals(self, problem: ProblemType, m: int, k: int, batch: int = 1) -> list[Interval]:
        """The tuned intervals of N, in order. One kernel serves each, save at sizes that were tuned themselves."""
        return sorted(one for choice in self._choices.get(problem, ()) for one in choice.intervals.along(m, batch, k))

    def select(self, problem: ProblemType, call: Call) -> Kernel:
        """The best kernel whose predicates allow the call. Only the alignment of its addresses is looked at."""
        if problem not in self._choices:
            raise UnsupportedError("the library has no kernels for this problem type", "Tune it, and load the result.")
        choices = self._choices[problem]
        exact = [each for each in choices if each.tuned(call.size)]
        choice = min(exact, key=attrgetter("general")) if exact else max(choices, key=attrgetter("general"))
        reason = None
        for kernel in choice.ranked(call.size):
            if not (reason := launcher(kernel.solution.family).refusal(problem, kernel.solution, call)):
                return kernel
        raise UnsupportedError(f"no kernel of the library takes {call.size}: {reason}", "Split the product.")

    def workspace(self, kernel: Kernel, call: Call) -> int:
        """Bytes that `call.workspace` must point at."""
        family = launcher(kernel.solution.family)
        return family.workspace(kernel.problem, kernel.solution, call, self.info.compute_units)

    def mismatches(self) -> list[str]:
        """Why the choices may not be the best ones here. Results are right all the same."""
        info, found = self.info, []
        unit = "threads" if self.arch == "host" else "compute units"
        for table in self.tables:
            if table.compute_units not in (0, info.compute_units):
                found.append(f"tuned for {table.compute_units} {unit}, and running on {info.compute_units}")
            if table.timing == "modelled":
                found.append("its kernels were chosen on modelled times; tune on this device for measured ones")
        return list(dict.fromkeys(found))


def _fitting(master: Master, info: DeviceInfo) -> Sequence[Table]:
    """The device's tables. Those for another count of compute units serve only where nothing else does."""
    own = [table for table in master.tables if table.arch == info.arch]
    if not own:
        raise InputError(f"the library has nothing for {info.arch}", f"Tune with --arch {info.arch}.", master.folder)
    for table in own:
        if not runs(info.isa, table.isa):
            raise NoDeviceError(f"the kernels use {table.isa}, and this processor has {info.isa}. {REBUILD}")
    own.sort(key=lambda table: table.compute_units != info.compute_units)
    served = {table.problem for table in own if table.compute_units in (0, info.compute_units)}
    return [table for table in own if table.compute_units in (0, info.compute_units) or table.problem not in served]
