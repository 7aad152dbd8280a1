"""Runs gemmsmith and Snakemake as a user does, and reads what they leave."""

import atexit
import csv
import os
import re
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GEMMSMITH = (sys.executable, "-m", "gemmsmith")
SNAKEMAKE = (sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2")
WARM = ROOT / "tests/support/warm"
SHORT_SWEEP = ("sweep_m=64", "sweep_n=64", "sweep_k=32,64,128")


def environment(**variables):
    """Without bytecode files, each of a workflow's jobs would compile the package again."""
    return os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | {name: str(value) for name, value in variables.items()}


@cache
def warm_server(path):
    """The variables under which commands and jobs are forked from a process that has done their imports."""
    folder = tempfile.TemporaryDirectory()
    with socket.create_server(f"{folder.name}/socket", family=socket.AF_UNIX) as listener:
        words, options = [sys.executable, WARM / "server.py", str(listener.fileno())], {"pass_fds": [listener.fileno()]}
        server = subprocess.Popen(words, stdin=subprocess.PIPE, env=environment(PYTHONPATH=path), **options)
    atexit.register(lambda: (server.stdin.close(), folder.cleanup()))
    return {"WARM_SERVER": f"{folder.name}/socket", "PYTHONPATH": os.pathsep.join(filter(None, (str(WARM), path)))}


def run(*words, status=0, cwd=None, timeout=900, cold=False, **variables):
    """Gives stdout and stderr together. A test of how processes start, or of what they import, asks for `cold`."""
    if (words[0] == "sh" or words[:3] in (GEMMSMITH, SNAKEMAKE[:3])) and not cold:
        variables |= warm_server(environment(**variables).get("PYTHONPATH", ""))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment(**variables), timeout=timeout, **streams)
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def gemmsmith(*words, **options):
    return run(*GEMMSMITH, *words, **options)


def snakemake(*words, **options):
    return run(*SNAKEMAKE, *words, **options)


def jobs(output):
    """The rule and the stem of each job that Snakemake announced."""
    blocks = re.findall(r"^(?:local)?rule (\w+):\n((?:    .*\n)+)", output, re.MULTILINE)
    return {(rule, "".join(re.findall(r"wildcards: .*?stem=([^,\n]+)", body))) for rule, body in blocks}


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, skipinitialspace=True))


def times_of(folder, pattern):
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in folder.glob(pattern)}


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}
