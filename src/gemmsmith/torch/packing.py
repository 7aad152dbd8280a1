"""The packed copies of a runner's weights, each kept for as long as its weight stays what it was."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from gemmsmith.formats.workloads.projections import Projection
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.packing import Packed
from gemmsmith.torch.joining import PLAIN, matrix_of

WATCHED_BYTES = 64


class _Copy(NamedTuple):
    packed: Packed | None  # None where the kernels read the weight as it lies
    nbytes: int
    windows: list[Any]  # on each weight's first bytes: a write through `.data` leaves its version as it was
    versioned: bool  # a tensor that was made in inference mode counts no versions
    state: list[Any]
    watch: weakref.finalize


class Copies:
    def __init__(self, library: Library, projection: Projection):
        self._library, self._projection = library, projection
        self._copies: dict[int, _Copy] = {}
        weakref.finalize(self, register_optimizer_step_post_hook(partial(_stepped, weakref.ref(self))).remove)

    @property
    def nbytes(self) -> int:
        return sum(copy.nbytes for copy in list(self._copies.values()))

    def of(self, weights: Sequence[Tensor]) -> Any:
        """What the kernels read, for contiguous weights on the host that lie one after another."""
        if copy := self._copies.get(address := weights[0].data_ptr()):
            packed, _, windows, versioned, state, _ = copy
            if _state(weights, windows, versioned) == state:
                return packed or weights[0]
            self._drop(address)
        windows = [(ctypes.c_char * min(WATCHED_BYTES, w.nbytes)).from_address(w.data_ptr()) for w in weights]
        versioned = not any(weight.is_inference() for weight in weights)
        state, (packed, nbytes) = _state(weights, windows, versioned), self._pack(weights[0])
        watch = weakref.finalize(weights[0].untyped_storage(), _forget, weakref.ref(self), address)
        self._copies[address] = _Copy(packed, nbytes, windows, versioned, state, watch)
        return packed or weights[0]

    def _pack(self, first: Tensor) -> tuple[Packed | None, int]:
        """The copy does not hold the weight, which would then outlive its layer."""
        packed = self._library.pack(matrix := matrix_of(self._projection, first.detach()))
        if packed.image is not None:
            return replace(packed, weight=None), packed.nbytes
        return (None, 0) if packed.weight is matrix else (packed, matrix.nbytes)

    def clear(self) -> None:
        for address in list(self._copies):
            self._drop(address)

    def _drop(self, address: int) -> None:
        if copy := self._copies.pop(address, None):
            copy.watch.detach()


def _state(weights: Sequence[Tensor], windows: list[Any], versioned: bool) -> list[Any]:
    state = [window.raw for window in windows]
    if versioned:
        for weight in weights:
            state.append(weight._version)
    return state


def _stepped(copies: weakref.ref[Copies], optimizer: Optimizer, *_: Any) -> None:
    """A fused optimizer leaves versions as they were, and often a weight's first bytes too."""
    if (alive := copies()) and alive._copies:
        parameters = (each for group in optimizer.param_groups for each in group["params"])
        stepped = {each.untyped_storage() for each in parameters if type(each) in PLAIN and not each.is_sparse}
        for address, copy in list(alive._copies.items()):
            if (watched := copy.watch.peek()) and watched[0] in stepped:
                alive._drop(address)


def _forget(copies: weakref.ref[Copies], address: int) -> None:
    if alive := copies():
        alive._drop(address)
