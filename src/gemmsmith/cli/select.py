"""`gemmsmith select`."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

from gemmsmith.cli.logic_options import add_dialect, whole_number
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.logic import Logic
from gemmsmith.runtime.tables import Pick
from gemmsmith.tools.tree_select import Query, select

_RULES = {
    "exact": "the table has this size",
    "interval": "a tuned range of N holds this size",
    "nearest": "the nearest size in the table",
    "grid": "the grid's cell for this size",
    "tile": "the highest speed projected from Ideals",
    "model": "the least time predicted by the solutions' models",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logic", metavar="LOGIC", type=Path, help="a logic file, or a folder of them")
    for name, meaning in (("m", "rows of D"), ("n", "columns of D"), ("k", "the length that is summed over")):
        parser.add_argument(name, metavar=name.upper(), type=whole_number, help=meaning)
    parser.add_argument("--batch", type=whole_number, default=1)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    add_dialect(parser)
    folder = parser.add_argument_group("for a folder that holds several")
    folder.add_argument("--arch", help="the architecture")
    folder.add_argument(
        "--compute-units", type=whole_number, metavar="N", help="the device's (default: the full count)"
    )
    folder.add_argument("--problem", default="", metavar="NAME", help="a part of the type's name, as Alik_Bljk_BBS")


def run(arguments: argparse.Namespace) -> int:
    size = Size(arguments.m, arguments.n, arguments.batch, arguments.k)
    fold_batch = os.environ.get("TENSILE_GRIDBASED_BATCH_EXP", "0") in ("", "0")
    query = Query(size, arguments.arch, arguments.compute_units, arguments.problem, arguments.dialect, fold_batch)
    path, logic, pick = select(arguments.logic, query)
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
        answer |= {"library_type": logic.library_type, "timing": timing}
        print(json.dumps(answer | ({"file": path} if path != arguments.logic else {}), default=str))
    else:
        print(_text(logic, pick) if pick else f"no solution for {size}: {_why_none(logic, size)}")
        if path != arguments.logic:
            print(f"file: {path} ({logic.library_type})")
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
