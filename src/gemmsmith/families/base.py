"""What a kernel family is made of: a protocol for each module of its package."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.kernel import Call, CodeObject, Kernel
from gemmsmith.core.problem import Case, ProblemType, later
from gemmsmith.core.solution import Solution, abbreviated
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families.columns import Columns

BY_SOLUTION = frozenset(("reject", "generate", "refusal", "workspace", "launches"))
BY_PROBLEM = BY_SOLUTION | {"candidates", "fallback", "adopt", "unsupported", "Model"}


@dataclass(frozen=True)
class Target:
    """What kernels are compiled for, and with."""

    arch: Arch
    isa: str = ""  # on the host: "avx512", "avx2" or "portable"
    c_compiler: str = "cc"
    code_object_version: int = 5
    program: str = later("")  # where the user keeps the generator of an external family


@dataclass(frozen=True)
class Source:
    """One file to compile. Its text holds every compile-time choice, so equal texts give equal code."""

    family: str
    role: str
    filename: str  # made of the compile-time parameters; unique within a problem type and architecture
    text: str


class Parameter(NamedTuple):
    """One of a solution's options, by its name in logic files. 0 is the default of each."""

    name: str
    type: type  # bool or int
    values: range
    help: str
    at_launch: bool = False  # solutions that differ only in such options share their code

    @property
    def abbreviation(self) -> str:
        """In a solution's name. It follows from the name, so that a file can be read with the family absent."""
        return abbreviated(self.name)

    def fault(self, value: int) -> str | None:
        return None if value in self.values else f"{self.name} must lie between {self.values[0]} and {self.values[-1]}"


def switch(name: str, help: str, at_launch: bool = False) -> Parameter:
    return Parameter(name, bool, range(2), help, at_launch)


def number(name: str, most: int, help: str, at_launch: bool = False) -> Parameter:
    return Parameter(name, int, range(most + 1), help, at_launch)


def declared(*parameters: Parameter) -> Mapping[str, Parameter]:
    return MappingProxyType({one.name: one for one in parameters})


class About(Protocol):
    """The package itself, which imports none of its parts."""

    __file__: str
    RANK: int  # of the families of an architecture, the lowest comes first
    FEATURES: frozenset[str]  # of `ProblemType.features`
    TEMPLATES: str  # its folder under kernels/, if it has one

    def builds_for(self, arch: Arch) -> bool: ...

    # It may also have `branch(problem)`, which names a folder within it, or is empty. That folder's modules then
    # answer for the problem wherever BY_PROBLEM has the function. With it, `solution_branch(solution)` may do the same
    # for BY_SOLUTION, and comes first.


class Parameters(Protocol):
    PARAMETERS: Mapping[str, Parameter]


class Space(Protocol):
    def candidates(self, problem: ProblemType, target: Target) -> Iterable[Solution]:
        """For shapes that come with no parameters, in a fixed order. `reject` may still drop some."""

    def fallback(self, problem: ProblemType, target: Target) -> Solution:
        """A modest solution that no call is refused by."""

    def adopt(self, problem: ProblemType, solution: Solution, target: Target) -> Solution:
        """The solution that this family builds for Tensile's parameters; those that give one kernel become equal."""


class Rules(Protocol):
    def unsupported(self, problem: ProblemType, target: Target) -> str | None:
        """The types, or the combination of claimed features, that it cannot compute on this target, or None."""

    def reject(self, problem: ProblemType, solution: Solution, target: Target) -> str | None: ...


class Sources(Protocol):
    def generate(self, problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
        """The main source (role "gemm"), then any helpers. Many solutions may share a source."""


class Build(Protocol):
    def installed(self, target: Target) -> str:
        """A text that changes when the compiler does. Every run asks, so no compiler is loaded for it."""

    def toolchain(self, target: Target) -> dict[str, str]:
        """Whatever decides the code beside its source: versions and flags. Raises ToolchainError, with a remedy."""

    def compile(self, source: Source, target: Target, folder: Path) -> CodeObject:
        """Writes the code object, named as the source is, into an existing folder. Raises CompileError."""


class Launcher(Protocol):
    """All that using a library needs of a family."""

    # The argument layouts (`CodeObject.abi`) that it can launch. New code objects are stamped with the highest, so
    # add a number whenever a kernel's arguments change, and keep launching the others.
    ABIS: tuple[int, ...]

    def refusal(self, problem: ProblemType, solution: Solution, call: Call) -> str | None:
        """The predicate that the call fails, or None. It reads sizes, strides and the addresses' alignment."""

    def workspace(self, problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
        """Bytes that `call.workspace` must point at."""

    def launches(self, kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
        """In order, for a call that is not refused. M, N and batch are at least 1; K may be 0."""


class Packer(Protocol):
    """What a launcher also has if its `linear` kernels read a weight faster in a layout of their own.

    One image serves every such kernel of a library, so its layout may depend only on the weight's type and shape and on
    the target. A call that has `packed` has no `a`.
    """

    def packed_bytes(self, kernel: Kernel, m: int, k: int) -> int:
        """0 if the kernel reads only plain weights."""

    def pack(self, kernel: Kernel, call: Call, device: Device, by_columns: bool) -> None:
        """Writes `call.packed`, a multiple of 256, from `call.a`, whose rows or columns lie `call.size.lda` apart."""


class Model(Protocol):
    def seconds(self, case: Case, rates: Any) -> np.ndarray: ...


class Cost(Protocol):
    Model: Callable[[ProblemType, Columns, Arch, Hardware], Model]

    def rates(self, arch: Arch) -> Any:
        """The model's fitted coefficients."""


def wheels(package: str, pattern: str) -> str:
    """The names, with versions, of the matching distributions that lie beside a package."""
    spec = find_spec(package)
    folders = [Path(folder).parent for folder in (spec and spec.submodule_search_locations) or ()]
    return " ".join(sorted(path.name for folder in folders for path in folder.glob(f"*{pattern}*.dist-info")))
