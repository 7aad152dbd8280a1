"""A grouped GEMM, against torch._grouped_mm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.ops import routing
from gemmsmith.peers.tensors.layer import Layer, Side, Turn


class Grouped(Layer):
    """A turn has the offsets. In a size of Tensile's, the batch counts the groups, and n the rows of an average one."""

    def weight_shapes(self) -> Sequence[tuple[int, ...]]:
        problem, case = self.problem, self.case
        if case.reads_c or case.bias_type or case.activation or problem.scale_ab or problem.trans_b:
            raise UnsupportedError("torch._grouped_mm has no epilogue, and reads x by rows")
        if not hasattr(torch, "_grouped_mm"):
            raise UnsupportedError(f"PyTorch {torch.__version__} has no torch._grouped_mm")
        return [(problem.experts or case.size.batch, case.size.m, case.size.k)]

    def turns(self, n: int, skew: float = routing.TUNED) -> list[Turn]:
        ((groups, _, k),), rows = self.weight_shapes(), n * self.case.size.batch
        ends = routing.group_ends(np.random.default_rng(n), rows, groups, skew)

        def shifted(by: int) -> tuple[Tensor]:
            return (torch.tensor(routing.shifted_ends(ends, by), device=self.place),)

        return self.routed(self.source.normal(rows, k), shifted)

    def ours(self, turn: Turn) -> Callable[[], Tensor]:
        w = self.packed[turn.copy][0] if self.problem.trans_a else self._in_by_out[turn.copy]
        return partial(self.library.grouped_matmul, turn.x, w, *turn.more)

    def peers(self) -> dict[str, Side]:
        return {f"torch._grouped_mm{self.on_plain}": self._grouped_mm}

    def expected(self, turn: Turn, rows: Tensor) -> Tensor:
        (w,), groups = self.weights[turn.copy], torch.searchsorted(turn.more[0], rows.int(), right=True)
        x = turn.x[rows].to(self.wide)
        return torch.cat(
            [x[groups == group] @ w.expert(group).values(self.wide).T for group in groups.unique().tolist()]
        )

    def weight_traffic(self, turn: Turn) -> float:
        (ends,) = turn.more
        return self.nbytes * len(ends[ends > 0].unique()) / len(ends)

    def _grouped_mm(self, turn: Turn) -> Callable[[], Tensor]:
        return partial(torch._grouped_mm, turn.x, self._in_by_out[turn.copy], *turn.more)

    @cached_property
    def _in_by_out(self) -> list[Tensor]:
        return [w.mT if self.problem.trans_a else w.mT.contiguous() for (w,) in self.plain]
