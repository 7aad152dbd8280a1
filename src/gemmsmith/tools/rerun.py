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
from gemmsmith.pipeline.planning.step_settings import Finished
from gemmsmith.pipeline.steps.step import Step, finished_chain
from gemmsmith.search.winners import FAULTS
from gemmsmith.tools.verify import Method, choose_venue, verify_kernels

MOST_CASES = 8

Finding = tuple[str, bool]  # a line to show, and whether it is of a fault


def rerun(plan: Plan, name: str, stem: str | None, ordinal: int, keep: Path | None) -> Iterator[Finding]:
    if stem and stem not in plan.owners:
        raise InputError(f"the run has no logic file {stem!r}", f"It has {', '.join(plan.owners)}.")
    chains = (finished_chain(plan, each) for each in ([stem] if stem else plan.owners))
    steps = [step for step in chains if not step.settings.imports_timings and step.input.space.exists()]
    known = [(step, one) for step in steps for one in step.space.with_fallback]
    found = [(step, one) for step, one in known if name == one.name or name.endswith(f"_{one.name}")]
    if not found:
        meant = nearest(name, {one.name for _, one in known})
        remedy = f"Did you mean {meant}?" if meant else "solutions.csv lists them."
        raise InputError(f"the run has no solution {name!r}", remedy, plan.tree.root)
    for step, solution in found:
        with tempfile.TemporaryDirectory() as scratch:
            yield from _rerun(step, solution, ordinal, Path(scratch), keep and keep / step.settings.stem)


def _rerun(
    step: Step[Finished], solution: Solution, ordinal: int, scratch: Path, keep: Path | None
) -> Iterator[Finding]:
    target = step.toolchain.target
    yield f"{step.settings.stem}: {solution.name}", False
    for source in family(solution.family).source.generate(step.problem, solution, target) if keep else ():
        write_atomically(Path(keep or "", source.filename), source.text)
    (kernel,) = build_all([(step.problem, solution)], target, scratch).values()
    if isinstance(kernel, CompileError):
        yield f"  it does not compile: {kernel}", True
        return
    for code in kernel.objects if keep else ():
        write_atomically(Path(keep or "", code.path.name), code.path.read_bytes())
    code = kernel.code()
    use = f": {code.registers} registers, {code.spills} spills, {code.shared} bytes of LDS" if code.threads else ""
    yield f"  compiled{use}", False
    venue = choose_venue(step.settings.arch, ordinal)
    (verdict,) = verify_kernels([kernel], venue, 1)
    outcome = verdict.fault or (f"{verdict.sizes} edge sizes passed" if verdict.sizes else "not run")
    yield f"  {venue.method} ({venue.detail}): {outcome}", bool(verdict.fault)
    if venue.method is Method.DEVICE:
        with Bench(step.settings.arch, scratch / "journal.jsonl", connect=venue.connect) as bench:
            for case in _cases(step, kernel):
                (one,) = bench.measure(case, [kernel], FINAL)
                outcome = f"{1e6 * one.seconds:.1f} us, measured" if one.seconds else f"{one.status}: {one.detail}"
                yield f"  {case.size}: {outcome}", one.status in FAULTS


def _cases(step: Step[Finished], kernel: Kernel) -> list[Case]:
    """Where it went wrong, then where it was timed, then the run's other sizes."""
    entries = (entry for path in step.input.benchmark.parent.glob("journal*.jsonl") for entry in read_journal(path))
    own = [entry.measurement for entry in entries if entry.measurement.solution == kernel.solution]
    tried = [one.case for one in sorted(own, key=lambda one: one.status not in FAULTS) if one.case.size.batch]
    return list(dict.fromkeys([*tried, *step.settings.counts]))[:MOST_CASES]
