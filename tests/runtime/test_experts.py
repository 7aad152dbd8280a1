"""`grouped_matmul` and `moe` on numpy arrays, with the host's kernels."""

import numpy as np
import pytest
from support.host_calls import library_of, native
from support.linear import grouped, moe
from support.quantised import BF16, assert_near, geglu, quantised, swiglu

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.devices.host import best_isa

EXPERTS, HIDDEN, INNER = 5, 128, 64


@pytest.fixture(scope="module")
def lib(tmp_path_factory, kernel_cache):
    problems = grouped(T.F32), moe(T.F32), moe(T.BF16, weights="int4", group_size=32)
    return library_of(tmp_path_factory.mktemp("experts"), native(kernel_cache, best_isa()), best_isa(), *problems)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def layer(random):
    """The arguments of `moe`."""
    shapes = {"x": (9, HIDDEN), "gate_up": (EXPERTS, 2 * INNER, HIDDEN), "down": (EXPERTS, HIDDEN, INNER)}
    arrays = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    return arrays | {"expert_ids": random.integers(0, EXPERTS, (9, 2)), "expert_weights": random.random((9, 2), "f")}


@pytest.fixture
def groups(random):
    """The arguments of `grouped_matmul`."""
    x, w = random.normal(size=(40, 70)).astype("f"), random.normal(size=(EXPERTS, 37, 70)).astype("f")
    return {"x": x, "w": w.mT, "offsets": np.array([3, 3, 30, 31, 40], np.int32)}


def token_by_token(x, gate_up, down, expert_ids, expert_weights, gate=swiglu):
    result = np.zeros(x.shape)
    for place in np.ndindex(expert_ids.shape):
        if 0 <= (expert := expert_ids[place]) < len(down):
            inner = gate(gate_up[expert] @ x[place[:-1]].astype("d"))
            result[place[:-1]] += float(expert_weights[place]) * (down[expert] @ inner)
    return result


def row_by_row(x, w, offsets):
    return np.einsum("rk,rkm->rm", x.astype("d"), w[np.repeat(range(len(w)), np.diff(offsets, prepend=0))])


def test_groups_are_multiplied_however_their_weights_and_offsets_come(lib, groups):
    x, w, offsets = groups.values()
    for weight in (w, lib.pack(w.mT), np.ascontiguousarray(w)):
        assert_near(lib.grouped_matmul(x, weight, offsets), row_by_row(x, w, offsets))
    for ends in ([0, 0, 0, 0, 40], [40, 40, 40, 40, 40], [1, 2, 3, 4, 40]):
        assert_near(lib.grouped_matmul(x, w, np.array(ends)), row_by_row(x, w, ends))
    assert lib.grouped_matmul(x[:0], w, 0 * offsets).shape == (0, 37)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ([3, 3, 10, 11, 20], [3, 3, 10, 11, 20]),
        ([-7, 9, 4, 2**31 - 1, 12], [0, 9, 9, 40, 40]),
        ([-1, -(2**31), 0, 0, 0], [0, 0, 0, 0, 0]),
    ],
    ids=["short", "disordered", "negative"],
)
def test_no_offsets_reach_beyond_their_rows(lib, groups, given, meant):
    x, w, room = groups["x"], groups["w"], np.full((50, 37), 7, "f")
    lib.grouped_matmul(x, w, np.array(given, np.int32), out=room[5:45])
    assert_near(room[5 : 5 + meant[-1]], row_by_row(x[: meant[-1]], w, meant))
    assert (room[:5] == 7).all() and (room[5 + meant[-1] :] == 7).all()


@pytest.mark.parametrize(("activation", "gate"), [("swiglu", swiglu), ("geglu", geglu)])
def test_a_layer_follows_each_calls_routing_and_repeats_its_bits(lib, layer, random, activation, gate):
    packed = {name: lib.pack(layer[name]) for name in ("gate_up", "down")}
    for ids in (layer["expert_ids"], random.integers(0, EXPERTS, (9, 2)), np.full((9, 2), 4, np.int32)):
        layer["expert_ids"] = ids
        found = lib.moe(**layer, activation=activation)
        assert_near(found, token_by_token(**layer, gate=gate))
        assert np.array_equal(found, lib.moe(**layer | packed, activation=activation))


@pytest.mark.parametrize("dtype", [np.float64, np.float16, BF16])
def test_tokens_may_have_several_axes_any_top_k_and_weights_of_any_float(lib, layer, random, dtype):
    layer["x"] = random.normal(size=(3, 50, HIDDEN + 3)).astype("f")[..., :HIDDEN]
    layer |= {"expert_ids": random.integers(0, EXPERTS, (3, 50, 6))[..., ::2]}
    layer |= {"expert_weights": random.random((3, 50, 3)).astype(dtype)}
    assert_near(lib.moe(**layer), token_by_token(**layer))


def test_an_id_outside_the_range_adds_nothing_whatever_its_weight(lib, layer):
    layer["expert_ids"][:3] = [[-1, EXPERTS], [2, 2**32], [-(2**63), 0]]
    layer["expert_weights"][0] = np.nan
    found = lib.moe(**layer)
    assert_near(found, token_by_token(**layer))
    assert not found[0].any()
    assert not lib.moe(**layer | {"expert_ids": np.full((9, 2), -1)}).any()


def test_a_layer_of_no_tokens_is_empty(lib, layer):
    empty = {name: layer[name][:0] for name in ("x", "expert_ids", "expert_weights")}
    assert lib.moe(**layer | empty).shape == (0, HIDDEN)


@pytest.mark.parametrize("tokens", [1, 70])
def test_quantised_experts(lib, layer, random, tokens):
    drawn = {name: quantised(random, "int4", layer[name].shape, 32) for name in ("gate_up", "down")}
    rest = {"x": random.normal(0, 0.1, (tokens, HIDDEN)).astype(BF16), "expert_weights": random.random((tokens, 2))}
    rest["expert_ids"] = random.integers(0, EXPERTS, (tokens, 2))
    found = lib.moe(**rest, **{name: lib.pack(**parts) for name, (parts, _) in drawn.items()})
    assert_near(found, token_by_token(**rest, **{name: exact for name, (_, exact) in drawn.items()}), 3)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("x", lambda x: x[:, 1:], r"x has the shape \(9, 127\)"),
        ("x", lambda x: x.astype(BF16), "x holds bf16, and gate_up f32"),
        ("gate_up", lambda w: w[:, 1:], r"gate_up \(5, 127, 128\)"),
        ("gate_up", lambda w: w[0], "three axes"),
        ("down", lambda w: w.mT, r"down \(5, 64, 128\)"),
        ("down", lambda w: w[1:], r"down \(4, 128, 64\)"),
        ("expert_ids", lambda ids: ids[1:], r"expert_ids has the shape \(8, 2\)"),
        ("expert_ids", lambda ids: ids.astype("f"), "expert_ids holds f32"),
        ("expert_ids", lambda ids: ids.tolist(), "expert_ids"),
        ("expert_weights", lambda shares: shares[:, :1], r"expert_weights \(9, 1\)"),
        ("expert_weights", lambda shares: shares.astype(np.int32), "expert_weights i32"),
        ("activation", lambda _: "relu", "has no gate"),
        ("out", lambda _: np.empty((9, 5), "f"), r"out is f32 \(9, 5\)"),
    ],
)
def test_a_wrong_argument_of_a_layer_is_named(lib, layer, name, change, message):
    with pytest.raises(InputError, match=message):
        lib.moe(**layer | {name: change(layer.get(name))})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("x", lambda x: x[:, 1:], "w has 70 inputs"),
        ("x", lambda x: x[None], r"x has the shape \(1, 40, 70\)"),
        ("w", lambda w: w[0], "three axes"),
        ("offsets", lambda ends: ends[1:], "Pass 5 integers"),
        ("offsets", lambda ends: ends.astype("f"), "offsets is f32"),
        ("out", lambda _: np.empty((40, 38), "f"), r"out is f32 \(40, 38\)"),
    ],
)
def test_a_wrong_argument_of_a_grouped_product_is_named(lib, groups, name, change, message):
    with pytest.raises(InputError, match=message):
        lib.grouped_matmul(**groups | {name: change(groups.get(name))})


def test_what_the_library_lacks_is_named_with_the_row_to_tune(lib, layer, groups, random):
    halves = {name: layer[name].astype(np.float16) for name in ("x", "gate_up", "down")}
    with pytest.raises(UnsupportedError, match="op=moe m=64 n=9 k=128 experts=5 top_k=2 dtype=f16"):
        lib.moe(**layer | halves)
    w = lib.pack(**quantised(random, "int8", (EXPERTS, 37, 70))[0])
    with pytest.raises(UnsupportedError, match="op=grouped m=37 n=40 k=70 experts=5 dtype=bf16 weights=int8"):
        lib.grouped_matmul(groups["x"].astype(BF16), w, groups["offsets"])
    with pytest.raises(InputError, match="gate_up and down differ in their format"):
        lib.moe(**layer | {"down": w})
