"""One chain: a problem type on an architecture, with all that leads to its logic file."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.families.external import Order
from gemmsmith.formats.tensile import config_globals
from gemmsmith.formats.tensile.config import LibraryLogic
from gemmsmith.formats.tensile.config_group import Group


@dataclass(frozen=True)
class Chain:
    arch: str
    problem: ProblemType | None  # None for an existing file whose features only AMD's kernels compute
    name: str  # of the problem, as its input's dialect spells it
    shapes: list[Shape] = field(default_factory=list)  # searched in the families' own spaces
    groups: list[Group] = field(default_factory=list)  # of Tensile configs, each with its own solutions
    tensile: config_globals.Settings = field(default_factory=config_globals.Settings)
    header: LibraryLogic | None = None
    source: str | None = None  # an existing logic file, in place of shapes and groups
    source_digest: str = ""
    external: Order | None = None  # what is asked of the user's own program, if that builds the kernels

    @property
    def counts(self) -> dict[Case, int]:
        """Every case, in the order of the input, with how often it is called."""
        counts = Counter(dict.fromkeys((case for group in self.groups for case in group.cases), 1))
        for shape in self.shapes:
            counts[shape.case] += shape.count
        return dict(counts)

    @property
    def workload(self) -> list[Shape]:
        names = {shape.case: shape.name for shape in self.shapes}
        counts = self.counts.items()
        return [Shape(self.problem, case, count, names.get(case, "")) for case, count in counts if self.problem]
