"""What a run prints: piped, on a terminal, dry, and when a job fails."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from support.commands import GEMMSMITH, ROOT, SHORT_SWEEP, environment, gemmsmith, jobs, snakemake

from gemmsmith.cli.main import main
from gemmsmith.cli.tune import NO_EFFECT
from gemmsmith.pipeline.progress import last_progress
from gemmsmith.pipeline.run.forecast import Forecast, Job

SHAPES = ROOT / "config/examples/shapes.csv"


def test_the_example_prints_at_most_60_lines_and_ends_with_what_comes_next(tmp_path, kernel_cache):
    config = ("--config", "arch=gfx942", f"cache={kernel_cache}")
    said = snakemake("--cores", 8, *config, cwd=tmp_path, HIP_VISIBLE_DEVICES="")
    assert len(said.splitlines()) <= 60, said
    assert "\x1b" not in said
    assert re.search(r"\d+/\d+ jobs, [\d:]+, about [\d:]+ left: \w+", said)
    assert re.search(r"Report: +results/report.html\nNext: +gemmsmith verify results .*\n$", said)
    assert not jobs(said)
    assert ("report", "") in jobs((tmp_path / "results/logs/snakemake.log").read_text())


def test_a_measured_run_ends_with_its_gain_over_the_peer(tmp_path, kernel_cache):
    (tmp_path / "one.csv").write_text("name,m,n,k,trans_a\nsmall,96,8,64,T\n")
    words = ("tune", "one.csv", "out", "--arch", "host", "--config", f"cache={kernel_cache}", *SHORT_SWEEP)
    said = gemmsmith(*words, cwd=tmp_path)
    peer, ours, ratio = map(float, re.search(r"small +96x8x64 +([\d.]+) +([\d.]+) +([\d.]+)", said).groups())
    assert (peer - 0.05) / (ours + 0.05) - 0.005 <= ratio <= (peer + 0.05) / (ours - 0.05) + 0.005
    assert f"Measured: {ratio:.2f} times the speed of numpy's" in said
    assert f"{ratio:.2f}\N{MULTIPLICATION SIGN}</b>the speed of numpy" in (tmp_path / "out/report.html").read_text()
    assert "Nothing to be done" in gemmsmith(*words, cwd=tmp_path)


def test_a_dry_run_lists_its_jobs_once(tmp_path):
    said = snakemake("--dry-run", "--config", "arch=host", f"tuning={ROOT}/config/examples/tensile.yaml", cwd=tmp_path)
    assert said.count("Job stats") == 1
    assert ("report", "") in jobs(said)


def test_on_a_terminal_the_display_is_one_line_and_leaves_a_jobs_error_standing(tmp_path):
    ours, theirs = pty.openpty()
    words, shown = [*GEMMSMITH, "tune", SHAPES, "out", "--arch", "host", "--c-compiler", "no-such-cc"], b""
    with subprocess.Popen(words, cwd=tmp_path, stderr=theirs, env=environment(TERM="xterm", COLUMNS=40)) as process:
        os.close(theirs)
        with suppress(OSError):  # how a terminal says that its last writer has gone
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 1
    assert re.search(rb"0/\d+ jobs", shown)
    standing = [line.rpartition(b"\r")[2] for line in shown.split(b"\r\n")]
    *_, error, failure = (line.decode() for line in standing if b"gemmsmith:" in line)
    assert "'no-such-cc' was not found" in error
    assert "the job `validate toolchain host` failed: see" in failure
    assert shown.count(b"\x1b[1A") == 1  # up, to erase the display at the end


def test_verbose_shows_snakemakes_own_output(tmp_path):
    said = gemmsmith("tune", SHAPES, tmp_path, "--arch", "host", "--c-compiler", "no-such-cc", "-v", status=1)
    assert jobs(said) == {("validate_toolchain", "")}


def test_flags_with_no_effect_have_a_help_of_their_own(capsys):
    listed = []
    for word in ("--help", "--help-tensile"):
        with pytest.raises(SystemExit, match="0"):
            main(["tune", word])
        listed.append(set(capsys.readouterr().out.split()) & set(NO_EFFECT))
    assert listed == [set(), set(NO_EFFECT)]


def test_the_time_left_follows_from_the_jobs_seen_and_from_a_jobs_own_count(tmp_path):
    forecast = Forecast({"run_benchmarks": 4}, now=0)
    forecast.start(1, Job("run_benchmarks", "", None, started=0))
    forecast.finish(1, now=100)
    assert forecast.seconds_left(100) == pytest.approx(300)
    (log := tmp_path / "job.log").write_text("size: 1 of 10, 2 s\nsize: 5 of 10, 150 s\na warning\n")
    forecast.start(2, Job("run_benchmarks", "", log, 100, *last_progress(log)))
    assert forecast.seconds_left(250) == pytest.approx(150 + 2 * (100 + 300) / 2)
