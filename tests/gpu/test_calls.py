"""`linear` on a GPU, in each family: new addresses and counts of tokens, epilogues, and graphs that come and go."""

import time
from dataclasses import replace

import pytest
from support.linear import linear

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.devices import detect_arch
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import Table, write_library

ARCH = detect_arch()
if ARCH == "host":
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")
reference = pytest.importorskip("gemmsmith.torch.reference")


@pytest.fixture(scope="module", params=["cuda", "triton"] if ARCH == "sm_90" else ["triton"])
def lib(request, kernel_cache, tmp_path_factory):
    """The kernel without a gate splits K, so it needs workspace and counters."""
    target, tables = Target(architecture(ARCH)), []
    for problem, split_k in (linear(DataType.BF16), 2), (linear(DataType.BF16, gated=True), 1):
        solution = replace(family(request.param).space.fallback(problem, target), split_k=split_k)
        tables.append(Table("", ARCH, problem, (build(problem, solution, target, kernel_cache),), ({},), ()))
    write_library(folder := tmp_path_factory.mktemp("library"), tables)
    return gemmsmith.load(folder)


def draw(*shape):
    return (torch.randn(shape, device="cuda") / 4).bfloat16()


def assert_right(found, x, w, bias=None, activation=None, residual=None):
    x, w, bias, residual = (each if each is None else each.float() for each in (x, w, bias, residual))
    torch.testing.assert_close(found.float(), reference.linear(x, w, bias, activation, residual), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("activation", [None, "gelu_erf", "swiglu"])
def test_one_plan_serves_any_addresses(lib, activation):
    torch.manual_seed(0)
    kept, width = [], 192 if activation == "swiglu" else 384
    for tokens in (1, 1, 77, 77, 700, 700, 1):
        for offset in (0, 8, 1):  # the last is not aligned
            x = draw(tokens * 512 + offset)[offset:].view(1, tokens, 512)
            kept.append((x, draw(384, 512), draw(384), activation, draw(1, tokens, width)))
            assert_right(lib.linear(x, lib.pack(kept[-1][1]), *kept[-1][2:]), *kept[-1])
            in_place = kept[-1][-1].clone()
            assert_right(lib.linear(*kept[-1][:-1], in_place, out=in_place), *kept[-1])
    assert set(lib.linear_on_tensors.replayer._trusted.values()) == {True}, "launches are planned for each address"


def test_graphs_that_are_gone_leave_no_memory_behind(lib, monkeypatch):
    """It counts this process's allocations, since the device's free memory changes with other processes too."""
    ours, allocate = [], lib.device.allocate
    monkeypatch.setattr(lib.device, "allocate", lambda nbytes: ours.append(nbytes) or allocate(nbytes))
    x, w, pool, stream = draw(48, 512), draw(384, 512), torch.cuda.graph_pool_handle(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for count in range(410):
            if count == 10:
                before = torch.cuda.memory_reserved()
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(pool)  # torch.cuda.graph would collect garbage each time
            found = lib.linear(x, w)
            graph.capture_end()
            graph.replay()
            stream.synchronize()
            time.sleep(1e-3)  # a thread of the driver tells of a graph's end, and needs a turn on a busy machine
            previous = graph  # noqa: F841 (a pool lasts as long as one of its graphs)
    assert 0 < sum(ours) < 10 << 20
    assert torch.cuda.memory_reserved() - before < 10 << 20
    assert_right(found, x, w)  # last, since cuBLAS takes a workspace of 32 MiB


def test_compiled_for_any_count(lib):
    up, down = lib.pack(draw(384, 512)), draw(512, 192)

    def block(x):
        return lib.linear(lib.linear(x, up, activation="swiglu"), down, residual=x)

    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="eager")
    for x in draw(5, 512), draw(300, 512):
        assert torch.equal(compiled(x), block(x))
