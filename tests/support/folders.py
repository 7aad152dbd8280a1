"""Folders whose library holds a family's plainest kernel for some shapes."""

import random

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


def write_folder(out, shapes, cache, arch="host", seed=None, name=None):
    """With a seed, a kernel that is drawn from the family's space serves the shapes. By default that is the first."""
    target = Target(architecture(arch), host_isa() if arch == "host" else "")
    own, tables = family(name or family_names(target.arch)[0]), []
    for problem in dict.fromkeys(shape.problem for shape in shapes):
        solutions = [own.space.fallback(problem, target)]
        if seed is not None:
            allowed = [one for one in own.space.candidates(problem, target) if not own.reject(problem, one, target)]
            solutions.insert(0, random.Random(seed).choice(allowed))
        kernels = tuple(build(problem, solution, target, cache) for solution in solutions)
        sizes = [(shape.case.size, shape.first_n) for shape in shapes if shape.problem == problem]
        intervals = Intervals(Interval(size.m, 1, size.k, first, size.n, 0) for size, first in sizes)
        tables.append(Table("", arch, problem, kernels, tuple(intervals.stored_in([{} for _ in kernels])), ()))
    write_library(out / "library", tables)
    return out


def loaded(folder, text, cache, arch="host", seed=None, name=None):
    """The library for a shape CSV, and its shapes by name. Rows that name no type hold bf16."""
    (folder / "shapes.csv").write_text(text)
    shapes = read_shapes(folder / "shapes.csv", DataType.BF16)
    return gemmsmith.load(write_folder(folder, shapes, cache, arch, seed, name)), {one.name: one for one in shapes}
