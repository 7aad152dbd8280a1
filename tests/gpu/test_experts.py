"""Expert layers, grouped GEMMs and quantised weights on a GPU, through a library's functions.

With PYTORCH_NO_CUDA_MEMORY_CACHING=1 each tensor is an allocation of its own, whose bounds compute-sanitizer knows.
No graph can be captured then, so choose the tests with `-k random_routings`.
"""

# ruff: noqa: E402
import random
from functools import partial

import numpy as np
import pytest

from gemmsmith.devices import detect_arch

ARCH = detect_arch()
if ARCH == "host":
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch", "2.9")

from support.folders import loaded

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import CompileError
from gemmsmith.families import family_names
from gemmsmith.ops import routing
from gemmsmith.peers import compare
from gemmsmith.peers.tensors.grouped import Grouped
from gemmsmith.peers.tensors.layer import Turn
from gemmsmith.peers.tensors.moe import Moe
from gemmsmith.peers.tensors.watches import waits

PLACE, EXPERTS, TOP_K = torch.device("cuda", 0), 24, 4
HEADER = "name,op,m,n,k,experts,top_k,weights\n"
ROWS = {
    **{
        weights or "bf16": f"{weights or 'bf16'},moe,256,1..2048,384,{EXPERTS},{TOP_K},{weights}"
        for weights in ("", "fp8_block", "int4", "mxfp4")
    },
    "grouped": f"grouped,grouped,200,1..2048,264,{EXPERTS},,",
    "linear": "linear,linear,320,1..2048,512,,,fp8_block",
}
# The fallback, and kernels that are drawn from the family's space with these seeds.
KERNELS = [*((name, None) for name in ROWS if name != "linear"), *(("bf16", seed) for seed in range(4))]
KERNELS += [(name, 0) for name in ("fp8_block", "int4", "grouped")]
FAMILIES = family_names(architecture(ARCH))


@pytest.fixture(scope="module", params=[(*one, name) for one in KERNELS for name in FAMILIES], ids=str)
def layer(request, tmp_path_factory, kernel_cache):
    name, seed, family = request.param
    try:
        lib, shapes = loaded(tmp_path_factory.mktemp(name), HEADER + ROWS[name], kernel_cache, ARCH, seed, family)
    except CompileError as error:
        if seed is None:
            raise
        pytest.skip(f"the drawn kernel does not fit this GPU: {error}")
    return (Grouped if name == "grouped" else Moe)(lib, shapes[name], warm=True)


def routings(tokens, draw):
    """By name, as ids."""
    shape = tokens, TOP_K
    ordinary = routing.choices(draw, tokens, EXPERTS, TOP_K, routing.SKEWED)
    outside = draw.choice((-1, EXPERTS, 1 << 30, -(1 << 31)), shape)
    return {
        "skewed": ordinary,
        "even": routing.choices(draw, tokens, EXPERTS, TOP_K, routing.EVEN),
        "most experts empty": draw.choice(draw.integers(0, EXPERTS, 3), shape),
        "all on the first": np.zeros(shape, int),
        "all on the last": np.full(shape, EXPERTS - 1),
        "some out of range": np.where(draw.random(shape) < 0.3, outside, ordinary),
        "all out of range": outside,
    }


def turn_of(layer, ids, kind=torch.int64):
    """A grouped GEMM gets a row for each token, in the group of its first expert."""
    x = layer.source.normal(len(ids), layer.case.size.k).clone()
    if isinstance(layer, Moe):
        return Turn(0, x, (torch.tensor(ids, dtype=kind, device=PLACE), layer.source.normal(*ids.shape).softmax(-1)))
    ends = np.bincount(ids[(ids[:, 0] >= 0) & (ids[:, 0] < EXPERTS), 0], minlength=EXPERTS).cumsum()
    return Turn(0, x, (torch.tensor(ends, dtype=torch.int32, device=PLACE),))


def written(layer, turn):
    return len(turn.x) if isinstance(layer, Moe) else int(turn.more[0][-1])


def assert_right(layer, turn, found, name):
    """A token with no expert in range must be all zeros."""
    if count := written(layer, turn):
        expected = layer.expected(turn, torch.arange(count, device=PLACE))
        assert ((found[:count] - expected).norm(dim=1) <= 0.012 * expected.norm(dim=1)).all(), (name, len(turn.x))


def test_random_routings_are_right_and_give_the_same_bits_again(layer):
    draw = np.random.default_rng(0)
    for tokens, kind in zip((1, 3, 37, 130, 1100), (torch.int64, torch.int32) * 3, strict=False):
        for name, ids in routings(tokens, draw).items():
            call = layer.ours(turn := turn_of(layer, ids, kind))
            first, count = call(), written(layer, turn)
            assert_right(layer, turn, first, name)
            assert all(torch.equal(call()[:count], first[:count]) for _ in range(2)), (name, tokens)


@pytest.mark.parametrize("tokens", [2, 300])
def test_a_graph_replays_rightly_under_other_routings(layer, tokens):
    turns = {name: turn_of(layer, ids) for name, ids in routings(tokens, np.random.default_rng(1)).items()}
    held, graph = turn_of(layer, np.zeros((tokens, TOP_K), int)), torch.cuda.CUDAGraph()
    call = layer.ours(held)
    assert not waits(call, PLACE)
    with torch.cuda.graph(graph):
        results = [call(), call()]
    for name, turn in turns.items():
        for target, values in zip((held.x, *held.more), (turn.x, *turn.more), strict=True):
            target.copy_(values)
        graph.replay()
        count = written(layer, turn)
        assert_right(layer, turn, results[0], name)
        assert torch.equal(results[1][:count], layer.ours(turn)()[:count]), name


def test_a_call_that_reads_a_value_is_seen_to_wait():
    x = torch.ones(4, device=PLACE)
    assert (waits(lambda: x.sum().item(), PLACE), waits(x.sum, PLACE)) == (True, False)


def test_compare_races_each_operation(tmp_path, kernel_cache):
    rows = "\n".join(ROWS[name] for name in ("bf16", "grouped", "linear"))
    lib, shapes = loaded(tmp_path, HEADER + rows, kernel_cache, ARCH)
    for row in compare.race(
        lib, [one for shape in shapes.values() for one in compare.drawn(shape, 2, random.Random(0))]
    ):
        print(row)
        assert all(1 < row[key] < 1e5 for key in ("ours_us", "serial_us", "peer_us")), row["note"]
        assert ("_grouped_mm" in row["peer_runs"]) == (row["name"] != "linear")


def test_an_optimized_mixture_in_a_graph_and_on_the_real_clock(tmp_path, kernel_cache, monkeypatch):
    pytest.importorskip("transformers", "5")
    from support.models import TOKENS, optimize, tiny

    import gemmsmith

    sizes = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 48, "num_hidden_layers": 1}
    model = tiny("qwen3_moe", **sizes).to(PLACE, torch.bfloat16).requires_grad_(False)
    with monkeypatch.context() as rigged:
        original, result = optimize(model, tmp_path, kernel_cache, rigged, arch=ARCH)
    x, graph = torch.randn(1, 9, 64, device=PLACE, dtype=torch.bfloat16), torch.cuda.CUDAGraph()
    ours, theirs = (partial(each.model.layers[0].mlp, x) for each in (model, original))
    ours()
    with torch.cuda.graph(graph):
        found = ours()
    x.neg_()
    graph.replay()
    assert (found - theirs()).norm() < 0.02 * theirs().norm()
    assert (result.served, result.declined, result.skipped) == (2, 0, {})

    for path in tmp_path.glob("optimize/verdicts-*"):
        path.unlink()
    timed = [one for one in gemmsmith.optimize(model, tmp_path, TOKENS).verdicts if one.layer.endswith("experts")]
    assert timed and all(1e-6 < seconds < 1e-2 for one in timed for seconds in (one.ours, one.vendor))
