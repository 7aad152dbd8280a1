"""How a problem is computed: the choices that make one candidate."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from gemmsmith.core.problem import later


@dataclass(frozen=True, order=True)
class Solution:
    """The parameters of one candidate. Equal solutions run the same code in the same way.

    Solutions that differ only in what is passed at launch share their code objects.
    """

    family: str  # "triton", "cuda", "host" or "tensile"; empty for a Tensile solution that no family has adopted yet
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
    parameters: str = later("")  # of an external family: a JSON object of all but split_k and group, lists too

    def option(self, name: str) -> int:
        """The value of a further parameter; 0 when it is not set."""
        for key, value in self.options:
            if key == name:
                return value
        return 0

    def with_options(self, **changes: int) -> Solution:
        merged = dict(self.options) | changes
        return replace(self, options=tuple(sorted((key, int(value)) for key, value in merged.items() if value)))

    def launched(self, split_k: int, group: int) -> Solution:
        """With other values of the two numbers that every family takes at launch. Faster than `replace`."""
        return Solution(*self._head, split_k, self.stream_k, group, self.options, self.parameters)

    @property
    def without_launch(self) -> tuple[object, ...]:
        """Equal for solutions that differ in those two numbers alone."""
        return *self._head, self.stream_k, self.options, self.parameters

    @property
    def numbers(self) -> tuple[tuple[str, float], ...]:
        """The options and the parameters, as numbers for a model to tell solutions apart by."""
        return self.options + _numbers(self.parameters) if self.parameters else self.options

    @property
    def _head(self) -> tuple[str, int, int, int, int, int, int]:
        """The fields before split_k."""
        return self.family, self.tile_m, self.tile_n, self.depth_u, self.waves, self.instruction, self.stages

    @property
    def name(self) -> str:
        """A name made of every parameter, in Tensile's manner: each one's capitals and digits, then its value."""
        tokens = [f"MT{self.tile_m}x{self.tile_n}x{self.depth_u}", f"W{self.waves}"]
        if self.parameters:
            given = (abbreviated(key) + spelt(value) for key, value in json.loads(self.parameters).items())
            return "_".join([tokens[0], f"GSU{self.split_k}", f"WGM{spelt(self.group)}", *given, self.family])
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


def spelt(value: Any) -> str:
    """A parameter's value within a name: -1 is n1, 0.5 is 0p50, a word is its capitals, and a list is joined by _."""
    if isinstance(value, list):
        return "_".join(map(spelt, value))
    if isinstance(value, int | float):
        text = str(int(value)) if value == int(value) else f"{value:.2f}"
        return text.replace("-", "n").replace(".", "p")
    return "".join(letter for letter in abbreviated(str(value)) if letter.isascii() and letter.isalnum())


@lru_cache(1 << 14)
def _numbers(parameters: str) -> tuple[tuple[str, float], ...]:
    """A list gives a number for each item. A word gives an arbitrary one."""
    flat: dict[str, Any] = {}
    for name, value in json.loads(parameters).items():
        flat |= {f"{name}{at}": item for at, item in enumerate(value)} if isinstance(value, list) else {name: value}
    return tuple((name, v if isinstance(v, int | float) else zlib.crc32(str(v).encode())) for name, v in flat.items())
