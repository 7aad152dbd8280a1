"""Puts a library behind a model's `nn.Linear` layers, wherever it measures faster than PyTorch's own kernel."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from tabulate import tabulate
from torch import Tensor, nn

from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import noise_of
from gemmsmith.devices.base import Stopwatch
from gemmsmith.measure.copies import MAX_COPIES
from gemmsmith.measure.timing import FINAL, Rotation, Timer, interleave
from gemmsmith.runtime.library import Library
from gemmsmith.torch.layers import TunedLinear
from gemmsmith.torch.timing import GraphWatch, WallWatch

# A smaller gain than this, or than the noise, is a tie, which the vendor keeps: on a GPU at its power limit, a layer
# that is 2% faster alone can leave a model slower.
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

    verdicts: tuple[Verdict, ...]
    replaced: dict[str, nn.Linear]
    skipped: dict[str, str]  # layers that were not measured, with the reason

    def undo(self) -> None:
        for layer in self.replaced.values():
            if isinstance(layer, TunedLinear):
                TunedLinear.release(layer)

    def __str__(self) -> str:
        rows = [
            (name, tokens, ours * 1e6, vendor * 1e6, vendor / ours, "gemmsmith" if replaced else "vendor")
            for name, tokens, ours, vendor, replaced in self.verdicts
        ]
        table = tabulate(rows, ("layer", "tokens", "ours (us)", "vendor (us)", "ratio", "runs"), floatfmt=".2f")
        total = len({verdict.layer for verdict in self.verdicts}) + len(self.skipped)
        notes = [f"{name}: skipped: {reason}" for name, reason in self.skipped.items()]
        return "\n".join([table, *notes, f"{len(self.replaced)} of {total} linear layers replaced"])


def patch(model: nn.Module, library: Library, tokens: Iterable[int] | None = None) -> Patched:
    """Changes the model in place. Each distinct layer is checked and timed here, at each count of tokens.

    `tokens` are the rows of a layer's input; by default, those that the library was tuned for on that layer.
    """
    wanted = None if tokens is None else sorted(set(tokens))
    if wanted and wanted[0] < 1:
        raise InputError(f"{wanted[0]} is no count of tokens", "Pass counts of 1 or more.")
    contests: dict[tuple, list[Verdict]] = {}
    verdicts, replaced, skipped = [], {}, {}
    for name, layer in model.named_modules():
        if isinstance(layer, TunedLinear):
            TunedLinear.release(layer)
        if not isinstance(layer, nn.Linear):
            continue
        try:
            kind = _kind(layer)
            if kind not in contests:
                counts = _tuned_tokens(layer, library) if wanted is None else wanted
                contests[kind] = [_contest(layer, library, count) for count in counts]
        except InputError as error:
            skipped[name] = error.cause
            continue
        verdicts += [verdict._replace(layer=name) for verdict in contests[kind]]
        if won := tuple(verdict.tokens for verdict in contests[kind] if verdict.replaced):
            replaced[name] = layer, won
    for layer, won in replaced.values():
        TunedLinear.adopt(layer, library, won)
    return Patched(tuple(verdicts), {name: layer for name, (layer, _) in replaced.items()}, skipped)


def _kind(layer: nn.Linear) -> tuple:
    weight, bias = layer.weight, layer.bias
    if type(layer) is not nn.Linear or type(weight) is not nn.Parameter or not weight.is_contiguous():
        raise InputError("it is no plain nn.Linear with a contiguous weight")
    return weight.shape, weight.dtype, weight.device, None if bias is None else bias.dtype


def _tuned_tokens(layer: nn.Linear, library: Library) -> list[int]:
    sizes = {row.size[:4] for table in library.tables if table.problem.trans_a for row in table.rows}
    counts = sorted(n for m, n, batch, k in sizes if (m, batch, k) == (layer.out_features, 1, layer.in_features))
    if not counts:
        raise InputError("the library was tuned for no size of it; name counts of tokens to try it all the same")
    return counts


@torch.no_grad()
def _contest(layer: nn.Linear, library: Library, tokens: int) -> Verdict:
    """Both sides run as layers do, on random weights in enough copies that none is found in the cache."""
    like = {"dtype": layer.weight.dtype, "device": layer.weight.device}
    random = torch.Generator(layer.weight.device).manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random, **like)

    x = draw(tokens, layer.in_features)
    copies = min(MAX_COPIES, math.ceil(2 * library.info.cache_bytes / layer.weight.nbytes)) or 1
    weights = [draw(*layer.weight.shape) * layer.in_features**-0.5 for _ in range(copies)]
    bias = None if layer.bias is None else draw(layer.out_features).to(layer.bias.dtype)
    sides = {side: [_twin(weight, bias) for weight in weights] for side in ("ours", "vendor")}
    for twin in sides["ours"]:
        TunedLinear.adopt(twin, library, (tokens,))
    _require_agreement(library.matmul(x, weights[0].t(), bias=bias, out_dtype=x.dtype), x, weights[0], bias)

    rotation = Rotation(copies)
    timers = {side: Timer(partial(_watch, twins, x), rotation, FINAL.sample_seconds) for side, twins in sides.items()}
    samples = interleave(timers, FINAL)
    ours, vendor = (statistics.median(samples[side]) for side in sides)
    margin = max(MARGIN, 2 * math.hypot(*map(noise_of, samples.values())))
    return Verdict("", tokens, ours, vendor, ours * (1 + margin) < vendor)


def _watch(twins: Sequence[nn.Linear], x: Tensor, copies: Sequence[int]) -> Stopwatch:
    calls = [partial(twins[copy], x) for copy in copies]
    return GraphWatch(calls) if x.is_cuda else WallWatch(calls)


def _twin(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    twin = nn.Linear(*weight.shape[::-1], bias is not None, device="meta")
    twin.weight, twin.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
    return twin


def _require_agreement(found: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    expected = nn.functional.linear(x, weight, bias)
    wide = torch.promote_types(x.dtype, torch.float32)
    error = float((found - expected).norm(dtype=wide) / expected.norm(dtype=wide))
    allowed = max(torch.finfo(x.dtype).eps, torch.finfo(wide).eps * 4 * math.sqrt(x.shape[1]))
    if not error <= allowed:
        raise InputError(f"its result differs from PyTorch's by {error:.2g}, where {allowed:.2g} is allowed")
