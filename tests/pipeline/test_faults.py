"""Kills, rival runs and a changing machine: nothing is lost, and nothing is done twice."""

import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import tiny
from support.commands import GEMMSMITH, contents, environment, gemmsmith, times_of
from support.emulation import emulator
from support.hip_double import build_double

from gemmsmith.formats.own.journal import read_journal
from gemmsmith.formats.tensile.logic import read_logic

MODELLED = ("--arch", "gfx942", "--timing", "modelled", "--all-sections")


def start(words, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*GEMMSMITH, *words], cwd=folder, env=environment(), process_group=0, **quiet)


def kill(process, jobs_too=True):
    """Without `jobs_too`, only the command and Snakemake die, and the jobs outlive them."""
    with suppress(ProcessLookupError):
        if jobs_too:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout.split()
            for pid in (process.pid, *map(int, children)):
                os.kill(pid, signal.SIGKILL)
    process.wait()


def jobs_begun(folder):
    return len(list(folder.glob("out/logs/*/*.log")))


def journal(folder):
    return [entry for path in folder.glob("out/*/data/journal.jsonl") for entry in read_journal(path)]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """Its logic files, its count of jobs and its folder. Two runs share the folder, and one waits for the other."""
    folder = tmp_path_factory.mktemp("undisturbed")
    words = tiny.tune(folder, *MODELLED)
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda _: gemmsmith(*words, cwd=folder), range(2)))
    assert sum("waiting for another run" in text for text in said) == 1
    return contents(folder / "out/final"), jobs_begun(folder), folder


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 50))])
def test_a_killed_run_is_finished_by_the_same_command(tmp_path, undisturbed, seed):
    (logic, jobs, _), draw = undisturbed, random.Random(seed)
    words = tiny.tune(tmp_path, *MODELLED)
    process = start(words, tmp_path)
    begun = draw.randrange(jobs)
    while jobs_begun(tmp_path) < begun and process.poll() is None:
        time.sleep(0.01)
    time.sleep(draw.uniform(0, 0.5))
    kill(process, jobs_too=seed % 2)
    gemmsmith(*words, cwd=tmp_path)
    assert contents(tmp_path / "out/final") == logic != {}
    assert (tmp_path / "out/library/TensileLibrary.yaml").exists()


def test_no_measurement_is_taken_twice_and_a_new_compiler_builds_anew(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\nexec cc "$@"\n')
    compiler.chmod(0o755)
    words = tiny.tune(tmp_path, "--arch", "host", "--c-compiler", "./cc")
    process = start(words, tmp_path)
    while not journal(tmp_path) and process.poll() is None:
        time.sleep(0.02)
    kill(process)
    (path,) = tmp_path.glob("out/*/data/journal.jsonl")
    before = journal(tmp_path)
    with path.open("ab") as file:
        file.write(b'{"crc32":"0000')
    assert "torn or damaged" in gemmsmith(*words, cwd=tmp_path)
    keys = [entry.key for entry in journal(tmp_path)]
    assert journal(tmp_path)[: len(before)] == before
    assert len(set(keys)) == len(keys) > len(before)

    built = times_of(tmp_path, "out/cache/**/*.so")
    compiler.write_text('#!/bin/sh\n[ "$1" != --version ] || echo newer\nexec cc -w -D__VERSION__=\\"99\\" "$@"\n')
    gemmsmith(*words, cwd=tmp_path)
    assert len(times_of(tmp_path, "out/cache/**/*.so")) == 2 * len(built)
    assert read_logic(next(tmp_path.glob("out/final/*"))).provenance["Toolchain"]["cc"] == "99"


def test_when_gpus_appear_modelled_times_are_replaced_and_nothing_is_compiled(tmp_path, undisturbed):
    emulator()
    shutil.copytree(undisturbed[2] / "out", tmp_path / "out")
    built = times_of(tmp_path, "out/cache/**/*.hsaco")
    variables = build_double(tmp_path, "gfx942:sramecc+:xnack-/38 gfx942:sramecc+:xnack-/38")
    said = gemmsmith(*tiny.tune(tmp_path, "--all-sections", "--device", "0,1"), cwd=tmp_path, **variables)
    assert times_of(tmp_path, "out/cache/**/*.hsaco") == built
    (path,) = tmp_path.glob("out/final/*.yaml")
    logic = read_logic(path)
    assert (logic.compute_units, logic.provenance["Timing"]) == (38, "measured")
    assert "test double" in logic.provenance["Device"]
    assert "modelled" not in (said + path.read_text()).lower()
    (second,) = tmp_path.glob("out/*/data/journal-1.jsonl")
    assert {entry.measurement.case.size[:4] for entry in read_journal(second) if entry.measurement.seconds} == {
        (40, 50, 1, 24)
    }
