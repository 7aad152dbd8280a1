"""The pipeline through a real Slurm, which scripts/slurm has started. gfx942 is the HIP test double."""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import tiny
from support.commands import gemmsmith
from support.emulation import emulator
from support.hip_double import build_double

from gemmsmith.formats.tensile.logic import read_logic

HOME = os.environ.get("GEMMSMITH_TEST_SLURM")
pytestmark = pytest.mark.skipif(not HOME, reason="GEMMSMITH_TEST_SLURM names no folder of `scripts/slurm start`")


def slurm(program, *words):
    return subprocess.run([Path(HOME, "bin", program), *words], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("arch", ["gfx942", pytest.param("host", marks=pytest.mark.slow)])
def test_a_run_completes_and_survives_a_cancelled_job(tmp_path, kernel_cache, arch):
    emulator()
    variables = build_double(tmp_path) | {"PATH": f"{HOME}/bin:{os.environ['PATH']}"}
    words = tiny.tune(tmp_path, "--arch", arch, "--profile", "slurm", config=["shards=1", f"cache={kernel_cache}"])
    with ThreadPoolExecutor() as pool:
        tuning = pool.submit(gemmsmith, *words, cwd=tmp_path, **variables)
        while not (tuning.done() or list(tmp_path.glob("out/*/data/journal.jsonl"))):
            time.sleep(0.1)
        cancelled = slurm("squeue", "--noheader", "--format=%i").split()
        slurm("scancel", *cancelled)
        tuning.result()
    (logic,) = map(read_logic, tmp_path.glob("out/final/*.yaml"))
    assert (logic.provenance["Timing"], len(logic.rows)) == ("measured", 2)

    jobs = [job for job in slurm("scontrol", "--oneliner", "show", "jobs").splitlines() if str(tmp_path) in job]
    found = {
        (*re.search(r"JobState=(\w+).*Comment=rule_(\w+?)(?:_wildcards|\s)", job).groups(), "gpu" in job)
        for job in jobs
    }
    gpu = arch != "host"
    assert found == {
        ("COMPLETED", "validate_toolchain", False),
        ("COMPLETED", "compile_kernels", False),
        ("CANCELLED", "run_benchmarks", gpu),
        ("COMPLETED", "run_benchmarks", gpu),
        ("COMPLETED", "check_winners", gpu),
        ("COMPLETED", "run_summations", gpu),
    }
