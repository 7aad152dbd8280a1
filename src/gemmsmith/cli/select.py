"""`gemmsmith select`."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

from gemmsmith.cli.logic_options import add_dialect, whole_number
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.runtime.tables import Pick, Table

_RULES = {
    "exact": "the table has this size",
    "nearest": "the nearest size in the table",
    "grid": "the grid's cell for this size",
    "tile": "the highest speed projected from Ideals",
    "model": "the least time predicted by the solutions' models",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logic", metavar="LOGIC_FILE", type=Path)
    for name, meaning in (("m", "rows of D"), ("n", "columns of D"), ("k", "the length that is summed over")):
        parser.add_argument(name, metavar=name.upper(), type=whole_number, help=meaning)
    parser.add_argument("--batch", type=whole_number, default=1)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    add_dialect(parser)


def run(arguments: argparse.Namespace) -> int:
    logic = read_logic(arguments.logic, arguments.dialect)
    size = Size(arguments.m, arguments.n, arguments.batch, arguments.k)
    try:
        pick = Table(logic, os.environ.get("TENSILE_GRIDBASED_BATCH_EXP", "0") in ("", "0")).select(*size[:4])
    except InputError as error:
        raise error.at(arguments.logic) from None
    timing = (logic.provenance if pick and pick.match == "model" else logic.speed_provenance).get("Timing")
    if arguments.json:
        answer: dict[str, object] = {"solution": None, "name": None, "match": "none", "row": None}
        if pick:
            answer = {
                "solution": pick.position,
                "name": logic.solution_name(pick.position),
                "match": pick.match,
                "row": pick.row,
            }
        print(json.dumps(answer | {"library_type": logic.library_type, "timing": timing}, default=str))
    else:
        print(_text(logic, pick) if pick else f"no solution for {size}: {_why_none(logic, size)}")
        if timing:
            print(f"timing: {timing}")
    return 0


def _text(logic: Logic, pick: Pick) -> str:
    row = f", {Size(*pick.row)}" if pick.row and pick.match != "exact" else ""
    rule = f"match: {pick.match} ({_RULES[pick.match]}{row})"
    return f"solution {pick.position}: {logic.solution_name(pick.position)}\n{rule}"


def _why_none(logic: Logic, size: Size) -> str:
    if not logic.rows:
        return f"this {logic.library_type} file has no table"
    if logic.library_type == "Equality" and all(row.size[:4] != size[:4] for row in logic.rows):
        return "an Equality table serves only its own sizes"
    return "the solutions' own conditions rule it out"
