"""Packed copies follow their weights."""

from types import SimpleNamespace

import pytest

from gemmsmith.runtime.packing import Packed

torch = pytest.importorskip("torch")
Copies = pytest.importorskip("gemmsmith.torch.packing").Copies


def test_a_fused_optimizers_step_is_noticed_for_its_own_weights_alone(monkeypatch):
    monkeypatch.setattr("gemmsmith.torch.packing.matrix_of", lambda projection, weight: weight)
    copies = Copies(SimpleNamespace(pack=lambda w: Packed(w, w.clone())), None)
    trained, frozen = (torch.nn.Parameter(torch.ones(4, 16)) for _ in range(2))
    _, kept = copies.of([trained]), copies.of([frozen])
    trained.grad = torch.arange(4.0).repeat_interleave(16).view(4, 16)  # none for the first row
    torch.optim.SGD([trained], 1, fused=True).step()
    assert torch.equal(copies.of([trained]).image, 1 - trained.grad)
    assert copies.of([frozen]) is kept
