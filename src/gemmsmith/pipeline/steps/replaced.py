"""remove_replaced: an earlier input's results go, once this run's are all there."""

from __future__ import annotations

import logging

from gemmsmith.pipeline import ledger
from gemmsmith.pipeline.planning.step_settings import Replacing
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import write_record
from gemmsmith.pipeline.tree import OutputTree

log = logging.getLogger(__name__)


def remove_replaced(step: Step[Replacing]) -> None:
    tree = OutputTree(step.params.out)
    current = {*step.settings.results, *(name for listing in step.input.analysed for name in ledger.listed(listing))}
    stale = ledger.written(tree).results - current
    if places := sorted({name.partition("/")[0] for name in stale if (tree.root / name).exists()}):
        log.warning("removed an earlier input's results from %s; its measurements and kernels stay", ", ".join(places))
    ledger.remove(tree, stale)
    write_record(step.output.removed, {"removed": sorted(stale)})
