"""Experts and fp8 layers in tiny models, on real host kernels with a rigged clock. No kernel is fetched from a hub."""

# ruff: noqa: E402
import copy
import io
import json

import pytest

torch = pytest.importorskip("torch", "2.9")
transformers = pytest.importorskip("transformers", "5.17")

import safetensors.torch
from support.mixtures import FAMILIES, assert_near, in_fp8, mixture, no_kernel, their_kernel
from support.models import TOKENS, ids, rig, shapes_in
from torch import nn
from transformers.integrations import finegrained_fp8

import gemmsmith
from gemmsmith.core.datatype import DataType
from gemmsmith.formats.workloads.shapes import read_shapes
from gemmsmith.formats.workloads.workload import Reading, read_workload
from gemmsmith.torch import runner
from gemmsmith.torch.patch import layers_of
from gemmsmith.torch.verdicts import OURS


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def agree(model, original, *shape):
    tokens = ids(*shape or (2, 7))
    torch.testing.assert_close(model(tokens).logits, original(tokens).logits, rtol=1e-4, atol=1e-4)


def expert_calls(result):
    (own,) = {own for site, own in result.sites if site.label.endswith("experts")}
    return {outcome: count for outcome, count in own.calls.items() if count}


def assert_the_config_asks_for_the_same(model, folder, dtype, **keys):
    keys |= {"architectures": [type(model).__name__]}
    (folder / "config.json").write_text(json.dumps(model.config.to_dict() | keys))
    read = read_workload(folder / "config.json", dtype, Reading(tokens=TOKENS, packed=True))
    assert {(one.problem, one.case) for one in read} == {(one.problem, one.case) for one in shapes_in(model)}


@pytest.mark.parametrize("kind", FAMILIES)
def test_each_familys_experts_are_served(optimized, tmp_path, kind):
    assert_the_config_asks_for_the_same(model := mixture(kind), tmp_path, DataType.F32)
    original, result = optimized(model)
    assert not result.skipped and not result.unfused
    agree(model, original)
    assert (expert_calls(result), result.declined) == ({runner.SERVED: 2}, 0)
    assert "2 of 6 experts, swiglu" in str(result)


def test_the_layers_own_code_runs_wherever_ours_should_not(optimized, tmp_path, monkeypatch):
    original, result = optimized(model := mixture())
    agree(model, original, 1, 41)
    with torch.enable_grad():
        for each in (model, original):
            each(ids(1, 5)).logits.sum().backward()
    torch.testing.assert_close(*([each.grad for each in one.parameters()] for one in (model, original)))
    agree(model.double().float(), original)
    for each in (model, original):
        each.bfloat16()
    assert torch.equal(model(ids(1, 5)).logits, original(ids(1, 5)).logits)
    assert expert_calls(result) == dict.fromkeys((runner.SERVED, runner.NO_VERDICT, runner.LEARNING, runner.CHANGED), 2)

    races = rig(monkeypatch)
    result = gemmsmith.optimize(model.float(), tmp_path, TOKENS)
    assert (races, result.tuned) == ([], 0)
    for each in (model, original.float()):
        each.set_experts_implementation("eager")  # which has verdicts of its own
    result = gemmsmith.optimize(model, tmp_path, TOKENS)
    agree(model, original)
    assert expert_calls(result) == {runner.SLOWER: 2}
    result.undo()
    assert [type(each) for each in model.modules()] == [type(each) for each in original.modules()]


def test_patch_copies_and_the_compiler(optimized, tmp_path):
    original, result = optimized(model := mixture(num_hidden_layers=1))
    result.undo()
    patched = gemmsmith.patch(model, gemmsmith.load(tmp_path))
    torch.save(model, saved := io.BytesIO())
    for each in (model, copy.deepcopy(model), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)):
        agree(each, original)
    assert expert_calls(patched) == {runner.SERVED: 1}

    block, graphs = model.model.layers[0].mlp, []
    compiled = torch.compile(
        block, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for tokens in (3, 40, 17, 41, 50):
        x = torch.randn(1, tokens, 64)
        torch.testing.assert_close(compiled(x), original.model.layers[0].mlp(x))
    assert ["gemmsmith.moe" in graph.code for graph in graphs] == [True, False]


def test_what_no_kernel_computes_is_left_alone_with_the_reason(optimized):
    model = mixture(num_hidden_layers=4)
    clamped, biased, strange, _ = (layer.mlp.experts for layer in model.model.layers)
    clamped.act_fn = nn.Sequential(nn.Hardtanh(-100, 10), nn.SiLU())
    biased.has_bias = True
    biased.gate_up_proj_bias, biased.down_proj_bias = torch.ones(6, 96), torch.ones(6, 64)
    strange.__class__ = type("Halved", (type(strange),), {"forward": lambda self, x, *routing: x / 2})
    original, result = optimized(model)
    reasons = [result.skipped.get(f"model.layers.{layer}.mlp.experts", "") for layer in range(4)]
    assert [reason[:26] for reason in reasons] == [
        "its gate is neither SwiGLU",
        "its experts have biases",
        "at 1 tokens its result dif",
        "",
    ]
    agree(model, original)


class OwnExperts(nn.Module):
    """Two rows for each token, and a weight in each layout."""

    def __init__(self):
        super().__init__()
        self.up, self.down = (nn.Parameter(torch.randn(3, 48, 32) / 6) for _ in range(2))
        self.left, self.right = nn.Linear(32, 32), nn.Linear(32, 32)

    def forward(self, x):
        rows = torch.cat([self.left(x), self.right(x)])
        ends = (torch.tensor([1, 1, 4]) * rows.shape[0] // 4).int()
        return torch._grouped_mm(torch._grouped_mm(rows, self.up.mT, ends).relu(), self.down, offs=ends)


def test_a_modules_own_grouped_gemms_are_served(optimized):
    model, x = OwnExperts().bfloat16(), torch.randn(5, 32).bfloat16()
    assert "was not seen to call" in layers_of(model, False)[1][""]
    found = {
        (one.problem.transposes, one.first_n, *one.case.size[:4]) for one in shapes_in(model, x) if one.problem.experts
    }
    assert found == {("TN", 2, 48, 80, 1, 32), ("NN", 2, 32, 80, 1, 48)}
    original, result = optimized(model, (OURS,), x)
    expected = original(x)
    assert (model(x) - expected).norm() < 0.01 * expected.norm()
    assert (result.skipped, result.served, result.declined) == ({}, 4, 0)
    assert (torch.compile(model, fullgraph=True, backend="eager")(x) - expected).norm() < 0.01 * expected.norm()
    result.undo()
    assert type(model) is OwnExperts


def test_record_sees_layers_and_grouped_gemms(tmp_path):
    model = mixture()
    model.model.layers[1].mlp.experts.act_fn = nn.ReLU()
    with gemmsmith.record(tmp_path / "shapes.csv") as recording:
        model(ids(2, 7))
    routed = [one for one in read_shapes(tmp_path / "shapes.csv", DataType.BF16) if one.problem.experts]
    assert [(one.problem, one.count) for one in routed] == [
        (one.problem, 1) for one in recording.shapes if one.problem.experts
    ]
    assert [(one.name, one.problem.op, one.problem.top_k, *one.case.size[:4]) for one in routed] == [
        ("mlp.experts", "moe", 2, 48, 14, 1, 64),
        ("mlp.experts", "grouped", 0, 96, 28, 1, 64),
        ("mlp.experts", "grouped", 0, 64, 28, 1, 48),
    ]


@pytest.mark.parametrize("kernel", [their_kernel, no_kernel])
def test_fp8_layers_are_fused_and_served_whether_or_not_their_own_code_runs(optimized, tmp_path, monkeypatch, kernel):
    monkeypatch.setattr(finegrained_fp8, "fp8_linear", kernel)
    model, plain = in_fp8()
    quantisation = {"quant_method": "fp8", "weight_block_size": [128, 128], "modules_to_not_convert": ["lm_head"]}
    assert_the_config_asks_for_the_same(model, tmp_path, DataType.BF16, quantization_config=quantisation)
    original, result = optimized(model)
    assert not result.skipped and not result.unfused
    assert_near(model, plain)
    assert (result.served, result.declined) == (13, 0)
    assert ("own code does not run here" in str(result)) == (kernel is no_kernel)
    saved = safetensors.torch.load(safetensors.torch.save(model.state_dict()))
    assert all(torch.equal(saved[name].float(), each.float()) for name, each in original.state_dict().items())

    monkeypatch.setattr(finegrained_fp8, "fp8_linear", their_kernel)  # a hook leaves a block unfused
    with gemmsmith.record(None) as recording:
        model(ids(1, 3))
    assert {one.problem.op for one in recording.shapes if one.problem.weights == "fp8_block"} == {"linear", "moe"}
    mlp, x = model.model.layers[0].mlp, torch.randn(1, 5, 128).bfloat16()
    assert torch.equal(torch.compile(mlp, fullgraph=True, backend="eager")(x), mlp(x))


def test_fp8_layers_keep_their_own_code_where_it_is_faster_or_scales_differently(optimized, monkeypatch):
    monkeypatch.setattr(finegrained_fp8, "fp8_linear", their_kernel)
    model, _ = in_fp8()
    model.model.layers[0].self_attn.o_proj.activation_scheme = "static"
    original, result = optimized(model, ())
    assert result.skipped == {"model.layers.0.self_attn.o_proj": "it quantises its input with a fixed scale"}
    assert torch.equal(model(ids(2, 7)).logits, original(ids(2, 7)).logits)
    assert (result.served, result.calls[runner.SLOWER]) == (0, 12)
