"""Logic files, in the list form and in the mapping forms. The positions of the list are known here alone."""

from __future__ import annotations

import contextlib
import gzip
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith import __version__
from gemmsmith.core.arch import ARCHITECTURES, bare_name
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.problem_keys import complete_problem, problem_from_keys, problem_name
from gemmsmith.formats.tensile.values import Keys, is_whole, switch, whole, wrong_value
from gemmsmith.formats.text import read_text
from gemmsmith.formats.yaml_edit import edited

GENERATOR = f"gemmsmith {__version__}"
LITE_TYPES = ("Equality", "GridBased", "FreeSize", "Prediction", "Range", "Matching", "DecisionTree")

# The items of the list form, by their names in the mapping form. Items 0 and 9 wrap theirs in a mapping.
_ITEMS = (
    *("MinimumRequiredVersion", "ScheduleName", "ArchitectureName", "DeviceNames", "ProblemType", "Solutions"),
    *("IndexOrder", "ExactLogic", "RangeLogic", "TileSelectionIndices", "PerfMetric", "LibraryType", "Distance"),
)
_WRAPPED = {"MinimumRequiredVersion": 0, "Provenance": 0, "TileSelectionIndices": 9}
_IN_LIBRARY = {"ExactLogic": "table", "IndexOrder": "indexOrder", "Distance": "distance"}  # of the older mapping form
_BULKY = ("Solutions", "ExactLogic", "RangeLogic", "TileSelectionIndices")
_CODE_NAMES = {  # of the architectures that gemmsmith itself builds nothing for
    **{"fallback": "hip", "gfx803": "r9nano", "gfx900": "vega10", "gfx906": "vega20", "gfx908": "arcturus"},
    **{"gfx1010": "navi10", "gfx1011": "navi12", "gfx1012": "navi14", "gfx1030": "navi21", "gfx1031": "navi22"},
    **{"gfx1032": "navi23", "gfx1034": "navi24", "gfx1035": "rembrandt", "gfx1101": "navi32", "gfx1102": "navi33"},
}
_SUFFIXES = (".yaml", ".yml", ".yaml.gz", ".yml.gz")


class Row(NamedTuple):
    """One line of the exact table."""

    size: Size
    position: int  # in `Logic.solutions`, which is not always a SolutionIndex
    speed: float  # in a unit that the file does not state; 0 is a placeholder


@dataclass(frozen=True, eq=False)
class Logic:
    """A logic file's data, unchanged, with named views of it. Nothing in it is to be modified: use `changed`."""

    data: Any
    comment: str = ""  # the comment lines at the head of the file, without their `#`
    forced_dialect: Dialect | None = None
    source: tuple[str, Any] | None = None  # the text that it was read from, below the comment, and that text's data

    def item(self, name: str) -> Any:
        """An item by its name in the mapping form; None when it is absent."""
        if isinstance(self.data, dict):
            return self._matching.get(_IN_LIBRARY[name]) if self._holds(name) else self.data.get(name)
        position = _WRAPPED[name] if name in _WRAPPED else _ITEMS.index(name) if name in _ITEMS else len(self.data)
        value = self.data[position] if position < len(self.data) else None
        return value.get(name) if name in _WRAPPED and isinstance(value, dict) else value

    def changed(self, **items: Any) -> Logic:
        """A copy with other items, named as in the mapping form."""
        if isinstance(self.data, dict):
            inner = {_IN_LIBRARY[name]: items.pop(name) for name in list(items) if self._holds(name)}
            return replace(self, data=self.data | items | ({"Library": {**self._matching, **inner}} if inner else {}))
        data = list(self.data)
        for name, value in items.items():
            position = _WRAPPED[name] if name in _WRAPPED else _ITEMS.index(name)
            data += [None] * (position + 1 - len(data))
            data[position] = {**(data[position] or {}), name: value} if name in _WRAPPED else value
        return replace(self, data=data)

    @property
    def _matching(self) -> Keys:
        """The older mapping form keeps a table under `Library`."""
        library = self.data.get("Library") if self.data.get("LibraryType") == "Matching" else None
        return library if isinstance(library, dict) else {}

    def _holds(self, name: str) -> bool:
        return name in _IN_LIBRARY and bool(self._matching)

    @cached_property
    def dialect(self) -> Dialect:
        mapping = isinstance(self.data, dict)
        if self.forced_dialect or (mapping and "Library" not in self.data):
            return self.forced_dialect or Dialect.LITE5
        typed = ["LibraryType"] if not mapping and self.item("LibraryType") in LITE_TYPES else []
        return parameters.guess_dialect(self.item("MinimumRequiredVersion"), [*self.item("ProblemType"), *typed])

    @property
    def arch(self) -> str:
        """As the file names it: it may be `fallback`, or an architecture that no kernels are built for."""
        item = self.item("ArchitectureName")
        return bare_name(item["Architecture"] if isinstance(item, dict) else item)

    @property
    def compute_units(self) -> int | None:
        item = self.item("ArchitectureName")
        return item.get("CUCount") if isinstance(item, dict) else self.item("CUCount")

    @property
    def library_type(self) -> str:
        """Lite's library type, or Classic's distance."""
        if isinstance(self.data, dict) and "Library" in self.data:
            return str((self.item("Distance") or "Euclidean") if self._matching else self.item("LibraryType"))
        stated = self.item("Distance" if self.dialect is Dialect.CLASSIC else "LibraryType")
        return str(stated or "Euclidean")

    @property
    def provenance(self) -> Keys:
        """Who last timed something for this file; empty for one of Tensile's."""
        return self.item("Provenance") or {}

    @property
    def speed_provenance(self) -> Keys:
        """Who timed the exact table, which differs once models have been added to it."""
        return self.provenance.get("Speeds", self.provenance)

    @cached_property
    def problem_keys(self) -> Keys:
        return complete_problem(self.item("ProblemType"), self.dialect)

    @property
    def problem_name(self) -> str:
        return problem_name(self.item("ProblemType"), self.dialect)

    @cached_property
    def problem(self) -> ProblemType:
        """Raises UnsupportedError, naming the feature, for what we cannot compute."""
        problem = problem_from_keys(self.item("ProblemType"), self.dialect)
        return problem if self.dialect is Dialect.LITE5 else problem.encoded(self.arch.startswith("gfx94"))

    @cached_property
    def solutions(self) -> tuple[Keys, ...]:
        """Each solution's keys, with those it lacks taken from DefaultSolution and then from the defaults."""
        inherited = {**parameters.defaults(self.dialect, "solution"), **(self.item("DefaultSolution") or {})}
        return tuple(inherited | keys for keys in self.item("Solutions") or ())

    def solution_name(self, position: int) -> str:
        keys = self.solutions[position]
        return str(keys.get("SolutionNameMin") or keys.get("CustomKernelName") or "")

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        """The exact table in file order, repeats included. Range files have bounds in theirs, and give no rows."""
        if self.library_type == "Range":
            return ()
        batched, count = switch(self.problem_keys, "Batched"), len(self.item("Solutions") or ())
        gemm = self.problem_keys["OperationType"] == "GEMM"
        table = enumerate(self.item("ExactLogic") or () if gemm else ())
        return tuple(_row(entry, number, batched, count) for number, entry in table)

    def with_rows(self, rows: Iterable[Row]) -> Logic:
        return self.changed(ExactLogic=[_entry(row, switch(self.problem_keys, "Batched")) for row in rows])

    def with_solution_keys(self, changes: Mapping[int, Keys]) -> Logic:
        """A copy in which the solutions at these positions have further keys."""
        stored = enumerate(self.item("Solutions") or ())
        return self.changed(Solutions=[{**keys, **changes.get(position, {})} for position, keys in stored])

    def with_models(self, changes: Mapping[int, Keys], provenance: Keys, comment: str = "") -> Logic:
        """Adds keys such as LinearModel to someone else's solutions. Older models go, so that none is mislabelled."""
        stored = self.item("Solutions") or ()
        bare = [{name: keys[name] for name in keys if name not in ("LinearModel", "TileModel")} for keys in stored]
        logic = self.changed(Solutions=bare, Provenance={**provenance, "Speeds": dict(self.speed_provenance)})
        kept = [line for line in self.comment.splitlines() if line not in comment.splitlines()]
        return replace(logic.with_solution_keys(changes), comment="\n".join(comment.splitlines() + kept))


def provenance(
    timing: Timing, device: str, toolchain: Keys | None = None, generator: str = GENERATOR
) -> dict[str, Any]:
    """Whose kernels (`generator`) were timed, how, and on what. Callers may add keys."""
    return {"Version": 1, "Timing": str(timing), "Generator": generator, "Device": device, "Toolchain": toolchain or {}}


def new_logic(
    *,
    schedule: str,
    arch: str,
    problem: Keys,
    solutions: Sequence[Keys],
    rows: Iterable[Row],
    provenance: Keys,
    dialect: Dialect = Dialect.LITE5,
    compute_units: int | None = None,
    device_names: Sequence[str] | str = "fallback",
    library_type: str = "Equality",
    per_cu: bool = False,
    tile_selection: Sequence[int] | None = None,
    comment: str = "",
) -> Logic:
    """A file in the list form. SolutionIndex is set, and before Lite 5 each solution gets a copy of the problem."""
    full = complete_problem(problem, dialect)
    copy = {} if dialect is Dialect.LITE5 else {"ProblemType": full}
    data = [
        {"MinimumRequiredVersion": dialect.version, "Provenance": dict(provenance)},
        schedule,
        {"Architecture": arch, "CUCount": compute_units} if compute_units else arch,
        device_names if isinstance(device_names, str) else list(device_names),
        full,
        [{**keys, **copy, "SolutionIndex": position} for position, keys in enumerate(solutions)],
        [2, 3, 0, 1] if full["Batched"] else [2, 0, 1],
        [],
        None,
        None if tile_selection is None else {"TileSelectionIndices": list(tile_selection)},
        "CUEfficiency" if per_cu else "DeviceEfficiency",
    ]
    return Logic(data if dialect is Dialect.CLASSIC else [*data, library_type], comment).with_rows(rows)


def file_prefix(arch: str, dialect: Dialect) -> str:
    """The architecture's code name. Classic TensileCreateLibrary passes over a file whose name lacks it."""
    if dialect is Dialect.CLASSIC and arch.startswith("gfx94"):
        return f"aquavanjaram{arch[3:]}"
    return ARCHITECTURES[arch].codename if arch in ARCHITECTURES else _CODE_NAMES.get(arch, arch)


def read_logic(path: Path, dialect: Dialect | None = None) -> Logic:
    try:
        return parse_logic(read_text(path), dialect)
    except InputError as error:
        raise error.at(path) from None


def parse_logic(text: str, dialect: Dialect | None = None) -> Logic:
    head = list(itertools.takewhile(lambda line: line[0][0] == "#", re.finditer(r"\S.*", text)))
    comment, data = "\n".join(line[0][1:].removeprefix(" ") for line in head), yaml_io.loads(text)
    logic = Logic(data, comment, dialect, (text[head[-1].end() + 1 :] if head else text, data))
    _check(logic)
    return logic


def parse_heading(text: str, dialect: Dialect | None = None) -> Logic:
    """The logic without its solutions and tables, which are nearly all of the time that reading takes."""
    head, *items = f"\n{text}".split("\n- ")
    if "ScheduleName" in head:  # the mapping form
        blocks = re.split(r"\n(?=[A-Za-z])", text)
        short = "\n".join(f"{name}:" if (name := block.partition(":")[0]) in _BULKY else block for block in blocks)
    else:
        bulky = [_ITEMS.index(name) for name in _BULKY]
        short = "\n- ".join([head, *("null" if at in bulky else item for at, item in enumerate(items))])
    with contextlib.suppress(InputError):
        return replace(parse_logic(short, dialect), source=None)
    whole = parse_logic(text, dialect)  # it is laid out in another way, or it is damaged
    return replace(whole.changed(**dict.fromkeys(_BULKY)), source=None)


def logic_text(logic: Logic) -> str:
    """A logic that was read keeps its file's comments and layout, as far as its changes allow."""
    body = edited(*logic.source, logic.data) if logic.source else None
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in logic.comment.splitlines())
    head = "".join(("#" + line if line[:1] == "#" else f"# {line}").rstrip() + "\n" for line in printable)
    return head + (body or yaml_io.dump(logic.data))


def write_logic(path: Path, logic: Logic | str) -> None:
    """Writes a logic, or its text, atomically; gzipped if the name says so."""
    content = (logic if isinstance(logic, str) else logic_text(logic)).encode()
    write_atomically(path, gzip.compress(content, 6, mtime=0) if path.suffix.lower() == ".gz" else content)


def find_logic_files(folder: Path) -> list[Path]:
    """The YAML files under a folder, hidden ones aside, in a fixed order. A file gives itself."""
    if folder.is_file():
        return [folder]
    if not folder.is_dir():
        raise InputError("there is no such file or folder", "Check the path.", folder)
    named = (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and not path.is_dir())
    return sorted(path for path in named if not any(part[0] == "." for part in path.relative_to(folder).parts))


def is_logic(data: Any) -> bool:
    """Whether loaded YAML is meant as a logic file, however damaged."""
    if isinstance(data, dict):
        return "ArchitectureName" in data and "Solutions" in data
    return isinstance(data, list) and len(data) > 1 and isinstance(data[0], dict) and isinstance(data[1], str)


def _check(logic: Logic) -> None:
    if not is_logic(logic.data):
        raise InputError("this is no logic file", "Give a list that begins with the version and the schedule's name.")
    if isinstance(logic.data, list) and len(logic.data) < 9:
        raise InputError(f"the list has {len(logic.data)} items, not 9 or more", "Is the file cut short?")
    kinds = {"ProblemType": dict, "Solutions": list, "ExactLogic": list, "Provenance": dict, "DefaultSolution": dict}
    for name, kind in (kinds | {"TileSelectionIndices": list}).items():
        if not isinstance(logic.item(name), kind) and (logic.item(name) is not None or name == "ProblemType"):
            raise wrong_value(name, logic.item(name), "a list" if kind is list else "a mapping")
    arch = logic.item("ArchitectureName")
    if not isinstance(arch.get("Architecture") if isinstance(arch, dict) else arch, str):
        raise wrong_value("the architecture", arch, "a name such as gfx942")
    if logic.compute_units is not None:
        whole({"CUCount": logic.compute_units}, "CUCount")
    if not isinstance(logic.speed_provenance, dict):
        raise wrong_value("Provenance's Speeds", logic.speed_provenance, "a mapping")
    for position, keys in enumerate(logic.item("Solutions") or ()):
        if not isinstance(keys, dict):
            raise wrong_value(f"solution {position}", keys, "a mapping of parameters")
    for position in logic.item("TileSelectionIndices") or ():
        if not is_whole(position) or not 0 <= position < len(logic.item("Solutions") or ()):
            raise wrong_value("an entry of TileSelectionIndices", position, "a solution's position")
    _ = logic.problem_name, logic.rows


def _row(entry: Any, number: int, batched: bool, solutions: int) -> Row:
    match entry:
        case [[*size], [int(position), speed, *_]] if all(is_whole(extent) and extent >= 0 for extent in size[:4]):
            if len(size) in (3, 7) or (len(size) == 6 and not batched):
                size = [*size[:2], 1, *size[2:]]
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                speed = float(speed or 0)
            if len(size) >= 4 and all(map(is_whole, size)) and isinstance(speed, float):
                if not 0 <= position < solutions:
                    cause = f"exact row {number} names solution {position}, but the file has {solutions}"
                    raise InputError(cause, "Rows count solutions from 0, by position.")
                return Row(Size(*size[:8]), position, speed if math.isfinite(speed) else 0.0)
    raise wrong_value(f"exact row {number}", entry, "[[M, N, batch, K], [solution, speed]]")


def _entry(row: Row, batched: bool) -> list[Any]:
    size = list(row.size if any(row.size[4:]) else row.size[:4])
    return [size if batched else size[:2] + size[3:], [row.position, float(row.speed)]]
