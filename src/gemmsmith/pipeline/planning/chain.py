"""One chain: a problem type on an architecture, with all that leads to its logic file."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from gemmsmith.core.arch import architecture
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.families.external import Order
from gemmsmith.formats.tensile import config_globals
from gemmsmith.formats.tensile.config import LibraryLogic
from gemmsmith.formats.tensile.config_group import Group
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import file_prefix


@dataclass(frozen=True)
class Chain:
    arch: str
    problem: ProblemType | None  # None for an existing file whose features only AMD's kernels compute
    name: str  # of the problem, as its input's dialect spells it
    shapes: list[Shape] = field(default_factory=list)  # searched in the families' own spaces
    groups: list[Group] = field(default_factory=list)  # of Tensile configs, each with its own solutions
    tensile: config_globals.GlobalParameters = field(default_factory=config_globals.GlobalParameters)
    header: LibraryLogic | None = None
    source: str | None = None  # an existing logic file, in place of shapes and groups
    source_digest: str = ""
    external: Order | None = None  # what is asked of the user's own program, if that builds the kernels

    @property
    def counts(self) -> dict[Case, int]:
        """Every single size, in the order of the input, with how often it is called."""
        counts = Counter(dict.fromkeys((case for group in self.groups for case in group.cases), 1))
        for shape in self.shapes:
            if not shape.first_n:
                counts[shape.case] += shape.count
        return dict(counts)

    @property
    def ranges(self) -> list[Shape]:
        """The ranges of N. Selection sees only the size, so those that overlap on one M, batch and K are one."""
        lines: dict[tuple[int, int, int], list[Shape]] = {}
        for shape in sorted((one for one in self.shapes if one.first_n), key=lambda one: one.first_n):
            line = lines.setdefault((shape.case.size.m, shape.case.size.batch, shape.case.size.k), [])
            line.append(_joined(line.pop(), shape) if line and line[-1].case.size.n >= shape.first_n else shape)
        return [shape for line in lines.values() for shape in line]

    @property
    def workload(self) -> list[Shape]:
        given: dict[tuple[Case, int], Shape] = {}
        for shape in self.shapes:
            earlier = given.get(key := (shape.case, shape.first_n))
            given[key] = replace(shape, count=shape.count + (earlier.count if earlier else 0))
        singles = [
            replace(given.get((case, 0), Shape(self.problem, case)), count=count)
            for case, count in self.counts.items()
            if self.problem
        ]
        return singles + [shape for shape in given.values() if shape.first_n]


def _joined(one: Shape, other: Shape) -> Shape:
    """The range that is called more often says how the whole is timed."""
    main, last = max(one, other, key=lambda shape: shape.count), max(one.case.size.n, other.case.size.n)
    case = replace(main.case, size=main.case.size._replace(n=last))
    return replace(main, case=case, count=one.count + other.count, first_n=min(one.first_n, other.first_n))


def schedule_name(arch: str, header: LibraryLogic | None, external: Dialect | None) -> str:
    """It begins a logic file's name, by which the user's own Tensile, if classic, picks its files."""
    if external:
        prefix = file_prefix(arch, external)
        return header.schedule if header and prefix in header.schedule else prefix
    return header.schedule if header else architecture(arch).codename
