"""Tensile's tuning configs, in the usual and the alternate format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.limits import MAX_SHAPES
from gemmsmith.formats.tensile import config_yaml, parameters
from gemmsmith.formats.tensile.config_globals import GlobalParameters, read_global_parameters
from gemmsmith.formats.tensile.config_group import PARAMETER_SECTIONS, Group, GroupReader
from gemmsmith.formats.tensile.config_yaml import Findings, Node, Origin
from gemmsmith.formats.tensile.dialect import Dialect

MAX_CANDIDATES = 2_000_000  # in a config: combinations that differ in an honoured parameter
MAX_GROUPS = 10_000

SECTIONS = ("GlobalParameters", "BenchmarkProblems", "LibraryLogic", "LibraryClient", "TestParameters")
LOGIC_KEYS = ("ScheduleName", "ArchitectureName", "DeviceNames", "LibraryType", "SolutionImportanceMin")

_ALTERNATE_SECTIONS = ("ProblemType", *PARAMETER_SECTIONS, "BenchmarkFinalParameters", "CustomKernels")
_LIBRARY_TYPES = ("GridBased", "Equality", "FreeSize")


@dataclass(frozen=True)
class LibraryLogic:
    schedule: str = "Tensile"
    architecture: str = "gfx000"
    device_names: tuple[str, ...] | str = "fallback"
    library_type: str = "GridBased"  # of Lite's files
    importance: float = 0.01  # the least share of time that a solution must save, unless every winner is kept


@dataclass(frozen=True)
class Config:
    path: Path
    dialect: Dialect
    settings: GlobalParameters
    groups: tuple[Group, ...]
    benchmark: bool  # whether the section is present, as is `client`
    logic: LibraryLogic | None
    client: bool
    alternate: bool
    options: Mapping[str, Any]  # GlobalParameters, with the overrides
    findings: Findings = field(compare=False, repr=False)
    refusals: Mapping[str, tuple[Node, UnsupportedError]] = field(compare=False, repr=False)

    @property
    def ignored(self) -> list[str]:
        return sorted(self.findings.ignored)

    @property
    def unsupported(self) -> list[str]:
        return [cause.removeprefix("not supported: ") for cause in self.refusals]

    def notices(self) -> list[str]:
        """What to tell the user, once."""
        ignored = f"{self.path}: ignored, since they steer only Tensile's own kernels and tools: "
        return self.findings.warnings() + ([ignored + ", ".join(self.ignored)] if self.ignored else [])

    def require_supported(self) -> None:
        """Refuses a config that can be read and counted, but not run."""
        for node, error in self.refusals.values():
            raise node.locate(error)
        if (count := sum(group.candidates for group in self.groups)) > MAX_CANDIDATES:
            cause = f"the config forks into {count:,} distinct candidates, above the limit of {MAX_CANDIDATES:,}"
            raise InputError(cause, "Shorten the lists, or tie parameters together in Groups.", self.path)


def read_config(
    path: Path,
    sizes_file: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    dialect: Dialect | None = None,
) -> Config:
    """`sizes_file` is the alternate format's size list; `overrides` replace global parameters."""
    root, findings = config_yaml.load(path), Findings()
    sections = _sections(root, findings)
    given = sections["GlobalParameters"].mapping() if "GlobalParameters" in sections else {}
    given |= Node(dict(overrides or {}), Origin("--global-parameters")).mapping()
    settings = read_global_parameters(given, findings)
    version = given.get("MinimumRequiredVersion")
    dialect = dialect or parameters.guess_dialect(version and version.value, {*_names(root.value), *given})
    reader = GroupReader(dialect, settings, findings, {})
    alternate = "ProblemType" in sections
    if sizes_file and not alternate:
        raise InputError("a size list goes with the alternate format, which has ProblemType at the top", "", path)
    groups = _limited(_alternate(reader, sections, sizes_file) if alternate else _groups(reader, sections), path)
    benchmark = alternate or "BenchmarkProblems" in sections
    sized = not alternate or groups[0].size_count > 0
    logic = _library_logic(sections["LibraryLogic"], findings) if sized and "LibraryLogic" in sections else None
    if client := sized and "LibraryClient" in sections:
        findings.ignored |= {entry.name for entry in sections["LibraryClient"].entries()}
    options = {name: node.plain() for name, node in given.items()}
    return Config(
        path, dialect, settings, groups, benchmark, logic, client, alternate, options, findings, reader.refusals
    )


def _sections(root: Node, findings: Findings) -> dict[str, Node]:
    sections = root.mapping("a Tensile config: a mapping with BenchmarkProblems, LibraryLogic or LibraryClient")
    known = (*SECTIONS, *_ALTERNATE_SECTIONS)
    for name, node in sections.items():
        if name not in known:
            findings.unknown(node, "section", known)
    mixed = [name for name in _ALTERNATE_SECTIONS if name in sections]
    if mixed and "BenchmarkProblems" in sections:
        raise sections[mixed[0]].error(f"{mixed[0]} stands beside BenchmarkProblems", "Indent it into its group.")
    if mixed and "ProblemType" not in sections:
        raise sections[mixed[0]].error("ProblemType is missing", "The alternate format has it at the top level.")
    if not mixed and not sections.keys() & SECTIONS[1:4]:
        raise root.error("the config has nothing to run", "Add BenchmarkProblems, LibraryLogic or LibraryClient.")
    return sections


def _names(value: Any) -> Iterator[Any]:
    """Every key, at any depth. What aliases share is visited once."""
    pending, seen = [value], set()
    while pending:
        if isinstance(item := pending.pop(), dict | list) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item
            yield from item if isinstance(item, dict) else ()


def _groups(reader: GroupReader, sections: Mapping[str, Node]) -> Iterator[Group]:
    form = "a list of problems, each a list of a ProblemType mapping and then its groups"
    problems = sections["BenchmarkProblems"].items(form) if "BenchmarkProblems" in sections else []
    if "BenchmarkProblems" in sections and not problems:
        raise sections["BenchmarkProblems"].wrong(form)
    for position, node in enumerate(problems):
        if not (items := node.items(form)):
            raise node.wrong(form)
        bare = reader.problem(position, items[0])
        if len(items) == 1:
            reader.findings.remark(node, "a problem with no group gets Tensile's default solution and sizes")
        for item in items[1:] or [node._replace(value={})]:
            group = item.mapping("a group: a mapping with ForkParameters and BenchmarkFinalParameters")
            default = [
                {"Range": [[64, 64, 64, 512], 0, [1], 0] if bare.problem_keys["Batched"] else [[64, 64, 64, 512]]}
            ]
            yield reader.group(bare, group, {"ProblemSizes": item._replace(value=default)} | _final(group))


def _alternate(reader: GroupReader, sections: Mapping[str, Node], sizes_file: Path | None) -> Iterator[Group]:
    group = {name: sections[name] for name in _ALTERNATE_SECTIONS[1:] if name in sections}
    final = _final(group)
    if sizes_file:
        sizes = config_yaml.load(sizes_file)
        final["ProblemSizes"] = sizes.mapping().get("ProblemSizes", sizes) if isinstance(sizes.value, dict) else sizes
    yield reader.group(reader.problem(0, sections["ProblemType"]), group, final)


def _final(group: Mapping[str, Node]) -> dict[str, Node]:
    section = group.get("BenchmarkFinalParameters")
    return {entry.name: entry for entry in section.entries()} if section else {}


def _limited(groups: Iterator[Group], path: Path) -> tuple[Group, ...]:
    kept, sizes = [], 0
    for group in groups:
        kept.append(group)
        sizes += group.size_count
        if sizes > MAX_SHAPES or len(kept) > MAX_GROUPS:
            raise InputError(f"a config may have {MAX_GROUPS:,} groups and {MAX_SHAPES:,} sizes", "Split it.", path)
    return tuple(kept)


def _library_logic(section: Node, findings: Findings) -> LibraryLogic:
    fields: dict[str, Any] = {}
    for name, node in section.mapping().items():
        if name not in LOGIC_KEYS:
            findings.unknown(node, "LibraryLogic key", LOGIC_KEYS)
        elif name == "DeviceNames":
            names = node.value if isinstance(node.value, str) else tuple(str(item.plain()) for item in node.items())
            fields["device_names"] = names or "fallback"
        elif name == "LibraryType":
            if node.value not in _LIBRARY_TYPES:
                raise node.wrong(f"one of {', '.join(_LIBRARY_TYPES)}")
            fields["library_type"] = node.value
        elif name == "SolutionImportanceMin":
            if not isinstance(node.value, int | float) or not 0 <= node.value < 1:
                raise node.wrong("a share from 0 to below 1")
            fields["importance"] = float(node.value)
        elif isinstance(node.value, str) and re.fullmatch(r"\w[\w.:+ -]{0,63}", node.value, re.ASCII):
            fields["schedule" if name == "ScheduleName" else "architecture"] = node.value
        else:
            raise node.wrong("a name of up to 64 letters and digits, since files are named after it")
    return LibraryLogic(**fields)
