"""One solution of a run, from its record: compiled afresh, checked, and timed where the run tried it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from gemmsmith.core.errors import CompileError, InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.families.cache import build_all
from gemmsmith.formats.own.journal import read_journal
from gemmsmith.formats.spelling import nearest
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.timing import FINAL
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.steps.work import Work
from gemmsmith.search.winners import FAULTS
from gemmsmith.tools.verify import Method, choose_venue, verify_kernels

MOST_CASES = 8

Finding = tuple[str, bool]  # a line to show, and whether it is of a fault


def rerun(plan: Plan, name: str, stem: str | None, ordinal: int, keep: Path | None) -> Iterator[Finding]:
    if stem and stem not in plan.chains:
        raise InputError(f"the run has no logic file {stem!r}", f"It has {', '.join(plan.chains)}.")
    works = [work for each in ([stem] if stem else plan.chains) if (work := Work(plan, each)).paths.space.exists()]
    known = [
        (work, one) for work in works for one in dict.fromkeys([*work.space.solutions, work.space.fallback]) if one
    ]
    found = [(work, one) for work, one in known if name == one.name or name.endswith(f"_{one.name}")]
    if not found:
        meant = nearest(name, {one.name for _, one in known})
        remedy = f"Did you mean {meant}?" if meant else "solutions.csv lists them."
        raise InputError(f"the run has no solution {name!r}", remedy, plan.tree.root)
    for work, solution in found:
        with tempfile.TemporaryDirectory() as scratch:
            yield from _rerun(work, solution, ordinal, Path(scratch), keep and keep / work.stem)


def _rerun(work: Work, solution: Solution, ordinal: int, scratch: Path, keep: Path | None) -> Iterator[Finding]:
    target = work.toolchain.target
    yield f"{work.stem}: {solution.name}", False
    for source in family(solution.family).source.generate(work.problem, solution, target) if keep else ():
        write_atomically(Path(keep or "", source.filename), source.text)
    (kernel,) = build_all([(work.problem, solution)], target, scratch).values()
    if isinstance(kernel, CompileError):
        yield f"  it does not compile: {kernel}", True
        return
    for code in kernel.objects if keep else ():
        write_atomically(Path(keep or "", code.path.name), code.path.read_bytes())
    code = kernel.code()
    use = f": {code.registers} registers, {code.spills} spills, {code.shared} bytes of LDS" if code.threads else ""
    yield f"  compiled{use}", False
    venue = choose_venue(work.entry.arch, ordinal)
    (verdict,) = verify_kernels([kernel], venue, 1)
    outcome = verdict.fault or (f"{verdict.sizes} edge sizes passed" if verdict.sizes else "not run")
    yield f"  {venue.method} ({venue.detail}): {outcome}", bool(verdict.fault)
    if venue.method is Method.DEVICE:
        with Bench(work.entry.arch, scratch / "journal.jsonl", connect=venue.connect) as bench:
            for case in _cases(work, kernel):
                (one,) = bench.measure(case, [kernel], FINAL)
                outcome = f"{1e6 * one.seconds:.1f} us, measured" if one.seconds else f"{one.status}: {one.detail}"
                yield f"  {case.size}: {outcome}", one.status in FAULTS


def _cases(work: Work, kernel: Kernel) -> list[Case]:
    """Where it went wrong, then where it was timed, then the run's other sizes."""
    entries = (entry for path in work.paths.data.glob("journal*.jsonl") for entry in read_journal(path))
    own = [entry.measurement for entry in entries if entry.measurement.solution == kernel.solution]
    tried = [one.case for one in sorted(own, key=lambda one: one.status not in FAULTS) if one.case.size.batch]
    return list(dict.fromkeys([*tried, *work.chain.counts]))[:MOST_CASES]
