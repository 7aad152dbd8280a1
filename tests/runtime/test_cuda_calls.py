"""From tensors to the driver's launches, with the sm_90 family's real launcher and a double of the driver.

The tensors lie in host memory and the code objects are empty, so no result is looked at.
"""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support.cuda_cases import LINEAR, TECHNIQUES
from support.cuda_double import Driver

import gemmsmith
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import COUNTER_BYTES, Call, CodeObject, Kernel
from gemmsmith.core.problem import Activation, Size
from gemmsmith.devices.cuda import Cuda
from gemmsmith.families.cuda import launch as launcher
from gemmsmith.families.cuda.arguments import ARGUMENTS
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.runtime import caller

torch = pytest.importorskip("torch")
tensors = pytest.importorskip("gemmsmith.torch.tensors")

STREAM = 0x7F12_3456_7000
PROBLEM, SOLUTION = LINEAR["linear"], TECHNIQUES["staged"].with_options(DependentLaunch=1)
ARGUMENT_BYTES = 6 * len(launcher.NO_MAP) + ARGUMENTS.size


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def load(driver, tmp_path, monkeypatch):
    monkeypatch.setattr("gemmsmith.runtime.library.open_device", lambda arch, ordinal: Cuda(driver.library, ordinal))
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda ordinal: STREAM, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", int, raising=False)
    monkeypatch.setattr(tensors.guards, "_empty_strided_cuda", tensors.guards._empty_strided_cpu)
    (path := tmp_path / "empty.cubin").write_bytes(b"\x7fELF")
    code = tuple(CodeObject(role, role, path, digest(b"\x7fELF"), 384, abi=2) for role in ("gemm", "repack"))
    driver["argument_bytes"] = driver["capture"] = 0

    def load(solution=SOLUTION):
        kernel = Kernel(PROBLEM, solution, "sm_90", code)
        write_library(tmp_path / "library", [Table("", "sm_90", PROBLEM, (kernel,), ({},), ())])
        lib = gemmsmith.load(tmp_path)
        lib.on_tensors.arrays.place = torch.device("cpu")
        return lib

    return load


def halves(*shape):
    return torch.empty(shape, dtype=torch.float16)


def counters_of(driver):
    return ARGUMENTS.unpack(driver.last()[-1][-ARGUMENTS.size :])[6]


@pytest.mark.parametrize("in_context", [False, True])
def test_a_call_at_new_addresses_launches_as_a_new_plan_would_with_none(load, driver, in_context, monkeypatch):
    lib, kept, driver["argument_bytes"] = load(), [], ARGUMENT_BYTES

    def call(tokens, with_out):
        x, w, bias, residual = arrays = halves(tokens, 64), halves(256, 64), halves(256), halves(tokens, 256)
        out = lib.linear(x, w, bias, "gelu", residual, out=halves(tokens, 256) if with_out else None)
        kept.append((*arrays, out))
        asked = Call.of(PROBLEM, Size(256, tokens, 1, 64))._replace(beta=1, activation=Activation.GELU)
        addresses = {name: each.data_ptr() for name, each in zip(("b", "a", "bias", "c", "d"), kept[-1], strict=True)}
        return driver.last(), asked.at(addresses)._replace(bias_type=PROBLEM.dest)

    with lib.device.current() if in_context else torch.no_grad():
        cases = [(tokens, with_out) for tokens in (1, 700) for with_out in (False, True)]
        calls = [call(*case) for case in cases]
        with monkeypatch.context() as patches:
            patches.delattr(launcher, "launches")
            calls += [call(*case) for case in cases]
    for found, asked in calls:
        (one,) = lib.launches(lib.kernels[0], asked)
        assert found == (STREAM, one.grid, 384, 2, 1, one.arguments)


def test_a_misaligned_input_is_repacked_first(load, driver):
    lib, w, room = load(), halves(256, 64), halves(8 * 64 + 1)
    for x, launches in (room[:-1], 1), (room[1:], 2), (room[:-1], 1):
        before = driver["launched"]
        lib.linear(x.view(8, 64), w)
        assert driver["launched"] - before == launches


def test_a_thread_with_no_context_launches(load, driver):
    lib, x, w, before = load(), halves(8, 64), halves(256, 64), driver["launched"]
    with lib.device.current(), ThreadPoolExecutor(1) as pool:
        lib.linear(x, w)
        pool.submit(lib.linear, x, w).result()
    assert driver["launched"] - before == 2


def test_graphs_that_live_have_their_own_counters_and_those_that_are_gone_leak_none(load, driver):
    lib, x, w = load(replace(SOLUTION, split_k=2)), halves(8, 512), halves(256, 512)
    driver["argument_bytes"], before, used = ARGUMENT_BYTES, driver["allocated"], []
    for graph in range(400):  # 0 is no capture
        driver["capture"] = graph
        for _ in range(2):
            lib.matmul(x, w.T)
            used.append(counters_of(driver))
        if graph > 3:
            driver.library.end_graph(graph - 1)
    assert used[::2] == used[1::2]
    assert len({*used[:6], *used[-4:]}) == 5
    assert driver["allocated"] - before == 5 * COUNTER_BYTES


def test_what_is_remembered_of_counts_is_bounded(load, monkeypatch):
    monkeypatch.setattr(caller, "REMEMBERED_LAYOUTS", 20)
    lib, x, w = load(), halves(200, 64), halves(256, 64)
    for tokens in range(1, 200):
        lib.linear(x[:tokens], w)
        lib.matmul(x[:tokens], w.T)
    gc.collect()
    assert 0 < sum(type(each) is caller.Route and each._owner.catalogue is lib for each in gc.get_objects()) <= 40
