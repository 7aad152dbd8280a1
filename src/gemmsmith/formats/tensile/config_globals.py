"""A config's GlobalParameters, and the command line's overrides of them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from gemmsmith.core.errors import InputError
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.tensile.config_axes import known_names
from gemmsmith.formats.tensile.config_yaml import Findings, Node, shown
from gemmsmith.formats.tensile.dialect import Dialect

_WORDS = MappingProxyType({"true": True, "false": False})


@dataclass(frozen=True)
class GlobalParameters:
    """The global parameters that have an effect. None stands for one that is not given."""

    device: int | None = None
    benchmarks: int = 1
    syncs: int = 1
    rotating_mib: int | None = None
    reads_c: bool = True
    sort_sizes: bool = False
    per_cu: bool = False
    csv_winners: bool = False
    csv_merge: bool = False
    keep_winners: bool = True
    redo_logic: bool | None = None
    library_format: str | None = None
    max_workspace: int | None = None
    max_lds: int | None = None
    code_object_version: int | None = None

    @property
    def samples(self) -> int:
        """The fewest timed samples that the config asks for."""
        return self.benchmarks * self.syncs


def _switch(node: Node) -> bool:
    if node.value not in (0, 1):
        raise node.wrong("True or False")
    return bool(node.value)


def _choice(meanings: Mapping[str, Any]) -> Callable[[Node], Any]:
    def read(node: Node) -> Any:
        for spelling, meaning in meanings.items():
            if isinstance(node.value, str | int) and str(node.value).lower() == spelling.lower():
                return meaning
        raise node.wrong(f"one of {', '.join(meanings)}")

    return read


def _count(node: Node) -> int:
    return max(1, node.whole(0, 10_000))


# Each honoured name, with its field of GlobalParameters and the reader of its value.
HONOURED: Mapping[str, tuple[str, Callable[[Node], Any]]] = MappingProxyType(
    {
        "Device": ("device", Node.whole),
        "NumBenchmarks": ("benchmarks", _count),
        "SyncsPerBenchmark": ("syncs", _count),
        "RotatingBufferSize": ("rotating_mib", Node.whole),
        "DataInitTypeBeta": ("reads_c", lambda node: node.whole(-1) != 0),
        "SortProblems": ("sort_sizes", _switch),
        "PerformanceMetric": ("per_cu", _choice({"DeviceEfficiency": False, "CUEfficiency": True, "Auto": False})),
        "CSVExportWinner": ("csv_winners", _switch),
        "CSVMergeSameProblemID": ("csv_merge", _switch),
        "SolutionSelectionAlg": ("keep_winners", _switch),
        "ForceRedoLibraryLogic": ("redo_logic", _switch),
        "LibraryFormat": ("library_format", _choice({"yaml": "yaml", "msgpack": "msgpack"})),
        "MaxWorkspaceSize": ("max_workspace", Node.whole),
        "MaxLDS": ("max_lds", Node.whole),
        "CodeObjectVersion": ("code_object_version", _choice({"default": None, "4": 4, "V4": 4, "5": 5, "V5": 5})),
    }
)


def read_global_parameters(given: Mapping[str, Node], findings: Findings) -> GlobalParameters:
    fields, names = {}, known_names("global")
    for name, node in given.items():
        if name == "MinimumRequiredVersion":
            _check_version(node)
        elif name in HONOURED:
            field, read = HONOURED[name]
            fields[field] = read(node)
        elif name == "KeepBuildTmp":
            findings.remark(
                node, "KeepBuildTmp has no effect: sources and code objects are always kept, and nothing else is made"
            )
        elif name in names:
            findings.ignored.add(name)
        else:  # as in Tensile, this is never fatal
            hint = f". Did you mean {meant}?" if len(findings.remarks) < 100 and (meant := nearest(name, names)) else ""
            findings.remark(node, f"the global parameter {shown(name)} is unknown, and ignored{hint}")
    return GlobalParameters(**fields)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`Name=Value` pairs. A value is a Python literal, or else text; it is never evaluated."""
    overrides = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not name.isidentifier():
            raise InputError(f"{shown(assignment)} is not Name=Value", "", "--global-parameters")
        overrides[name] = _literal(text)
    return overrides


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text) if len(text) < 1000 else text
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return _WORDS.get(text.lower(), text)
    items = value if isinstance(value, list) else [value]
    return value if all(isinstance(item, int | float | str) for item in items) else text


def _check_version(node: Node) -> None:
    try:
        known = node.value == "0.0.0" or any(dialect.accepts(node.value) for dialect in Dialect)
    except InputError as error:
        raise node.locate(error) from None
    if not known:
        remedy = "Configs of 4.0.0 to 4.44.0 and of 5.0.0 are read; remove the line to try this one anyway."
        raise node.error(f"the config needs Tensile {node.value}", remedy)
