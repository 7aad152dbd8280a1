"""One layer's tensors, and the few steps that numpy and PyTorch both take on them."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmsmith.core.errors import InputError

Arguments = dict[str, Any]  # `lib.pack`'s: w, scales, zeros and weights

MISMATCH = "Check that the tensors and the config are one checkpoint's."


@dataclass(frozen=True)
class Layer:
    tensors: Mapping[str, Any]
    path: str

    def __post_init__(self) -> None:
        if not isinstance(self.tensors, Mapping) or not isinstance(self.path, str):
            remedy = "Pass a mapping of names to tensors, such as a state dict, and then the layer's path in it."
            raise InputError(
                f"the tensors are a {type(self.tensors).__name__}, the layer a {type(self.path).__name__}", remedy
            )

    def key(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def has(self, name: str) -> bool:
        return self.tensors.get(self.key(name)) is not None

    def get(self, name: str, types: Sequence[str], *shape: int | None) -> Any:
        """A side of None may have any length. With no shape given, any will do."""
        if not self.has(name):
            raise InputError(
                f"there is no tensor {self.key(name)}", "Check the layer's path, and the file that holds it."
            )
        tensor = self.tensors[self.key(name)]
        if (found := type_of(tensor)) not in types:
            raise InputError(f"{self.key(name)} holds {found}, not {' or '.join(types)}", MISMATCH)
        sides = tuple(tensor.shape)
        fits = len(sides) == len(shape) and all(own in (None, side) for own, side in zip(shape, sides, strict=True))
        if (shape and not fits) or 0 in sides:
            wanted = ", ".join("any" if side is None else str(side) for side in shape)
            raise InputError(f"{self.key(name)} has the shape {sides}, not ({wanted})", MISMATCH)
        return tensor if isinstance(tensor, np.ndarray) else tensor.detach()


def type_of(tensor: Any) -> str:
    known = isinstance(tensor, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ())))
    return str(tensor.dtype).removeprefix("torch.") if known else f"a {type(tensor).__name__}"


def library_of(tensor: Any) -> Any:
    """PyTorch is imported already by whoever holds one of its tensors."""
    return np if isinstance(tensor, np.ndarray) else sys.modules["torch"]


def cast(tensor: Any, dtype: str) -> Any:
    """Integers wrap round."""
    return tensor.astype(dtype) if isinstance(tensor, np.ndarray) else tensor.to(getattr(library_of(tensor), dtype))


def counting(count: int, beside: Any) -> Any:
    return library_of(beside).arange(count, device=beside.device)


def unpacked(words: Any, bits: int, places: Sequence[int] = ()) -> Any:
    """The unsigned fields of each row's int32 words. `places` has each field's place in its word, from the lowest."""
    fields = [cast(words >> bits * place & (1 << bits) - 1, "uint8") for place in places or range(32 // bits)]
    return library_of(words).stack(fields, -1).reshape(len(words), -1)
