"""generate_kernels and compile_kernels, and the kernels that their listings describe."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import cast

from gemmsmith.core.errors import CompileError
from gemmsmith.core.files import digest, write_atomically
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.families.base import Source
from gemmsmith.families.cache import assemble
from gemmsmith.pipeline.planning.step_settings import (
    Compiling,
    Forking,
    Searching,
)
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.earlier import earlier_runs
from gemmsmith.pipeline.steps.step import Compiled, Generated, Step
from gemmsmith.pipeline.steps.task import make_task
from gemmsmith.pipeline.store import packed, write_if_changed, write_record
from gemmsmith.search.ranges.proposal import propose as propose_for_ranges
from gemmsmith.search.rounds import propose


def generate_kernels(step: Step[Forking], round_: int) -> None:
    """Proposes the round's solutions, and writes each source that no earlier round wrote.

    An exhaustive search builds the same kernels whatever the sizes and the device, so its rule does not give it those.
    """
    space, device, earlier = step.space, None, list[Measurement]()
    if isinstance(step.settings, Searching):
        guided = cast(Step[Searching], step)
        device, earlier = (None, step.generated[0].earlier.unpacked()) if round_ else earlier_runs(guided)
        task = replace(make_task(step.settings, space, guided.info), earlier=earlier)
        proposed = [solution for listing in step.generated for solution in listing.solutions]
        solutions = propose(task, step.history, round_, proposed)
        solutions += propose_for_ranges(task, step.history, round_, [*proposed, *solutions])
    else:
        solutions = space.with_fallback
    parts = [_generate(step, solution) for solution in solutions]
    written = {source.filename for listing in step.generated for source in listing.sources}
    sources = {source.filename: source for own in parts for source in own if source.filename not in written}
    for source in sources.values():
        write_if_changed(step.params.source / source.filename, source.text)
    names = [[source.filename for source in own] for own in parts]
    bare = [replace(source, text="") for source in sources.values()]
    write_record(step.output.generated, Generated(solutions, names, bare, device, packed([] if round_ else earlier)))


def compile_kernels(step: Step[Compiling], shard: int, threads: int) -> None:
    settings, lib = step.settings, step.params.lib
    listed = step.generated[0].sources[shard :: settings.shards]
    sources = [replace(one, text=(step.params.source / one.filename).read_text()) for one in listed]
    progress = Progress(f"{settings.stem}: compiled")
    lib.mkdir(exist_ok=True)
    objects, errors = {}, {}
    for source, code in step.toolchain.cache(settings.site.cache).compile_all(sources, threads, progress).items():
        if isinstance(code, CompileError):
            errors[source.filename] = str(code)
        else:
            shutil.copy2(code.path, lib / code.path.name)
            objects[source.filename] = replace(code, path=Path(code.path.name))
    write_record(step.output.compiled, Compiled(objects, errors))


def built_kernels(step: Step[Searching]) -> tuple[dict[Solution, Kernel], dict[Solution, str]]:
    """The kernels of the rounds so far, and why the other proposed solutions have none."""
    return _assembled(step, step.params.lib.resolve())


def build_failures(step: Step[Searching]) -> dict[Solution, str]:
    return _assembled(step, Path())[1]


def _assembled(step: Step[Searching], lib: Path) -> tuple[dict[Solution, Kernel], dict[Solution, str]]:
    compiled: dict[str, CodeObject | CompileError] = {}
    for shard in step.compiled:
        compiled |= {name: replace(code, path=lib / code.path) for name, code in shard.objects.items()}
        compiled |= {name: CompileError(why) for name, why in shard.errors.items()}
    if limit := step.settings.max_lds:
        needs = {name: code.shared for name, code in compiled.items() if isinstance(code, CodeObject)}
        large = {name: shared for name, shared in needs.items() if shared > limit}
        compiled |= {name: CompileError(f"needs {n} bytes of LDS, and MaxLDS is {limit}") for name, n in large.items()}
    kernels, failures = {}, {}
    for listing in step.generated:
        for solution, names in zip(listing.solutions, listing.parts, strict=True):
            kernel = assemble(step.problem, solution, step.toolchain.target, [compiled[name] for name in names])
            if isinstance(kernel, CompileError):
                failures[solution] = str(kernel)
            elif (spills := kernel.code().spills) and _must_not_spill(step, solution):
                failures[solution] = f"it spills {spills} registers"
            else:
                kernels[solution] = kernel
    return kernels, failures


def _must_not_spill(step: Step[Forking], solution: Solution) -> bool:
    """Our own candidates for gfx, where times are often modelled. What a user's file asks for is built as it is."""
    asked_for = step.settings.source or solution in step.space.given or solution == step.space.fallback
    return step.toolchain.target.arch.backend == "hip" and not asked_for


def restore(step: Step[Forking], kernels: Iterable[Kernel]) -> None:
    """Puts back, from the cache or the compiler, each code object that is lost or damaged in lib/."""
    if step.settings.external:  # its bench takes them from the cache
        return
    intact = cache(lambda code: code.path.is_file() and digest(code.path.read_bytes()) == code.sha256)
    for kernel in kernels:
        if not all(map(intact, kernel.objects)):
            for code, source in zip(kernel.objects, _generate(step, kernel.solution), strict=True):
                fresh = step.toolchain.cache(step.settings.site.cache).compile(source)
                if isinstance(fresh, CompileError):
                    raise fresh
                write_atomically(code.path, fresh.path.read_bytes())
            intact.cache_clear()


def _generate(step: Step[Forking], solution: Solution) -> Sequence[Source]:
    return family(solution.family).source.generate(step.problem, solution, step.toolchain.target)
