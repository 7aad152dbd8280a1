"""The outline of a run: which chains, how each is searched, its share of the budget, and what it ends in."""

from __future__ import annotations

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.formats.own.records import Record
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.inputs import Inputs
from gemmsmith.pipeline.planning.plan import Entry, Outline
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.store import record_text
from gemmsmith.search.ranges.rounds import as_sizes
from gemmsmith.search.rounds import split_budget

RACE_SHARE = 0.4  # of quicktune's budget, which is kept for the comparison


def make_outline(key: str, settings: Settings, inputs: Inputs) -> Outline:
    configs, every = inputs.configs, settings.sections == "all"
    only_library = bool(settings.logic) and not settings.models
    chains = {} if only_library else inputs.chains
    shares = _shares(settings, chains)
    entries = {stem: _entry(chain, settings, shares[stem]) for stem, chain in chains.items()}
    analysed = [config for config in configs if not config.benchmark]
    if analysed and (chains or len(analysed) > 1):
        raise InputError("a config without BenchmarkProblems must be the only input", "", analysed[0].path)
    if configs and not chains and not any(config.logic or config.client for config in analysed):
        raise InputError("the config has no size to time, and no other section to run", "", configs[0].path)
    wants_client = any(config.client for config in configs)
    unasked = (every and chains) or settings.logic or any(chain.shapes for chain in chains.values())
    wants_library = (wants_client or bool(unasked)) and not settings.imports_timings
    if settings.tensile or (chains and not any(entry.wants_logic for entry in entries.values())):
        wants_library = wants_client = False
    return Outline(
        key=key,
        archs=inputs.archs if chains or wants_library else [],
        chains=entries,
        logic_files={str(chain.source): chain.source_digest for chain in inputs.chains.values() if only_library},
        analysed=str(analysed[0].path) if analysed and analysed[0].logic else None,
        wants_library=wants_library,
        wants_client=wants_client,
        defaults=_defaults(inputs),
        notices=list(dict.fromkeys(inputs.notices + _left_out(entries, wants_library, settings))),
        redo_logic=any(config.settings.redo_logic for config in configs),
    )


def _entry(chain: Chain, settings: Settings, share: float | None) -> Entry:
    exhaustive = bool(chain.source) or (settings.search == "exhaustive" if settings.search else not chain.shapes)
    wants_logic = settings.sections == "all" or bool(chain.shapes or chain.source or chain.header)
    return Entry(chain.arch, exhaustive, share, wants_logic, digest(record_text(chain)))


def _shares(settings: Settings, chains: dict[str, Chain]) -> dict[str, float | None]:
    if settings.budget is None or settings.logic or not chains:
        return dict.fromkeys(chains, settings.budget and settings.budget / max(len(chains), 1))
    archs = ((architecture(chain.arch), chain) for chain in chains.values())
    workloads = [(arch, [one for shape in chain.workload for one in as_sizes(shape, arch)]) for arch, chain in archs]
    budget = settings.budget * (1 - RACE_SHARE if settings.quicktune else 1)
    return dict(zip(chains, split_budget(budget, workloads), strict=True))


def _defaults(inputs: Inputs) -> Record:
    """Of several configs, the first that gives a setting decides it."""
    found: Record = {}
    for config in reversed(inputs.configs):
        own = config.settings
        given = {"library_format": own.library_format, "code_object_version": own.code_object_version}
        found |= {name: value for name, value in given.items() if value}
        found |= {} if own.device is None else {"device": [own.device]}
    return found


def _left_out(entries: dict[str, Entry], wants_library: bool, settings: Settings) -> list[str]:
    if not all(entry.wants_logic for entry in entries.values()):
        return ["without a LibraryLogic section, the run ends with the benchmarks; --all-sections goes on to a library"]
    if entries and not wants_library and not settings.logic and not settings.tensile:
        return ["without a LibraryClient section, no library is built; --all-sections builds one"]
    return []
