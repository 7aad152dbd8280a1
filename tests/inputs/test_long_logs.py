"""Memory does not grow with a log's length. benchmarks/log_speed.py runs the same logs at a million lines."""

import runpy
import tracemalloc

import pytest
from support.commands import ROOT

from gemmsmith.formats import text
from gemmsmith.formats.workloads.logs.fold import read_log

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/log_speed.py"))


@pytest.mark.parametrize("kind", BENCHMARK["KINDS"], ids=lambda kind: kind.__name__)
def test_a_longer_log_takes_no_more_memory(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE", 4096)  # a piece of the file is then small beside a leak
    peaks = []
    for lines in (300, 3300):
        BENCHMARK["write_log"](tmp_path / "a.log", kind, 5, lines)
        tracemalloc.start()
        shapes = read_log(tmp_path / "a.log")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (len(shapes), sum(shape.count for shape in shapes) >= lines) == (5, True)
    assert peaks[1] - peaks[0] < 3000 * 8  # less than a pointer for each further line
