"""Whatever was stored or written against format version 1 still opens and runs."""

import json
import platform
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest
from support.commands import gemmsmith as command
from support.commands import run
from support.emulation import emulator
from support.released import MASTERS, V1, journals_device, stored_library

import gemmsmith
from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.errors import NoDeviceError
from gemmsmith.core.problem import Activation, Size
from gemmsmith.formats.own.journal import read_journal
from gemmsmith.formats.own.library import read_library
from gemmsmith.formats.tensile.logic import read_logic
from gemmsmith.measure.bench import Bench
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.recording import marked_call, record

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored host kernels are for x86-64")
GPU_SIZES = ((1024, 8, 4096), (2048, 1024, 512), (165, 200, 123), (333, 77, 200))


def assert_computes(lib, dtype, sizes, tolerance):
    for m, n, k in sizes:
        random = np.random.default_rng(m)
        x, w, bias = (random.standard_normal(shape).astype(dtype) for shape in ((n, k), (m, k), (m,)))
        expected = np.maximum(x.astype("d") @ w.astype("d").T + bias.astype("d"), 0)
        found = lib.matmul(x, w.T, bias=bias, activation="relu").astype("d")
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected), (m, n, k)


@on_x86
@pytest.mark.parametrize("master", MASTERS)
def test_a_host_library_runs(tmp_path, master):
    lib = gemmsmith.load(stored_library("host", master, tmp_path))
    assert_computes(lib, np.float32, ((96, 8, 64), (64, 8, 96), (133, 77, 200)), 1e-6)


@pytest.mark.parametrize("master", MASTERS)
def test_a_gfx942_library_runs_in_the_emulator(tmp_path, master):
    folder = stored_library("gfx942", master, tmp_path)
    assert_computes(Library(read_library(folder), emulator()), ml_dtypes.bfloat16, ((70, 9, 136),), 4e-3)
    if master == MASTERS[0]:
        assert "gfx942: run in the emulator" in command("verify", folder, "--emulator")


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize("name", ["sm_90", "sm_90_triton"])
def test_an_sm_90_library_runs(tmp_path, name, master):
    try:
        lib = gemmsmith.load(stored_library(name, master, tmp_path))
    except NoDeviceError:
        pytest.skip("needs an sm_90 GPU")
    assert_computes(lib, ml_dtypes.bfloat16, GPU_SIZES, 4e-3)
    assert "run on the device" in command("verify", tmp_path)


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize("name", ["gfx942", "sm_90", "sm_90_triton"])
def test_gpu_kernels_get_the_arguments_that_they_were_built_for(tmp_path, name, master):
    library, found = read_library(stored_library(name, master, tmp_path)), {}
    stored = {key: one for key, one in json.loads((V1 / "launches.json").read_text()).items() if key.split()[0] == name}
    for kernel in library.kernels:
        info = DeviceInfo(kernel.arch, "", architecture(kernel.arch).compute_units, 50 << 20, 0)
        for size in (Size(1024, 8, 1, 4096), Size(168, 200, 2, 123)):
            if (key := f"{name} {kernel.solution.name} {size}") in stored:
                found[key] = [
                    [launch.code.role, *map(int, launch[2:5]), launch.arguments.hex(), [h.map for h in holes if h.map]]
                    for launch, holes in record(kernel, marked_call(kernel.problem, size, Activation.GELU), info)
                ]
    assert json.loads(json.dumps(found)) == stored != {}


@pytest.mark.parametrize("path", sorted(V1.glob("logic/*.yaml")), ids=lambda path: path.name.split("_C")[0])
def test_logic_is_read_whole(path):
    logic = read_logic(path)
    (table,) = read_library(V1 / logic.arch).tables
    assert logic.problem == table.problem
    assert [(row.size[:4], row.position) for row in logic.rows] == [(row.size, row.position) for row in table.rows]
    for keys, kernel, model in zip(logic.solutions, table.kernels, table.models, strict=False):
        assert keys["SolutionNameMin"].endswith(kernel.solution.name)
        assert (keys["LinearModel"], keys["TileModel"]) == (model["LinearModel"], model["TileModel"])


@on_x86
def test_logic_builds_a_library_that_the_c_program_runs_on(tmp_path, kernel_cache):
    words = ("library", V1 / "logic", tmp_path, "--arch", "host", "--config", f"cache={kernel_cache}")
    command(*words, GEMMSMITH_ISA="portable")
    folder, stored = tmp_path / "library", read_library(V1 / "host")
    assert [one.solution for one in read_library(folder).kernels] == [one.solution for one in stored.kernels]
    sources = V1 / "program.c", folder / "gemmsmith.c"
    run("cc", "-Wall", "-Werror", "-I", folder, *sources, "-o", tmp_path / "program", "-ldl", "-lm")
    (table,) = stored.tables
    assert run(tmp_path / "program", folder) == f"4042 0 {table.kernels[table.rows[0].position].solution.name}\n"


@on_x86
def test_the_python_program_runs(tmp_path):
    pytest.importorskip("torch")
    assert run(sys.executable, V1 / "program.py", shutil.copytree(V1 / "host", tmp_path / "host")).endswith("done\n")


@on_x86
def test_a_pickled_patched_model_runs_on_its_library(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(V1)
    model, x = torch.load("model.pt", weights_only=False), torch.randn(8, 64)
    expected = torch.addmm(model[2].bias, torch.addmm(model[0].bias, x, model[0].weight.T).relu(), model[2].weight.T)
    with torch.no_grad(), gemmsmith.record(None) as by_pytorch:
        torch.testing.assert_close(model(x), expected)
        assert not by_pytorch.shapes
        model(x[:5])
    assert len(by_pytorch.shapes) == 2


@on_x86
def test_a_journal_still_saves_its_measurements(tmp_path):
    journal = shutil.copy(V1 / "journal.jsonl", tmp_path / "journal.jsonl")
    screened = [one.measurement for one in read_journal(journal) if one.measurement.seconds]
    kernels = {kernel.solution: kernel for kernel in read_library(V1 / "host").kernels}
    with Bench("host", journal, connect=journals_device) as bench:
        for one in (one for one in screened if not one.final):
            assert bench.known(one.case, [kernels[one.solution]]) == [one]
        assert [bench.edge_fault(kernel) for kernel in kernels.values()] == [None, None]
        assert (len(screened), bench.taken) == (5, [])
