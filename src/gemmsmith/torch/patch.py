"""Puts a library behind a model's linear and expert layers, wherever it measures faster than PyTorch's own kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from tabulate import tabulate
from torch import nn

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.projections import Span, spans_of, spelt
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.runtime.library import Library
from gemmsmith.torch.contest import tuned_spans
from gemmsmith.torch.experts.grouped import grouped_sites
from gemmsmith.torch.experts.sites import ExpertSite, expert_sites
from gemmsmith.torch.judging import AnyRunner, AnySite, Judge, Judged, install_all
from gemmsmith.torch.packing import Copies
from gemmsmith.torch.runner import SERVED
from gemmsmith.torch.sites import restore, single_sites
from gemmsmith.torch.verdicts import ADDING, OURS, PYTORCH

# A smaller gain is a tie, which the vendor keeps: on a GPU at its power limit, a layer that is 2% faster alone, and
# saves no other kernel, can leave a model slower.
MARGIN = 0.03


class Verdict(NamedTuple):
    layer: str
    tokens: int
    ours: float  # seconds
    vendor: float
    replaced: bool


@dataclass(frozen=True)
class Patched:
    """What `patch` measured and did. It prints as a table."""

    sites: Judged
    skipped: dict[str, str]  # layers that were not measured, with the reason
    changed: Sequence[nn.Module] = ()
    caution: str = ""  # why the times may be wrong

    @cached_property
    def verdicts(self) -> tuple[Verdict, ...]:
        """For each layer, one for each count that was timed. Fused layers share their times."""
        timed = cache(lambda runner: list(_timed(runner)))
        return tuple(Verdict(name, *one) for site, runner in self.sites for name in site.names for one in timed(runner))

    @property
    def replaced(self) -> dict[str, nn.Module]:
        gaining = (site for site, runner in self.sites if runner.gains)
        return {name: layer for site in gaining for name, layer in zip(site.names, site.layers, strict=True)}

    @property
    def calls(self) -> Counter[str]:
        """The layers' calls so far, by what became of them. A CUDA graph's are counted as it is captured."""
        runners = dict.fromkeys(runner for _, runner in self.sites)
        return sum((Counter(runner.calls) for runner in runners), Counter())

    @property
    def served(self) -> int:
        return self.calls[SERVED]

    @property
    def declined(self) -> int:
        return self.calls.total() - self.served

    def undo(self) -> None:
        restore(self.changed)
        self.refresh()

    def refresh(self) -> None:
        """Drops the packed copies of the weights, which the next calls make anew."""
        for copies in self._copies:
            copies.clear()

    @property
    def packed_bytes(self) -> int:
        return sum(copies.nbytes for copies in self._copies)

    @property
    def _copies(self) -> set[Copies]:
        return {runner.copies for _, runner in self.sites if runner.copies}

    def __str__(self) -> str:
        rows = [
            (name, tokens, ours * 1e6, vendor * 1e6, vendor / ours, "gemmsmith" if replaced else "vendor")
            for name, tokens, ours, vendor, replaced in self.verdicts
        ]
        table = tabulate(rows, ("layer", "tokens", "ours (us)", "vendor (us)", "ratio", "runs"), floatfmt=".2f")
        notes = [f"{name}: skipped: {reason}" for name, reason in self.skipped.items()]
        return "\n".join([table, *notes, *filter(None, [self.caution]), self._share()])

    def _share(self) -> str:
        total = sum(len(site.names) for site, _ in self.sites) + len(self.skipped)
        routed = any(isinstance(site, ExpertSite) for site, _ in self.sites)
        return f"{len(self.replaced)} of {total} linear{' and expert' * routed} layers replaced"


def layers_of(model: nn.Module, pack: bool, example: Any = None) -> tuple[dict[str, AnySite], dict[str, str]]:
    """Each layer that can be patched, alone and by name, and the reason for each that cannot."""
    sites: dict[str, AnySite] = {}
    skipped: dict[str, str] = {}
    for found, refused in (single_sites(model, pack), expert_sites(model), grouped_sites(model, example)):
        taken = {id(site.layers[0]) for site in found.values()}
        sites.update(found)
        skipped = {
            name: cause for name, cause in skipped.items() if id(model.get_submodule(name)) not in taken
        } | refused
    return sites, skipped


def patch(model: nn.Module, library: Library, tokens: Iterable[int] | str | None = None) -> Patched:
    """Changes the model in place. Each distinct layer is checked and timed once, and the verdicts are stored.

    `tokens` are the rows of a layer's input, as counts or as a range such as "1..512"; by default, those that the
    library was tuned for on that layer.
    """
    wanted = None if tokens is None else _spans(tokens)

    def spans(site: AnySite) -> Sequence[Span]:
        if wanted is not None:
            return site.use.spans(wanted) if isinstance(site, ExpertSite) else wanted
        if tuned := tuned_spans(library, site.projection, exactly=False):
            return spans_of(spelt(tuned))
        raise InputError("the library was tuned for no size of it; name counts of tokens to try it all the same")

    restore(model.modules())
    singles, skipped = layers_of(model, any(one.op == "linear" and not one.weights for one in library.problems))
    run = OutputTree(library.folder.parent)
    folder = run.root if run.library == library.folder and run.plan.exists() else library.folder
    judge = Judge(library, folder, MARGIN)
    judged, refused = judge.sites(list(singles.values()), spans)
    gaining = [(site, runner) for site, runner in judged if runner.gains]
    return Patched(judged, _in_order(model, skipped | refused), install_all(model, gaining), judge.caution())


def _spans(tokens: Iterable[int] | str) -> list[Span]:
    if not isinstance(tokens, str | int | range):
        tokens = [count if isinstance(count, str) else int(count) for count in tokens]
    return spans_of(tokens) if tokens not in ([], range(0)) else []


def _in_order(model: nn.Module, reasons: Mapping[str, str]) -> dict[str, str]:
    return {name: reasons[name] for name, _ in (*model.named_modules(), *model.named_parameters()) if name in reasons}


def _timed(runner: AnyRunner) -> Iterator[tuple[int, float, float, bool]]:
    for verdict in runner.verdicts:
        if verdict.seconds:
            ours = min(seconds for way, seconds in verdict.seconds.items() if way in (OURS, ADDING))
            yield verdict.tokens, ours, verdict.seconds[PYTORCH], verdict.way in (OURS, ADDING)
