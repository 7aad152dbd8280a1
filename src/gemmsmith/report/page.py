"""report.html: one file, with no script and nothing to fetch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from gemmsmith import __version__
from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.pipeline.planning.plan import read_plan
from gemmsmith.pipeline.steps.outcome import Outcome, read_outcomes
from gemmsmith.pipeline.steps.quicktune.results import read_rows
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.report import charts, findings, gains


def write_report(out: Path) -> Path:
    tree = OutputTree(out)
    bench = gains.of_the_bench(read_rows(tree)) if read_plan(tree).settings.drives_bench else None
    write_atomically(tree.report, render(read_outcomes(out), tree.comparison, bench))
    return tree.report


def render(outcomes: Iterable[Outcome], comparison: Path, bench: gains.Gains | None = None) -> str:
    """A section for each architecture and kind of timing, since times of different kinds are never compared."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.arch, outcome.timing].append(outcome)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": charts.number, "duration": charts.duration}
    sections = [_section(own, comparison) for own in groups.values()]
    return environment.get_template("report.html.j2").render(
        sections=sections, bench=bench, version=__version__, charts=charts
    )


def _section(outcomes: Sequence[Outcome], comparison: Path) -> dict[str, Any]:
    first = outcomes[0]
    versus_peer = gains.against_peer(comparison, outcomes) if first.timing is Timing.MEASURED else None
    return {
        "arch": first.arch,
        "timing": first.timing,
        "info": first.info,
        "outcomes": outcomes,
        "versus_peer": bool(versus_peer),
        "gains": versus_peer or (gains.against_untuned(outcomes) if first.timing is Timing.MEASURED else None),
        "winners": [(outcome, best) for outcome in outcomes for best in outcome.winners.values()],
        "kept": sum(len(outcome.kept) for outcome in outcomes),
        "tried": sum(len({one.solution for one in outcome.history}) for outcome in outcomes),
        "spent": sum(one.spent for outcome in outcomes for one in outcome.history),
        "rooflines": findings.rooflines(outcomes),
        "influences": findings.influences(outcomes),
        "fits": [(outcome, findings.fitted_lines(outcome)) for outcome in outcomes if outcome.models],
        "rejections": findings.rejections(outcomes),
    }
