"""How a problem is computed: the choices that make one candidate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache


@dataclass(frozen=True, order=True)
class Solution:
    """The parameters of one candidate. Equal solutions run the same code in the same way.

    Solutions that differ only in what is passed at launch share their code objects.
    """

    family: str  # "triton", "cuda" or "host"; empty for a Tensile solution that no family has adopted yet
    tile_m: int  # MacroTile0
    tile_n: int  # MacroTile1
    depth_u: int  # DepthU: the step along K
    waves: int = 4  # wavefronts (warps) in a workgroup
    instruction: int = 0  # side of the matrix instruction; 0 leaves it to the compiler
    stages: int = 2  # K steps in flight: PrefetchGlobalRead + 1
    split_k: int = 1  # GlobalSplitU
    stream_k: int = 0  # StreamK
    group: int = 8  # WorkGroupMapping: the width in tiles of a band that is walked before the next
    options: tuple[tuple[str, int], ...] = ()  # further parameters by their names in logic files; sorted, no zeros

    def option(self, name: str) -> int:
        """The value of a further parameter; 0 when it is not set."""
        return next((value for key, value in self.options if key == name), 0)

    def with_options(self, **changes: int) -> Solution:
        merged = dict(self.options) | changes
        return replace(self, options=tuple(sorted((key, int(value)) for key, value in merged.items() if value)))

    def launched(self, split_k: int, group: int) -> Solution:
        """With other values of the two numbers that every family takes at launch. Faster than `replace`."""
        return Solution(*self._head, split_k, self.stream_k, group, self.options)

    @property
    def without_launch(self) -> tuple[object, ...]:
        """Equal for solutions that differ in those two numbers alone."""
        return *self._head, self.stream_k, self.options

    @property
    def _head(self) -> tuple[str, int, int, int, int, int, int]:
        """The fields before split_k."""
        return self.family, self.tile_m, self.tile_n, self.depth_u, self.waves, self.instruction, self.stages

    @property
    def name(self) -> str:
        """A name made of every parameter, in Tensile's manner: each one's capitals and digits, then its value."""
        tokens = [f"MT{self.tile_m}x{self.tile_n}x{self.depth_u}", f"W{self.waves}"]
        if self.instruction:
            tokens.append(f"MI{self.instruction}")
        tokens += [f"PGR{self.stages - 1}", f"GSU{self.split_k}", f"WGM{self.group}"]
        if self.stream_k:
            tokens.append(f"SK{self.stream_k}")
        tokens += [abbreviated(key) + str(value) for key, value in self.options]
        return "_".join([*tokens, self.family] if self.family else tokens).replace("-", "n")


@lru_cache(256)
def abbreviated(name: str) -> str:
    return "".join(letter for letter in name if not letter.islower())
