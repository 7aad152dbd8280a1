"""What `optimize` returns, and the dozen lines that it prints as."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tabulate import tabulate

from gemmsmith.formats.workloads.projections import Experts, Projection, Span, spelt
from gemmsmith.torch.experts.sites import Grouped
from gemmsmith.torch.judging import AnyRunner, AnySite
from gemmsmith.torch.patch import Patched
from gemmsmith.torch.runner import SERVED
from gemmsmith.torch.verdicts import ADDING, OURS, PYTORCH, SpanVerdict

MOST_ROWS = 8


class Gain(NamedTuple):
    """Of the whole model's forward pass in eager mode."""

    tokens: int  # 0 for the caller's example
    ratio: float  # the plain model's time over the patched one's
    noise: float  # its standard error, as a share


@dataclass(frozen=True, repr=False)
class Optimized(Patched):
    tokens: Sequence[Span] = ()
    unfused: Mapping[str, str] = field(default_factory=dict)  # blocks, with the reason; "" is the model
    gains: tuple[Gain, ...] = ()
    tuned: int = 0  # shapes that this call added to the folder

    def __str__(self) -> str:
        return "\n".join(self._lines())

    __repr__ = __str__

    def _lines(self) -> Iterator[str]:
        where = f" on {self.sites[0][1].library.info.name}" if self.sites else ""
        yield f"{self._share()}{where}, for {spelt(self.tokens)} tokens."
        if self.gains:
            yield f"The whole model over PyTorch, measured in eager mode: {', '.join(map(_gain, self.gains))}."
        if self.sites:
            yield from self._table()
        if self.caution:
            yield self.caution
        if packed := self.packed_bytes:
            yield f"Packed copies of the weights take {packed / 1e6:.0f} MB more; pack=False holds none, and is slower."
        for title, reasons in (("Left alone", self.skipped), ("Not fused", self.unfused)):
            for reason, count in Counter(reasons.values()).most_common():
                first = next(name for name in reasons if reasons[name] == reason) or "the model"
                yield f"{title}: {first}{f' and {count - 1} more' if count > 1 else ''}: {reason}."
        if calls := self.calls:
            others = "; ".join(f"{count}: {outcome}" for outcome, count in calls.items() if outcome != SERVED)
            yield f"Calls so far: {self.served} served, {self.declined} by PyTorch{f' ({others})' if others else ''}."

    def _table(self) -> Iterator[str]:
        kinds: dict[int, list[tuple[AnySite, AnyRunner]]] = {}
        for site, runner in self.sites:
            kinds.setdefault(id(runner), []).append((site, runner))
        largest = sorted(kinds.values(), key=lambda own: -len(own) * own[0][1].projection.m * own[0][1].projection.k)
        rows = [_row(own) for own in kinds.values() if any(own is one for one in largest[:MOST_ROWS])]
        yield tabulate(rows, ("GEMM", "count", "out x in", "fused", "ours at", "speed over PyTorch's"), "plain")
        if len(kinds) > len(rows):
            yield f"and {len(kinds) - len(rows)} smaller kinds of GEMM"


def _gain(gain: Gain) -> str:
    at = f"at {gain.tokens} token{'s' * (gain.tokens > 1)}" if gain.tokens else "on the example"
    return f"{gain.ratio:.2f}{f' (+-{gain.noise:.0%})' if gain.noise >= 0.015 else ''} {at}"


def _row(sites: Sequence[tuple[AnySite, AnyRunner]]) -> tuple:
    (label, *others), runner = dict.fromkeys(site.label for site, _ in sites), sites[0][1]
    projection, timed = runner.projection, [verdict for verdict in runner.verdicts if verdict.seconds]
    fused = filter(None, (projection.weights, *_features(projection)))
    ours = f"{sum(verdict.way in (OURS, ADDING) for verdict in timed)} of {len(timed)} counts timed"
    speeds = [_speed(verdict) for verdict in timed] or [1.0]
    speed = f"{statistics.geometric_mean(speeds):.2f} in geomean, up to {max(speeds):.2f}"
    speed = speed if runner.gains else "none was faster, so PyTorch's runs"
    if runner.gains and not timed:
        ours, speed = "every count", "the layer's own code does not run here"
    return label + ", ..." * bool(others), len(sites), f"{projection.m} x {projection.k}", ", ".join(fused), ours, speed


def _features(layer: Projection | Experts | Grouped) -> tuple[str, ...]:
    if isinstance(layer, Projection):
        return "bias" * layer.bias, layer.activation, "residual" * layer.residual
    if isinstance(layer, Experts):
        return f"{layer.top_k} of {layer.experts} experts", layer.activation
    return (f"{layer.experts} groups",)


def _speed(verdict: SpanVerdict) -> float:
    return verdict.seconds[PYTORCH] / verdict.seconds[verdict.way]
