"""Gives each site a runner with its verdicts: the stored ones, or else those of a contest that is held now."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.formats.workloads.projections import Span
from gemmsmith.measure.load import BUSY, Load
from gemmsmith.runtime.library import Library
from gemmsmith.torch import fp8
from gemmsmith.torch.contest import LinearContest, Piece, Rules, pieces_of, rounds_f32, rules_for, tuned_spans
from gemmsmith.torch.experts import runner as experts
from gemmsmith.torch.experts.contest import ExpertContest
from gemmsmith.torch.experts.runner import ExpertRunner
from gemmsmith.torch.experts.sites import ExpertSite
from gemmsmith.torch.joining import join, separate, tensors_of
from gemmsmith.torch.runner import Runner, place_of
from gemmsmith.torch.sites import Site, install
from gemmsmith.torch.verdicts import FOLDER, SpanVerdict, Store

AnySite = Site | ExpertSite
AnyRunner = Runner | ExpertRunner
Judged = Sequence[tuple[AnySite, AnyRunner]]


def install_all(model: nn.Module, judged: Judged) -> list[nn.Module]:
    """Patches each site with its runner, and gives the modules that were changed."""
    routed: list[Any] = [pair for pair in judged if isinstance(pair[0], ExpertSite)]
    changed = install(model, [(site, runner) for site, runner in judged if isinstance(site, Site)])
    return changed + experts.install(model, routed)


def require_readable(site: AnySite, arch: str) -> None:
    if site.projection.weights and architecture(arch).fnuz:
        raise InputError("this GPU reads fp8 in another encoding, for which its weight would have to be copied")


class Judge:
    """Verdicts hold for one library, device, PyTorch and count of threads. Others are stored beside them."""

    def __init__(self, library: Library, out: Path, margin: float = 0, say: Callable[[str], None] = lambda text: None):
        self._library, self._place, self._say = library, place_of(library), say
        self._rules = rules_for(library)._replace(margin=margin, allowance=0) if margin else rules_for(library)
        self._load: Load | None = None
        conditions = {
            "library": json.loads(library.identity)[-1],
            "device": library.info.name,
            "torch": str(torch.__version__),
            "threads": torch.get_num_threads() if library.arch == "host" else 0,
            "rounds_f32": rounds_f32(self._place),
            "rules": repr(self._rules),
        }
        self.store = Store(out / FOLDER, "verdicts", conditions)

    def sites(
        self, sites: Sequence[AnySite], spans: Callable[[AnySite], Sequence[Span]]
    ) -> tuple[list[tuple[AnySite, AnyRunner]], dict[str, str]]:
        """Also gives the reason for each layer that cannot be served. Weights are left joined where that gains."""
        kinds: dict[tuple, list[AnySite]] = {}
        for site in sites:
            kinds.setdefault((site.kind, site.device), []).append(site)
        model_bytes = sum(each.nbytes for site in sites for layer in site.layers for each in layer.parameters())
        runners: dict[tuple[str, ...], AnyRunner] = {}
        refused: dict[str, str] = {}
        for number, own in enumerate(kinds.values(), 1):
            try:
                runner = self._runner(own, spans(own[0]), model_bytes, f"{number} of {len(kinds)}")
            except InputError as error:
                for site in own:
                    refused |= dict.fromkeys(site.names, error.cause)
                    separate(site.layers)
                continue
            for site in own:
                runners[site.names] = runner
                if isinstance(runner, Runner):
                    (join if runner.gains else separate)(site.layers)
                    runner.pack(tensors_of(site.layers))
        if self._load and (share := self._load.share()) > BUSY:
            self.store.get("busy", lambda: share)
        return [(site, runners[site.names]) for site in sites if site.names in runners], refused

    def caution(self) -> str:
        """It is stored with the verdicts, since later starts show their figures too."""
        if not (share := self.store.find("busy")):
            return ""
        cause = f"Do not trust these times: other work took {share:.0%} of the cores."
        return f"{cause} Delete {self.store.path} to take them again." if self.store.path else cause

    def _runner(self, sites: Sequence[AnySite], spans: Sequence[Span], model_bytes: int, place: str) -> AnyRunner:
        library, site = self._library, sites[0]
        if site.device != self._place:
            raise InputError(f"it is on {site.device}, and the library runs on {self._place}")
        require_readable(site, library.arch)
        pieces = list(pieces_of(spans, tuned_spans(library, site.projection, exactly=False), self._rules))
        unopposed = bool(site.projection.weights) and not fp8.runs(site.run_once)
        key = (
            f"{site.projection.m} x {site.projection.k} {digest(repr((*site.kind, spans)))[:12]}{' alone' * unopposed}"
        )
        found = self.store.get(key, partial(self._contest, sites, pieces, unopposed, model_bytes, place))
        verdicts = [SpanVerdict(*fields)._replace(ways=tuple(fields[-1])) for fields in found]
        if isinstance(site, ExpertSite):
            return ExpertRunner(library, site, verdicts)
        return Runner(library, site.projection, verdicts)

    def _contest(self, sites: Any, pieces: Sequence[Piece], unopposed: bool, model_bytes: int, place: str) -> list[Any]:
        self._say(f"{'checking' if unopposed else 'timing'} {sites[0].label} against PyTorch, {place}")
        self._load = self._load or (Load() if self._library.arch == "host" else None)
        return judge(sites, self._library, self._rules, pieces, unopposed, model_bytes)


def judge(
    sites: Sequence[Any], library: Library, rules: Rules, pieces: Sequence[Piece], unopposed: bool, model_bytes: int
) -> list[SpanVerdict]:
    """For sites of one kind. Raises InputError if a result is wrong."""
    if isinstance(sites[0], ExpertSite):
        return ExpertContest(sites, library, rules, unopposed).judge(pieces)
    for site in sites:
        join(site.layers)
    return LinearContest(sites, library, rules, unopposed, model_bytes).judge(pieces)
