"""Planning: reads the inputs, probes the machine, and leaves the plan and its fingerprints where rules find them."""

from __future__ import annotations

import contextlib
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gemmsmith import __version__
from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import GemmsmithError, NoDeviceError
from gemmsmith.core.files import digest
from gemmsmith.core.measurement import Timing
from gemmsmith.devices import detect_arch
from gemmsmith.formats.own.records import loads, typed
from gemmsmith.formats.tensile.config_globals import parse_overrides
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.pipeline import ledger
from gemmsmith.pipeline.planning import succession
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.external import read_external, with_program
from gemmsmith.pipeline.planning.inputs import input_files, read_inputs
from gemmsmith.pipeline.planning.outline import make_outline
from gemmsmith.pipeline.planning.plan import Machine, Outline, Plan, read_plan
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.planning.step_settings import fingerprint, stamps
from gemmsmith.pipeline.planning.toolchain import probe, tools_fingerprint
from gemmsmith.pipeline.store import read_record, record_text, write_if_changed
from gemmsmith.pipeline.tree import OutputTree

log = logging.getLogger(__name__)


def make_plan(settings: Settings, cores: int) -> tuple[Plan, dict[str, Chain]]:
    """Writes nothing. The input files are read again only if they or the config have changed, or for Tensile."""
    earlier = _earlier(tree := OutputTree(settings.outdir))
    settings = succession.widened(settings, earlier)
    files, origin = input_files(settings), succession.origin(settings, earlier)
    archs = settings.arch or [detect_arch((settings.device or [0])[0])]
    settings = with_program(settings, archs[0]) if settings.tensile else settings
    asked = replace(settings, outdir="", no_cache=False)
    key = fingerprint(__version__, asked, archs, origin, _digests(files, settings.sizes))
    if earlier and earlier.outline.key == key and _intact(earlier.outline, tree) and not settings.tensile:
        outline = earlier.outline
        chains = {stem: read_record(tree.chain(stem).definition, Chain) for stem in outline.chains}
    else:
        read = read_external if settings.tensile else read_inputs
        inputs = read(replace(settings, logic=origin or settings.logic), archs, files)
        outline = make_outline(key, settings, inputs)
        chains = {stem: typed(loads(record_text(inputs.chains[stem])), Chain) for stem in outline.chains}
    settings = replace(settings, **{k: v for k, v in outline.defaults.items() if getattr(settings, k) is None})
    timed = bool(outline.chains) or outline.wants_client
    kept = succession.kept(settings, outline, earlier)
    others = [entry.arch for one in kept for entry in one.chains.values() if outline.chains and outline.wants_library]
    machines = {arch: _machine(arch, settings, timed) for arch in dict.fromkeys((*outline.archs, *others))}
    forced = outline.redo_logic or parse_overrides(settings.global_parameters).get("ForceRedoLibraryLogic")
    redo = {"all": settings.no_cache, "logic": forced}
    epochs = {kind: (earlier.epochs[kind] if earlier else 0) + bool(asked) for kind, asked in redo.items()}
    built = () if settings.imports_timings else machines
    tools = {arch: fingerprint(tools_fingerprint(architecture(arch), settings)) for arch in built}
    plan = Plan(settings, outline, machines, epochs, cores, tools, _found(settings, outline, tree))
    plan = succession.named(replace(plan, origin=origin, kept=kept), chains)
    for notice in outline.notices:
        log.warning("%s", notice)
    scopes = [("", None), *((arch, None) for arch in tools), *chains.items()]
    return replace(plan, stamps=dict(pair for scope in scopes for pair in stamps(plan, *scope))), chains


def store_plan(plan: Plan, chains: Mapping[str, Chain]) -> None:
    """Each stamp is an input of the rules that depend on it, so a result is never stale for want of metadata."""
    tree = plan.tree
    ledger.take(tree, plan.names)
    ours, earlier = ledger.written(tree), _earlier(tree)
    if plan.settings.no_cache:
        _forget(plan, ours)
    if tree.comparison.name in ours and earlier and _definitions(earlier) != _definitions(plan):
        tree.comparison.unlink(missing_ok=True)
    for stem, chain in chains.items():
        write_if_changed(tree.chain(stem).definition, record_text(chain))
    shapes = [shape for chain in chains.values() for shape in chain.workload]
    if shapes and [tree.workload.resolve()] != [Path(path).resolve() for path in plan.settings.tuning]:
        write_shapes(tree.workload, dict.fromkeys(shapes))
    for name, stamp in plan.stamps.items():
        write_if_changed(tree.stamp(name), stamp)
    write_if_changed(tree.plan, record_text(plan))
    tree.failure.unlink(missing_ok=True)
    for listing in (tree.exported, tree.analysed, tree.assembled):
        ledger.drop_if_damaged(listing, tree.root)
    if plan.replaces:
        tree.removed.unlink(missing_ok=True)


def _definitions(plan: Plan) -> dict[str, str]:
    return {stem: owner.chains[stem].digest for stem, owner in plan.owners.items()}


def _digests(files: Sequence[Path], *more: str | None) -> list[tuple[str, str]]:
    return [(str(path), digest(path.read_bytes())) for path in (*files, *(Path(name) for name in more if name))]


def _earlier(tree: OutputTree) -> Plan | None:
    with contextlib.suppress(GemmsmithError):
        return read_plan(tree)
    return None


def _intact(outline: Outline, tree: OutputTree) -> bool:
    paths = {tree.chain(stem).definition: entry.digest for stem, entry in outline.chains.items()}
    return all(path.is_file() and digest(path.read_bytes()) == expected for path, expected in paths.items())


def _machine(arch: str, settings: Settings, timed: bool) -> Machine:
    if settings.imports_timings:
        return Machine(Timing.IMPORTED, [])
    if settings.cluster:
        return Machine(Timing(settings.timing or Timing.MEASURED), [])
    if arch == "host":
        return Machine(Timing(settings.timing or Timing.MEASURED), [probe(arch)])
    if settings.timing == Timing.MODELLED or not timed:
        return Machine(Timing.MODELLED, [])
    try:
        return Machine(Timing.MEASURED, [probe(arch, ordinal) for ordinal in settings.device or [0]])
    except NoDeviceError as error:
        if settings.tensile and (settings.prebuilt_client or not settings.timing):
            return Machine(Timing.MEASURED, [])  # the client may find one; with no client, the run stops before timing
        if settings.timing:
            remedy = "Run where the device is, or use timing=modelled for a cost model's estimates."
            raise NoDeviceError(f"timing=measured needs a {arch} device: {str(error).rstrip('.')}. {remedy}") from None
        log.warning("WARNING: every %s time will be MODELLED, not measured: %s", arch, error)
        return Machine(Timing.MODELLED, [])


def _found(settings: Settings, outline: Outline, tree: OutputTree) -> dict[str, str]:
    """Results that no rule made: a CSV of Tensile's client, or Tensile's folders when a config starts from them."""
    files = []
    if outline.analysed:
        files = sorted(path for path in tree.benchmark_data.glob("*") if path.is_file())
    elif not settings.logic and not outline.chains:
        files = sorted(tree.library_logic.glob("*.yaml"))
    return dict(_digests(files, settings.benchmark_csv))


def _forget(plan: Plan, ours: ledger.Names) -> None:
    """Drops the folder's own compiled kernels. Journals are set aside: device time is never thrown away."""
    cache, problems, digit = plan.tree.cache, plan.tree.problems, "[0-9a-f]"
    for folder, pattern in ((cache, 2 * digit), (cache, "tensile"), (problems, 16 * digit)):
        for made in folder.glob(pattern) if folder.name in ours else ():
            shutil.rmtree(made, ignore_errors=True)
    for folder in (plan.tree.state, *(plan.tree.chain(stem).data for stem in plan.chains)):
        for journal in folder.glob("journal*.jsonl"):
            journal.rename(journal.with_name(f"{journal.name}.{plan.epochs['all']}"))
