"""`gemmsmith quicktune`: each GEMM of a log, tuned and set beside what ran it."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from gemmsmith.cli.workflow import add_options, run_workflow
from gemmsmith.cli.workload_options import KEYS, add_reading
from gemmsmith.core.errors import GemmsmithError, InputError
from gemmsmith.pipeline.steps.quicktune.results import read_rows
from gemmsmith.pipeline.tree import OutputTree

_OF_THE_BENCH = ("requested_solution", "cold_iters", "iters", "swizzleA", "workspace", "timeout")
_WORKSPACE = "HIPBLASLT_TUNING_USER_MAX_WORKSPACE"  # the bench heeds it only in a search, and a baseline needs it too
_OURS = ("budget", "search", "tolerance")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="a GEMM log or a shape CSV")
    parser.add_argument("out", type=Path, metavar="OUT", help="the output folder")
    parser.add_argument("--engine", choices=("gemmsmith", "hipblaslt"), default="gemmsmith", help="whose kernels")
    parser.add_argument("--device", "-d", help="a GPU's ordinal")
    ours = parser.add_argument_group("--engine gemmsmith")
    ours.add_argument("--budget", type=float, metavar="SECONDS", help="of device time, for tuning and the comparison")
    ours.add_argument("--search", choices=("auto", "guided", "exhaustive"))
    ours.add_argument("--tolerance", type=float, help="how much slower a size may run, for fewer kernels")
    bench = parser.add_argument_group("--engine hipblaslt, which runs the hipblaslt-bench on PATH")
    bench.add_argument("--requested_solution", type=int, metavar="N", help="to search; -1 is all (default: 128)")
    bench.add_argument("--cold_iters", type=int, metavar="N", help="untimed calls (default: by the size)")
    bench.add_argument("--iters", type=int, metavar="N", help="timed calls (default: by the size)")
    bench.add_argument("--swizzleA", action="store_true", default=None, help="for TN problems in f16, bf16 or f8")
    bench.add_argument("--workspace", metavar="BYTES", help=f"that the application gives (default: {_WORKSPACE})")
    bench.add_argument("--timeout", type=float, metavar="SECONDS", help="of one run of the bench (default: 3600)")
    add_reading(parser, "bf16, or f32 on the host")
    add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    for name in _OURS if arguments.engine == "hipblaslt" else _OF_THE_BENCH:
        if name in given:
            raise InputError(f"--{name} does not go with --engine {arguments.engine}", "Leave it out.")
    if arguments.engine == "hipblaslt" and (workspace := given.get("workspace", os.environ.get(_WORKSPACE))):
        if not workspace.isdecimal():
            raise InputError(f"the workspace is {workspace!r}", f"Give --workspace or {_WORKSPACE} a number of bytes.")
        given["workspace"] = int(workspace)
    config = {name: given.get(name) for name in (*KEYS, "device", *_OURS)}
    options = {name: given[name] for name in ("engine", *_OF_THE_BENCH) if name in given}
    status = run_workflow(arguments, arguments.out, config | {"tuning": [str(arguments.log)], "quicktune": options})
    if status or arguments.dry_run:
        return status
    tree = OutputTree(arguments.out)
    if all(row.tuned.microseconds is None for row in read_rows(tree.timed_problems)):
        raise GemmsmithError(f"no problem got a tuned time. The notes in {tree.tuning_result} say why.")
    return 0
