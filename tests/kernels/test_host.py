"""The host's kernels against numpy, on each instruction set that this processor has."""

from dataclasses import replace
from functools import cache
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.linear import linear

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.devices.host import VECTOR_BYTES, HostDevice, best_isa
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import KernelCache, assemble
from gemmsmith.measure.check import check

HOST = family("host")
EXTENTS = st.sampled_from((1, 2, 7, 16, 23, 64, 97, 131, 257))


@pytest.mark.parametrize("dtype", [DataType.F32, DataType.F64], ids=str)
@pytest.mark.parametrize("isa", VECTOR_BYTES)
def test_random_calls_agree_with_numpy_stay_inside_d_and_repeat_their_bits(kernel_cache, isa, dtype):
    features = {"bias": 3, "bias_types": (dtype,), "activation": True}
    problems = [ProblemType.of(dtype, trans_a=bool(a), trans_b=bool(b), **features) for a, b in product((0, 1), (0, 1))]
    random_calls(kernel_cache, isa, problems)


@pytest.mark.parametrize(
    ("isa", "dtype"),
    [
        pytest.param(isa, dtype, marks=() if (isa, dtype) == (best_isa(), DataType.F32) else pytest.mark.slow)
        for isa, dtype in product(VECTOR_BYTES, (DataType.F32, DataType.F64))
    ],
    ids=str,
)
def test_linear_layers_with_every_activation_a_residual_and_a_gate(kernel_cache, isa, dtype):
    random_calls(kernel_cache, isa, [linear(dtype), linear(dtype, gated=True)])


def random_calls(kernel_cache, isa, problems):
    """The check fills C with NaN when beta is 0, and surrounds D with a pattern that must survive."""
    if VECTOR_BYTES[isa] > VECTOR_BYTES[best_isa()]:
        pytest.skip(f"this processor lacks {isa}")
    target, device = Target(architecture("host"), isa), HostDevice()
    compiled = cache(KernelCache(kernel_cache, target, {"host": HOST.build.toolchain(target)}).compile)
    space = cache(
        lambda problem: [one for one in HOST.space.candidates(problem, target) if not HOST.reject(problem, one, target)]
    )

    @settings(max_examples=150)
    @given(st.data(), st.randoms(use_true_random=True))
    def agrees(data, random):
        problem = random.choice(problems)
        solution = random.choice(space(problem))
        if random.random() < 0.5:  # blocks so small that these sizes have several
            solution = solution.with_options(BlockM=2 * solution.tile_m, BlockN=3 * solution.tile_n, BlockK=48)
        kernel = assemble(problem, solution, target, map(compiled, HOST.source.generate(problem, solution, target)))
        k = data.draw(st.one_of(EXTENTS, st.sampled_from((0, 1031))))
        m = data.draw(EXTENTS) * (1 + problem.gated)
        packed = Size(m, data.draw(EXTENTS), random.choice((1, 1, 3)), k).full(problem)
        size = Size(*packed[:4], *(ld + random.choice((0, 0, 5)) for ld in packed[4:]))
        beta = random.choice((0, 0, 1, -0.5))
        activation = random.choice((Activation.NONE, random.choice(problem.activations)))
        along_n = problem.bias == 3 and random.random() < 0.5
        case = Case(size, bool(beta), activation, random.choice((None, problem.dest)), along_n)
        device.info = replace(device.info, compute_units=random.choice((1, 2, 3, 8)))
        choices = {"alpha": random.choice((1, 1, -1.5, 0)), "beta": beta, "offset": random.choice((0, 1))}
        choices |= {"in_place": bool(beta) and random.random() < 0.5, "broadcast": random.choice(("", "", "a", "b"))}
        assert check(device, kernel, case, repeatable=True, **choices) is None, (solution.name, case, choices)

    agrees()
