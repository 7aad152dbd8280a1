"""Grouped GEMMs, expert layers and quantised weights on tensors and real kernels: calls, the compiler, and races."""

# ruff: noqa: E402
import random
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch", "2.9")

from support.folders import loaded

from gemmsmith.cli.compare import _lines
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.weights import FORMATS
from gemmsmith.ops.weights import dequantised
from gemmsmith.peers import compare, host
from gemmsmith.peers.tensors.moe import Moe, expert_by_expert
from gemmsmith.peers.tensors.weights import Source
from gemmsmith.torch.reference import activate

SHAPES = """name,op,m,n,k,experts,top_k,weights,bias,activation,residual
moe,moe,128,1..40,128,4,2,,,,
fp8 moe,moe,128,1..40,128,4,2,fp8_block,,,
grouped,grouped,48,1..40,128,4,,,,,
fp8_block,linear,160,1..40,256,,,fp8_block,,swiglu,
int4,linear,160,1..40,256,,,int4,1,swiglu,1
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, kernel_cache):
    return loaded(tmp_path_factory.mktemp("experts"), SHAPES, kernel_cache)


@pytest.fixture
def lib(built):
    return built[0]


@pytest.fixture
def source():
    return Source(torch.device("cpu"), torch.bfloat16)


def assert_near(found, expected):
    assert (found.dtype, found.shape) == (torch.bfloat16, expected.shape)
    assert (found.double() - expected).norm() < 0.006 * expected.norm()


def routed(source, tokens):
    """Some ids are out of range."""
    ids = torch.randint(-1, 5, (tokens, 2), generator=torch.Generator().manual_seed(tokens))
    return source.normal(tokens, 128), ids, source.normal(tokens, 2).float().softmax(-1)


@pytest.mark.parametrize("weights", FORMATS)
def test_each_format_is_packed_from_tensors(lib, source, weights):
    weight = source.weight((160, 256), weights)
    as_loaded = [torch.nn.Parameter(each, each.is_floating_point()) for each in weight[:2]]
    for packed in (weight.packed(lib), lib.pack(*as_loaded, weights=weights)):
        scales = packed.scales.detach().repeat_interleave(FORMATS[weights].block_rows, 0)[:160]
        stored = torch.from_numpy(dequantised(weights, packed.codes.numpy(), scales.numpy()))
        torch.testing.assert_close(stored.float(), weight.values(torch.float32))
    with pytest.raises(InputError, match="scales has the shape"):
        lib.pack(weight.codes, weight.scales[1:], weights=weights)


def test_a_quantised_linear_layer_with_its_epilogue_and_with_a_quantised_x(lib, source):
    (codes, scales), bias, residual = source.quantised(6, 256), source.normal(160), source.normal(2, 3, 80)
    x = (codes.float() * scales.repeat_interleave(128, 1)).bfloat16().view(2, 3, 256)
    int4, fp8 = (source.weight((160, 256), weights) for weights in ("int4", "fp8_block"))
    expected = activate(x.double() @ int4.values(torch.float64).T + bias, "swiglu") + residual
    assert_near(lib.linear(x, int4.packed(lib), bias, "swiglu", residual), expected)
    expected = activate(x.double() @ fp8.values(torch.float64).T, "swiglu")
    assert_near(lib.linear(x, fp8.packed(lib), None, "swiglu"), expected)
    assert_near(lib.linear(codes.view(x.shape), fp8.packed(lib), None, "swiglu", x_scales=scales), expected)


def test_one_compiled_graph_serves_every_count_and_routing(lib, source):
    plain, small = (
        [source.weight(shape, kind) for shape in ((4, 256, 128), (4, 128, 128))] for kind in ("", "fp8_block")
    )
    w, fp8 = source.weight((4, 48, 128)), source.weight((160, 256), "fp8_block")
    packed, graphs = [each.packed(lib) for each in (*small, w, fp8)], []

    def layers(x, ids, shares, ends, codes, scales, out):
        return (
            lib.moe(x, plain[0].codes, plain[1].codes, ids, shares),
            lib.moe(x, *packed[:2], ids, shares, "geglu"),
            lib.grouped_matmul(x, packed[2], ends, out),
            lib.linear(codes, packed[3], None, "swiglu", x_scales=scales),
        )

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(layers, fullgraph=True, dynamic=True, backend=backend)
    for tokens in (7, 19):
        (x, ids, shares), (codes, scales) = routed(source, tokens), source.quantised(tokens, 256)
        ends, out = torch.tensor([2, 2, 3, tokens - 1]).int(), torch.ones(tokens, 48).bfloat16()
        found = compiled(x, ids, shares, ends, codes, scales, out)
        for result, weights, gate in zip(found, (plain, small), ("swiglu", "geglu"), strict=False):
            assert_near(result, expert_by_expert(x.double(), weights, ids, shares, lambda y, g=gate: activate(y, g)))
        assert_near(out[:-1], torch._grouped_mm(x.float(), w.codes.float().mT, ends)[:-1])
        assert out[-1].eq(1).all()
        assert torch.equal(found[3], lib.linear(codes, packed[3], None, "swiglu", x_scales=scales))
    assert len(graphs) == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_backward_pass_is_refused_and_the_forward_one_is_right(lib, source, compiled):
    x, ids, shares = routed(source, 5)
    gate_up, down, w = source.normal(4, 256, 128), source.normal(4, 128, 128), source.normal(4, 48, 128)
    ends, int4 = torch.tensor([1, 1, 4, 5]).int(), source.weight((160, 256), "int4").packed(lib)
    calls = {
        "moe": (lambda shares: lib.moe(x, gate_up, down, ids, shares), shares),
        "grouped_matmul": (lambda w: lib.grouped_matmul(x, w.mT, ends), w),
        "quantised weight": (lambda x: lib.linear(x, int4, None, "swiglu"), source.normal(5, 256)),
    }
    for name, (call, leaf) in calls.items():
        run = torch.compile(call, fullgraph=True, backend="aot_eager") if compiled else call
        result = run(leaf.clone().requires_grad_())
        assert torch.equal(result, call(leaf))
        with pytest.raises(UnsupportedError, match=f"{name} has no gradient"):
            result.sum().backward()


@pytest.fixture
def raced(built, monkeypatch):
    monkeypatch.setattr(host, "ROUNDS", 3)
    monkeypatch.setattr(host, "TURN_SECONDS", 1e-4)
    monkeypatch.setattr(host, "LONGEST_WAIT", 0)
    lib, shapes = built

    def race(*names, **options):
        drawn = [one for name in names for one in compare.drawn(shapes[name], 2, random.Random(0))]
        rows = compare.race(lib, [replace(one, source="numpy") for one in drawn], warm=True, **options)
        return compare.summary(lib, list(rows)) | {"seed": 0}

    return race


def test_each_operation_races_the_peer_that_its_row_names(built, raced):
    result = raced(*built[1])
    assert [row["note"] for row in result["shapes"] if not row["ratio"]] == []
    assert {row["name"]: row["peer_runs"] for row in result["shapes"]} == {
        "moe": "sort, two torch._grouped_mm, gather",
        "fp8 moe": "sort, two torch._grouped_mm, gather, on bf16 weights",
        "grouped": "torch._grouped_mm",
        **dict.fromkeys(("fp8_block", "int4"), "linear, on bf16 weights"),
    }
    assert result["peer"].endswith("; torch._grouped_mm; linear, on bf16 weights)")
    assert "Geomean over 10 of 10 shapes" in "\n".join(_lines(result))


def test_a_wrong_side_and_a_peer_with_no_such_layer_give_no_ratio(raced, monkeypatch):
    assert {(row["ratio"], row["note"][-21:]) for row in raced("moe", peer="numpy")["shapes"]} == {
        (None, "against PyTorch alone")
    }
    ours = Moe.ours
    monkeypatch.setattr(Moe, "ours", lambda self, turn: lambda: ours(self, turn)() * 1.05)
    for row in raced("moe")["shapes"]:
        assert (row["ours_us"], row["peer_us"] > 0) == (None, True)
        assert "ours was not timed, since a row is wrong" in row["note"]
