"""Folders whose library holds a family's plainest kernel for some shapes."""

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.devices.host import host_isa
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.formats.tensile.intervals import Interval, Intervals
from gemmsmith.formats.workloads.shapes import read_shapes


def write_folder(out, shapes, cache, arch="host"):
    target = Target(architecture(arch), host_isa() if arch == "host" else "")
    space, tables = family(family_names(target.arch)[0]).space, []
    for problem in dict.fromkeys(shape.problem for shape in shapes):
        kernel = build(problem, space.fallback(problem, target), target, cache)
        sizes = [(shape.case.size, shape.first_n) for shape in shapes if shape.problem == problem]
        intervals = Intervals(Interval(size.m, 1, size.k, first, size.n, 0) for size, first in sizes)
        tables.append(Table("", arch, problem, (kernel,), tuple(intervals.stored_in([{}])), ()))
    write_library(out / "library", tables)
    return out


def loaded(folder, text, cache, arch="host"):
    """The library for a shape CSV, and its shapes by name. Rows that name no type hold bf16."""
    (folder / "shapes.csv").write_text(text)
    shapes = read_shapes(folder / "shapes.csv", DataType.BF16)
    return gemmsmith.load(write_folder(folder, shapes, cache, arch)), {shape.name: shape for shape in shapes}
