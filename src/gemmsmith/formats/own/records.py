"""Core values as plain data and back: the one spelling that journals, libraries and stage files share."""

from __future__ import annotations

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import CodeObject
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution

Record = dict[str, Any]
T = TypeVar("T")


def plain(value: Any) -> Any:
    """Any core value, or a list or mapping of them, as data that JSON, YAML and msgpack can hold."""
    if isinstance(value, DataType | Path | Timing | Status):
        return str(value)
    if isinstance(value, Activation):
        return value.name.lower()
    if hasattr(value, "__dataclass_fields__"):
        spelt = (one.name for one in fields(value) if not one.metadata or getattr(value, one.name) != one.default)
        record = {name: plain(getattr(value, name)) for name in spelt}
        return record | {"options": dict(value.options)} if isinstance(value, Solution) else record
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value


def loads(text: str | bytes) -> Any:
    """JSON, ready for `typed`."""
    return json.loads(text, object_hook=respelt)


def typed(record: Any, kind: type[T]) -> T:
    """Raises ValueError, naming the field, if the record is not of that kind."""
    return msgspec.convert(record, kind, strict=False, dec_hook=lambda kind, value: kind(value))


def respelt(record: Record) -> Record:
    """`plain` gives activations by name and a solution's options as a mapping, which msgspec does not."""
    match record:
        case {"tile_m": _, "options": dict(options)}:
            return record | {"options": sorted(options.items())}
        case {"reads_c": _, "activation": str(name)}:
            return record | {"activation": Activation.named(name)}
        case {"reads_c": _, "activations": [str(), *_] as names}:
            return record | {"activations": list(map(Activation.named, names))}
    return record


def problem_from(record: Record) -> ProblemType:
    names = ("a", "b", "mac_a", "mac_b", "dest", "compute", "aux")
    types: Record = {name: DataType.named(record[name]) for name in names if record.get(name)}
    types["bias_types"] = tuple(map(DataType.named, record.get("bias_types", ())))
    return ProblemType(**record | types)


def case_from(record: Record) -> Case:
    bias_type = DataType.named(record["bias_type"]) if record["bias_type"] else None
    activation = Activation.named(record["activation"])
    return Case(Size(*record["size"]), record["reads_c"], activation, bias_type, record["along_n"])


def solution_from(record: Record) -> Solution:
    typed: Record = {"options": tuple(sorted(record["options"].items()))}
    return Solution(**record | typed)


def code_object_from(record: Record, folder: Path) -> CodeObject:
    """A relative path in the record is taken from `folder`."""
    return CodeObject(**record | {"path": folder / record["path"]})


def measurement_from(record: Record) -> Measurement:
    typed: Record = {
        "case": case_from(record["case"]),
        "solution": solution_from(record["solution"]),
        "timing": Timing(record["timing"]),
        "status": Status(record["status"]),
        "samples": tuple(record["samples"]),
    }
    return Measurement(**record | typed)
