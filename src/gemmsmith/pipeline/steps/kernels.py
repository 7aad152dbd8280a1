"""generate_kernels and compile_kernels, and the kernels that their listings describe."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from gemmsmith.core.errors import CompileError
from gemmsmith.core.files import digest, write_atomically
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.families.base import Source
from gemmsmith.families.cache import assemble
from gemmsmith.formats.own.records import code_object_from, solution_from
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.earlier import earlier_runs
from gemmsmith.pipeline.steps.work import Work
from gemmsmith.pipeline.store import packed, read_record, write_if_changed, write_record
from gemmsmith.search.rounds import propose


def generate_kernels(work: Work, round_: int) -> None:
    """Proposes the round's solutions, and writes each source that no earlier round wrote."""
    before = [read_record(work.paths.generated(number)) for number in range(round_)]
    device, earlier = earlier_runs(work, round_)
    solutions = work.space.solutions
    if not work.chain.source:
        task = replace(work.task(work.info(round_)), earlier=earlier)
        proposed = [solution_from(record) for listing in before for record in listing["solutions"]]
        solutions = propose(task, work.history(round_), round_, proposed)
    parts = [_generate(work, solution) for solution in solutions]
    written = {source["filename"] for listing in before for source in listing["sources"]}
    sources = {source.filename: source for own in parts for source in own if source.filename not in written}
    for source in sources.values():
        write_if_changed(work.paths.source / source.filename, source.text)
    write_record(
        work.paths.generated(round_),
        solutions=solutions,
        parts=[[source.filename for source in own] for own in parts],
        sources=[replace(source, text="") for source in sources.values()],
        device=device,
        earlier=packed(earlier if round_ == 0 else []),
    )


def compile_kernels(work: Work, round_: int, shard: int, threads: int) -> None:
    listed = read_record(work.paths.generated(round_))["sources"][shard :: work.plan.shards]
    sources = [Source(**one | {"text": (work.paths.source / one["filename"]).read_text()}) for one in listed]
    compiled = work.toolchain.cache(work.plan).compile_all(sources, threads, Progress(f"{work.stem}: compiled"))
    work.paths.lib.mkdir(exist_ok=True)
    objects, errors = {}, {}
    for source, code in compiled.items():
        if isinstance(code, CompileError):
            errors[source.filename] = str(code)
        else:
            shutil.copy2(code.path, work.paths.lib / code.path.name)
            objects[source.filename] = replace(code, path=code.path.relative_to(code.path.parent))
    write_record(work.paths.compiled(round_, shard), objects=objects, errors=errors)


def built_kernels(work: Work, rounds: int | None = None) -> tuple[dict[Solution, Kernel], dict[Solution, str]]:
    """The kernels of the first rounds, or of all; and why the other proposed solutions have none."""
    compiled: dict[str, CodeObject | CompileError] = {}
    for listing in map(read_record, work.plan.compiled(work.stem, rounds)):
        compiled |= {
            name: code_object_from(code, work.paths.lib.resolve()) for name, code in listing["objects"].items()
        }
        compiled |= {name: CompileError(why) for name, why in listing["errors"].items()}
    if limit := work.chain.tensile.max_lds:
        needs = {name: code.shared for name, code in compiled.items() if isinstance(code, CodeObject)}
        large = {name: shared for name, shared in needs.items() if shared > limit}
        compiled |= {name: CompileError(f"needs {n} bytes of LDS, and MaxLDS is {limit}") for name, n in large.items()}
    kernels, failures = {}, {}
    for number in range(work.plan.rounds(work.stem) if rounds is None else rounds):
        listing = read_record(work.paths.generated(number))
        for solution, names in zip(map(solution_from, listing["solutions"]), listing["parts"], strict=True):
            kernel = assemble(work.problem, solution, work.toolchain.target, [compiled[name] for name in names])
            if isinstance(kernel, CompileError):
                failures[solution] = str(kernel)
            elif (spills := kernel.code().spills) and _must_not_spill(work, solution):
                failures[solution] = f"it spills {spills} registers"
            else:
                kernels[solution] = kernel
    return kernels, failures


def _must_not_spill(work: Work, solution: Solution) -> bool:
    """Our own candidates for gfx, where times are often modelled. What a user's file asks for is built as it is."""
    asked_for = work.chain.source or solution in work.space.given or solution == work.space.fallback
    return work.toolchain.target.arch.backend == "hip" and not asked_for


def restore(work: Work, kernels: Iterable[Kernel]) -> None:
    """Puts back, from the cache or the compiler, each code object that is lost or damaged in lib/."""
    intact = cache(lambda code: code.path.is_file() and digest(code.path.read_bytes()) == code.sha256)
    for kernel in kernels:
        if not all(map(intact, kernel.objects)):
            for code, source in zip(kernel.objects, _generate(work, kernel.solution), strict=True):
                fresh = work.toolchain.cache(work.plan).compile(source)
                if isinstance(fresh, CompileError):
                    raise fresh
                write_atomically(code.path, fresh.path.read_bytes())
            intact.cache_clear()


def _generate(work: Work, solution: Solution) -> Sequence[Source]:
    return family(solution.family).source.generate(work.problem, solution, work.toolchain.target)
