"""docs/models.md as it is written: a real model from the hub, really tuned and timed, on the host."""

import os
import re
from functools import partial

import pytest
from support.commands import ROOT, warm_server

import gemmsmith

torch = pytest.importorskip("torch")
hub = pytest.importorskip("huggingface_hub")
pytest.importorskip("transformers")


@pytest.fixture(autouse=True)
def one_thread():
    """PyTorch's threads spin for one another, which takes minutes when other tests share the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_a_real_model_gives_the_same_tokens_and_every_call_has_a_verdict(tmp_path, kernel_cache, monkeypatch):
    from gemmsmith.torch.runner import SERVED, SERVED_JOINED, SLOWER

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    load, first_start, use, second_start, record, patch = (compile(block, "models.md", "exec") for block in blocks)
    try:
        hub.hf_hub_download(re.search(r'name = "(.*)"', blocks[0])[1], "config.json")
    except Exception as error:
        pytest.skip(f"the model hub cannot be reached: {type(error).__name__}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gemmsmith, "optimize", partial(gemmsmith.optimize, budget=3, config={"cache": kernel_cache}))
    for name, value in warm_server(os.environ.get("PYTHONPATH", "")).items():
        monkeypatch.setenv(name, value)
    page = {}
    exec(load, page)
    model, unseen = page["model"], [torch.arange(count)[None] + 50 for count in (3, 37)]
    with torch.no_grad():
        expected = [model(ids).logits for ids in unseen]
    exec(first_start, page)
    first = page["tuned"]
    assert (first.tuned, first.skipped, first.unfused) == (5, {}, {})
    assert len(str(first).splitlines()) <= 12
    exec(use, page)

    monkeypatch.setattr("gemmsmith.torch.judging.judge", None)
    monkeypatch.setattr("gemmsmith.torch.optimize._whole_gains", None)
    exec(second_start, page)
    second = page["tuned"]
    assert (second.verdicts, second.gains) == (first.verdicts, first.gains)
    with torch.no_grad():
        torch.testing.assert_close([model(ids).logits for ids in unseen], expected, rtol=1e-3, atol=1e-3)
    layers = sum(isinstance(module, torch.nn.Linear) for module in model.modules())
    assert sum(second.calls[outcome] for outcome in (SERVED, SERVED_JOINED, SLOWER)) == 2 * layers == 2 * 211
    assert second.served + second.declined == 2 * layers

    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    exec(patch, page)
    assert len(page["patched"].verdicts) == layers
    exec(record, page)
    assert "mlp.down_proj" in (tmp_path / "shapes.csv").read_text()
