"""Grouped GEMMs, expert layers and quantised weights in the Triton family: the gfx code objects, executed."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.emulation import emulator
from support.hip_double import build_double
from support.linear import grouped, moe
from support.quantised import BF16, E4M3, assert_near, swiglu
from support.quantised import quantised as drawn
from support.triton_cases import LAYERS, NARROW, layer_faults, quantised

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Case, Size
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.families.triton import launch
from gemmsmith.families.triton.ordering import exchanging
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.measure.check import check, check_edges, edge_cases
from gemmsmith.measure.memory import Arena, Guarded
from gemmsmith.ops import operation

TRITON = family("triton")


@pytest.fixture(scope="module")
def kernel_of(kernel_cache):
    def kernel(problem, chosen, arch="gfx942"):
        target = Target(architecture(arch))
        assert not TRITON.unsupported(problem, target)
        assert not TRITON.reject(problem, chosen, target)
        return build(problem, chosen, target, kernel_cache)

    return kernel


def run(device, kernel, call):
    for one in TRITON.launch.launches(kernel, call, device):
        device.launch(one)


@pytest.mark.parametrize(
    ("arch", "name"),
    [*(("gfx942", name) for name in LAYERS), ("gfx950", "fp8_block")],
)
def test_every_kind_of_layer(kernel_of, arch, name):
    assert not layer_faults(emulator(arch), kernel_of(*LAYERS[name], arch), (37,))


def test_more_pairs_than_are_sorted_at_a_time(kernel_of):
    problem, chosen = LAYERS["moe"]
    assert check(emulator(), kernel_of(problem, chosen), Case(Size(8, 2100, 1, 8))) is None


@pytest.mark.parametrize("problem", [moe(), quantised("fp8_block")], ids=["moe", "fp8_block"])
def test_the_fallback_takes_odd_addresses(kernel_of, problem):
    kernel = kernel_of(problem, TRITON.space.fallback(problem, Target(architecture("gfx942"))))
    for n in (3, 4, 5):
        size = Size(13, n, 1, 128 if problem.weights else 21)
        assert check(emulator(), kernel, Case(size._replace(ldb=size.k + 1)), offset=1) is None


def test_the_edges_of_a_block_scaled_layer_try_x_in_every_form(kernel_of, monkeypatch):
    problem, chosen = LAYERS["fp8_block"]
    calls = [operation("linear").trial_call(problem, case, False) for case in edge_cases(problem, chosen)]
    assert {tuple(min(step, 2) for step in call.b_scale_steps) for call in calls} >= {(0, 0), (1, 2), (2, 1)}
    monkeypatch.setattr(launch, "architecture", lambda name: replace(architecture(name), fnuz=False))
    assert "nan" in check_edges(emulator(), kernel_of(problem, chosen))  # the negative zeros of a given x stay


@pytest.mark.parametrize(
    ("offsets", "owners"),
    [
        ((0, 0, 20, 20, 20), [2] * 20),
        ((3, 3, 3, 3, 9), [0] * 3 + [4] * 6 + [None] * 11),
        ((-7, 2, 2**31 - 1, 2**31 - 1, 2**31 - 1), [1] * 2 + [2] * 18),
    ],
    ids=["all in one", "rows after the last", "outside the rows"],
)
def test_any_offsets_touch_only_the_rows_that_there_are(kernel_of, offsets, owners):
    problem, device = grouped(), emulator()
    with closing(Arena(device)) as arena:
        w = np.arange(1, 6)[:, None, None] * np.eye(8)
        x, d = arena.put(np.ones((20, 8), T.BF16.numpy)), Guarded(arena, T.BF16, (1, 8, 20)).write(np.zeros(1))
        addresses = {"a": arena.put(w.astype(T.BF16.numpy)), "b": x, "d": d.address}
        call = Call.of(problem, Size(8, 20, 1, 8)).at(addresses | {"offsets": arena.put(np.array(offsets, np.int32))})
        run(device, kernel_of(problem, NARROW), call)
        image = d.read()
        assert d.trespass("D", image, True) is None
        assert d.elements(image)[0].T.tolist() == [[0 if one is None else one + 1] * 8 for one in owners]


@pytest.mark.parametrize("dtype", [T.BF16, T.F16], ids=str)
def test_every_e4m3_code_is_unpacked_exactly(kernel_of, dtype):
    """Drawn weights have no subnormal codes."""
    problem, device = grouped(dtype, weights="fp8_block", experts=1), emulator()
    codes = np.array([code for code in range(256) if code & 127 != 127] + [0, 0], np.uint8).reshape(2, 128)
    codes = np.tile(codes, (4, 1))
    with closing(Arena(device)) as arena:
        arrays = {"a": codes, "a_scales": np.full(1, 0.5, np.float32), "b": np.eye(128, dtype=dtype.numpy)}
        arrays |= {"offsets": np.array([128], np.int32), "d": np.zeros((128, 8), dtype.numpy)}
        call = Call.of(problem, Size(8, 128, 1, 128)).at({name: arena.put(each) for name, each in arrays.items()})
        run(device, kernel_of(problem, NARROW), call)
        found = device.download(call.d, arrays["d"].nbytes).view(dtype.numpy).reshape(128, 8)
    assert found.T.astype(float).tolist() == (codes.view(T.F8.numpy).astype(float) / 2).tolist()


@pytest.fixture
def library(kernel_of, tmp_path, monkeypatch):
    """One kernel, loaded through the double of the HIP runtime."""
    emulator()
    for name, value in build_double(tmp_path).items():
        monkeypatch.setenv(name, value)

    def load(name):
        kernel = kernel_of(*LAYERS[name])
        write_library(tmp_path / "library", [Table("logic.yaml", "gfx942", kernel.problem, (kernel,), ({},), ())])
        return gemmsmith.load(tmp_path)

    return load


@pytest.mark.parametrize("name", ["int4, sums scaled", "mxfp4", "fp8_block"])
def test_a_users_quantised_weight_of_arbitrary_scales(library, name):
    lib, random, weights = library(name), np.random.default_rng(0), LAYERS[name][0].weights
    (arguments, exact), x = drawn(random, weights, (136, 256)), random.normal(size=(5, 256)).astype(BF16)
    if weights == "fp8_block":
        x, x_scales = x.astype(E4M3), random.uniform(0.5, 2, (5, 2)).astype("f")
        found = lib.linear(x, lib.pack(**arguments), x_scales=x_scales)
        assert_near(found, x.astype("d") * x_scales.repeat(128, 1) @ exact.T)
    else:
        assert_near(lib.linear(x, lib.pack(**arguments)), x.astype("d") @ exact.T)


def test_a_users_layer_of_quantised_experts(library):
    lib, random = library("moe in int4"), np.random.default_rng(0)
    (gate_up, first), (down, second) = (drawn(random, "int4", (4, *shape), 64) for shape in ((128, 128), (128, 64)))
    x, ids, shares = (random.normal(0, 0.1, (3, 128))).astype(BF16), [[3, 0], [3, 4], [-1, 1]], random.random((3, 2))
    expected = np.zeros(x.shape)
    for token, slot in ((0, 0), (0, 1), (1, 0), (2, 1)):
        expert = ids[token][slot]
        expected[token] += shares[token, slot] * second[expert] @ swiglu(first[expert] @ x[token].astype("d"))
    assert_near(lib.moe(x, lib.pack(**gate_up), lib.pack(**down), np.array(ids), shares), expected, 3)


def test_both_gemms_of_a_layer_are_known_to_exchange_sums(kernel_of):
    assert [code.role for code in exchanging(kernel_of(*LAYERS["moe, split"]))] == ["gemm", "down"]
    assert not exchanging(kernel_of(*LAYERS["moe"]))
