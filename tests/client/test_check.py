from contextlib import closing
from dataclasses import replace

import pytest
from support.numpy_kernel import NumpyDevice, NumpyLauncher, gemm, numpy_kernel

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.measure import check as checking
from gemmsmith.measure.copies import Copies, TooLarge

EVERYTHING = {"bias": 3, "bias_types": (T.F32, T.BF16), "activation": True, "scale_ab": "Vector", "scale_cd": True}
EVERYTHING |= {"alpha_vector": 3, "aux": T.F16, "amax": True}
PROBLEMS = {
    "f32": ProblemType.of(T.F32),
    "f64": ProblemType.of(T.F64, trans_a=True, trans_b=True),
    "bf16": ProblemType.of(T.BF16, trans_a=True),
    "f16": ProblemType.of(T.F16, trans_b=True),
    "xf32": ProblemType.of(T.XF32),
    "c32": ProblemType.of(T.C32, trans_a=True, conj_a=True),
    "c64": ProblemType.of(T.C64, conj_b=True),
    "i8 to i32": ProblemType.of(T.I8),
    "i8 to i8": ProblemType.of(T.I8, T.I8),
    "i8 to i8, f32 scalars": replace(ProblemType.of(T.I8, T.I8), compute=T.F32),
    "f8 to f8": ProblemType.of(T.F8, T.F8, scale_ab="Scalar"),
    "bf8 to bf8, fnuz": ProblemType.of(T.BF8_FNUZ, T.BF8_FNUZ),
    "f16 multiplied as f8": replace(ProblemType.of(T.F8, T.F16), a=T.F16),
    "every epilogue": ProblemType.of(T.F8, **EVERYTHING),
}


@pytest.fixture
def verdict(monkeypatch):
    def run(problem, case, fault="", **options):
        monkeypatch.setattr(checking, "launcher", lambda family: NumpyLauncher(fault))
        device = NumpyDevice()
        found = checking.check(device, numpy_kernel(problem), case, **options)
        assert not device.blocks
        return found

    return run


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_right_kernel_passes_every_edge_case(monkeypatch, name):
    monkeypatch.setattr(checking, "launcher", lambda family: NumpyLauncher())
    assert checking.check_edges(NumpyDevice(), numpy_kernel(PROBLEMS[name])) is None


@pytest.mark.parametrize("activation", Activation)
@pytest.mark.parametrize("dtype", [T.BF16, T.F32, T.F64])
def test_each_activation_passes_and_a_missing_bias_shows_through_it(verdict, dtype, activation):
    problem = ProblemType.of(dtype, bias=1, bias_types=(dtype,), activation=True, more_activations=True)
    case = Case(Size(33, 17, 2, 300), True, activation, dtype)
    assert verdict(problem, case) is None
    assert "is allowed" in verdict(problem, case, "forgets the bias")


@pytest.mark.parametrize(
    "options",
    [{"offset": 1}, {"in_place": True}, {"broadcast": "ac"}, {"bare": True}, {"repeatable": True}, {"alpha": 0}],
)
def test_options(verdict, options):
    case = Case(Size(19, 7, 3, 40, ldd=23), True, Activation.RELU, T.BF16, along_n=True)
    assert verdict(PROBLEMS["every epilogue"], case, **options) is None


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("k", [64, 20_000])
def test_a_dropped_k_step_is_caught(verdict, name, k):
    case = Case(Size(8, 8, 1, k))
    assert verdict(PROBLEMS[name], case) is None
    assert "is allowed" in verdict(PROBLEMS[name], case, "drops a K step")


@pytest.mark.parametrize("name", ["bf16", "f32", "f8 to f8"])
def test_16_of_500000_products_are_missed_by_neither_check(verdict, name):
    problem, case = PROBLEMS[name], Case(Size(6, 6, 1, 500_000))
    assert "is allowed" in verdict(problem, case, "drops a K step")
    with closing(Copies(NumpyDevice(), problem, case)) as operands:
        gemm(problem, operands.calls[0], "")
        assert operands.mismatch() is None
        gemm(problem, operands.calls[0], "drops a K step")
        assert "is allowed" in operands.mismatch()


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_dropped_edge_row_is_caught_and_placed(verdict, name):
    assert "in rows 32, columns 0-8, batches 0-1" in verdict(
        PROBLEMS[name], Case(Size(33, 9, 2, 8)), "drops the last row"
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("multiplies in half precision", "is allowed"),
        ("reads C when beta is 0", "is nan"),
        ("writes the padding", "in the padding of D, at row 5, column 0"),
        ("writes before D", "1 bytes before D"),
        ("writes past the workspace", "past the end of workspace"),
        ("writes A", "in the input A"),
        ("leaves a counter", "1 counters were not left at zero"),
        ("varies", "other bits in D"),
    ],
)
def test_other_faults_are_named(verdict, fault, message):
    assert message in verdict(PROBLEMS["f32"], Case(Size(5, 4, 1, 256, ldd=8)), fault, repeatable=True)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_sampled_check_knows_tiled_operands_without_a_download(name):
    problem = PROBLEMS[name]
    case = Case(Size(300, 200, 3, 330, 305, 301, 333, 337), True, Activation.GELU, T.F32)
    device = NumpyDevice()
    with closing(Copies(device, problem, case)) as operands:
        for fault in ("", "drops the last row"):
            operands.poison()
            gemm(problem, operands.calls[0], fault)
            assert "rows 299," in operands.mismatch() if fault else operands.mismatch() is None
    assert not device.blocks


def test_copies_fill_the_cache_twice_and_what_cannot_fit_is_refused():
    device = NumpyDevice()
    with closing(Copies(device, PROBLEMS["f32"], Case(Size(32, 32, 1, 32)))) as operands:
        assert len({call.a for call in operands.calls}) * 3 * 4096 >= 2 * device.info.cache_bytes
    with pytest.raises(TooLarge, match="MiB"):
        Copies(device, PROBLEMS["f32"], Case(Size(1 << 16, 1 << 16, 1, 8)))
