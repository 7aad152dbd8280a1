"""The journal: every measurement as one line of JSON with its own checksum, only ever appended to."""

from __future__ import annotations

import fcntl
import json
import logging
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import GemmsmithError, InputError
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import ProblemType
from gemmsmith.formats.own.records import Record, measurement_from, plain, problem_from

log = logging.getLogger(__name__)

VERSION = 1
_LINE = b'{"crc32":"%08x","entry":%b}'
_BODY = slice(len(_LINE % (0, b"")) - 1, -1)


class Entry(NamedTuple):
    """Enough to find the measurement again, and to rebuild and rerun its kernel."""

    key: str
    problem: ProblemType
    device: DeviceInfo
    code: tuple[str, ...]  # the SHA-256 of each code object
    measurement: Measurement


def append(path: Path, entries: Iterable[Entry]) -> None:
    """Safe beside other writers. The leading newline ends a line that a kill or a full disk has torn."""
    bodies = [json.dumps({"version": VERSION} | plain(each._asdict()), separators=(",", ":")) for each in entries]
    if not bodies:
        return
    lines = [_LINE % (zlib.crc32(body), body) for body in map(str.encode, bodies)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            file.write(b"\n".join([b"", *lines, b""]))
    except OSError as error:
        remedy = "What it holds is intact: put that right, and run the same command again"
        raise GemmsmithError(f"{path}: cannot add to the journal: {error.strerror}. {remedy}.") from None


def read_journal(path: Path) -> Iterator[Entry]:
    """The whole entries, oldest first. A journal that does not exist yet is empty."""
    for record in _records(path):
        device, measurement = DeviceInfo(**record["device"]), measurement_from(record["measurement"])
        yield Entry(record["key"], problem_from(record["problem"]), device, tuple(record["code"]), measurement)


def read_measurements(path: Path) -> dict[str, Measurement]:
    """The last measurement under each key."""
    return {record["key"]: measurement_from(record["measurement"]) for record in _records(path)}


def _records(path: Path) -> Iterator[Record]:
    if not path.exists():
        return
    damaged = []
    with path.open("rb") as file:
        for number, line in enumerate(map(bytes.strip, file), 1):
            if line == _LINE % (zlib.crc32(line[_BODY]), line[_BODY]):
                yield _current(json.loads(line[_BODY]), path, number)
            elif line:
                damaged.append(number)
    if damaged:
        log.warning("%s:%d: skipped %d torn or damaged line(s) of the journal", path, damaged[0], len(damaged))


def _current(record: Record, path: Path, line: int) -> Record:
    if record.get("version") != VERSION:
        cause = f"the journal has format version {record.get('version')}, and this gemmsmith reads {VERSION}"
        raise InputError(cause, "Use the gemmsmith that wrote it, or move the file away to measure afresh.", path, line)
    return record
