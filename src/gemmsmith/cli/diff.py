"""`gemmsmith diff`."""

from __future__ import annotations

import argparse
import json
import statistics
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gemmsmith.cli.logic_options import add_dialect
from gemmsmith.core.problem import Size
from gemmsmith.formats.yaml_io import flow
from gemmsmith.tools.diff import diff_files, diff_trees

SHOWN_PARAMETERS = 6
HEADLINE = ("MacroTile0", "MacroTile1", "DepthU", "GlobalSplitU", "StreamK", "WorkGroupMapping")  # shown first


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", type=Path, help="a logic file, or a folder of them")
    parser.add_argument("b", metavar="B", type=Path, help="another")
    parser.add_argument("--json", action="store_true", help="print every difference, as JSON")
    add_dialect(parser)


def run(arguments: argparse.Namespace) -> int:
    folders = arguments.a.is_dir() or arguments.b.is_dir()
    found = (diff_trees if folders else diff_files)((arguments.a, arguments.b), arguments.dialect)
    lines = _tree_lines(found) if folders else _lines(found)
    print(json.dumps(found, default=str, skipkeys=True) if arguments.json else "\n".join(lines))
    return 0


def _tree_lines(found: dict[str, Any]) -> Iterator[str]:
    for pair in found["changed"]:
        yield f"{pair['a']} and {pair['b']}:"
        yield from (f"  {line}" for line in _lines(pair))
    yield from (f"only in {side.upper()}: {path}" for side in "ab" for path in found[f"only_in_{side}"])
    counts = [len(found[name]) for name in ("changed", "only_in_a", "only_in_b")]
    summary = "files: {} equal, {} changed, {} only in A, {} only in B".format(found["equal_files"], *counts)
    yield "no differences" if found["equal"] else summary


def _lines(found: dict[str, Any]) -> Iterator[str]:
    if found["equal"]:
        yield "no differences"
        return
    yield from (_pair(name, pair) for name, pair in found["heading"].items())
    yield from ("ProblemType." + _pair(name, pair) for name, pair in found["problem"].items())
    for sign, side in (("-", "only_in_a"), ("+", "only_in_b")):
        yield from (f"{sign} {Size(*row['size'])}: {row['name']}, speed {row['speed']:g}" for row in found[side])
    yield from map(_change, found["changed"])
    counts = {name: len(value) for name, value in found.items() if isinstance(value, list)}
    yield "sizes: {only_in_a} only in A, {only_in_b} only in B, {changed} changed".format(**counts)
    solutions = "solutions: {solutions_only_in_a} only in A, {solutions_only_in_b} only in B".format(**counts)
    yield f"{solutions}, {counts['models_changed']} with other models"
    if ratios := [row["ratio"] for row in found["changed"] if row["ratio"]]:
        yield f"B's speed over A's, on {len(ratios)} changed sizes: {statistics.geometric_mean(ratios):.3f} in geomean"
    if found["speeds_not_compared"]:
        yield f"speeds are not compared: {found['speeds_not_compared']}"
    if modelled := [side for side, timing in zip("AB", found["timing"], strict=True) if "modelled" in str(timing)]:
        yield f"the speeds of {' and '.join(modelled)} are modelled"


def _change(row: dict[str, Any]) -> str:
    ratio = f" ({row['ratio']:.3f})" if row["ratio"] else ""
    names = sorted(row["parameters"], key=lambda name: name not in HEADLINE)
    shown = [_pair(name, row["parameters"][name]) for name in names[:SHOWN_PARAMETERS]]
    more = [f"and {len(names) - len(shown)} more"] * (len(names) > len(shown))
    solution = ", ".join(shown + more) or "the same solution"
    return f"~ {Size(*row['size'])}: speed {row['a']['speed']:g} -> {row['b']['speed']:g}{ratio}; {solution}"


def _pair(name: str, pair: list[Any]) -> str:
    return f"{name} " + " -> ".join(textwrap.shorten(flow(value)[:400], 200) for value in pair)
