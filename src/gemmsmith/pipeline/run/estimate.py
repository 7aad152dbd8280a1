"""What a dry run says that the chains still to be run will cost."""

from __future__ import annotations

from collections.abc import Mapping

from tabulate import tabulate

from gemmsmith.core.arch import architecture
from gemmsmith.families.base import Target
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.planning.step_settings import Searching, Validating, settings_for, stamp_name
from gemmsmith.pipeline.planning.toolchain import Toolchain, wanted_families
from gemmsmith.pipeline.steps.fork import new_space
from gemmsmith.pipeline.steps.task import make_task
from gemmsmith.search.rounds import estimate

COLUMNS = ("logic file", "search", "times", "sizes", "candidates", "kernels", "tries", "device seconds")
MOST_FORKED = 20_000  # candidates that are forked and ranked; a larger chain is only counted


def estimate_text(plan: Plan, chains: Mapping[str, Chain]) -> str:
    """Upper bounds by the cost model, for the search alone. Empty if no search is due."""
    due = [stem for stem in plan.chains if not plan.settings.logic and not _current(plan, stem)]
    rows = [_row(plan, stem, chains[stem]) for stem in due]
    table = tabulate(rows, COLUMNS, floatfmt=".1f", missingval="?")
    return f"Estimate of the search, at most, by the cost model:\n{table}\n" if rows else ""


def _current(plan: Plan, stem: str) -> bool:
    names = stamp_name(Searching, stem), stamp_name(Validating, plan.chains[stem].arch)
    stamps = {plan.tree.stamp(name): plan.stamps[name] for name in names}
    unchanged = all(path.is_file() and path.read_text() == stamp for path, stamp in stamps.items())
    return unchanged and all(path.exists() for path in plan.files(stem)["timed"])


def _row(plan: Plan, stem: str, chain: Chain) -> list[object]:
    settings = settings_for(Searching, plan, stem, chain)
    head = [stem, "exhaustive" if settings.exhaustive else "guided", settings.machine.timing, len(settings.counts)]
    if (candidates := sum(group.candidates for group in chain.groups)) > MOST_FORKED:
        return [*head, candidates, None, sum(group.candidates * len(group.cases) for group in chain.groups), None]
    arch, info = architecture(chain.arch), next(iter(settings.machine.devices), None)
    versions: dict[str, dict[str, str]] = {name: {} for name in wanted_families(arch, plan.settings.families)}
    space = new_space(
        settings, Toolchain(Target(arch, info.isa if info else "", program=plan.settings.tensile or ""), versions, info)
    )
    return [*head, len(space.solutions), *estimate(make_task(settings, space, info))]
