"""`quicktune` with our own kernels: whom it races, and for how long."""

import json

import pytest
from support.commands import SHORT_SWEEP, gemmsmith, table


def test_the_budget_bounds_the_race_whose_peer_is_what_ran_the_shape(tmp_path, kernel_cache):
    pytest.importorskip("torch")
    (tmp_path / "shapes.csv").write_text("m,n,k,trans_a,trans_b,source\n96,64,64,T,N,pytorch\n")
    words = "--arch", "host", "--budget", "1e-6", "--config", *SHORT_SWEEP, f"cache={kernel_cache}"
    assert "saved" not in gemmsmith("quicktune", "shapes.csv", "out", *words, cwd=tmp_path)
    (row,) = table(tmp_path / "out/tuning_result.csv")
    assert (row["baseline_latency(us)"], row["note"]) == ("-1", "the budget ran out before it was raced")
    assert float(row["tuned_latency(us)"]) > 0
    assert json.loads((tmp_path / "out/compare.json").read_text())["peer"].startswith("PyTorch 2")
