"""Runs gemmsmith and Snakemake as a user does, and reads what they leave."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GEMMSMITH = (sys.executable, "-m", "gemmsmith")
SNAKEMAKE = (sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2")
SHORT_SWEEP = ("sweep_m=64", "sweep_n=64", "sweep_k=32,64,128")


def environment(**variables):
    """Without bytecode files, each of a workflow's jobs would compile the package again."""
    return os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | {name: str(value) for name, value in variables.items()}


def run(*words, status=0, cwd=None, timeout=900, **variables):
    """Gives stdout and stderr together."""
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
