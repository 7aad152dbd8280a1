import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from support.numpy_kernel import LAUNCHER, NumpyDevice, NumpyLauncher, connect, numpy_kernel

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import NoDeviceError
from gemmsmith.core.measurement import Status
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.formats.own.journal import read_journal
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.timing import FINAL, SCREEN
from gemmsmith.measure.trials import KEPT_CASES, LOADED_OBJECTS, Trials

PROBLEM = ProblemType.of(DataType.F32)
CASE, OTHER = Case(Size(33, 17, 1, 64)), Case(Size(32, 16, 1, 64))
kernel = partial(numpy_kernel, PROBLEM)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal.jsonl"


@pytest.fixture
def bench(journal, monkeypatch):
    monkeypatch.setitem(sys.modules, LAUNCHER, NumpyLauncher())
    return partial(Bench, "host", journal, connect=connect, hang_seconds=2)


def test_each_fault_costs_its_own_kernel_once(bench):
    faults = {
        "crashes": (Status.CRASHED, "Segmentation fault"),
        "hangs": (Status.HUNG, "no answer"),
        "is killed": (Status.CRASHED, "Killed"),
        "faults the device": (Status.CRASHED, "it faults the device"),
        "does not launch": (Status.CRASHED, "it does not launch"),
        "drops a K step": (Status.WRONG, "is allowed"),
        "drops the last row": (Status.WRONG, "in rows 32,"),
        "leaves a counter": (Status.WRONG, "counters"),
        "ruins A": (Status.WRONG, "is allowed"),
    }
    kernels = [each for at, fault in enumerate(faults) for each in (kernel(fault=fault), kernel(1 + at))]
    with bench() as first:
        results = first.measure(CASE, kernels)
    for result, (status, words) in zip(results[::2], faults.values(), strict=True):
        assert (result.status, result.seconds) == (status, None)
        assert words in result.detail
    assert [result.seconds for result in results[1::2]] == pytest.approx([at / 1e3 for at in range(1, 10)])
    with bench() as second:
        assert second.measure(CASE, kernels) == results
        assert [each.status for each in second.measure(OTHER, kernels[:4:2])] == [Status.CRASHED, Status.HUNG]
        assert second.taken == []


def test_only_what_is_new_is_measured(bench, journal):
    old, new = kernel(1), kernel(2)
    with bench() as first:
        first.measure(CASE, [old])
        first.measure(CASE, [old, new])
        assert len(first.taken) == 2
        recompiled = replace(old, objects=(replace(old.code(), sha256="1"),))
        assert first.known(CASE, [recompiled]) == []
        assert first.known(CASE, [replace(old, problem=replace(PROBLEM, trans_a=True))]) == []
        assert first.known(replace(CASE, reads_c=True), [old]) == []
        assert first.known(Case(CASE.size._replace(lda=40)), [old]) == []
    assert [entry.measurement for entry in read_journal(journal)] == first.taken
    for change, kept in ({"memory_bytes": 1 << 31}, 2), ({"driver": "newer"}, 0), ({"compute_units": 2}, 0):
        with bench(connect=partial(connect, **change)) as later:
            assert len(later.known(CASE, [old, new])) == kept


def test_finalists_race_together_and_a_crash_among_them_costs_one(bench):
    finalists = [kernel(1), kernel(fault="crashes"), kernel(3), kernel(Multiple=16)]
    with bench() as own:
        results = own.measure(CASE, finalists, FINAL, final=True)
        assert [(each.status, len(each.samples)) for each in results] == [
            (Status.OK, FINAL.rounds),
            (Status.CRASHED, 0),
            (Status.OK, FINAL.rounds),
            (Status.REFUSED, 0),
        ]
        assert own.known(CASE, finalists, FINAL, final=True) == results
        assert own.known(CASE, finalists[:1], FINAL, final=True) == []


def test_limits(bench):
    with bench(max_workspace=63) as strict:
        assert "MaxWorkspaceSize is 63" in strict.measure(CASE, [kernel()])[0].detail
    with bench(hang_seconds=1000) as own:
        assert "MiB" in own.measure(Case(Size(1 << 16, 1 << 16, 1, 8)), [kernel()])[0].detail
        assert own.measure(CASE, [kernel()], deadline=time.monotonic()) == []
        assert own.measure(CASE, [kernel(fault="hangs")], deadline=time.monotonic() + 0.3) == []
        assert own.taken == []
        assert len(own.measure(CASE, [kernel(60_000), kernel(1)], deadline=time.monotonic() + 100)) == 2


def test_edges_are_checked_once(bench):
    with bench() as own:
        assert own.edge_fault(kernel()) is None
        for _ in range(2):
            assert own.edge_fault(kernel(fault="drops the last row")).startswith("at 1x1x1: D[row 0")
            assert "Segmentation fault" in own.edge_fault(kernel(fault="crashes"))
        assert len(own.taken) == 3


def test_an_absent_device_is_a_message(journal):
    with pytest.raises(NoDeviceError, match="GPU 99"):
        Bench("sm_80", journal, 99)


def test_memory_stays_flat(monkeypatch):
    monkeypatch.setitem(sys.modules, LAUNCHER, NumpyLauncher())
    device, unloaded, blocks = NumpyDevice(), [], []
    device.unload = unloaded.append
    trials = Trials(device, lambda position: None)
    for number in range(LOADED_OBJECTS + 20):
        own = replace(kernel(), objects=(replace(kernel().code(), sha256=str(number)),))
        trials.heat([own], Case(Size(40, 40, 1, 1 + number % 50)), SCREEN, False, float("inf"), 0)
        blocks.append(len(device.blocks))
    assert len(unloaded) == 20
    assert max(blocks) == blocks[KEPT_CASES]


def test_a_hung_worker_ends_when_its_parent_is_killed(journal):
    script = f"""
import sys; sys.path.append({str(Path(__file__).parents[1])!r})
from pathlib import Path
from client.test_bench import *
bench = Bench("host", Path(sys.argv[1]), connect=connect, hang_seconds=1000)
print("ready", flush=True)
bench.measure(CASE, [kernel(fault="hangs")])
"""
    with subprocess.Popen([sys.executable, "-c", script, journal], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        time.sleep(0.3)
        parent.kill()
        assert parent.communicate(timeout=30)[0] == b""  # the worker holds this pipe open for as long as it lives
