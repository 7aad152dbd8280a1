"""`gemmsmith merge`."""

from __future__ import annotations

import argparse
from pathlib import Path

from gemmsmith.cli.logic_options import add_dialect
from gemmsmith.tools.tree_merge import Merge

_SIDES = {"a": 0, "first": 0, "b": 1, "second": 1}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", type=Path, help="a logic file, or a folder of them")
    parser.add_argument("b", metavar="B", type=Path, help="another, for the same architecture and problem type")
    parser.add_argument("out", metavar="OUT", type=Path, help="the file or folder to write, which may be A or B")
    parser.add_argument("--prefer", type=str.lower, choices=_SIDES, help="which file wins where speeds cannot decide")
    add_dialect(parser)


def run(arguments: argparse.Namespace) -> int:
    for line in Merge(arguments.a, arguments.b, arguments.out, _SIDES.get(arguments.prefer), arguments.dialect).run():
        print(line)
    return 0
