"""`gemmsmith verify`: runs every kernel of a library on edge-case sizes, and says where."""

from __future__ import annotations

import argparse
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from gemmsmith.core.errors import InputError
from gemmsmith.tools.verify import ORDERED, Method
from gemmsmith.tools.verify_library import Outcome, describe, record, verify_library


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="an output folder, or a library")
    parser.add_argument("-d", "--device", type=int, default=0, help="the GPU's number (default: 0)")
    parser.add_argument("--emulator", action="store_true", help="use the emulator even if there is a GPU")
    parser.add_argument("--cores", type=int, default=0, help="processes for the emulator (default: one a core)")
    parser.add_argument("--json", action="store_true", help="print the record of every kernel, as JSON")


def run(arguments: argparse.Namespace) -> int:
    if min(arguments.device, arguments.cores) < 0:
        raise InputError("--device and --cores cannot be negative")
    logging.getLogger("gemmsmith").setLevel(logging.INFO)
    master, outcomes = verify_library(arguments.out, arguments.device, arguments.emulator, arguments.cores)
    print(json.dumps(describe(master, outcomes)) if arguments.json else "\n".join(_lines(outcomes)))
    path = record(master, outcomes)
    if not arguments.json:
        print(f"Recorded in {path}")
    return int(any(verdict.fault for outcome in outcomes for verdict in outcome.verdicts))


def _lines(outcomes: Sequence[Outcome]) -> Iterator[str]:
    columns = ("How", "Kernels", "Passed", "Failed", "Sizes")
    rows = [[each.table.source, *map(each.summary().get, columns)] for each in outcomes]
    yield tabulate(rows, ["logic file", *map(str.lower, columns)]) + "\n"
    for outcome in outcomes:
        for verdict in outcome.verdicts:
            if verdict.fault:
                yield f"FAILED {verdict.kernel.solution.name} of {outcome.table.source}: {verdict.fault}"
    for arch, venue in {each.table.arch: each.venue for each in outcomes}.items():
        if venue.method is Method.COMPILED:
            yield f"{arch}: compiled only, and NOT run: {venue.detail}"
        else:
            yield f"{arch}: run {venue.method} ({venue.detail})."
        if venue.method is Method.EMULATOR:
            yield "  No GPU ran these kernels. The emulator proves arithmetic and addressing, not memory ordering."
        orderings = [verdict.ordering for each in outcomes if each.table.arch == arch for verdict in each.verdicts]
        for ordering in sorted(set(orderings) - {""}):
            said = "device-scope release and acquire are in their code" if ordering == ORDERED else ordering
            yield f"  Kernels whose workgroups exchange data ({orderings.count(ordering)}): {said}."
