"""Real host kernels in tiny Transformers models. The clock is rigged, so that each way is seen to run."""

# ruff: noqa: E402
import copy
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

import safetensors.torch
from support.models import TOKENS, ids, rig, shapes_in, tiny, write_folder

import gemmsmith
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.workload import Reading, read_workload
from gemmsmith.pipeline.planning.planner import make_plan, store_plan
from gemmsmith.pipeline.planning.settings import read_settings
from gemmsmith.torch import contest, runner
from gemmsmith.torch.verdicts import JOINED, OURS

FAMILIES = [
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "bert",
    "roberta",
    "distilbert",
]


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def agree(model, original, *shape):
    tokens = ids(*shape or (2, 7))
    torch.testing.assert_close(model(tokens).logits, original(tokens).logits, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", FAMILIES)
def test_every_layer_is_served_and_the_config_asks_for_the_same_shapes(optimized, tmp_path, kind):
    model = tiny(kind)
    found = shapes_in(model)
    (tmp_path / "config.json").write_text(
        json.dumps(model.config.to_dict() | {"architectures": [type(model).__name__]})
    )
    read = read_workload(tmp_path / "config.json", DataType.F32, Reading(tokens=TOKENS, packed=True))
    assert {(one.problem, one.case, one.first_n) for one in read} == {(one.problem, one.case, 1) for one in found}

    original, result = optimized(model)
    assert not result.skipped and not result.unfused
    agree(model, original)
    assert (result.served, result.declined) == (len(result.replaced), 0)
    assert len(str(result).splitlines()) <= 12


def test_bf16_is_served_and_is_no_less_exact_than_pytorchs(optimized):
    model = tiny("qwen2").bfloat16()
    original, result = optimized(model)
    exact = copy.deepcopy(original).double()(ids(4, 9)).logits
    ours, theirs = (float((each(ids(4, 9)).logits - exact).norm()) for each in (model, original))
    assert ours < 1.1 * theirs
    assert (result.served, result.declined) == (15, 0)


def test_a_decoder_layer_is_four_kernels(optimized):
    model = tiny("llama")
    optimized(model)
    x, layer = torch.randn(1, 3, 64), model.model.layers[0]
    angles = model.model.rotary_emb(x, torch.arange(3)[None])
    with torch.profiler.profile() as profile:
        layer(x, position_embeddings=angles)
    ran = [event.name.removeprefix("aten::") for event in profile.events() if event.cpu_parent is None]
    assert not {"linear", "silu"} & set(ran)
    assert ran.count("add") == 4  # two in the norms and two in the rotations: no residual's


@pytest.mark.parametrize(("fastest", "outcomes"), [((), [0, 0, 15]), ((JOINED,), [0, 10, 5]), ((OURS,), [15, 0, 0])])
def test_calls_follow_the_verdicts(optimized, fastest, outcomes):
    model = tiny("qwen2")
    original, result = optimized(model, fastest)
    agree(model, original)
    assert [result.calls[outcome] for outcome in (runner.SERVED, runner.SERVED_JOINED, runner.SLOWER)] == outcomes
    agree(model, original, 1, 41)
    assert result.calls[runner.NO_VERDICT] == 15


def test_a_second_start_times_nothing_and_undo_leaves_no_trace(optimized, tmp_path, monkeypatch):
    model = tiny("qwen3")
    original, first = optimized(model)
    races = rig(monkeypatch)
    monkeypatch.setattr("gemmsmith.torch.discovery.model.try_fusions", None)
    second = gemmsmith.optimize(model, tmp_path, TOKENS)
    assert (races, second.verdicts, second.tuned, second.unfused) == ([], first.verdicts, 0, {})
    second.undo()
    assert [type(each) for each in model.modules()] == [type(each) for each in original.modules()]
    assert all(each.untyped_storage().nbytes() == each.nbytes for each in model.parameters())
    assert torch.equal(model(ids(1, 5)).logits, original(ids(1, 5)).logits)

    (stored,) = tmp_path.glob("optimize/verdicts-*")
    stored.write_text(stored.read_text().replace("0.5", "0.25"))
    assert not gemmsmith.optimize(model, tmp_path, TOKENS).replaced
    assert races


def test_saving_loading_copying_and_moving(optimized, tmp_path):
    model = tiny("qwen2")
    original, _ = optimized(model)
    storages = {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in model.parameters()}
    assert sum(storages.values()) == sum(each.nbytes for each in original.parameters())
    torch.testing.assert_close(model.state_dict(), original.state_dict(), rtol=0, atol=0)
    model.save_pretrained(tmp_path / "saved")
    safetensors.torch.save_model(model, tmp_path / "plain.safetensors")
    agree(type(original).from_pretrained(tmp_path / "saved"), original)

    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in (loaded, copy.deepcopy(model), model.double().float()):
        agree(other, original)
        calls = other.model.layers[0].self_attn.q_proj.gemmsmith.runner.calls
        assert calls[runner.SERVED] == sum(calls.values()) == 6
    agree(model.double(), original.double())


@pytest.mark.parametrize("assign", [False, True])
def test_new_weights_are_used(optimized, assign):
    model = tiny("qwen2")
    original, result = optimized(model)
    for parameter in original.parameters():
        parameter.mul_(1.5)
    model.load_state_dict(copy.deepcopy(original.state_dict()), assign=assign)
    agree(model, original)
    assert result.calls[runner.CHANGED] == 10 * assign


@pytest.mark.parametrize("name", ["self_attn.k_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.act_fn", "mlp"])
def test_later_hooks_and_wrappers_are_respected(optimized, name):
    model = tiny("llama")
    original, _ = optimized(model)
    for each in (model, original):
        each.model.layers[0].get_submodule(name).register_forward_hook(lambda module, args, result: 2 * result)
        each.model.layers[0].get_submodule(name).register_forward_pre_hook(lambda module, args: args[0] + 1)
        inner = each.model.layers[1].get_submodule(name)
        each.model.layers[1].set_submodule(name, torch.nn.Sequential(inner, torch.nn.Tanh()))
    agree(model, original)


def test_generation_threads_training_and_autocast(optimized):
    model = tiny("llama")
    original, result = optimized(model)
    options = {"max_new_tokens": 5, "do_sample": False}
    assert torch.equal(model.generate(ids(1, 6), **options), original.generate(ids(1, 6), **options))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(torch.no_grad()(lambda count: agree(model, original, 1, count)), [*range(1, 9)] * 3))
    assert result.served and not result.declined
    served = result.served
    with torch.autocast("cpu"):
        assert torch.equal(model(ids(1, 4)).logits, original(ids(1, 4)).logits)
    with torch.enable_grad():
        for each in (model, original):
            each.train()(ids(1, 4), labels=ids(1, 4)).loss.backward()
    torch.testing.assert_close(*([one.grad for one in each.parameters()] for each in (model, original)))
    assert result.served == served


@pytest.mark.parametrize(
    ("kind", "backend"),
    [
        ("qwen3", "eager"),
        *(pytest.param(kind, "inductor", marks=pytest.mark.slow) for kind in ("llama", "gpt2", "bert")),
    ],
)
@pytest.mark.skipif(torch.__version__ < "2.7", reason="PyTorch 2.6 cannot trace Transformers 5 itself as one graph")
def test_one_compiled_graph_serves_every_count(optimized, kind, backend):
    model = tiny(kind, num_hidden_layers=1)
    original, result = optimized(model)
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    torch._dynamo.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        for count in (5, 9, 20, 21):
            agree(compiled, original, 2, count)
    assert (result.served, result.calls[runner.NO_VERDICT]) == (3 * len(result.replaced), len(result.replaced))


class Block(torch.nn.Module):
    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.body = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16), body

    def forward(self, x):
        return self.body(self, x)


@pytest.mark.parametrize(
    ("body", "labels", "refusal"),
    [
        (lambda self, x: self.b(x) * torch.nn.functional.silu(self.a(x)), ["a+b"], None),
        (lambda self, x: self.b(x) * torch.nn.functional.silu(self.a(x)).clamp(max=50), ["b+a"], None),
        (lambda self, x: self.a(x).view(-1) - self.b(x).view(-1), ["a", "b"], "it raised RuntimeError"),
        (lambda self, x: self.a(x) * self.b(x.mul_(2)), ["a", "b"], "another result"),
    ],
)
def test_a_fusion_is_what_the_block_does_or_is_refused(optimized, body, labels, refusal):
    model, x = Block(body), 100 * torch.randn(3, 16)
    original, result = optimized(model, example=x.clone())
    assert [sorted(site.label.split("+")) for site, _ in result.sites] == [sorted(one.split("+")) for one in labels]
    assert refusal in result.unfused[""] if refusal else not result.unfused
    torch.testing.assert_close(model(x.clone()), original(x.clone()), rtol=1e-4, atol=1e-2)


def test_a_tracer_sees_the_kernels(optimized):
    model, (x, y) = Block(lambda self, x: x + self.b(self.a(x).relu())), torch.randn(2, 3, 16)
    original, result = optimized(model, example=x)
    traced = torch.fx.experimental.proxy_tensor.make_fx(model)(x)
    torch.testing.assert_close(traced(y), original(y))
    assert result.served == 4


def test_a_sibling_with_another_input_computes_its_own(optimized):
    model, x, y = Block(lambda self, x: self.a(x[0]) - self.b(x[1])), torch.randn(3, 16), torch.randn(3, 16)
    original, result = optimized(model, example=([x, x],))
    torch.testing.assert_close(model([x, y]), original([x, y]))
    assert result.served == 2
    assert model.gemmsmith.eager.held is None


def test_a_wrong_kernel_is_never_used(optimized, monkeypatch):
    monkeypatch.setattr(runner.Runner, "take", lambda self, step, x, tensors: 1.001 * self.joined(x, tensors))
    model = torch.nn.Sequential(torch.nn.Linear(16, 24))
    _, result = optimized(model)
    assert "differs from PyTorch's by 0.001" in result.skipped["0"]
    assert type(model[0]) is torch.nn.Linear


def test_each_kind_of_layer_left_alone_has_its_reason(tmp_path):
    class Own(torch.nn.Linear):
        pass

    layers = [torch.nn.Linear(16, 16, dtype=torch.complex64), Own(16, 16), torch.nn.Linear(16, 2)]
    result = gemmsmith.optimize(torch.nn.Sequential(*layers, torch.nn.Linear(16, 16, device="meta")), tmp_path / "out")
    for name, words in enumerate(("no kernel takes", "subclass", "too few", "offloaded")):
        assert words in result.skipped[str(name)] and words in str(result)
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="runs backwards"):
        gemmsmith.optimize(layers[0], tmp_path, "8..1")


def test_a_norm_is_no_layer_left_alone_whatever_its_model_is_called(tmp_path):
    parts = [type(name, (torch.nn.RMSNorm,), {})(16) for name in ("KimiLinearRMSNorm", "QuantLinear")]
    result = gemmsmith.optimize(torch.nn.Sequential(*parts), tmp_path)
    assert result.skipped == {"1": "it is a QuantLinear, and no nn.Linear"}


def test_blocks_may_share_one_activation_module(optimized):
    model = tiny("llama")
    model.model.layers[1].mlp.act_fn = model.model.layers[0].mlp.act_fn
    original, result = optimized(model)
    assert [site.projection.activation for site, _ in result.sites].count("swiglu") == 2
    agree(model, original)
    assert (result.served, result.declined) == (len(result.replaced), 0)


def test_record_names_shapes_after_their_layers():
    model = tiny("llama")
    with gemmsmith.record(None) as recording:
        model(ids(1, 5))
    names = [shape.name for shape in recording.shapes if "proj" in shape.name or "head" in shape.name]
    assert names == [
        *("self_attn.q_proj", "self_attn.k_proj+self_attn.v_proj", "self_attn.o_proj"),
        *("mlp.gate_proj+mlp.up_proj", "mlp.down_proj", "lm_head"),
    ]
    assert {shape.source for shape in recording.shapes} == {"pytorch"}


def test_undo_after_another_library_has_built_on_a_layer(optimized):
    model = tiny("llama")
    original, result = optimized(model)
    for each in (model, original):
        torch.nn.utils.parametrize.register_parametrization(each.model.layers[0].mlp.up_proj, "weight", torch.nn.Tanh())
    agree(model, original)
    result.undo()
    agree(model, original)


def test_a_result_that_waits_for_its_residual_bears_other_uses(optimized):
    def body(self, x):
        return x + self.a(x) if len(x) == 3 else 2 * self.a(x) - self.a(x)[:1] * self.a(x).tanh()

    model, x = Block(body), torch.randn(4, 16)
    original, result = optimized(model, example=x[:3])
    assert result.sites[0][0].projection.residual
    torch.testing.assert_close(model(x), original(x))


@pytest.mark.parametrize("pack", [True, False])
def test_a_write_to_a_weight_is_seen_and_an_old_weight_is_let_go(optimized, pack):
    model = tiny("gpt2")
    original, result = optimized(model, pack=pack)
    weights = sum(layer.weight.nbytes for name, layer in result.replaced.items() if name != "lm_head")
    assert result.packed_bytes >= weights if pack else result.packed_bytes == 0
    for each in (model, original):
        each.transformer.h[0].mlp.c_fc.weight.data *= 2
        each.transformer.h[1].mlp.c_fc.weight[-1] = 1
    agree(model, original)
    assert not result.declined
    model.double()
    assert result.packed_bytes == 0


@pytest.mark.parametrize(("ours", "kept"), [(0.5, True), (0.9, False)])
def test_counts_too_slow_to_time_follow_only_a_clear_win(tmp_path, kernel_cache, monkeypatch, ours, kept):
    model = torch.nn.Sequential(torch.nn.Linear(16, 24))
    write_folder(tmp_path, shapes_in(model, tokens="1..999"), kernel_cache)
    monkeypatch.setattr("gemmsmith.torch.contest.interleave", lambda *_: {"ours": [ours], "pytorch": [1.0]})
    result = gemmsmith.optimize(model, tmp_path, "1..999")
    model(torch.randn(900, 16))
    assert max(verdict.tokens for verdict in result.verdicts) <= 128
    assert (result.served, result.calls[runner.SLOWER]) == (kept, not kept)


@pytest.mark.parametrize(
    ("pytorch", "ours", "way"), [(100e-6, 103e-6, OURS), (20e-6, 22e-6, "pytorch"), (1e-3, 1.01e-3, "pytorch")]
)
def test_a_gpus_kernel_is_allowed_the_launch_that_it_saves(tmp_path, kernel_cache, monkeypatch, pytorch, ours, way):
    model = torch.nn.Sequential(torch.nn.Linear(16, 24))
    write_folder(tmp_path, shapes_in(model), kernel_cache)
    monkeypatch.setattr(contest, "ON_HOST", contest.ON_GPU)
    monkeypatch.setattr(contest, "interleave", lambda *_: {"ours": [ours], "pytorch": [pytorch]})
    ((_, own),) = gemmsmith.optimize(model, tmp_path, TOKENS).sites
    assert {(verdict.way, round(verdict.seconds[OURS], 9)) for verdict in own.verdicts} == {(way, ours)}
    assert not gemmsmith.patch(model, gemmsmith.load(tmp_path)).replaced


@pytest.mark.parametrize(("ours", "way"), [(24e-6, OURS), (26e-6, JOINED)])
def test_so_it_is_against_one_gemm_of_the_vendors(tmp_path, kernel_cache, monkeypatch, ours, way):
    model, x = Block(lambda self, x: self.a(x) - self.b(x)), torch.randn(3, 16)
    write_folder(tmp_path, shapes_in(model, x), kernel_cache)
    monkeypatch.setattr(contest, "ON_HOST", contest.ON_GPU)
    monkeypatch.setattr(contest, "interleave", lambda *_: {OURS: [ours], JOINED: [20e-6], "pytorch": [40e-6]})
    ((_, own),) = gemmsmith.optimize(model, tmp_path, TOKENS, example=x).sites
    assert {verdict.way for verdict in own.verdicts} == {way}


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_verdicts_from_a_busy_machine_say_so_at_every_start(optimized, monkeypatch, tmp_path, share):
    monkeypatch.setattr("gemmsmith.measure.load.Load.share", lambda self: share)
    optimized(model := torch.nn.Sequential(torch.nn.Linear(16, 24)))
    (stored,) = tmp_path.glob("optimize/verdicts-*")
    summary = str(gemmsmith.optimize(model, tmp_path, TOKENS))
    assert (f"of the cores. Delete {stored}" in summary) == (share == 0.5)


def test_a_folder_keeps_its_shapes_and_gains_those_it_lacks(optimized, tmp_path, kernel_cache, monkeypatch):
    first, second = (torch.nn.Sequential(torch.nn.Linear(16, width)) for width in (24, 32))
    optimized(first)
    with pytest.raises(InputError, match="no run's output"):
        gemmsmith.optimize(second, tmp_path, TOKENS)

    def tune(out, config):
        given = {"tuning": str(out / "optimize/shapes.csv"), "outdir": str(out)}
        plan, chains = make_plan(read_settings(config | given), 1)
        store_plan(plan, chains)
        runs.append(sorted(shape.case.size.m for chain in chains.values() for shape in chain.shapes))
        write_folder(out, [shape for chain in chains.values() for shape in chain.shapes], kernel_cache)

    runs = []
    monkeypatch.setattr("gemmsmith.torch.tuning._tune", tune)
    added = [gemmsmith.optimize(model, tmp_path / "out", TOKENS).tuned for model in (first, second, first, second)]
    assert (added, runs) == ([1, 1, 0, 0], [[24], [24, 32]])
