"""A layer of experts against its own forward, and a grouped GEMM against torch._grouped_mm, on one routing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.projections import Experts
from gemmsmith.ops import routing
from gemmsmith.peers.tensors.moe import expert_by_expert
from gemmsmith.peers.tensors.watches import waits
from gemmsmith.peers.tensors.weights import Weight
from gemmsmith.runtime.library import Library
from gemmsmith.torch import fp8
from gemmsmith.torch.contest import Contest, Rules, Side
from gemmsmith.torch.experts.runner import ExpertRunner
from gemmsmith.torch.experts.sites import ExpertSite
from gemmsmith.torch.reference import activate
from gemmsmith.torch.verdicts import OURS, PYTORCH

TURNS = 8  # each on another layer's weights, where the model has so many, and with the routing moved on


class ExpertContest(Contest):
    def __init__(self, sites: Sequence[ExpertSite], library: Library, rules: Rules, unopposed: bool):
        super().__init__(rules, sites[0], TURNS, unopposed)
        self._projection, self._runner = sites[0].projection, ExpertRunner(library, sites[0], ())
        self._sites = [sites[turn % len(sites)] for turn in range(TURNS)]
        self._tensors = [site.tensors for site in self._sites]

    def sides(self, x: Tensor) -> dict[str, Side]:
        routings = self._routings(x)
        try:
            self._theirs(0, x, *routings[0])
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # the layer's own, whatever it is
            raise InputError(f"at {len(x)} tokens its own code raised {type(error).__name__}") from None
        return {
            PYTORCH: lambda turn: [self._theirs(turn, x, *routings[turn])],
            OURS: lambda turn: self._runner.compute(x, self._tensors[turn], routings[turn]),
        }

    def waits(self, theirs: Side) -> bool:
        return waits(partial(theirs, 0), self._sites[0].device)

    def _routings(self, x: Tensor) -> list[tuple[Tensor, ...]]:
        own, random = self._projection, np.random.default_rng(len(x))
        shifts = range(0, TURNS * routing.TURN, routing.TURN)
        if isinstance(own, Experts):
            ids = torch.tensor(routing.choices(random, len(x), own.experts, own.top_k), device=x.device)
            shares = torch.tensor(random.dirichlet(np.ones(own.top_k), len(x)), dtype=x.dtype, device=x.device)
            return [((ids + by) % own.experts, shares) for by in shifts]
        ends = routing.group_ends(random, len(x), own.experts)
        return [(torch.tensor(routing.shifted_ends(ends, by), device=x.device),) for by in shifts]

    def _theirs(self, turn: int, x: Tensor, *routed: Tensor) -> Tensor:
        own, tensors = self._projection, self._tensors[turn]
        if not isinstance(own, Experts):
            return torch._grouped_mm(x, tensors[0], *routed)
        if not self.unopposed:
            return self._sites[turn].layers[0].forward(x, *routed)
        weights = [Weight(*pair, fp8.FORMAT) for pair in zip(tensors[:2], tensors[2:], strict=True)]
        return expert_by_expert(x, weights, routed[0], routed[1], partial(activate, name=own.activation))
