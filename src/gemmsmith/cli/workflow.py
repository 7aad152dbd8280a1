"""Runs the workflow for a subcommand, from any folder."""

from __future__ import annotations

import argparse
import base64
import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gemmsmith.core.errors import InputError
from gemmsmith.core.resources import resource
from gemmsmith.families.isolation import usable_cores
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.config_globals import parse_overrides
from gemmsmith.pipeline.planning.plan import read_plan
from gemmsmith.pipeline.planning.settings import PATHS, PROGRAMS, read_settings
from gemmsmith.pipeline.run.closing import closing_text
from gemmsmith.pipeline.run.session import REQUEST, VERBOSE
from gemmsmith.pipeline.run.stopping import run_snakemake
from gemmsmith.pipeline.store import read_record
from gemmsmith.pipeline.tree import OutputTree

_MUST_EXIST = ("sizes", "logic", "benchmark_csv", "tensile", "tensile_logic", "retune")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running the workflow")
    group.add_argument("--arch", help="one architecture or several, with commas (default: the GPU found, else host)")
    group.add_argument("--cores", type=_cores, default="all", help="for compiling and other jobs (default: all)")
    group.add_argument("--timing", choices=("auto", "measured", "modelled"), help="auto measures where it can")
    group.add_argument("--profile", help="a Snakemake profile's folder, or `slurm` for the bundled one")
    group.add_argument("--dry-run", "-n", action="store_true", help="list the jobs and estimate their cost")
    group.add_argument("--verbose", "-v", action="store_true", help="show Snakemake's output: each job, and why")
    group.add_argument("--config", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="any config key")


def run_workflow(
    arguments: argparse.Namespace, outdir: Path, config: Mapping[str, Any], targets: Sequence[str] = ()
) -> int:
    """Gives the exit status. Snakemake works in the output folder, so a target is a rule or a path within it."""
    request = _request(arguments, config)
    if outdir.exists() and not outdir.is_dir():
        raise InputError("the output folder is a file", "Give a folder.", outdir)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if arguments.dry_run and not outdir.exists() else outdir
        folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "snakemake", *targets, *_options(arguments)]
        command += ["--snakefile", str(resource("Snakefile")), "--directory", str(folder.absolute())]
        command += ["--config", f"{REQUEST}={base64.urlsafe_b64encode(json.dumps(request).encode()).decode()}"]
        command += [f"{VERBOSE}=true"] * arguments.verbose
        status = run_snakemake(command)
    tree = OutputTree(outdir)
    if status == 1 and tree.failure.exists():
        return read_record(tree.failure, dict)["status"]
    if status:
        return 1 + (status == 2)
    if not arguments.dry_run and not targets:
        print(closing_text(tree, read_plan(tree)), end="")
    return 0


def _request(arguments: argparse.Namespace, config: Mapping[str, Any]) -> dict[str, Any]:
    """The config, checked, with its paths made absolute. A key that is not given is left to a profile."""
    given = {"arch": arguments.arch, "timing": arguments.timing, **config}
    given = {key: str(value) if isinstance(value, Path) else value for key, value in given.items() if value is not None}
    given |= parse_overrides(arguments.config)
    settings = asdict(read_settings(given))
    paths = {key: settings[key] for key in ("tuning", *PATHS, *PROGRAMS) if key in given}
    for path in (*settings["tuning"], *(settings[key] for key in _MUST_EXIST if settings[key])):
        if not Path(path).exists():
            raise InputError("there is no such file or folder", "Check the path.", path)
    return given | paths | {"outdir": "."}


def _options(arguments: argparse.Namespace) -> list[str]:
    """The default profile is spelt out, since Snakemake announces a profile however quiet it is told to be."""
    options = ["--workflow-profile", "none", "--no-hooks"]
    for name, value in yaml_io.load(resource("profiles", "default", "config.yaml")).items():
        options.append(f"--{name}" if value is True else f"--{name}={value}")
    if arguments.profile:
        bundled = resource("profiles", arguments.profile)
        own = Path(arguments.profile).exists() or not bundled.is_dir()
        options += ["--profile", arguments.profile if own else str(bundled)]
    options += ["--local-cores" if arguments.profile else "--cores", str(arguments.cores)]
    options += ["--dry-run"] * arguments.dry_run + ["--verbose"] * getattr(arguments, "debug", False)
    if not arguments.verbose and not getattr(arguments, "debug", False):
        options += ["--quiet", "rules", "host", "reason"] if arguments.dry_run else ["--quiet", "all"]
    return options


def _cores(text: str) -> int:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number above 0 nor `all`")
    return usable_cores() if text == "all" else int(text)
