"""An expert layer, against the steps that Transformers takes by default: a sort, two grouped GEMMs and a gather."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.ops import routing
from gemmsmith.peers.tensors.layer import Layer, Side, Turn
from gemmsmith.peers.tensors.weights import Weight


class Moe(Layer):
    """A turn has the experts' ids and their shares."""

    def weight_shapes(self) -> Sequence[tuple[int, ...]]:
        experts, (m, _, _, k) = self.problem.experts, self.case.size[:4]
        return (experts, 2 * m, k), (experts, k, m)

    def turns(self, n: int, skew: float = routing.TUNED) -> list[Turn]:
        experts, top_k = self.problem.experts, self.problem.top_k
        ids = torch.tensor(routing.choices(np.random.default_rng(n), n, experts, top_k, skew), device=self.place)
        shares = self.source.normal(n, top_k).softmax(-1)
        return self.routed(self.source.normal(n, self.case.size.k), lambda by: ((ids + by) % experts, shares))

    def ours(self, turn: Turn) -> Callable[[], Tensor]:
        (gate_up, down), (ids, shares) = self.packed[turn.copy], turn.more
        return partial(self.library.moe, turn.x, gate_up, down, ids, shares, self.activation or "swiglu")

    def peers(self) -> dict[str, Side]:
        if not hasattr(torch, "_grouped_mm"):
            raise UnsupportedError(f"PyTorch {torch.__version__} has no torch._grouped_mm")
        return {f"sort, two torch._grouped_mm, gather{self.on_plain}": self.in_steps}

    def in_steps(self, turn: Turn) -> Callable[[], Tensor]:
        (ids, shares), (gate_up, down) = turn.more, (w.mT for w in self.plain[turn.copy])
        experts, slots = (torch.arange(count, device=self.place) for count in (len(down), ids.numel()))

        def call() -> Tensor:
            in_order, order = ids.flatten().sort()
            ends = torch.searchsorted(in_order, experts, right=True, out_int32=True)
            inner = self.activated(torch._grouped_mm(turn.x[order // ids.shape[1]], gate_up, ends))
            places = torch.empty_like(order).scatter_(0, order, slots).view(ids.shape)
            return (torch._grouped_mm(inner, down, ends)[places] * shares[..., None]).sum(1)

        return call

    def expected(self, turn: Turn, rows: Tensor) -> Tensor:
        ids, shares = (each[rows] for each in turn.more)
        return expert_by_expert(turn.x[rows].to(self.wide), self.weights[turn.copy], ids, shares, self.activated)

    def weight_traffic(self, turn: Turn) -> float:
        return self.nbytes * len(turn.more[0].unique()) / self.problem.experts


def expert_by_expert(
    x: Tensor, weights: Sequence[Weight], ids: Tensor, shares: Tensor, gate: Callable[[Tensor], Tensor]
) -> Tensor:
    """The layer's definition, in the type of x."""
    result = torch.zeros_like(x)
    for expert in ids[(ids >= 0) & (ids < len(weights[0].codes))].unique().tolist():
        gate_up, down = (each.expert(expert).values(x.dtype) for each in weights)
        tokens, slots = torch.where(ids == expert)
        result.index_add_(0, tokens, gate(x[tokens] @ gate_up.T) @ down.T * shares[tokens, slots, None].to(x.dtype))
    return result
