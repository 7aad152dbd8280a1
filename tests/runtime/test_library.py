import copy
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import gemmsmith
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, NoDeviceError
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.families import nominal_call
from gemmsmith.formats.own.library import Row, read_library, write_library

PROBLEM = ProblemType.of(DataType.F32, bias=1, bias_types=(DataType.F32,))
ROWS = (Row((64, 64, 1, 64), 0, 5.0), Row((8, 8, 1, 8), 1, 1e-7), Row((8, 8, 1, 8, 16, 16, 16, 16), 0, 0.0))


@pytest.fixture
def tuned(table):
    return table(PROBLEM, [{"Multiple": 8}, {"Multiple": 4}], ROWS)


def test_both_encodings_hold_the_same_and_can_be_moved(tmp_path, tuned):
    masters = []
    for encoding in ("yaml", "msgpack"):
        path = write_library(tmp_path / "library", [tuned], encoding)
        masters.append(read_library(tmp_path))
        assert list(path.parent.glob("TensileLibrary.*")) == [path]
    assert masters[0] == masters[1]
    assert replace(masters[0].tables[0], kernels=tuned.kernels) == tuned
    moved = shutil.move(tmp_path / "library", tmp_path / "it's elsewhere")
    assert all(kernel.code().path.read_bytes() == b"code" for kernel in read_library(moved).kernels)


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("code/*", lambda data: data + b"!", "code object fails its checksum"),
        ("*.yaml", lambda data: data.replace(b"tile_m: 16", b"tile_m: 32"), "master file fails its checksum"),
        ("*.yaml", lambda data: data.replace(b"version: 2", b"version: 3"), "format is version 3"),
        ("*.yaml", lambda data: b"solutions: []", "no library of gemmsmith's"),
        ("*.yaml", lambda data: b"", "damaged"),
        ("*.dat", lambda data: data[:-9], "damaged"),
    ],
)
def test_damage_is_named(tmp_path, tuned, pattern, change, message):
    write_library(tmp_path / "library", [tuned], "msgpack" if pattern == "*.dat" else "yaml")
    (path,) = (tmp_path / "library").glob(pattern)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        gemmsmith.load(tmp_path)


def test_a_folder_without_a_library(tmp_path):
    with pytest.raises(InputError, match="no library here"):
        gemmsmith.load(tmp_path)


def test_the_architecture_is_checked(tmp_path, table):
    write_library(tmp_path, [table(PROBLEM, arch="sm_80")])
    with pytest.raises(NoDeviceError, match="no device that the library is for\nsm_80: "):
        gemmsmith.load(tmp_path, device=99)
    with pytest.raises(InputError, match="is for sm_80, not host"):
        gemmsmith.load(tmp_path, "host")


def test_a_processor_without_the_instructions_is_refused(library, tuned):
    with pytest.raises(NoDeviceError, match="use avx512"):
        library(replace(tuned, isa="avx512"))


def test_other_mismatches_are_said(library, tuned, caplog):
    library(replace(tuned, compute_units=7, timing="modelled"))
    assert "tuned for 7 threads, and running on 1" in caplog.text
    assert "modelled times" in caplog.text


@pytest.mark.parametrize(
    ("size", "multiple"),
    [
        (Size(64, 64, 1, 64), 8),
        (Size(8, 8, 1, 8), 4),
        (Size(8, 8, 1, 8, 16, 16, 16, 16), 8),
        (Size(72, 64, 1, 64), 8),
        (Size(68, 64, 1, 64), 4),
        (Size(67, 64, 1, 64), 0),
    ],
)
def test_selection_passes_over_kernels_that_refuse(library, tuned, size, multiple):
    assert library(tuned).select(PROBLEM, nominal_call(PROBLEM, size)).solution.option("Multiple") == multiple


def test_the_table_for_this_device_is_preferred(library, table, tuned):
    lib = library(replace(tuned, compute_units=7), table(PROBLEM, compute_units=1))
    assert lib.select(PROBLEM, nominal_call(PROBLEM, Size(64, 64, 1, 64))).solution.option("Multiple") == 0


def test_a_library_can_be_copied_and_pickled(library, tuned):
    lib = library(tuned)
    assert copy.deepcopy(lib) is lib
    assert pickle.loads(pickle.dumps(lib)).kernels == lib.kernels


def test_loading_leaves_stderr_where_it_is(library, tuned, monkeypatch):
    moved, dup2 = [], os.dup2
    with monkeypatch.context() as patches:
        patches.setattr(os, "dup2", lambda *numbers: moved.append(numbers) or dup2(*numbers))
        library(tuned)
    assert not moved


@pytest.mark.slow
def test_pytorch_may_be_imported_after_loading_and_first_met_in_a_compiled_graph():
    pytest.importorskip("torch")
    script = """
import gemmsmith, sys
lib = gemmsmith.load(sys.argv[1])
import torch
x = torch.randn(4, 4)
compiled = torch.compile(lambda x: lib.matmul(x, x.T) + lib.linear(x, x), fullgraph=True, backend="eager")
torch.testing.assert_close(compiled(x), 2 * x @ x.T)
"""
    subprocess.run([sys.executable, "-c", script, Path(__file__).parents[1] / "released/v1/host"], check=True)


def test_loading_imports_nothing_heavy(tmp_path, table):
    write_library(tmp_path, [table(PROBLEM)])
    script = "import gemmsmith, sys; gemmsmith.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert not {"snakemake", "pandas", "triton", "torch", "gemmsmith.families.host.source"} & set(
        modules.stdout.split()
    )


def test_a_row_comes_before_an_interval_and_that_before_a_guess(library, table):
    own = table(PROBLEM, [{"Multiple": 1}, {"Multiple": 2}], [Row((64, 20, 1, 64), 1, 1.0)])
    lib = library(replace(own, models=({"Intervals": [[64, 10, 30, 1, 64]]}, {}, {})))
    sizes = [Size(64, n, 1, 64) for n in (8, 10, 20, 30, 32)]
    chosen = [lib.select(PROBLEM, nominal_call(PROBLEM, size)).solution.option("Multiple") for size in sizes]
    assert chosen == [2, 1, 2, 1, 2]
    assert [lib.tuned(PROBLEM, size) for size in sizes] == [False, True, True, True, False]
    assert [(one.first, one.last) for one in lib.intervals(PROBLEM, 64, 64)] == [(10, 30)]
