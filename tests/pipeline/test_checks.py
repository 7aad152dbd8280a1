"""No kernel ships unchecked, whatever the budget, and however it came to be chosen."""

import os
import shutil
import sys

import pytest
from support import tiny
from support.commands import ROOT, SHORT_SWEEP, gemmsmith, table

from gemmsmith.formats.own.journal import read_journal
from gemmsmith.formats.own.library import read_library
from gemmsmith.formats.tensile.logic import read_logic

FAULTY = os.pathsep.join([str(ROOT / "tests/support/edge_fault"), *sys.path[1:]])


def shipped(out):
    return {kernel.solution for one in read_library(out / "library").tables for kernel in one.kernels}


@pytest.fixture(scope="module")
def tune(kernel_cache):
    def run(folder, *words, **variables):
        words = tiny.tune(folder, "--arch", "host", "--all-sections", *words, config=[f"cache={kernel_cache}"])
        return gemmsmith(*words, cwd=folder, **variables)

    return run


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, tune):
    """The folder of a sound run, and the names of its candidates, of which the fallback is none."""
    folder = tmp_path_factory.mktemp("tuned")
    tune(folder)
    (solutions,) = folder.glob("out/*/solutions.csv")
    return folder, " ".join(row["name"] for row in table(solutions))


def test_with_the_budget_gone_a_kernel_that_is_wrong_at_an_edge_gives_way_to_the_fallback(tmp_path, tune, tuned):
    tune(tmp_path, "--budget", "1e-6", PYTHONPATH=FAULTY, EDGE_FAULT=tuned[1])
    (kept,) = shipped(tmp_path / "out")
    assert kept.name not in tuned[1].split()
    assert len(read_logic(*tmp_path.glob("out/final/*")).rows) == 1
    (rejected,) = table(*tmp_path.glob("out/*/rejected.csv"))
    assert "at an edge size: at 1x1x1" in rejected["reason"]


def test_a_new_tolerance_checks_what_it_keeps(tmp_path, tune, tuned):
    shutil.copytree(tuned[0] / "out", tmp_path / "out")
    (journal,) = tmp_path.glob("out/*/data/journal.jsonl")
    journal.unlink()
    tune(tmp_path, "--tolerance", "0.9")
    found = [entry.measurement for entry in read_journal(journal)]
    assert {one.solution for one in found if not any(one.case.size)} == shipped(tmp_path / "out")
    assert (40, 50, 1, 24) not in {one.case.size[:4] for one in found}


def test_summations_leaves_out_a_kernel_that_is_wrong_at_an_edge(tmp_path, tuned, kernel_cache):
    words = "summations", tuned[0] / "out/final", tmp_path, "--config", *SHORT_SWEEP, f"cache={kernel_cache}"
    gemmsmith(*words, PYTHONPATH=FAULTY, EDGE_FAULT=tuned[1])
    (kept,) = shipped(tmp_path)
    assert kept.name not in tuned[1].split()


@pytest.mark.slow
def test_a_huge_size_is_searched_on_a_slice_and_checked_whole(tmp_path, kernel_cache):
    (tmp_path / "huge.csv").write_text("m,n,k\n8192,8192,8192\n")
    words = "tune", "huge.csv", "out", "--arch", "host", "--budget", "10", "--config", f"cache={kernel_cache}"
    assert "scaled from a slice of" in gemmsmith(*words, cwd=tmp_path)
    found = [entry.measurement for entry in read_journal(*tmp_path.glob("out/*/data/journal.jsonl"))]
    (whole,) = (one for one in found if one.case.size[:4] == (8192, 8192, 1, 8192))
    (row,) = read_logic(*tmp_path.glob("out/final/*")).rows
    assert row.speed == pytest.approx(2e-9 * 8192**3 / whole.seconds, rel=1e-3)
    assert sum(one.spent for one in found if one is not whole and any(one.case.size)) < 11
