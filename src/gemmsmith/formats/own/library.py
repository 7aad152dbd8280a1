"""The master library: one file, YAML or msgpack, that lists solutions, their code objects and selection tables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from gemmsmith import __version__
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest, write_atomically
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.formats import yaml_io
from gemmsmith.formats.own.records import Record, code_object_from, plain, problem_from, solution_from

VERSION = 2  # every earlier one is read too
FILE_NAMES = {"yaml": "TensileLibrary.yaml", "msgpack": "TensileLibrary.dat"}
CODE_FOLDER = "code"
REBUILD = "Run the `gemmsmith tune` or `gemmsmith library` command that built the library again."


class Row(NamedTuple):
    size: tuple[int, ...]  # M, N, batch, K, and perhaps the leading dimensions
    position: int  # among the table's kernels
    speed: float


@dataclass(frozen=True)
class Table:
    """What one logic file contributes. Its last kernel serves any size."""

    source: str
    arch: str
    problem: ProblemType
    kernels: tuple[Kernel, ...]
    models: tuple[Mapping[str, Any], ...]  # for each kernel, the keys of its solution that selection reads
    rows: tuple[Row, ...]
    rule: str = "Equality"  # the library type or distance of one of Tensile's logic files
    timing: str = ""  # measured, modelled or imported
    compute_units: int = 0  # of the device that it was tuned for, where that is known
    isa: str = ""


@dataclass(frozen=True)
class Master:
    folder: Path
    checksum: str
    tables: tuple[Table, ...]

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(dict.fromkeys(kernel for table in self.tables for kernel in table.kernels))


def write_library(folder: Path, tables: Sequence[Table], encoding: str = "yaml") -> Path:
    """Copies the code objects in, then replaces the master file, so a kill leaves the old library or the new."""
    if encoding not in FILE_NAMES:
        raise InputError(f"unknown library format {encoding!r}", f"Use {' or '.join(FILE_NAMES)}.")
    objects = {code: _stored(code) for table in tables for kernel in table.kernels for code in kernel.objects}
    for stored, code in {stored.path: code for code, stored in objects.items()}.items():
        content = _verified(code)
        if not (folder / stored).exists() or (folder / stored).read_bytes() != content:
            write_atomically(folder / stored, content)
    body: Record = {"solutions": [], "library": []}
    for table in tables:
        first = len(body["solutions"])
        for index, (kernel, model) in enumerate(zip(table.kernels, table.models, strict=True), first):
            code = plain([objects[each] for each in kernel.objects])
            solution = {"index": index, "name": kernel.solution.name, "parameters": plain(kernel.solution)}
            body["solutions"].append(solution | {"code": code, "model": plain(model)})
        record = {key: value for key, value in vars(table).items() if key not in ("kernels", "models")}
        body["library"].append(plain(record) | {"solutions": [*range(first, len(body["solutions"]))]})
    data = {"version": VERSION, "generator": f"gemmsmith {__version__}", "checksum": _checksum(body)} | body
    path = folder / FILE_NAMES[encoding]
    write_atomically(path, yaml_io.dump(data) if encoding == "yaml" else msgpack.packb(data))
    _remove_stale(folder, {path, *(folder / code.path for code in objects.values())})
    return path


def read_library(folder: Path) -> Master:
    """`folder` is a library, or an output folder that holds one. Every checksum is checked."""
    places = [place / name for place in (folder, folder / "library") for name in FILE_NAMES.values()]
    path = next((place.resolve() for place in places if place.is_file()), None)
    if path is None:
        raise InputError("there is no library here", "Name the output folder of `gemmsmith tune`.", folder)
    try:
        data = yaml_io.load_own(path) if path.suffix == ".yaml" else msgpack.unpackb(path.read_bytes())
        version, body = data.get("version"), {key: data.get(key) for key in ("solutions", "library")}
        intact = data.get("checksum") == _checksum(body)
    except (ValueError, TypeError, AttributeError):
        raise InputError("the master file is damaged", REBUILD, path) from None
    if version is None:
        raise InputError("it is no library of gemmsmith's", REBUILD, path)
    if version not in range(1, VERSION + 1):
        cause = f"its format is version {version}, and this gemmsmith reads versions 1 to {VERSION}"
        raise InputError(cause, "Upgrade gemmsmith, or build the library again with this one.", path)
    if not intact:
        raise InputError("the master file fails its checksum", REBUILD, path)
    tables = tuple(_table(record, data["solutions"], path.parent) for record in data["library"])
    master = Master(path.parent, data["checksum"], tables)
    for code in {code for kernel in master.kernels for code in kernel.objects}:
        if code.path.resolve().parent != (master.folder / CODE_FOLDER).resolve():
            raise InputError(f"the code object {code.path} lies outside the library", REBUILD, path)
        _verified(code)
    return master


def _table(record: Record, solutions: Sequence[Record], folder: Path) -> Table:
    problem, own = problem_from(record["problem"]), [solutions[index] for index in record["solutions"]]
    code = [tuple(code_object_from(each, folder) for each in solution["code"]) for solution in own]
    kernels = (
        Kernel(problem, solution_from(solution["parameters"]), record["arch"], objects)
        for solution, objects in zip(own, code, strict=True)
    )
    typed: Record = {
        "problem": problem,
        "kernels": tuple(kernels),
        "models": tuple(solution["model"] for solution in own),
        "rows": tuple(Row(tuple(size), position, speed) for size, position, speed in record["rows"]),
    }
    return Table(**{key: value for key, value in record.items() if key != "solutions"} | typed)


def _stored(code: CodeObject) -> CodeObject:
    """Named by content too, so that a program with the library loaded never meets other code under an old name."""
    name = code.path.with_stem(f"{code.path.stem}.{code.sha256[:12]}").name
    return replace(code, path=Path(CODE_FOLDER, name))


def _verified(code: CodeObject) -> bytes:
    if not code.path.is_file():
        raise InputError("this code object is missing", REBUILD, code.path)
    content = code.path.read_bytes()
    if digest(content) != code.sha256:
        raise InputError("this code object fails its checksum", REBUILD, code.path)
    return content


def _checksum(body: Record) -> str:
    return digest(json.dumps(body, sort_keys=True))


def code_files(folder: Path) -> list[Path]:
    """The files of a library's folder that are named as its code objects are."""
    return sorted((folder / CODE_FOLDER).glob(f"*.{'[0-9a-f]' * 12}.*"))


def _remove_stale(folder: Path, current: Iterable[Path]) -> None:
    ours = [*(folder / name for name in FILE_NAMES.values()), *code_files(folder)]
    for path in set(ours).difference(current):
        path.unlink(missing_ok=True)
