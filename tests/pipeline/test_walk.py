"""The README's walk on the host, from a log to numpy and C, and the tools that read the folder it leaves."""

import ctypes
import json
import re
import shlex
import sys

import numpy as np
import pytest
from support.commands import ROOT, gemmsmith, run, table

from gemmsmith import load
from gemmsmith.core.problem import Size
from gemmsmith.families import nominal_call
from gemmsmith.families.host import launch as host

README = (ROOT / "README.md").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, kernel_cache):
    folder = tmp_path_factory.mktemp("walk")
    (folder / "config").symlink_to(ROOT / "config")
    (command,) = re.findall(r"^gemmsmith (quicktune .*)", README, re.MULTILINE)
    said = gemmsmith(*shlex.split(command, comments=True), "--config", f"cache={kernel_cache}", cwd=folder)
    assert "Time saved, weighted by count" in said
    assert "The baseline is numpy" in said
    assert all(text in said for text in json.loads((folder / "out/compare.json").read_text())["warnings"])
    return folder


def test_each_problem_is_timed_beside_numpy(folder):
    rows = table(folder / "out/tuning_result.csv")
    assert [(row["m"], row["count"], row["timing"]) for row in rows] == [
        ("2304", "2", "measured"),
        ("768", "1", "measured"),
    ]
    for row in rows:
        ratio = float(row["baseline_latency(us)"]) / float(row["tuned_latency(us)"])
        assert float(row["baseline/tuned"].removesuffix("%")) == pytest.approx(100 * ratio, abs=0.1)


def test_the_readmes_python_gives_numpys_result(folder):
    (_, program) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert float(run(sys.executable, "-c", f"{program}print(abs(y - x @ w.T).max())", cwd=folder)) < 1e-3


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_a_c_program_links_to_the_library(folder, compiler):
    lib = load(folder / "out")
    winner = lib.select(lib.problems[0], nominal_call(lib.problems[0], Size(2304, 8, 1, 768))).solution.name
    run("cc", "-c", "-O2", "out/library/gemmsmith.c", cwd=folder)
    run(
        compiler,
        "-Wall",
        "-Werror",
        "-Iout/library",
        "config/examples/linear.c",
        "gemmsmith.o",
        "-ldl",
        "-lm",
        cwd=folder,
    )
    assert run("./a.out", "out/library", cwd=folder) == f"y[7][5] is {768 * 767}, by {winner}\n"
    assert "check the folder" in run("./a.out", "elsewhere", cwd=folder, status=1)


def test_c_selects_as_python_does_on_untuned_sizes(folder):
    run("cc", "-shared", "-fPIC", "out/library/gemmsmith.c", "-o", "c.so", "-ldl", "-lm", cwd=folder)
    lib, c, handle = load(folder / "out"), ctypes.CDLL(str(folder / "c.so")), ctypes.c_void_p()
    c.gemmsmith_solution.restype = ctypes.c_char_p
    assert c.gemmsmith_open(bytes(lib.folder), 0, ctypes.byref(handle)) == 0
    chosen = set()
    for m, n, k in (2 ** np.random.default_rng(0).uniform(0, 12, (200, 3))).astype(int).tolist():
        name = c.gemmsmith_solution(handle, host.CALL.pack(m, n, 1, k, *[0] * 8, 1, *[0] * 12)).decode()
        assert name == lib.select(lib.problems[0], nominal_call(lib.problems[0], Size(m, n, 1, k))).solution.name
        chosen.add(name)
    assert len(chosen) > 1


def test_compare_reports_every_shape_and_its_names_stay_text(folder):
    (folder / "shapes.csv").write_text("name,m,n,k,trans_a\n<script>x</script>,2304,8,768,T\nuntuned,50,60,70,T\n")
    said = gemmsmith("compare", "out", "--shapes", "shapes.csv", "--json", cwd=folder)
    result = json.loads(said[said.index("{") :])  # after stderr's line on how the first row was read
    ratios = [row["peer_us"] / row["ours_us"] for row in result["shapes"]]
    assert (len(ratios), result["geomean"]) == (2, pytest.approx(np.sqrt(np.prod(ratios))))
    page = (folder / "out/report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert not re.search(r"<script|src=|href=\"http", page)


def test_verify_and_rerun_use_the_processor(folder):
    assert "host: run on the device" in gemmsmith("verify", folder / "out")
    name = json.loads(gemmsmith("select", next(folder.glob("out/final/*")), 768, 8, 768, "--json"))["name"]
    said = gemmsmith("rerun", "out", name, "--keep", "kept", cwd=folder)
    assert "edge sizes passed" in said
    assert re.search(r"768x8x768: [\d.]+ us, measured", said)
    assert list(folder.glob("kept/*/*.c"))


def test_doctor_writes_its_findings(tmp_path):
    said = gemmsmith("doctor", cwd=tmp_path)
    assert "No checks failed" in said
    assert re.search(r"ok +timing .* TFLOPS", (tmp_path / "gemmsmith-doctor.txt").read_text())
