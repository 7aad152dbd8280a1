"""The C dispatcher on sm_90: tensor maps, clusters, dependent launch and repacking, in both families."""

from contextlib import closing

import pytest
from support.dispatch import Dispatcher

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices import detect_arch, open_device
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build

pytestmark = pytest.mark.skipif(detect_arch() != "sm_90", reason="needs an sm_90 GPU")

FUSED = ProblemType.of(DataType.BF16, trans_a=True, bias=1, bias_types=(DataType.BF16,), activation=True)
WINNERS = {
    Size(1024, 768, 1, 512): Solution("cuda", 128, 128, 128, 8, stages=3).with_options(ClusterN=2, DependentLaunch=1),
    Size(331, 97, 2, 1001): Solution("cuda", 80, 64, 128, 4, stages=3, split_k=3).with_options(DependentLaunch=2),
    Size(512, 24, 1, 4096): Solution("cuda", 128, 24, 128, 8, stages=3, stream_k=1).with_options(SwapOperands=1),
    Size(512, 256, 3, 256): Solution("triton", 128, 128, 64, 4, stages=3).with_options(TMA=1),
    Size(256, 64, 1, 2048): Solution("triton", 64, 64, 64, 4, stages=3, split_k=4),
}


@pytest.mark.parametrize("problem", [FUSED, ProblemType.of(DataType.F8, trans_a=True, scale_ab="Vector")])
def test_tuned_sizes_give_the_bits_of_the_python_path(tmp_path, kernel_cache, problem):
    target = Target(architecture("sm_90"))
    kernels = {size: build(problem, solution, target, kernel_cache) for size, solution in WINNERS.items()}
    with closing(Dispatcher(tmp_path, open_device("sm_90"), kernels)) as c:
        for size in WINNERS:
            c.assert_equals_python(size)
            c.assert_equals_python(size, 0.5, 3, Activation.GELU if problem.activation else Activation.NONE)
