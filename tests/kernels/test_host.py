"""The host's kernels against numpy, on each instruction set that this processor has."""

from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
        transposes = {name: random.random() < 0.5 for name in ("trans_a", "trans_b")}
        problem = ProblemType.of(dtype, bias=3, bias_types=(dtype,), activation=True, **transposes)
        solution = random.choice(space(problem))
        if random.random() < 0.5:  # blocks so small that these sizes have several
            solution = solution.with_options(BlockM=2 * solution.tile_m, BlockN=3 * solution.tile_n, BlockK=48)
        kernel = assemble(problem, solution, target, map(compiled, HOST.source.generate(problem, solution, target)))
        k = data.draw(st.one_of(EXTENTS, st.sampled_from((0, 1031))))
        packed = Size(data.draw(EXTENTS), data.draw(EXTENTS), random.choice((1, 1, 3)), k).full(problem)
        size = Size(*packed[:4], *(ld + random.choice((0, 0, 5)) for ld in packed[4:]))
        beta = random.choice((0, 0, 1, -0.5))
        activation = random.choice((Activation.NONE, random.choice(list(Activation)[:9])))
        case = Case(size, bool(beta), activation, random.choice((None, dtype)), random.random() < 0.5)
        device.info = replace(device.info, compute_units=random.choice((1, 2, 3, 8)))
        choices = {"alpha": random.choice((1, 1, -1.5, 0)), "beta": beta, "offset": random.choice((0, 1))}
        choices |= {"in_place": bool(beta) and random.random() < 0.5, "broadcast": random.choice(("", "", "a", "b"))}
        assert check(device, kernel, case, repeatable=True, **choices) is None, (solution.name, case, choices)

    agrees()
