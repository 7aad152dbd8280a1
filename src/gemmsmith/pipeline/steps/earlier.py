"""What the journal holds from earlier runs, for a guided search to learn from."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.formats.own.journal import read_journal
from gemmsmith.pipeline.planning.step_settings import Searching
from gemmsmith.pipeline.steps.step import Step


def earlier_runs(step: Step[Searching]) -> tuple[DeviceInfo | None, list[Measurement]]:
    """The device and its measurements of kernels that are still built the same.

    The journal is read once, before the first round, so that a search that is killed replays the same steps.
    """
    if step.timing is not Timing.MEASURED:
        return None, []
    journals = sorted(step.params.journals.glob("journal*.jsonl"))
    entries = [entry for path in journals for entry in read_journal(path) if entry.problem == step.problem]
    if not entries:
        return None, []
    device, space = step.info or entries[-1].device, set(step.space.solutions)
    lookup = cache(step.toolchain.cache(step.settings.site.cache).lookup)

    @cache
    def code(solution: Solution) -> tuple[str, ...]:
        sources = family(solution.family).source.generate(step.problem, solution, step.toolchain.target)
        return tuple(getattr(lookup(source), "sha256", "") for source in sources)

    timed = (one for one in entries if one.measurement.seconds and one.measurement.solution in space)
    current = (one for one in timed if same_device(one.device, device) and one.code == code(one.measurement.solution))
    return device, [entry.measurement for entry in current]


def same_device(one: DeviceInfo | None, other: DeviceInfo | None) -> bool:
    return bool(one and other and replace(one, memory_bytes=0) == replace(other, memory_bytes=0))
