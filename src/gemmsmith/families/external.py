"""External families: the user's own program builds their kernels in batches, and their own client times them.

Such a family takes part only when the config key of its name says where the program is, and then alone. It shares
`cost`, `launch.refusal`, `build.installed` and `build.toolchain` with the others, and has the parts below for the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.plugins import plugin
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.formats.tensile.config import Config

Keys = dict[str, Any]


@dataclass(frozen=True)
class Order:
    """What is asked of the program for one logic file."""

    family: str
    problem: Keys  # the ProblemType, complete and in the program's dialect
    options: Keys = field(default_factory=dict)  # a config's GlobalParameters
    seeds: dict[str, str] = field(default_factory=dict)  # logic files whose solutions compete, with their digests
    retuned: bool = False  # they alone compete
    extended: str = ""  # the one of those files that gets the winners' rows, in place of a new file


@dataclass(frozen=True)
class Workshop:
    """An order with all that decides its kernels, and the folder in which built batches are kept."""

    order: Order
    problem: ProblemType
    target: Target
    versions: Mapping[str, str]
    cache: Path


class Orders(Protocol):
    def dialect(self, target: Target) -> str:
        """Of the files that the program reads and writes."""

    def file_prefix(self, target: Target) -> str:
        """What a logic file's name must begin with, for the program's tools to pick it up."""

    def require_tunable(self, config: Config) -> None:
        """Refuses a config that has a problem which the family cannot time."""

    def notices(self, config: Config) -> list[str]:
        """What the user should know of a config, such as the names in it that have no effect."""

    def for_workload(
        self, problems: Collection[ProblemType], target: Target, logic: Path | None, retuned: bool
    ) -> dict[ProblemType, Order | str]:
        """The order that serves each problem, or why there is none. `logic` holds the user's logic files."""


class Space(Protocol):
    def candidate(self, keys: Keys) -> Solution:
        """For one combination of a config's parameters. InputError says why they make none."""

    def candidates(self, shop: Workshop) -> tuple[list[Solution], list[tuple[str, str]]]:
        """For sizes that come with no parameters. And the unusable solutions of logic files, with names and reasons."""

    def is_stored(self, solution: Solution) -> bool:
        """Whether it comes from one of the user's logic files."""

    def incumbents(self, shop: Workshop, cases: Sequence[Case]) -> list[Solution]:
        """Those that the user's logic would run today, which are always timed."""


class Build(Protocol):
    def build(
        self, shop: Workshop, solutions: Sequence[Solution], threads: int, say: Callable[[str], None]
    ) -> dict[Solution, Kernel | str]:
        """Each kernel, or why there is none. What an earlier call has built is not built again."""

    def described(self, shop: Workshop, solutions: Iterable[Solution]) -> dict[Solution, Keys]:
        """Built solutions as the program's logic files hold them."""


class Bench(Protocol):
    """A start of the client costs as much as hundreds of timings, so it is asked for many cases at once."""

    @property
    def has_run(self) -> bool:
        """Whether the client has come to the end of any size."""

    def measure(
        self, wanted: Mapping[Case, Sequence[Kernel]], final: bool = False, deadline: float = ...
    ) -> list[Measurement]:
        """Checks, times and journals. What `deadline` (monotonic) leaves no time for is left out."""

    def edge_faults(self, kernels: Sequence[Kernel]) -> dict[Solution, str]:
        """What goes wrong at small and odd sizes, where the whole output is checked."""


class Client(Protocol):
    Bench: Callable[[Workshop, Path, DeviceInfo, Path, int], Bench]  # the client, its device, a journal, the ordinal

    def find(self, target: Target, given: str | None) -> Path | None:
        """The client that was given, or else one that lies in a usual place."""

    def listed_devices(self) -> set[str]:
        """The architectures of the devices that the program's own tools find here."""


class External(NamedTuple):
    orders: Orders
    space: Space
    build: Build
    bench: Client


@cache
def external(name: str) -> External:
    package = plugin(__package__, name, "kernel family").__name__
    parts: dict[str, Any] = {part: import_module(f"{package}.{part}") for part in External._fields}
    return External(**parts)
