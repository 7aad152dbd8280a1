"""`gemmsmith merge`."""

from __future__ import annotations

import argparse
from pathlib import Path

from gemmsmith.cli.logic_options import add_dialect
from gemmsmith.core.errors import InputError
from gemmsmith.formats.rewriting import rewrite_text
from gemmsmith.formats.tensile.logic import logic_text, read_logic
from gemmsmith.tools.merge import merge

_SIDES = {"a": 0, "first": 0, "b": 1, "second": 1}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", type=Path, help="a logic file")
    parser.add_argument("b", metavar="B", type=Path, help="one for the same architecture and problem type")
    parser.add_argument("out", metavar="OUT", type=Path, help="the file to write, which may be A or B; or a folder")
    parser.add_argument("--prefer", type=str.lower, choices=_SIDES, help="which file wins where speeds cannot decide")
    add_dialect(parser)


def run(arguments: argparse.Namespace) -> int:
    a, b = (read_logic(path, arguments.dialect) for path in (arguments.a, arguments.b))
    try:
        logic, taken, notes = merge(a, b, _SIDES.get(arguments.prefer))
    except InputError as error:
        raise error.at(f"{arguments.a} and {arguments.b}") from None
    out = arguments.out / arguments.a.name if arguments.out.is_dir() else arguments.out
    rewrite_text(out, logic_text(logic), like=out if out.exists() else arguments.a)
    for note in notes:
        print(f"note: {note}")
    print(f"{out}: {len(logic.rows)} sizes ({taken[0]} from A, {taken[1]} from B), {len(logic.solutions)} solutions")
    return 0
