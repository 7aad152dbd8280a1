"""Random calls of the host's kernels, checked against the reference."""

import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.files import digest
from gemmsmith.core.isa import needed_for, runs
from gemmsmith.core.kernel import CodeObject
from gemmsmith.core.problem import Activation, Case, Size
from gemmsmith.devices.host import HostDevice, best_isa
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import KernelCache, assemble
from gemmsmith.families.host.build import SYMBOLS
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.measure.check import check

HOST = family("host")
EXTENTS = st.sampled_from((1, 2, 3, 7, 16, 23, 64, 97, 131, 257))


def target_of(isa):
    return Target(architecture("host"), isa)


def compiler(kernel_cache, isa):
    return KernelCache(kernel_cache, target_of(isa), {"host": HOST.build.toolchain(target_of(isa))}).compile


def native(kernel_cache, isa):
    if not runs(best_isa(), isa):
        pytest.skip(f"this processor lacks {isa}")
    return compiler(kernel_cache, isa)


def library_of(folder, compile, isa, *problems):
    """Loads a library that holds each problem type's fallback."""
    tables = []
    for problem in problems:
        target = target_of(isa)
        solution = HOST.space.fallback(problem, target)
        kernel = assemble(problem, solution, target, map(compile, HOST.source.generate(problem, solution, target)))
        tables.append(Table("logic.yaml", "host", problem, (kernel,), ({},), (), isa=needed_for(problem.a, isa)))
    write_library(folder / "library", tables)
    return gemmsmith.load(folder)


def stand_in(folder):
    """Compiles a source of any instruction set as plain C."""

    def compile(source):
        text = source.text.replace("gemmsmith_vector_bytes = VECTOR_BYTES", "gemmsmith_vector_bytes = 0")
        path, header = folder / f"{digest(text)}.so", Path(__file__).with_name("stand_in.h")
        head = [] if source.role == "pool" else ["-include", header]
        command = [
            "cc",
            "-Og",
            "-w",
            "-Wno-psabi",
            "-fPIC",
            "-shared",
            "-pthread",
            *head,
            "-xc",
            "-",
            "-o",
            path,
            "-lm",
        ]
        subprocess.run(command, input=text, text=True, check=True)
        return CodeObject(source.role, SYMBOLS[source.role], path, path.stem)

    return compile


def random_calls(compile, isa, problems, examples=150, keep=lambda solution: True):
    """The check fills C with NaN when beta is 0, and surrounds D with a pattern that must survive."""
    target, device, compiled = target_of(isa), HostDevice(), cache(compile)
    space = cache(lambda problem: [*filter(keep, HOST.space.candidates(problem, target))])

    @settings(max_examples=examples)
    @given(st.data(), st.randoms(use_true_random=True))
    def agrees(data, random):
        problem = random.choice(problems)
        solution = random.choice(space(problem))
        assert HOST.unsupported(problem, target) is None
        if HOST.reject(problem, solution, target):
            return
        if random.random() < 0.5:  # blocks so small that these sizes have several
            solution = solution.with_options(BlockM=4 * solution.tile_m, BlockN=3 * solution.tile_n, BlockK=48)
        kernel = assemble(problem, solution, target, map(compiled, HOST.source.generate(problem, solution, target)))
        k = data.draw(st.one_of(EXTENTS, st.sampled_from((0, 1031))))
        m = data.draw(EXTENTS) * (1 + problem.gated)
        tight = Size(m, data.draw(EXTENTS), random.choice((1, 1, 3)) if problem.batched else 1, k).full(problem)
        size = Size(*tight[:4], *(ld + random.choice((0, 0, 5)) for ld in tight[4:]))
        whole = problem.scalar.is_integer
        beta = random.choice((0, 0, 1, -2 if whole else -0.5))
        activation = random.choice((Activation.NONE, random.choice(problem.activations)))
        along_n = problem.bias == 3 and random.random() < 0.5
        case = Case(size, bool(beta), activation, random.choice((None, *problem.bias_types)), along_n)
        device.info = replace(device.info, compute_units=random.choice((1, 2, 3, 8)))
        alpha = random.choice((None, None, 0) if problem.a.bytes < 4 else (1, 1, -1.5, 0))
        choices = {"alpha": alpha, "beta": beta, "offset": random.choice((0, 1)), "packed": random.random() < 0.6}
        choices |= {"in_place": bool(beta) and random.random() < 0.5, "broadcast": random.choice(("", "", "a", "b"))}
        fault = check(device, kernel, case, repeatable=True, **choices)
        assert fault is None, (fault, solution.name, case, choices)

    agrees()
