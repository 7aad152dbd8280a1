"""Kernel families. Each is a package whose modules are the parts in `base`, and is imported a part at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from gemmsmith.core.arch import Arch
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.plugins import plugin, plugin_names
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device
from gemmsmith.families import base
from gemmsmith.ops import operation


@dataclass(frozen=True)
class Family:
    name: str
    about: base.About
    parameters: base.Parameters
    space: base.Space
    rules: base.Rules
    source: base.Sources
    build: base.Build
    launch: base.Launcher
    cost: base.Cost

    def unsupported(self, problem: ProblemType, target: base.Target) -> str | None:
        """What the family cannot compute of the problem. A feature that it does not claim is refused."""
        if unclaimed := sorted(problem.features - self.about.FEATURES):
            return f"the {self.name} family has no {unclaimed[0]}"
        return operation(problem.op).unsupported(problem) or self.rules.unsupported(problem, target)

    def reject(self, problem: ProblemType, solution: Solution, target: base.Target) -> str | None:
        """Why the solution is not worth compiling, or None."""
        for name, value in solution.options:
            if name not in self.parameters.PARAMETERS:
                return f"the {self.name} family has no parameter {name}"
            if fault := self.parameters.PARAMETERS[name].fault(value):
                return fault
        return self.rules.reject(problem, solution, target)


class _Part:
    """A module that is imported when it is first used. What has a branch goes to that folder's module."""

    def __init__(self, package: Any, name: str):
        self._package, self._name, self._branch = package.__name__, name, getattr(package, "branch", None)
        self._solution_branch = getattr(package, "solution_branch", lambda _: "")

    def __getattr__(self, attribute: str) -> Any:
        if self._branch and attribute in base.BY_PROBLEM:
            return partial(self._by_problem, self._branch, attribute)
        return getattr(self._module(""), attribute)

    def _by_problem(
        self, branch: Callable[[ProblemType], str], attribute: str, subject: Any, *rest: Any, **named: Any
    ) -> Any:
        problem, solution = (subject.problem, subject.solution) if isinstance(subject, Kernel) else (subject, None)
        own = attribute in base.BY_SOLUTION and self._solution_branch(solution or named.get("solution") or rest[0])
        return getattr(self._module(own or branch(problem)), attribute)(subject, *rest, **named)

    def _module(self, branch: str) -> Any:
        name = f"{self._package}.{branch}.{self._name}" if branch else f"{self._package}.{self._name}"
        return sys.modules.get(name) or import_module(name)


@cache
def family(name: str) -> Family:
    package = plugin(__name__, name, "kernel family")
    names = ("parameters", "space", "rules", "source", "build", "launch", "cost")
    parts: dict[str, Any] = {part: _Part(package, part) for part in names}
    return Family(name, package, **parts)


def family_names(arch: Arch | None = None) -> tuple[str, ...]:
    """Those that build for an architecture, or all. The first is required, and adopts Tensile's solutions."""
    names = [name for name in plugin_names(__name__) if arch is None or family(name).about.builds_for(arch)]
    return tuple(sorted(names, key=lambda name: family(name).about.RANK))


def launcher(name: str) -> base.Launcher:
    return family(name).launch


def require_launchable(kernels: Iterable[Kernel], library: Path) -> None:
    """A kernel that got its arguments in another layout than it was built for would compute nonsense, or crash."""
    for name, abi in sorted({(kernel.solution.family, code.abi) for kernel in kernels for code in kernel.objects}):
        if abi not in (known := launcher(name).ABIS):
            cause = f"its {name} kernels take argument layout {abi}, and this gemmsmith knows layouts to {max(known)}"
            raise InputError(cause, "Upgrade gemmsmith, or build the library again with this one.", library)


def packed_bytes(kernel: Kernel, size: Size) -> int:
    """Of A in the layout that the kernel reads fastest; 0 if that is the plain one."""
    packer: Any = launcher(kernel.solution.family)
    return packer.packed_bytes(kernel, size.m, size.k) if hasattr(packer, "packed_bytes") else 0


def pack(kernel: Kernel, call: Call, address: int, device: Device) -> Call:
    """Packs the call's A at this address, and returns the call that reads it there."""
    packer: Any = launcher(kernel.solution.family)
    packer.pack(kernel, call._replace(packed=address), device, False)
    return call._replace(a=0, packed=address)


def nominal_call(problem: ProblemType, size: Size, reads_c: bool = False) -> Call:
    """A call of this size on well-aligned operands, for asking about predicates and workspace with no device."""
    return Call.of(problem, size)._replace(beta=float(reads_c))
