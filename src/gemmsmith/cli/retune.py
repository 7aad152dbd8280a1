"""`gemmsmith retune`: a logic file's own solutions on new sizes, built and timed by the user's Tensile."""

from __future__ import annotations

import argparse
from pathlib import Path

from gemmsmith.cli.workflow import add_options, run_workflow
from gemmsmith.cli.workload_options import KEYS, add_reading


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logic", type=Path, help="one of Tensile's logic files, or a folder of them")
    parser.add_argument("sizes", type=Path, help="a shape CSV, a GEMM log, or Tensile's list of Exact and Range sizes")
    parser.add_argument("out", type=Path, help="the output folder")
    parser.add_argument("--search", choices=("exhaustive", "guided"), default="exhaustive")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="of device time, for the whole run")
    parser.add_argument("--device", "-d", help="a GPU's ordinal, or several with commas")
    parser.add_argument("--client-lock", type=Path, metavar="FILE", help="locked around every benchmark")
    add_tensile(parser, required=True)
    add_reading(parser, "the logic file's")
    add_options(parser)


def add_tensile(parser: argparse.ArgumentParser, required: bool) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("tuning Tensile's own kernels, for hipBLASLt or rocBLAS")
    meaning = "your checkout or installation of TensileLite or Tensile"
    group.add_argument("--tensile", type=Path, metavar="PATH", required=required, help=meaning)
    meaning = "its client. With none given or found, the run stops before timing"
    group.add_argument("--prebuilt-client", metavar="PROGRAM", help=meaning)
    return group


def run(arguments: argparse.Namespace) -> int:
    """The file keeps all its solutions, so no size is given a slower one to spare a kernel."""
    names = (*KEYS, "search", "budget", "device", "client_lock", "tensile", "prebuilt_client")
    config = {"retune": arguments.logic, "tuning": [str(arguments.sizes)], "tolerance": 0}
    return run_workflow(arguments, arguments.out, config | {name: getattr(arguments, name) for name in names})
