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
from gemmsmith.pipeline.planning.step_settings import Reporting
from gemmsmith.pipeline.steps.outcome import Outcome, outcome_of
from gemmsmith.pipeline.steps.quicktune.results import read_rows
from gemmsmith.pipeline.steps.step import Step, finished_chain
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.report import charts, curves, findings, gains
from gemmsmith.report.summary import summary_text


def report(step: Step[Reporting]) -> None:
    """The rule: the page, and the summary that the run ends with."""
    outcomes, comparisons = list(map(outcome_of, step.chains())), [step.params.comparison, *step.input.raced]
    comparison = max(comparisons, key=lambda path: path.stat().st_mtime if path.exists() else 0)
    bench = gains.of_the_bench(read_rows(*step.input.problems)) if step.settings.drives_bench else None
    raced = bench or gains.against_peer(comparison, outcomes)
    summary = summary_text(outcomes, step.settings.notices, raced, keeps_baseline=bool(step.input.problems))
    write_atomically(step.output.summary, summary)
    write_atomically(step.output.page, render(outcomes, comparison, bench))


def write_report(out: Path) -> Path:
    """The page and the summary again, after a comparison."""
    tree = OutputTree(out)
    plan = read_plan(tree)
    outcomes = [outcome_of(finished_chain(plan, stem)) for stem in plan.owners]
    raced = gains.against_peer(tree.comparison, outcomes)
    write_atomically(tree.summary, summary_text(outcomes, plan.outline.notices, raced, keeps_baseline=False))
    write_atomically(tree.report, render(outcomes, tree.comparison))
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
    versus_peer = gains.against_peer(comparison, outcomes)
    gained = versus_peer or (gains.against_untuned(outcomes) if first.timing is Timing.MEASURED else None)
    return {
        "arch": first.arch,
        "timing": first.timing,
        "info": first.info,
        "outcomes": outcomes,
        "versus_peer": bool(versus_peer),
        "gains": gained,
        "ranges": list(curves.range_plots(outcomes, gained)),
        "winners": [(outcome, best) for outcome in outcomes for best in outcome.winners.values()],
        "kept": sum(len(outcome.kept) for outcome in outcomes),
        "tried": sum(len({one.solution for one in outcome.history}) for outcome in outcomes),
        "spent": sum(one.spent for outcome in outcomes for one in outcome.history),
        "rooflines": findings.rooflines(outcomes),
        "influences": findings.influences(outcomes),
        "fits": [(one, curves.model_plot(one), curves.misses(one)) for one in outcomes if one.models],
        "rejections": findings.rejections(outcomes),
    }
