"""The Triton family on whichever GPU the machine has."""

from contextlib import closing

import numpy as np
import pytest
from support.triton_cases import (
    ANY_SIZE,
    GATED,
    LAYERS,
    PROBLEMS,
    RACED,
    TECHNIQUES,
    faults,
    layer_faults,
    solution,
    transposed,
)

from gemmsmith.core.arch import architecture
from gemmsmith.core.kernel import COUNTER_BYTES, Call
from gemmsmith.core.problem import Activation, Case, Size
from gemmsmith.devices import detect_arch, open_device
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build_all
from gemmsmith.families.triton import launch as launcher
from gemmsmith.measure.check import check, check_edges
from gemmsmith.measure.copies import Copies
from gemmsmith.measure.memory import Arena

BF16 = PROBLEMS["bf16"]
HOPPER = {"TMA": 2, "Repack": 1, "DependentLaunch": 1}
ALL_TECHNIQUES = TECHNIQUES | {
    "TMA": solution(128, 64, 64, stages=3, **HOPPER),
    "TMA persistent": solution(256, 128, 64, 8, 4, SwapOperands=1, PersistentKernel=1, EpilogueSlices=4, **HOPPER),
    "TMA stream-K": solution(128, 128, 64, stages=3, stream_k=3, SwapOperands=1, EpilogueSlices=4, **HOPPER),
    "TMA split-K": solution(64, 16, 128, stages=4, split_k=5, TMA=1, DependentLaunch=1, **ANY_SIZE),
}
FOR_EVERY_TYPE = {
    "split-K": solution(64, 32, 32, split_k=2, **ANY_SIZE),
    "persistent": solution(64, 64, 32, stages=3, SwapOperands=1, PersistentKernel=1, Repack=1),
    "TMA": solution(64, 64, 64, stages=3, SwapOperands=1, PersistentKernel=1, EpilogueSlices=2, **HOPPER),
}
FOR_LAYERS = {
    "narrow": solution(64, 16, 128, stages=4, TMA=1, DependentLaunch=1),
    "narrow, swapped": solution(64, 16, 128, stages=4, split_k=2, SwapOperands=1),
    "wide": solution(128, 128, 64, 8, 4, TMA=1, DependentLaunch=1),
    "wide, swapped": solution(128, 128, 128, 8, 3, SwapOperands=1, EpilogueSlices=4, TMA=1, DependentLaunch=1),
}
TRANSPOSES = ("NN", "NT", "TN", "TT")


@pytest.fixture(scope="module")
def target():
    if (arch := detect_arch()) == "host":
        pytest.skip("needs a GPU")
    return Target(architecture(arch))


@pytest.fixture(scope="module")
def kernel_of(target, request):
    """Compiles everything at once, on every core."""
    pairs = [(transposed(BF16, letters), one) for letters in TRANSPOSES for one in ALL_TECHNIQUES.values()]
    pairs += [
        (one.encoded(target.arch.fnuz), chosen) for one in PROBLEMS.values() for chosen in FOR_EVERY_TYPE.values()
    ]
    pairs += [RACED, *((GATED, one) for one in ALL_TECHNIQUES.values())]
    pairs += [(problem, one) for problem, own in LAYERS.values() for one in (own, *FOR_LAYERS.values())]
    reasons = {
        pair: family("triton").unsupported(pair[0], target) or family("triton").reject(*pair, target) for pair in pairs
    }
    built = build_all([pair for pair in pairs if not reasons[pair]], target, request.config.cache.mkdir("kernels"))

    def kernel(problem, chosen):
        pair = problem.encoded(target.arch.fnuz), chosen
        if reasons[pair]:
            pytest.skip(reasons[pair])
        if isinstance(built[pair], Exception):
            raise built[pair]
        return built[pair]

    return kernel


@pytest.fixture(scope="module")
def gpu(target, kernel_of):
    with closing(open_device(target.arch.name)) as device:
        yield device


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("technique", ALL_TECHNIQUES)
def test_random_calls_agree_with_the_reference_and_repeat_their_bits(gpu, kernel_of, technique, transposes):
    assert not faults(gpu, kernel_of(transposed(BF16, transposes), ALL_TECHNIQUES[technique]), 8)


@pytest.mark.parametrize("technique", ALL_TECHNIQUES)
def test_more_tiles_than_compute_units(gpu, kernel_of, technique):
    chosen = ALL_TECHNIQUES[technique]
    size = Size(17 * max(chosen.tile_m, 8) // 8 * 8 - 8, 10 * chosen.tile_n - 3, 2, 200)
    assert check(gpu, kernel_of(transposed(BF16, "TN"), chosen), Case(size), repeatable=True) is None


@pytest.mark.parametrize("technique", ALL_TECHNIQUES)
def test_gated_layers(gpu, kernel_of, technique):
    chosen = ALL_TECHNIQUES[technique]
    kernel = kernel_of(GATED, chosen)
    size = Size(17 * max(chosen.tile_m, 16) // 16 * 16 - 16, 10 * chosen.tile_n - 3, 1, 200)
    assert not faults(gpu, kernel, 8)
    assert check_edges(gpu, kernel) is None
    assert check(gpu, kernel, Case(size, True, Activation.SWISH, GATED.dest), repeatable=True) is None


@pytest.mark.parametrize("technique", ["own", *FOR_LAYERS])
@pytest.mark.parametrize("name", LAYERS)
def test_experts_and_quantised_weights(gpu, kernel_of, name, technique):
    problem, own = LAYERS[name]
    assert not layer_faults(gpu, kernel_of(problem, FOR_LAYERS.get(technique, own)), (1, 37, 300, 2500))


def test_quantised_weights_under_a_slow_matrix_instruction(gpu, kernel_of):
    assert check(gpu, kernel_of(*RACED), Case(Size(1024, 600, 1, 2048)), repeatable=True) is None


@pytest.mark.parametrize("technique", FOR_EVERY_TYPE)
@pytest.mark.parametrize("name", PROBLEMS)
def test_every_type_and_epilogue(gpu, kernel_of, name, technique):
    kernel = kernel_of(PROBLEMS[name], FOR_EVERY_TYPE[technique])
    assert not faults(gpu, kernel, 6)
    for activation in kernel.problem.activations:
        case = Case(Size(80, 37, 1, 96), False, activation, next(iter(kernel.problem.bias_types), None))
        assert check(gpu, kernel, case) is None, activation


@pytest.mark.parametrize("technique", ALL_TECHNIQUES)
def test_more_than_two_to_the_31_output_elements(gpu, kernel_of, technique):
    chosen = ALL_TECHNIQUES[technique]
    size = Size(65537 if chosen.option("Unaligned") else 65536, 33000, 1, 136)
    with closing(Copies(gpu, BF16, Case(size))) as operands:
        needed = launcher.workspace(BF16, chosen, operands.calls[0], gpu.info.compute_units)
        call = operands.calls[0]._replace(workspace=operands.workspace(needed))
        assert launcher.refusal(BF16, chosen, call) is None
        operands.poison()
        for launch in launcher.launches(kernel_of(BF16, chosen), call, gpu):
            gpu.launch(launch)
        assert operands.mismatch() is None


@pytest.mark.parametrize(("technique", "side"), [("TMA", 1024), ("TMA stream-K", 1024), ("TMA split-K", 1021)])
def test_dependent_launches_in_which_each_gemm_reads_the_last_ones_output(gpu, kernel_of, technique, side):
    """A permutes rows, so the result is exact. B and D change places, so a stale read or an early write shows."""
    kernel, random = kernel_of(transposed(BF16, "TN"), ALL_TECHNIQUES[technique]), np.random.default_rng(1)
    order, values = random.permutation(side), random.standard_normal((48, side)).astype(BF16.a.numpy)
    with closing(Arena(gpu)) as arena:
        operands = arena.put(np.eye(side, dtype=values.dtype)[order]), arena.put(values), 0, arena.put(values)
        call = Call(Size(side, 48, 1, side).full(kernel.problem), *operands, counters=arena.allocate(COUNTER_BYTES, 0))
        needed = launcher.workspace(kernel.problem, kernel.solution, call, gpu.info.compute_units)
        call, launches, expected = call._replace(workspace=arena.allocate(needed)), [], values
        for _ in range(30):
            launches += launcher.launches(kernel, call, gpu)
            call, expected = call._replace(b=call.d, d=call.b), expected[:, order]
        with closing(gpu.stopwatch(launches)) as graph:
            graph.run()
        assert gpu.download(call.b, values.nbytes).tobytes() == expected.tobytes()
