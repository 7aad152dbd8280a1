"""What a run writes in its output folder, and what it keeps of the run before it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gemmsmith.core.resources import resource
from gemmsmith.pipeline import ledger
from gemmsmith.pipeline.planning.chain import Chain, schedule_name
from gemmsmith.pipeline.planning.plan import Outline, Plan
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.tree import OutputTree


def widened(settings: Settings, earlier: Plan | None) -> Settings:
    """A library is one file, so building it for some of its logic files takes all of them."""
    if not settings.logic or settings.models:
        return settings
    last = earlier.settings.logic if earlier and not earlier.settings.models else None
    for whole in filter(None, (str(OutputTree(settings.outdir).final.absolute()), last)):
        if _within(settings.logic, Path(whole)):
            return replace(
                settings, logic=str(whole), arch=settings.arch or (earlier and earlier.outline.archs) or None
            )
    return settings


def origin(settings: Settings, earlier: Plan | None) -> str | None:
    """The logic that `summations` was first given. A rerun of a part of it keeps each file's stem."""
    if not (settings.logic and settings.models):
        return None
    return _origin_of(earlier) if _is_part(settings, earlier) else settings.logic


def kept(settings: Settings, outline: Outline, earlier: Plan | None) -> list[Plan]:
    """The plans of earlier runs, each with those of its chains whose results stay beside this run's."""
    if not (earlier and (_continues(settings, outline) or _is_part(settings, earlier))):
        return []
    return [others for one in (*earlier.kept, earlier) if (others := _others(one, outline)).chains]


def named(plan: Plan, chains: Mapping[str, Chain]) -> Plan:
    """The plan with the names that it needs. One that the user has taken is refused."""
    tree, continues = plan.tree, _continues(plan.settings, plan.outline)
    wanted, before = ledger.names(tree, _results(plan, chains), _workings(plan)), ledger.written(tree).results
    ledger.require_free(tree, wanted)
    wanted |= ledger.Names(frozenset(name for name in before if continues or _is_input(plan, tree.root / name)))
    replaces = bool(before - wanted.results or plan.outline.analysed) and not (chains and plan.settings.builds_only)
    return replace(plan, names=wanted, replaces=replaces)


def benchmark_name(name: str, number: int, winners: bool) -> str:
    return f"{name}_{number:02}" + "_CSVWinner" * winners


def _within(path: str | Path, folder: Path) -> bool:
    return Path(path).resolve().is_relative_to(folder.resolve())


def _origin_of(plan: Plan | None) -> str | None:
    plans = (plan, *plan.kept) if plan else ()
    return next((one.origin or one.settings.logic for one in plans if one.settings.models and one.chains), None)


def _is_part(settings: Settings, earlier: Plan | None) -> bool:
    """Whether the input lies in the folder that the last run modelled, or beside its one file."""
    if not (settings.logic and settings.models and (given := _origin_of(earlier))):
        return False
    path, first = Path(settings.logic), Path(given)
    return first in path.parents or (path.is_file() and not first.is_dir() and path.parent == first.parent)


def _continues(settings: Settings, outline: Outline) -> bool:
    """Whether the run only builds a library, from the logic that the folder holds."""
    tree = OutputTree(settings.outdir)
    if settings.logic:
        return not settings.models and any(_within(settings.logic, one) for one in (tree.final, tree.library_logic))
    return not (outline.chains or outline.analysed or settings.quicktune)


def _is_input(plan: Plan, path: Path) -> bool:
    settings, tree = plan.settings, plan.tree
    given = [settings.logic, settings.retune, settings.tensile_logic, *settings.tuning * (not settings.logic)]
    given = [one for one in given if one and not _within(tree.root, Path(one))]
    given += [str(tree.benchmark_data), str(tree.workload)] * bool(plan.outline.analysed)
    return any(_within(path, Path(one)) for one in given if one)


def _others(earlier: Plan, outline: Outline) -> Plan:
    """With only the chains that were finished, and that this run does not make again."""
    chains = {}
    for stem, entry in earlier.chains.items():
        paths = earlier.tree.chain(stem)
        of_0_1_0 = not paths.definition.exists() and (paths.root / "task.json").exists()
        named = {"final": paths.final} if of_0_1_0 else earlier.files(stem)  # it laid its other files out otherwise
        files = (path for own in named.values() for path in (own if isinstance(own, list) else [own]))
        if stem not in outline.chains and all(path.exists() for path in files):
            chains[stem] = entry
    return replace(earlier, outline=replace(earlier.outline, chains=chains), kept=[], stamps={}, names=ledger.Names())


def _results(plan: Plan, chains: Mapping[str, Chain]) -> Iterator[Path]:
    tree, settings, outline = plan.tree, plan.settings, plan.outline
    yield from (path for one in (plan, *plan.kept) for path in one.finals)
    yield from [tree.report, tree.summary] * bool(chains or settings.quicktune)
    yield from [tree.workload] * any(chain.workload for chain in chains.values())
    yield from [tree.library] * outline.wants_library + [tree.client_results] * outline.wants_client
    yield from [tree.tuning_result, tree.savings] * bool(settings.quicktune)
    yield from [tree.override, tree.commands("baseline"), tree.commands("tuning")] * settings.drives_bench
    if settings.logic:
        return
    yield from [tree.client_library] * outline.wants_library
    for stem, chain in chains.items():
        within = chain.arch if len(outline.archs) > 1 else ""
        for number in range(len(chain.groups) + bool(chain.shapes)):
            name = benchmark_name(chain.name, number, chain.tensile.csv_winners)
            yield from (tree.benchmark_data / within / f"{name}.{suffix}" for suffix in ("csv", "yaml", "gsp"))
        schedule = schedule_name(chain.arch, chain.header, settings.tensile_dialect if chain.external else None)
        yield from [tree.library_logic / within / f"{schedule}_{chain.name}.yaml"] * plan.chains[stem].wants_logic


def _workings(plan: Plan) -> Iterator[Path]:
    tree, settings = plan.tree, plan.settings
    yield tree.plan
    yield from (tree.chain(stem).root for stem in plan.chains)
    yield from (tree.logs / script.stem for script in resource("workflow", "scripts").glob("*.py"))
    yield from map(tree.toolchain, plan.tools)
    yield from [tree.cache] * bool(plan.tools and not settings.cache)
    yield from [tree.problems, tree.comparison] * bool(settings.quicktune)
