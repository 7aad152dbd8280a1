"""The sm_90 CUDA C++ kernels on a real GPU."""

import random
from contextlib import closing
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from support.cuda_cases import LAYERS, LINEAR, TECHNIQUES

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import NoDeviceError
from gemmsmith.core.kernel import COUNTER_BYTES, Call
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.devices import open_device
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.families.cuda import launch as launcher
from gemmsmith.measure.check import REFUSED, check, check_edges
from gemmsmith.measure.copies import Copies
from gemmsmith.measure.memory import Arena

BF16, F16, F32, F8, BF8 = DataType.BF16, DataType.F16, DataType.F32, DataType.F8, DataType.BF8
TARGET = Target(architecture("sm_90"))
SCHEDULES = ({}, {"split_k": 3}, {"stream_k": 1}, {"stream_k": 2, "group": 3})
FUSED = {"bias_types": (BF16, F16, F32), "activation": True}
EPILOGUES = {
    "bias": ProblemType.of(BF16, trans_a=True, bias=3, **FUSED),
    "f16_scaled": ProblemType.of(F16, bias=2, scale_ab="Vector", **FUSED),
    "f8_scalar": ProblemType.of(F8, trans_a=True, scale_ab="Scalar"),
    "f8_bf8_vector": replace(
        ProblemType.of(F8, F16, trans_a=True, scale_ab="Vector", bias=1, **FUSED), b=BF8, mac_b=BF8
    ),
}


@pytest.fixture(scope="module")
def gpu():
    try:
        device = open_device("sm_90")
    except NoDeviceError as error:
        pytest.skip(f"needs an sm_90 GPU: {error}")
    with closing(device):
        yield device


@pytest.fixture(scope="module")
def kernel_of(kernel_cache):
    return lambda problem, chosen: build(problem, chosen, TARGET, kernel_cache)


def random_size(draw, problem):
    m, n, k = (draw.choice((1, 7, 97, 256, 331, 8 * draw.randint(1, 90))) for _ in range(3))
    packed = Size(m, n, draw.choice((1, 1, 3)), k).full(problem)
    return Size(*packed[:4], *(draw.choice((ld, ld + 3, ld // 8 * 8 + 8, ld // 8 * 8 + 8)) for ld in packed[4:]))


@pytest.mark.parametrize("transposes", ["NN", "NT", "TN", "TT"])
@pytest.mark.parametrize("technique", TECHNIQUES)
def test_random_calls_agree_with_the_reference_and_repeat_their_bits(gpu, kernel_of, technique, transposes):
    problem = ProblemType.of(BF16, trans_a=transposes[0] == "T", trans_b=transposes[1] == "T")
    draw = random.Random(technique + transposes)
    for seed, schedule in enumerate(SCHEDULES * 3):
        kernel = kernel_of(problem, replace(TECHNIQUES[technique], **schedule).with_options(DependentLaunch=seed % 3))
        case = Case(random_size(draw, problem), reads_c=draw.random() < 0.5)
        choices = {"offset": draw.choice((0, 0, 1)), "in_place": seed == 5, "broadcast": draw.choice(("", "a", "b"))}
        assert check(gpu, kernel, case, seed, repeatable=True, **choices) is None, (case, schedule, choices)
    assert check_edges(gpu, kernel) is None


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
@pytest.mark.parametrize("technique", TECHNIQUES)
def test_workgroups_that_take_several_tiles(gpu, kernel_of, technique, schedule):
    chosen = replace(TECHNIQUES[technique], **schedule)
    size = Size(17 * chosen.tile_m - 8, 9 * chosen.tile_n - 3, 2, 328)
    assert check(gpu, kernel_of(ProblemType.of(BF16, trans_a=True), chosen), Case(size)) is None


@pytest.mark.parametrize("technique", ["plain", "two_blocks", "three_groups", "swapped", "staged"])
@pytest.mark.parametrize("name", EPILOGUES)
def test_types_and_epilogues(gpu, kernel_of, name, technique):
    problem, chosen = EPILOGUES[name], TECHNIQUES[technique]
    if problem.a.is_fp8:
        chosen = replace(chosen, depth_u=2 * chosen.depth_u, tile_m=64 if chosen.waves == 12 else chosen.tile_m)
    for seed, activation in enumerate(list(Activation)[:9]):
        kernel = kernel_of(problem, replace(chosen, **SCHEDULES[seed % 4]))
        bias_type = problem.bias_types[seed % 3] if problem.bias else None
        case = Case(
            Size(328 + seed % 2, 291, 2, 528), seed % 4 == 1, activation, bias_type, problem.bias > 1 > seed % 2
        )
        assert check(gpu, kernel, case, seed) is None, case
    assert check(gpu, kernel, case, bare=True) is None


@pytest.mark.parametrize("technique", [name for name in TECHNIQUES if name not in ("plain", "two_blocks")])
@pytest.mark.parametrize("name", LINEAR)
def test_linear_layers(gpu, kernel_of, name, technique):
    problem, draw = LINEAR[name], random.Random(name + technique)
    for seed, activation in enumerate(problem.activations):
        kernel = kernel_of(problem, replace(TECHNIQUES[technique], **SCHEDULES[seed % 4]))
        m, n = 16 * draw.choice((1, 21, 270)), draw.choice((1, 75, 1100))
        size = Size(m, n, 1, 392, problem.rows(m) + draw.choice((0, 0, 3)), problem.rows(m) + draw.choice((0, 8, 1)))
        case = Case(size, seed % 3 > 0, activation, problem.dest if seed % 5 else None)
        assert check(gpu, kernel, case, seed, repeatable=True) is None, case
    assert check_edges(gpu, kernel) is None


@pytest.mark.parametrize("name", LAYERS)
def test_quantised_weights_groups_and_direct_reads(gpu, kernel_of, name):
    (problem, chosen), draw = LAYERS[name], random.Random(name)
    allowed = [one for one in SCHEDULES if not family("cuda").reject(problem, replace(chosen, **one), TARGET)]
    for seed, (n, schedule) in enumerate(zip((1, 13, 150, 700), cycle(allowed))):
        kernel = kernel_of(problem, replace(chosen, **schedule).with_options(DependentLaunch=seed % 3))
        m, k = (draw.choice((256, 512, 4352)), draw.choice((128, 1152, 4480))) if problem.op == "linear" else (256, 384)
        size, activation = Size(m, n, 1, k).full(problem), problem.activations[-1 - seed % len(problem.activations)]
        case = Case(size, problem.op == "linear" and seed % 2 == 1, activation, problem.dest if problem.bias else None)
        case = replace(case, activation=Activation.SWISH) if problem.op == "moe" else case
        assert check(gpu, kernel, case, seed, repeatable=True) is None, (case, schedule)
    assert check_edges(gpu, kernel) is None


def test_k_of_zero_is_left_to_another_kernel(gpu, kernel_of):
    kernel = kernel_of(ProblemType.of(BF16), TECHNIQUES["plain"])
    assert check(gpu, kernel, Case(Size(8, 8, 1, 0))).startswith(REFUSED)


@pytest.mark.parametrize("m", [65536, 65537])
@pytest.mark.parametrize("technique", TECHNIQUES)
def test_more_than_two_to_the_31_output_elements(gpu, kernel_of, technique, m):
    problem, chosen = ProblemType.of(BF16), replace(TECHNIQUES[technique], stream_k=1)
    with closing(Copies(gpu, problem, Case(Size(m, 33000, 1, 136), reads_c=m % 2 == 1))) as operands:
        needed = launcher.workspace(problem, chosen, operands.calls[0], gpu.info.compute_units)
        call = operands.calls[0]._replace(workspace=operands.workspace(needed))
        operands.poison()
        for launch in launcher.launches(kernel_of(problem, chosen), call, gpu):
            gpu.launch(launch)
        assert operands.mismatch() is None


@pytest.mark.parametrize("side", [1024, 1021])
@pytest.mark.parametrize("dependent", [1, 2])
@pytest.mark.parametrize("technique", ["plain", "overlap", "swapped", "staged"])
def test_a_chain_in_which_each_gemm_reads_the_last_ones_output(gpu, kernel_of, technique, dependent, side):
    """A is a permutation, so every product is exact. Two buffers take turns, so a stale read or early write shows."""
    problem, links, generator = ProblemType.of(BF16, trans_a=True), 40, np.random.default_rng(0)
    chosen = replace(TECHNIQUES[technique], stream_k=2).with_options(DependentLaunch=dependent)
    kernel, size = kernel_of(problem, chosen), Size(side, 48, 1, side).full(problem)
    order, start = generator.permutation(side), generator.standard_normal((48, side)).astype(BF16.numpy)
    with closing(Arena(gpu)) as arena:
        a, buffers = arena.put(np.eye(side)[order].astype(BF16.numpy)), [arena.put(start), arena.put(start)]
        call = Call(size, a, 0, 0, 0, counters=arena.allocate(COUNTER_BYTES, 0))
        call = call._replace(
            workspace=arena.allocate(launcher.workspace(problem, chosen, call, gpu.info.compute_units))
        )
        calls = [call._replace(b=buffers[link % 2], d=buffers[1 - link % 2]) for link in range(links)]
        with closing(
            gpu.stopwatch([launch for each in calls for launch in launcher.launches(kernel, each, gpu)])
        ) as graph:
            graph.run()
        found = gpu.download(buffers[0], start.nbytes).view(start.dtype).reshape(start.shape)
    for _ in range(links):
        start = start[:, order]
    assert np.array_equal(found, start)
