"""The master file of a library, Tensile's or ours, as far as its list of solutions."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path
from typing import Any

import msgpack

from gemmsmith.core.errors import InputError
from gemmsmith.formats import yaml_io
from gemmsmith.formats.text import MAX_CHARACTERS


def is_packed(path: Path) -> bool:
    return path.name.removesuffix(".gz").endswith(".dat")


def solution_names(path: Path) -> list[str]:
    try:
        data = _unpacked(path) if is_packed(path) else yaml_io.load(path)
        return [str(solution["name"]) for solution in data["solutions"]]
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("this is no master library with named solutions", "", path) from None


def _unpacked(path: Path) -> Any:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return msgpack.unpackb(file.read(MAX_CHARACTERS), strict_map_key=False)
