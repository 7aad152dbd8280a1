"""Users' files as text: UTF-8, with any line ending, gzipped when the name ends in `.gz`."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from gemmsmith.core.errors import InputError

MAX_CHARACTERS = 256 << 20
MAX_LINE = 1 << 20

_NOT_TEXT = ("the file is not UTF-8 text", "Save it as UTF-8; in a spreadsheet, choose Save As, CSV UTF-8.")


def files_in(path: Path) -> list[Path]:
    """The files under a folder in a fixed order, but for hidden ones and Markdown. A file gives itself."""
    if not path.is_dir():
        return [path]
    shown = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    return sorted(file for file in shown if file.is_file() and file.suffix.lower() != ".md")


def read_text(path: Path, limit: int = MAX_CHARACTERS) -> str:
    with _opened(path, "strict") as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"the file is larger than the limit of {limit / (1 << 20):g} MiB", "Split it.", path)
    if "\0" in text:
        raise InputError(*_NOT_TEXT, path, text.count("\n", 0, text.index("\0")) + 1)
    return text


def stream_lines(path: Path, keep_ends: bool = False) -> Iterator[str]:
    """The lines of a log of any size. A stray byte is replaced, and a longer line is split."""
    with _opened(path, "replace") as file:
        while line := file.readline(MAX_LINE):
            yield line if keep_ends else line.removesuffix("\n")


def stream_chunks(path: Path) -> Iterator[str]:
    """A file of any size in pieces, wherever its lines end."""
    with _opened(path, "replace") as file:
        while chunk := file.read(MAX_LINE):
            yield chunk


def require_text(path: Path) -> None:
    """For a file in which nothing was found: that may be why."""
    if "\0" in next(stream_chunks(path), ""):
        raise InputError(*_NOT_TEXT, path)


@contextmanager
def _opened(path: Path, errors: str) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors=errors) as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(*_NOT_TEXT, path) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzip data is damaged: {error}", "Copy the file again.", path) from None
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror or error}", "Check the path.", path) from None
