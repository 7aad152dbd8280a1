import json
import resource
import zlib
from pathlib import Path

import pytest

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import GemmsmithError, InputError
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.formats.own.journal import Entry, append, read_journal


def entry(number):
    solution = Solution("host", 16, 8, 4).with_options(Pack=2)
    measurement = Measurement(Case(Size(number, 2, 1, 3)), solution, Timing.MEASURED, samples=(1e-6, 0.1 + 0.2))
    return Entry(str(number), ProblemType.of(DataType.BF16), DeviceInfo("host", "Ünï", 2, 1, 1), ("ab",), measurement)


@pytest.fixture
def journal(tmp_path):
    append(tmp_path / "data" / "journal.jsonl", [entry(1), entry(2)])
    return tmp_path / "data" / "journal.jsonl"


def test_entries_come_back_and_each_line_is_json(journal):
    assert list(read_journal(journal)) == [entry(1), entry(2)]
    assert [json.loads(line)["entry"]["key"] for line in journal.read_text().split()] == ["1", "2"]


def test_a_line_torn_anywhere_costs_that_line_alone(journal, caplog):
    whole = journal.read_bytes()
    for cut in range(whole.rindex(b'{"crc32"'), len(whole) - 1, 7):
        journal.write_bytes(whole[:cut])
        append(journal, [entry(3)])
        assert list(read_journal(journal)) == [entry(1), entry(3)]
    assert "journal.jsonl:3: skipped 1 torn or damaged" in caplog.text


def test_a_changed_digit_is_not_believed(journal):
    journal.write_bytes(journal.read_bytes().replace(b"1e-06", b"1e-07", 1))
    assert list(read_journal(journal)) == [entry(2)]


def test_a_write_that_fails_half_way_loses_nothing_older(journal):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (journal.stat().st_size + 100, limits[1]))
    try:
        with pytest.raises(GemmsmithError, match="run the same command again"):
            append(journal, [entry(3)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    append(journal, [entry(4)])
    assert list(read_journal(journal)) == [entry(1), entry(2), entry(4)]


def test_another_version_is_refused(tmp_path):
    body = b'{"version":2}'
    path = Path(tmp_path, "journal.jsonl")
    path.write_bytes(b'{"crc32":"%08x","entry":%b}\n' % (zlib.crc32(body), body))
    with pytest.raises(InputError, match="format version 2"):
        list(read_journal(path))
