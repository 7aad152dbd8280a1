"""What the journal holds from earlier runs, for a guided search to learn from."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.formats.own.journal import read_journal
from gemmsmith.pipeline.steps.work import Work
from gemmsmith.pipeline.store import read_record, unpacked


def earlier_runs(work: Work, round_: int) -> tuple[DeviceInfo | None, list[Measurement]]:
    """The device and its measurements of kernels that are still built the same.

    The journal is read once, before the first round, so that a search that is killed replays the same steps.
    """
    if work.entry.exhaustive or work.timing is not Timing.MEASURED:
        return None, []
    if round_:
        return recorded(work)
    journals = sorted(work.paths.data.glob("journal*.jsonl"))
    entries = [entry for path in journals for entry in read_journal(path) if entry.problem == work.problem]
    if not entries:
        return None, []
    device, space = work.info(0) or entries[-1].device, set(work.space.solutions)
    lookup = cache(work.toolchain.cache(work.plan).lookup)

    @cache
    def code(solution: Solution) -> tuple[str, ...]:
        sources = family(solution.family).source.generate(work.problem, solution, work.toolchain.target)
        return tuple(getattr(lookup(source), "sha256", "") for source in sources)

    timed = (one for one in entries if one.measurement.seconds and one.measurement.solution in space)
    current = (one for one in timed if same_device(one.device, device) and one.code == code(one.measurement.solution))
    return device, [entry.measurement for entry in current]


def recorded(work: Work) -> tuple[DeviceInfo | None, list[Measurement]]:
    listing = read_record(work.paths.generated(0))
    return listing["device"] and DeviceInfo(**listing["device"]), unpacked(listing["earlier"])


def same_device(one: DeviceInfo, other: DeviceInfo) -> bool:
    return replace(one, memory_bytes=0) == replace(other, memory_bytes=0)
