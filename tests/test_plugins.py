"""A family and an operation from outside the package, found through their entry points."""

import os
import sys

from support.commands import ROOT, SHORT_SWEEP, gemmsmith, run, table
from support.parameter_tables import tables

PLUGIN = ROOT / "tests/support/plugin"
PROGRAM = """
import numpy as np
import gemmsmith

lib, random = gemmsmith.load("out"), np.random.default_rng(0)
for m, n, k in (24, 5, 40), (7, 3, 9):
    table, x = (random.integers(-9, 9, shape).astype(np.float32) for shape in ((50, k), (n, k)))
    picks = random.integers(0, 50, m, np.int32)
    assert np.array_equal(lib.run("toy", table=table, picks=picks, x=x)["y"], x @ table[picks].T)
try:
    lib.run("toy", table=table, picks=picks.astype(np.int64), x=x)
except gemmsmith.core.errors.InputError as error:
    print(error)
"""


def test_a_toy_operation_is_tuned_stored_loaded_and_called(tmp_path, kernel_cache):
    path = os.pathsep.join(filter(None, (str(PLUGIN), os.environ.get("PYTHONPATH"))))
    (tmp_path / "toy.csv").write_text("m,n,k,dtype,op\n24,5,40,f32,toy\n")
    settings = "--arch", "host", "--cores", "1", "--config", f"cache={kernel_cache}", *SHORT_SWEEP
    gemmsmith("tune", "toy.csv", "out", *settings, "race=false", cwd=tmp_path, PYTHONPATH=path)

    (logic,) = tmp_path.glob("out/final/*_Toy.yaml")
    assert "Operation: toy" in logic.read_text()
    assert "KernelFamily: toy" in logic.read_text()
    assert "IgnorePicks" not in logic.read_text()
    (wrong,) = table(tmp_path / "out" / logic.stem / "rejected.csv")
    assert "IP1_toy" in str(wrong)
    assert "y[row" in str(wrong)
    assert "picks must be i32" in run(sys.executable, "-c", PROGRAM, cwd=tmp_path, PYTHONPATH=path)


def test_the_manual_lists_each_familys_parameters():
    page, wanted = (ROOT / "docs/extending.md").read_text(), "\n".join(tables())
    assert page.endswith(wanted), "End the page with what `python tests/support/parameter_tables.py` prints."
