"""stop_before_timing: what a run with no device or no client has built, and how to go on."""

from __future__ import annotations

from tabulate import tabulate

from gemmsmith.core.files import write_atomically
from gemmsmith.pipeline.planning.step_settings import Reporting
from gemmsmith.pipeline.steps.collect import rejections, write_rejections
from gemmsmith.pipeline.steps.external.bench import GO_ON
from gemmsmith.pipeline.steps.step import Step

COLUMNS = ("logic file", "sizes", "candidates", "built", "rejected")
STOPPED = "Stopped before timing: there is no GPU here, or no client. Nothing was timed, so no logic was written."


def stop_before_timing(step: Step[Reporting]) -> None:
    rows, notes = [], [STOPPED, GO_ON.format(arch=" and a ".join(step.settings.archs))]
    for chain, rejected in zip(step.chains(), step.params.rejected, strict=True):
        own, built = chain.settings, sum(len(shard.objects) for shard in chain.compiled)
        chain.params.rejected = rejected
        write_rejections(chain, [])
        rows.append([own.stem, len(own.counts), len(chain.space.solutions), built, len(rejections(chain, []))])
        notes += ["A guided search builds its later rounds there, from the times of the first."] * (own.rounds > 1)
    notes += [notice for notice in step.settings.notices if "NOT TUNED" in notice]
    write_atomically(step.output.summary, "\n".join([tabulate(rows, COLUMNS), "", *dict.fromkeys(notes), ""]))
