"""Random weights as a user hands them to `pack`, and the values that they stand for."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmsmith.core.datatype import DataType
from gemmsmith.core.weights import FORMATS
from gemmsmith.ops.weights import E2M1
from gemmsmith.runtime.library import Library

POOL = 1048573  # values after which a large tensor repeats: a prime, so that no two rows or experts are alike
BLOCK, LARGEST_E4M3 = 128, 448


class Weight(NamedTuple):
    """[out, in] or [experts, out, in]. An int4 one has no zeros."""

    codes: Tensor
    scales: Any = None
    weights: str = ""

    def packed(self, library: Library) -> Any:
        return library.pack(self.codes, self.scales, weights=self.weights or None)

    def clone(self) -> Weight:
        return Weight(self.codes.clone(), self.scales.clone() if self.weights else None, self.weights)

    def expert(self, number: int) -> Weight:
        return Weight(self.codes[number], self.scales[number] if self.weights else None, self.weights)

    def values(self, dtype: torch.dtype) -> Tensor:
        codes, scales, weights = self
        if not weights:
            return codes.to(dtype)
        if codes.ndim == 3:
            return torch.stack([self.expert(number).values(dtype) for number in range(len(codes))])
        if weights == "mxfp4":
            nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(1).int()
            codes, scales = torch.tensor(E2M1, device=codes.device).float()[nibbles], (scales.float() - 127).exp2()
        elif weights == "fp8_block":
            scales = scales.repeat_interleave(BLOCK, 0)[: len(codes)]
        scales = scales.float().view(len(codes), -1, 1)
        centred = codes.float() - 8 * (weights == "int4")
        return (centred.view(*scales.shape[:2], -1) * scales).flatten(1).to(dtype)


class Source:
    """Seeded draws on one device."""

    def __init__(self, place: torch.device, dtype: torch.dtype, seed: int = 0):
        self.place, self.dtype, self._random = place, dtype, torch.Generator().manual_seed(seed)

    def normal(self, *shape: int, spread: float = 1) -> Tensor:
        return self._filled((self._pool(shape) * spread).to(self.dtype), shape)

    def weight(self, shape: tuple[int, ...], weights: str = "", group: int = 0) -> Weight:
        """It keeps the size of the values that it multiplies. Its scales differ, so that a misplaced one shows."""
        (*experts, rows, k), spread = shape, 1 / math.sqrt(max(shape[-1], 1))
        if not weights:
            return Weight(self.normal(*shape, spread=spread))
        group = group or FORMATS[weights].groups[0]
        factors = 0.5 + torch.rand(*experts, *FORMATS[weights].shapes(rows, k, group)[1], generator=self._random)
        pool = self._pool(shape)
        if weights == "mxfp4":
            codes, shape = (
                torch.randint(256, pool.shape, generator=self._random, dtype=torch.uint8),
                (*shape[:-1], k // 2),
            )
            scales = (127 + (factors * spread / 3).log2().round()).byte()
        elif weights == "int4":
            codes, scales = ((pool * 2.5).round().clamp(-7, 7) + 8).byte(), (factors * spread / 2.5).to(self.dtype)
        elif weights == "int8":
            codes, scales = (pool * 40).round().clamp(-127, 127).char(), factors[..., 0] * spread / 40
        else:
            codes, scales = (
                (pool * 100).clamp(-LARGEST_E4M3, LARGEST_E4M3).to(torch.float8_e4m3fn),
                factors * spread / 100,
            )
        return Weight(self._filled(codes, shape), scales.to(self.place), weights)

    def quantised(self, tokens: int, k: int) -> tuple[Tensor, Tensor]:
        """An x as e4m3 and its scales, whose product is exact in 16 bits and is quantised to these again."""
        groups = self.normal(tokens, k // BLOCK, BLOCK).float()
        codes = (groups / groups.abs().amax(-1, True) * LARGEST_E4M3).to(torch.float8_e4m3fn)
        powers = torch.randint(-8, -5, groups.shape[:2], generator=self._random)
        return codes.flatten(1), powers.float().exp2().to(self.place)

    def _pool(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(min(max(math.prod(shape), 1), POOL), generator=self._random)

    def _filled(self, pool: Tensor, shape: tuple[int, ...]) -> Tensor:
        count, raw = math.prod(shape), pool.view(torch.uint8).to(self.place)
        return raw.repeat(-(-count // len(pool))).view(pool.dtype)[:count].view(shape)


def torch_type(dtype: DataType) -> torch.dtype:
    return getattr(torch, dtype.numpy.name)
