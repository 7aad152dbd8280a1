"""However a run is stopped, all of its processes end, and none prints a traceback."""

import os
import signal
import time
from contextlib import suppress

import psutil
import pytest
from support import tiny
from support.commands import GEMMSMITH, SNAKEMAKE, environment

# Compiles the toolchain's probes, and never finishes a kernel.
COMPILER = '#!/bin/sh\ncase "$*" in *.draft*) touch "$0.busy"; exec sleep 600;; esac\nexec cc "$@"\n'


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return found


@pytest.mark.parametrize(
    ("command", "moment", "sent"),
    [
        ("gemmsmith", "starting", signal.SIGINT),
        ("gemmsmith", "compiling", signal.SIGINT),
        ("gemmsmith", "compiling", signal.SIGKILL),
        ("snakemake", "job", signal.SIGINT),
        pytest.param("gemmsmith", "job", signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param("snakemake", "compiling", signal.SIGKILL, marks=pytest.mark.slow),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_stopped_run_leaves_no_process_and_no_traceback(tmp_path, command, moment, sent):
    (tmp_path / "cc").write_text(COMPILER)
    (tmp_path / "cc").chmod(0o755)
    config = ["arch=host", "timing=modelled", "c_compiler=./cc"]
    words = [*GEMMSMITH, *tiny.tune(tmp_path, config=config)]
    words = words if command == "gemmsmith" else [*SNAKEMAKE, "--config", "tuning=tiny.yaml", *config]
    with (tmp_path / "said").open("w") as said:
        options = {"cwd": tmp_path, "env": environment(), "stdout": said, "stderr": said, "process_group": 0}
        process = psutil.Popen(words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options)
    reached = {
        "starting": lambda: process.children(),
        "job": lambda: list(tmp_path.glob(".snakemake/scripts/*.py")) or list(tmp_path.glob("*/.snakemake/scripts/*")),
        "compiling": (tmp_path / "cc.busy").exists,
    }[moment]
    try:
        while not reached():
            assert process.poll() is None, (tmp_path / "said").read_text()
            time.sleep(0.02)
        time.sleep(0.2)
        started = process.children(recursive=True)
        (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)  # a terminal signals the whole group
        status, deadline = process.wait(60), time.monotonic() + 20
        while alive(started) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert started and not alive(started)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    text = (tmp_path / "said").read_text()
    assert not [word for word in ("Traceback", "KeyboardInterrupt", "failed") if word in text], text
    assert status == (130 if sent == signal.SIGINT else -sent)
