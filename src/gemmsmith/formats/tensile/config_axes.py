"""The solution parameters of a config's group, as the axes of a cross product."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from types import MappingProxyType
from typing import Any

from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.config_yaml import Findings, Node, shown
from gemmsmith.formats.tensile.dialect import Dialect

Axis = Sequence[dict[str, Any]]  # each step sets one parameter, or several together

_LENGTHS = MappingProxyType(
    {
        **{"MatrixInstruction": (0, 4, 9), "WorkGroup": (3,), "MIBlock": (6,)},
        **dict.fromkeys(("ThreadTile", "MacroTile", "MIWaveGroup", "MIWaveTile"), (2,)),
    }
)
_BOUNDS = MappingProxyType(
    {
        **{"DepthU": (-16, 1024), "GlobalSplitU": (-1, 4096), "WorkGroupMapping": (-1024, 1024)},
        **{"PrefetchGlobalRead": (0, 16), "StreamK": (0, 8), "WavefrontSize": (-1, 64)},
    }
)


def read_axes(sections: Iterable[Node], dialect: Dialect, findings: Findings) -> tuple[Axis, ...]:
    """One axis for each parameter, then those of Groups, which override them. A repeated name keeps its last list."""
    entries = {entry.name: entry for section in sections for entry in section.entries()}
    groups = entries.pop("Groups", None)
    if retired := entries.pop("ProblemSizes", None):
        findings.remark(retired, "ProblemSizes is ignored here: only those of BenchmarkFinalParameters are timed")
    axes: list[Axis] = [
        [{name: _value(node, dialect, findings)} for node in _values(entry)] for name, entry in entries.items()
    ]
    for axis in groups.items("a list of lists of mappings") if groups else ():
        steps = [step.mapping() for step in axis.items("a list of lists of mappings")]
        if not steps:
            raise axis.wrong("at least one mapping in each list")
        axes.append([{name: _value(node, dialect, findings) for name, node in step.items()} for step in steps])
    return tuple(axes)


def distinct_axes(axes: Sequence[Axis]) -> list[Axis]:
    """The axes without the steps that differ from an earlier one in ignored or overridden parameters alone."""
    distinct: list[Axis] = []
    overridden: set[str] = set()
    for axis in reversed(axes):
        steps: dict[str, dict[str, Any]] = {}
        deciding = parameters.HONOURED - overridden
        for step in axis:
            steps.setdefault(repr(sorted(item for item in step.items() if item[0] in deciding)), step)
        distinct.append(list(steps.values()))
        overridden |= deciding.intersection(*axis)
    return distinct[::-1]


@cache
def known_names(scope: parameters.Scope) -> frozenset[str]:
    """The names of every dialect, since configs move between releases."""
    return frozenset(name for dialect in Dialect for name in parameters.known(dialect, scope))


def _values(entry: Node) -> list[Node]:
    """A parameter's values. One value may stand without the list around it."""
    if entry.value is None or entry.value == []:
        raise entry.wrong("a list with at least one value")
    if not isinstance(entry.value, list) or (entry.name in _LENGTHS and isinstance(entry.value[0], int)):
        return [entry]
    return entry.items()


def _value(node: Node, dialect: Dialect, findings: Findings) -> Any:
    name, known = node.name, known_names("solution")
    if name in _BOUNDS:
        return node.whole(*_BOUNDS[name])
    if name in _LENGTHS:
        if not isinstance(node.value, list) or len(node.value) not in _LENGTHS[name]:
            raise node.wrong(f"lists of {' or '.join(str(length) for length in _LENGTHS[name] if length)} numbers")
        return [item.whole(1, 4096) for item in node.items()]
    if name not in findings.ignored:
        if name not in known and f"{name}A" not in known:  # a retired name that has since been split in two
            findings.unknown(node, "parameter", known | parameters.HONOURED | {"Groups"})
        findings.ignored.add(name)
    allowed = parameters.known(dialect, "solution").get(name, parameters.Parameter()).allowed
    if allowed is not None and node.value not in allowed:
        findings.remark(node, f"Tensile has no value {shown(node.value)} for {name}, which is ignored here anyway")
    return node.plain()
