"""The client and the run-time library on a GPU: streams, graphs, threads, and faults that poison a process."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.faulty_launches import BAD_ADDRESS, LAST_ROW, LAST_STEP, connect_faulty

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.measurement import Status
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.devices import detect_arch
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.measure.bench import Bench

ARCH = detect_arch()
if ARCH == "host":
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")

PROBLEM = ProblemType.of(DataType.BF16, trans_a=True, bias=1, bias_types=(DataType.BF16,), activation=True)


@pytest.fixture(scope="module")
def kernel_of(tmp_path_factory):
    target, cache = Target(architecture(ARCH)), tmp_path_factory.mktemp("cache")

    def make(problem, **changes):
        return build(problem, replace(family("triton").space.fallback(problem, target), **changes), target, cache)

    return make


@pytest.fixture(scope="module")
def lib(kernel_of, tmp_path_factory):
    """Its kernels split K, so every call needs workspace and counters."""
    fp8 = ProblemType.of(DataType.F8, trans_a=True, scale_ab="Scalar").encoded(architecture(ARCH).fnuz)
    problems = [PROBLEM, fp8] if ARCH in ("sm_90", "gfx942", "gfx950") else [PROBLEM]
    folder = tmp_path_factory.mktemp("library")
    write_library(folder, [Table("", ARCH, each, (kernel_of(each, split_k=8),), ({},), ()) for each in problems])
    return gemmsmith.load(folder)


def operands(seed, tokens=48):
    """Small whole numbers, so that every order of summation gives the same bits."""
    random = torch.Generator("cuda").manual_seed(seed)
    x, w = (torch.randint(-2, 3, (rows, 8192), generator=random, device="cuda").bfloat16() for rows in (tokens, 192))
    return x, w.T, (x.float() @ w.T.float()).bfloat16()


def test_a_first_call_may_be_captured_and_graphs_replayed_at_once(lib):
    cases, graphs, results = [operands(seed) for seed in range(4)], [], []
    for x, w, _ in cases:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            results.append([lib.matmul(x, w) for _ in range(40)])
    streams = [torch.cuda.Stream() for _ in graphs]
    for _ in range(20):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
    torch.cuda.synchronize()
    assert all(torch.equal(found, case[2]) for own, case in zip(results, cases, strict=True) for found in own)


def test_work_is_ordered_on_the_callers_stream(lib):
    x, w, expected = operands(0)
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            late.zero_()
            torch.cuda._sleep(20_000_000)
            late.copy_(x)
            assert torch.equal(lib.matmul(late, w), expected)


@pytest.mark.parametrize("own_stream", [False, True])
def test_threads(lib, own_stream):
    cases = [operands(seed) for seed in range(4)]
    torch.cuda.synchronize()

    def right(case):
        with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
            return all(torch.equal(found, case[2]) for found in [lib.matmul(*case[:2]) for _ in range(200)])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(right, cases))


def test_compiled_with_an_epilogue(lib):
    (x, w, product), bias = operands(0, 5), torch.ones(192, device="cuda").bfloat16()
    compiled = torch.compile(lambda x: lib.matmul(x, w, bias=bias, activation="relu"), fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(x), (product + bias).relu())


def test_fp8_with_scales(lib):
    if len(lib.problems) == 1:
        pytest.skip("this GPU has no 8-bit floats")
    (x, w, product), fp8 = operands(0), getattr(torch, lib.problems[1].a.numpy.name)
    half, eighth = torch.tensor(0.5, device="cuda"), torch.tensor([0.125], device="cuda")
    assert torch.equal(lib.matmul(x.to(fp8), w.to(fp8), scale_a=half, scale_b=eighth), product / 16)


def test_numpy_arrays_are_copied_there_and_back(lib):
    x, w, product = (each.float().cpu().numpy().astype(DataType.BF16.numpy) for each in operands(0))
    np.testing.assert_array_equal(lib.matmul(x, w), product)


def test_the_bench_catches_real_kernels_that_go_wrong(kernel_of, tmp_path):
    good = kernel_of(PROBLEM)
    kernels = [replace(good, solution=replace(good.solution, group=n)) for n in (LAST_STEP, LAST_ROW, BAD_ADDRESS, 2)]
    with Bench(ARCH, tmp_path / "journal.jsonl", connect=connect_faulty) as bench:
        step, row, address, right = bench.measure(Case(Size(1001, 300, 1, 16384)), kernels)
    print(step.detail, row.detail, address.detail, sep="\n")
    assert (step.status, row.status, address.status) == (Status.WRONG, Status.WRONG, Status.CRASHED)
    assert "is allowed" in step.detail
    assert "in rows 1000," in row.detail
    assert right.seconds
