"""What each operation's layer says of itself to a race."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.problem import Activation, Shape
from gemmsmith.core.weights import group_of, weight_bytes
from gemmsmith.formats.workloads.operations import columns_of
from gemmsmith.measure.copies import MAX_COPIES
from gemmsmith.ops import routing
from gemmsmith.peers.layers import activate
from gemmsmith.peers.tensors.weights import Source, torch_type
from gemmsmith.runtime.library import Library

FEWEST_ROUTINGS = 4


class Turn(NamedTuple):
    """One call's operands. The turns of a race do the same work, each on weights that are not in the cache."""

    copy: int  # of the weights
    x: Tensor
    more: tuple[Any, ...]


Side = Callable[[Turn], Callable[[], Tensor]]  # gives the call that is timed


class Layer(ABC):
    """A shape's weights, for any count of tokens. Unless it is `warm`, it has copies to fill the last cache twice."""

    def __init__(self, library: Library, shape: Shape, warm: bool = False):
        self.library, self.problem, self.case, self._warm = library, shape.problem, shape.case, warm
        if len({self.problem.a, self.problem.b, self.problem.dest}) > 1 or self.problem.a.bytes < 2:
            raise UnsupportedError("PyTorch computes such a layer in one type, of 16 bits or more")
        self.place = torch.device("cpu") if library.arch == "host" else torch.device("cuda", library.ordinal)
        self.dtype, self.activation = torch_type(self.problem.a), str(columns_of(self.problem, self.case)["activation"])
        self.wide, self.source = (
            torch.float32 if self.dtype.itemsize < 4 else torch.float64,
            Source(self.place, self.dtype),
        )
        shapes = self.weight_shapes()
        self.nbytes = sum(weight_bytes(self.problem, math.prod(shape[:-1]), shape[-1]) for shape in shapes)
        first = [self.source.weight(shape, self.problem.weights, group_of(self.problem)) for shape in shapes]
        self.weights = [first, *([each.clone() for each in first] for _ in range(self.cold(self.nbytes) - 1))]
        self.packed = [[each.packed(library) for each in copy] for copy in self.weights]

    @abstractmethod
    def weight_shapes(self) -> Sequence[tuple[int, ...]]: ...

    @abstractmethod
    def turns(self, n: int, skew: float = routing.TUNED) -> list[Turn]: ...

    @abstractmethod
    def ours(self, turn: Turn) -> Callable[[], Tensor]: ...

    @abstractmethod
    def peers(self) -> dict[str, Side]:
        """By what each runs."""

    @abstractmethod
    def expected(self, turn: Turn, rows: Tensor) -> Tensor:
        """These rows of the result, in the type `wide`."""

    def weight_traffic(self, turn: Turn) -> float:
        """The bytes of the weights that this call must read."""
        return self.nbytes

    @cached_property
    def plain(self) -> list[list[Tensor]]:
        """Each copy of the weights in the type of x."""
        return [[each.values(self.dtype) for each in copy] for copy in self.weights]

    @property
    def on_plain(self) -> str:
        """For the name of a peer that reads those."""
        return f", on {self.problem.a} weights" * bool(self.problem.weights)

    def cold(self, nbytes: float) -> int:
        """How many calls that read so much push the first one's operands out of the cache."""
        return 1 if self._warm else min(math.ceil(2 * self.library.info.cache_bytes / max(nbytes, 1)), MAX_COPIES)

    def routed(self, x: Tensor, shifted: Callable[[int], tuple[Any, ...]]) -> list[Turn]:
        """Each turn moves the routing on by some experts."""
        count = max(self.cold(self.weight_traffic(Turn(0, x, shifted(0)))), 1 if self._warm else FEWEST_ROUTINGS)
        return [Turn(turn % len(self.weights), x, shifted(turn * routing.TURN)) for turn in range(count)]

    def activated(self, y: Tensor) -> Tensor:
        if not self.problem.gated:
            return activate(torch, self.case.activation, y) if self.case.activation else y
        gate, up = y.chunk(2, -1)
        return activate(torch, self.case.activation or Activation.SWISH, gate) * up
