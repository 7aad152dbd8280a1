"""race_peer: a short comparison of the finished library with what runs its heaviest shapes today."""

from __future__ import annotations

import logging
import random

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import GemmsmithError
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.peers import compare
from gemmsmith.pipeline.planning.step_settings import Racing
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import hold_device
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import write_record
from gemmsmith.runtime.library import load

log = logging.getLogger(__name__)

MOST_RACES, MOST_SECONDS = 32, 30.0


def race_peer(step: Step[Racing]) -> None:
    """Tuning has succeeded by now, so a peer that is absent or fails costs only the comparison."""
    site, arch, draw = step.settings.site, architecture(step.settings.archs[0]), random.Random(step.settings.seed)
    shapes = list(dict.fromkeys(shape for chain in step.chains() for shape in chain.settings.workload))
    shapes.sort(key=lambda one: -one.count * floor_seconds(one.problem, one.case.size, arch))
    counts = max(2, min(compare.COUNTS, MOST_RACES // len(shapes)))
    sized = [one for shape in shapes for one in compare.drawn(shape, counts, draw)]
    rows, progress, heaviest = [], Progress("raced"), sized[:MOST_RACES]
    try:
        with hold_device(site, arch.name, site.ordinals[0]):
            library = load(step.params.library, arch.name, site.ordinals[0])
            for row in compare.race(library, heaviest, seconds=MOST_SECONDS):
                rows.append(row)
                progress(len(rows), len(heaviest))
        if not (result := compare.summary(library, rows))["geomean"]:
            raise GemmsmithError(rows[0]["note"])
    except GemmsmithError as error:
        log.warning("the library was not raced against a peer: %s", error)
        result = {"device": None, "shapes": []}
    if result["shapes"] and len(sized) > MOST_RACES:
        told = f"Only the heaviest {MOST_RACES} of {len(sized)} shapes were raced; `gemmsmith compare` races all."
        result["warnings"] = [*result["warnings"], told]
    write_record(step.output.raced, result)
