"""Tensile's parameters by dialect: names, defaults, allowed values, and which of them shape our kernels."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.dialect import Dialect, version_numbers

Scope = Literal["solution", "problem_type", "global"]

# The solution parameters that decide a Solution. The others steer Tensile's assembly, and are kept but ignored.
HONOURED = frozenset(
    (
        *("MatrixInstruction", "MIBlock", "MIWaveGroup", "MIWaveTile", "WorkGroup", "ThreadTile", "MacroTile"),
        *("WavefrontSize", "DepthU", "PrefetchGlobalRead", "GlobalSplitU", "StreamK", "WorkGroupMapping"),
    )
)

# Only Lite lists these, but files from other releases of Classic hold them too.
_ALSO_CLASSIC = frozenset(
    (
        *("DirectToLds", "NonTemporal", "NewClient", "EnableHalf", "PrintCodeCommands", "PrintTiming"),
        *("PackageLibrary", "ExitAfterKernelGen", "Profiler", "SaveTemps", "ValidateLibrary", "AMDGPUArchPath"),
    )
)


class Parameter(NamedTuple):
    default: Any = None  # None: it has none
    allowed: Container[Any] | None = None  # a tuple or a range; None: the values are not listed


@cache
def known(dialect: Dialect, scope: Scope) -> Mapping[str, Parameter]:
    """Every parameter of a scope. Lite 5 has those of Lite too."""
    section = _table()[dialect].get(scope, {})
    found = dict(known(Dialect.LITE, scope)) if dialect is Dialect.LITE5 else {}
    found |= dict.fromkeys(section.get("names", ()), Parameter())
    for name, facts in section.get("described", {}).items():
        listed = tuple(facts["allowed"]) if "allowed" in facts else None
        spanned = range(facts["range"][0], facts["range"][1] + 1) if "range" in facts else None
        found[name] = Parameter(facts.get("default"), listed or spanned)
    return MappingProxyType(found)


@cache
def defaults(dialect: Dialect, scope: Scope) -> Mapping[str, Any]:
    parameters = known(dialect, scope)
    return MappingProxyType({name: each.default for name, each in parameters.items() if each.default is not None})


def guess_dialect(version: Any, names: Iterable[Any]) -> Dialect:
    """The dialect of a file with this MinimumRequiredVersion (or None) and these keys, of any scope."""
    present = set(names)
    if (version is not None and version_numbers(version)[0] >= 5) or present & {"MacDataTypeA", "MacDataTypeB"}:
        return Dialect.LITE5
    return Dialect.LITE if present & _lite_only() else Dialect.CLASSIC


@cache
def _lite_only() -> frozenset[str]:
    scopes: tuple[Scope, ...] = ("solution", "problem_type", "global")
    lite = {name for scope in scopes for name in known(Dialect.LITE5, scope)}
    lite |= {"BiasTypeArgs", "ActivationArgs", "FactorDimArgs", "ICacheFlush", "LibraryType"}
    return frozenset(lite.difference(_ALSO_CLASSIC, *(known(Dialect.CLASSIC, scope) for scope in scopes)))


@cache
def _table() -> dict[str, Any]:
    return yaml_io.load(Path(__file__).with_suffix(".yaml"))
