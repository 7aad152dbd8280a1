"""What a table's columns mean. One that could change the problem is understood, or named in a warning."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from gemmsmith.core.errors import InputError
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.workloads import aiter, operations
from gemmsmith.formats.workloads.call_fields import PROBLEM_FIELDS, SIZE_FIELDS
from gemmsmith.formats.workloads.logs.bench import command_in
from gemmsmith.formats.workloads.words import OFF, ON, field_name, is_type

log = logging.getLogger(__name__)

KNOWN = frozenset((*SIZE_FIELDS, *PROBLEM_FIELDS, "count", "beta", "betai", "name", "source"))

_DERIVED = frozenset(("command", "transposes"))  # known by their cells, whatever their heading
_TRANSPOSES = re.compile(r"[ntc][ ,/_]?[ntc]")
_SUSPECT = re.compile(
    r"^(?:trans|is.*trans)|batch|layout|major|order|dtype|precision|scale(?!type)|quant|swizzle|shuffle|epilog|spars"
    r"|conj|bias|activ|^(?:[acdg]|bs|bsz|act|groups?|ld.*)$"
)


def _is_transpose(cell: str) -> bool:
    return cell in ON | OFF | {"t", "c"}


# Names that mean a field only if the cells fit it and no other column gives it.
_LOOSE: MappingProxyType[str, tuple[str, Callable[[str], object]]] = MappingProxyType(
    {
        synonym: (name, fits)
        for name, synonyms, fits in (
            ("batch", "b l numbatches nbatch batchcnt", re.compile(r"\d[\d,. ]*(?:e\+?\d+)?").fullmatch),
            ("transa", "at ta atrans atranspose atransposed transposeda istransa", _is_transpose),
            ("transb", "bt tb btrans btranspose btransposed transposedb istransb", _is_transpose),
            ("transposes", "transposes transpose trans transab layout", _TRANSPOSES.fullmatch),
            ("dtype", "inputtype inputdtype intype indtype gemmtype abtype type", is_type),
            ("atype", "adtype dtypea typea", is_type),
            ("btype", "bdtype dtypeb typeb", is_type),
            ("dest", "outputdtype outtype otype ddtype dtyped", is_type),
            ("ctype", "cdtype dtypec typec", is_type),
        )
        for synonym in synonyms.split()
    }
)


@dataclass(frozen=True)
class Columns:
    names: tuple[str, ...]  # a field for each column, or nothing for one that is ignored
    ignored: tuple[str, ...] = ()  # as they are headed
    aiter: bool = False  # some column is one that only aiter's and gradlib's tables have


def is_header(cells: Sequence[str]) -> bool:
    """Two of m, n and k make a header, so that the lack of the third can be named."""
    names = set(map(field_name, cells))
    return len(names & {"m", "n", "k"}) >= 2 or names.issuperset(aiter.EXPERT_SIZES)


def heads_commands(cells: Sequence[str]) -> bool:
    """Whether this may be the header of commands and their counts."""
    return sum(map(bool, cells)) > 1 and "count" in map(field_name, cells)


def columns_of(path: Path, line: int, header: Sequence[str], held: Sequence[Collection[str]]) -> Columns:
    """`held` has a sample of each column's distinct cells, in lower case."""
    names = [f"other {name}" if name in _DERIVED else name for name in map(field_name, header)]
    for at, (name, cells) in enumerate(zip(names, held, strict=True)):
        field, fits = _LOOSE.get(name.removeprefix("other "), ("", bool))
        taken = field in names or (field == "transposes" and "transa" in names) or (name == "b" and "a" in names)
        if "command" not in names and any("-bench" in cell and command_in(cell) for cell in cells):
            names[at] = "command"
        elif field and not taken and cells and (any if fits is is_type else all)(map(fits, cells)):
            names[at] = field
    of_aiter = aiter.marks_table(names) and "command" not in names
    known = KNOWN | _DERIVED | (aiter.COLUMNS if of_aiter else frozenset())
    _check(path, line, names, known)
    own = {} if of_aiter else _own(dict(zip(names, held, strict=True)))
    for cell, name, cells in zip(header, names, held, strict=True):
        if name in own:
            log.warning("%s:%d: the column %r is ignored, since %s", path, line, cell, own[name])
        elif name in known or not name:
            continue
        elif meant := nearest(name, KNOWN.difference(names), cutoff=0.8):
            log.warning("%s:%d: the column %r is ignored. Did you mean %s?", path, line, cell, meant)
        elif _could_matter(name, set(cells) - OFF):
            log.warning("%s:%d: the column %r is ignored, though it may change the problem", path, line, cell)
    used = tuple(name if name in known and name not in own else "" for name in names)
    return Columns(used, tuple(cell for cell, name in zip(header, used, strict=True) if cell and not name), of_aiter)


def _check(path: Path, line: int, names: Sequence[str], known: Collection[str]) -> None:
    for name in () if "command" in names or "interdim" in names else "mnk":
        if name not in names:
            raise InputError(f"the column {name} is missing", "Add it.", path, line)
    for name in known:
        if names.count(name) > 1:
            raise InputError(f"there are two columns for {name}", "Remove one.", path, line)


def _could_matter(name: str, cells: Collection[str]) -> bool:
    if _SUSPECT.search(name.removeprefix("other ")) or (name in _LOOSE and name != "type"):
        return bool(cells)
    telling = [cell == "t" or (len(cell) > 1 and (is_type(cell) or _TRANSPOSES.fullmatch(cell))) for cell in cells]
    return bool(cells) and all(telling) and name != "scaletype"


def _own(columns: dict[str, Collection[str]]) -> dict[str, str]:
    """The columns that are the user's own, and only share a name with one of ours, each with the sign of it."""
    held = {name: set(columns.get(name, ())) - OFF for name in operations.FIELDS}
    quantised, routed = any(map(operations.weight_format, held["weights"])), bool(held["op"] & {"grouped", "moe"})
    ours = {
        "op": (any(map(operations.is_operation, held["op"])), "it names no operation, such as gemm or linear"),
        "residual": (bool(held["residual"] & ON), "it holds no 1"),
        "weights": (quantised, f"it holds none of {', '.join(operations.WEIGHTS)}"),
        "groupsize": (quantised, "no row has quantised weights"),
        **dict.fromkeys(("experts", "topk"), (routed, "no row's op is grouped or moe")),
    }
    return {name: reason for name, (used, reason) in ours.items() if held[name] and not used}
