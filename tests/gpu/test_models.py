"""`optimize` on a GPU: graphs, memory, the compiler and the real clock. Kernels are the plainest of their family."""

# ruff: noqa: E402
import pytest

from gemmsmith.devices import detect_arch

ARCH = detect_arch()
if ARCH == "host":
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from support.models import TOKENS, ids, optimize, shapes_in, tiny, write_folder

import gemmsmith
from gemmsmith.torch import runner


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def assert_near(found, expected):
    assert (found.float() - expected.float()).norm() < 0.03 * expected.float().norm()


def test_a_graph_holds_the_kernels_and_the_weights_are_held_once(tmp_path, kernel_cache, monkeypatch):
    model = tiny("qwen3").to("cuda", torch.bfloat16)
    original, result = optimize(model, tmp_path, kernel_cache, monkeypatch, arch=ARCH)
    storages = {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in model.parameters()}
    assert (sum(storages.values()), result.packed_bytes) == (sum(each.nbytes for each in original.parameters()), 0)

    tokens, graph = ids(1, 9, device="cuda"), torch.cuda.CUDAGraph()
    options = {"attention_mask": {"full_attention": None}, "use_cache": False}
    model(tokens, **options)
    with torch.cuda.graph(graph):
        logits = model(tokens, **options).logits
    assert (result.served, result.declined) == (2 * len(result.replaced), 0)
    tokens.copy_(tokens.flip(1))
    graph.replay()
    assert_near(logits, original(tokens).logits)

    assert model.generate(tokens, max_new_tokens=3, do_sample=False).shape == (1, 12)
    model.save_pretrained(tmp_path / "saved")
    saved = type(original).from_pretrained(tmp_path / "saved").cuda()
    torch.testing.assert_close(saved.state_dict(), original.state_dict(), rtol=0, atol=0)
    with torch.autocast("cuda", torch.float16):
        assert torch.equal(model(tokens).logits, original(tokens).logits)
    assert result.calls[runner.LEARNING] >= len(result.replaced)


def test_conv1d_on_the_real_clock(tmp_path, kernel_cache):
    model, tokens = tiny("gpt2").to("cuda", torch.bfloat16), ids(2, 7, device="cuda")
    expected = model(tokens).logits
    write_folder(tmp_path, shapes_in(model), kernel_cache, ARCH)
    result = gemmsmith.optimize(model, tmp_path, TOKENS)
    assert (result.skipped, result.tuned) == ({}, 0)
    assert all(1e-7 < seconds < 1e-3 for one in result.verdicts for seconds in (one.ours, one.vendor))
    assert_near(model(tokens).logits, expected)
    assert result.served + result.calls[runner.SLOWER] == 9


@pytest.mark.parametrize("kernel", ["their_kernel", "no_kernel"])
def test_fp8_layers_and_experts_on_the_real_clock(tmp_path, kernel_cache, monkeypatch, kernel):
    pytest.importorskip("transformers", "5.17")
    if ARCH in ("gfx942", "sm_80", "sm_86"):
        pytest.skip("this GPU has no e4m3 as checkpoints hold it")
    from support import mixtures

    monkeypatch.setattr(mixtures.finegrained_fp8, "fp8_linear", getattr(mixtures, kernel))
    model, plain = (each.cuda() for each in mixtures.in_fp8())
    write_folder(tmp_path, shapes_in(model), kernel_cache, ARCH)
    result = gemmsmith.optimize(model, tmp_path, TOKENS)
    assert (result.skipped, result.unfused, result.tuned) == ({}, {}, 0)
    before = result.calls
    mixtures.assert_near(model, plain)
    calls = result.calls - before
    assert calls[runner.SERVED] + calls[runner.SLOWER] == 13
    assert calls[runner.SERVED] >= (12 if kernel == "no_kernel" else 1)


@pytest.mark.slow
def test_inductor_with_its_own_graphs(tmp_path, kernel_cache, monkeypatch):
    model = tiny("qwen3", num_hidden_layers=1).to("cuda", torch.bfloat16)
    original, result = optimize(model, tmp_path, kernel_cache, monkeypatch, arch=ARCH)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, mode="reduce-overhead")
    for count in (5, 5, 5, 9, 9, 9):
        tokens = ids(2, count, device="cuda")
        assert_near(compiled(tokens, use_cache=False).logits, original(tokens).logits)
    assert result.served and not result.declined
