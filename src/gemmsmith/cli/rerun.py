"""`gemmsmith rerun`: builds one kernel of a run again, checks it and times it, leaving the run as it is."""

from __future__ import annotations

import argparse
from pathlib import Path

from gemmsmith.pipeline.planning.plan import read_plan
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.tools.rerun import rerun


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="the output folder of a run")
    parser.add_argument("name", metavar="SOLUTION", help="its name, as in solutions.csv or rejected.csv")
    parser.add_argument("--stem", help="the logic file, if several have the solution (default: all)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the source and the code object here")
    parser.add_argument("-d", "--device", type=int, default=0, help="the GPU's ordinal")


def run(arguments: argparse.Namespace) -> int:
    failed = False
    for line, fault in rerun(
        read_plan(OutputTree(arguments.out)), arguments.name, arguments.stem, arguments.device, arguments.keep
    ):
        print(line, flush=True)
        failed |= fault
    return int(failed)
