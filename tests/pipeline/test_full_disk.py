"""The output folder is a small file system of the test's own, which fills up and is then enlarged."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import tiny
from support.commands import GEMMSMITH, contents, gemmsmith, run

from gemmsmith.formats.own.journal import read_journal

MODELLED = ("--arch", "gfx942", "--timing", "modelled", "--all-sections")
PAGE = 4096


@contextmanager
def small_disk(folder, size):
    """Gives the words that run a command beside the disk, and the disk as this process sees it."""
    (folder / "out").mkdir()
    words = ["unshare", "--mount", "--map-root-user", sys.executable, "-c", "print(flush=True); input()"]
    with subprocess.Popen(words, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine lets no user mount a file system of their own")
        inside = ("nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials", "--wd")
        try:
            run(*inside, "mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", "out")
            yield inside, Path(f"/proc/{holder.pid}/cwd/out")
        finally:
            holder.communicate(b"\n")


def fill_then_finish(inside, words, meanwhile=lambda: None):
    assert "No space left on device" in run(*inside, *GEMMSMITH, *words, status=1)
    before = meanwhile()
    run(*inside, "mount", "-o", "remount,size=64m", "out")
    run(*inside, *GEMMSMITH, *words)
    return before


def room_taken(folder):
    return sum(-(-path.stat().st_size // PAGE) * PAGE for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roomy")
    gemmsmith(*tiny.tune(folder, *MODELLED), cwd=folder)
    return folder / "out"


@pytest.mark.parametrize(
    "percent", [p if p == 50 else pytest.param(p, marks=pytest.mark.slow) for p in range(2, 98, 4)]
)
def test_a_run_on_a_full_disk_says_so_and_later_ends_as_any_other(tmp_path, roomy, percent):
    with small_disk(tmp_path, room_taken(roomy) * percent // 100) as (inside, out):
        fill_then_finish(inside, tiny.tune(tmp_path, *MODELLED))
        assert contents(out / "final") == contents(roomy / "final") != {}
        assert contents(out / "library", "*.*") == contents(roomy / "library", "*.*")
        assert contents(out / "library/code") == contents(roomy / "library/code")


@pytest.mark.slow
@pytest.mark.parametrize("kib", range(200, 700, 20))
def test_a_full_disk_loses_no_measurement(tmp_path, kib):
    with small_disk(tmp_path, kib << 10) as (inside, out):

        def journal():
            return [entry for path in out.glob("*/data/journal.jsonl") for entry in read_journal(path)]

        before = fill_then_finish(inside, tiny.tune(tmp_path, "--arch", "host", "--all-sections"), journal)
        after = journal()
        assert after[: len(before)] == before
        assert len({entry.key for entry in after}) == len(after) > 0
        assert all(entry.measurement.status == "ok" for entry in after)
