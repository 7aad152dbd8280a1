"""`gemmsmith compare`: a library against what its user runs today, shape by shape."""

from __future__ import annotations

import argparse
import json
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from gemmsmith.cli.workload_options import add_reading, reading_of
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Shape
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.workload import Reading, open_workload
from gemmsmith.peers import PEER_NAMES
from gemmsmith.peers.compare import COUNTS, Row, drawn, race, summary
from gemmsmith.pipeline import ledger
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.report import write_report
from gemmsmith.runtime.library import Library, load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="the output folder of a finished run")
    parser.add_argument("--shapes", type=Path, metavar="CSV", help="a shape CSV or log (default: the tuned shapes)")
    parser.add_argument("--arch", help="which one, if the library holds several")
    parser.add_argument("-d", "--device", type=int, default=0, help="the GPU's ordinal")
    parser.add_argument("--peer", choices=PEER_NAMES, help="whom to race (default: what ran each shape)")
    parser.add_argument("--counts", type=int, default=COUNTS, metavar="N", help="to draw from each range of tokens")
    parser.add_argument("--seed", type=int, help="of that draw (default: a new one)")
    parser.add_argument("--heuristics", action="store_true", help="NVIDIA: also time cuBLASLt's best candidate")
    parser.add_argument("--warm", action="store_true", help="host: keep the operands in the cache")
    parser.add_argument("--json", action="store_true", help="print JSON, as in OUT/compare.json")
    add_reading(parser, "the library's")


def run(arguments: argparse.Namespace) -> int:
    if arguments.counts < 1:
        raise InputError(f"--counts is {arguments.counts}", "Give 1 or more.")
    library, tree = load(arguments.out, arguments.arch, arguments.device), OutputTree(arguments.out)
    if tree.plan.exists():
        ledger.take(tree, ledger.names(tree, workings=[tree.comparison]))
    shapes = _shapes(library, arguments.shapes or tree.workload, reading_of(arguments), tuned=not arguments.shapes)
    seed = random.randrange(10**6) if arguments.seed is None else arguments.seed
    draw = random.Random(seed)
    sized = [one for shape in shapes for one in drawn(shape, arguments.counts, draw)]
    rows = race(library, sized, peer=arguments.peer, heuristics=arguments.heuristics, warm=arguments.warm)
    result: Row = summary(library, list(rows)) | {"seed": seed if any(shape.first_n for shape in shapes) else None}
    text = json.dumps(result, indent=2)
    print(text if arguments.json else "\n".join(_lines(result)))
    write_atomically(tree.comparison, text + "\n")
    if tree.report.exists():
        write_report(tree.root)
    return 0 if result["geomean"] and all(row["ours_us"] for row in result["shapes"]) else 1


def _shapes(library: Library, path: Path, reading: Reading, tuned: bool) -> Sequence[Shape]:
    """The tuned shapes of a folder with several architectures include those of the others, which are left out."""
    if tuned and not path.exists():
        raise InputError("the run lists no tuned shapes", "Name some with --shapes.", path.parent)
    reading.require_use([] if tuned else [kind_of(path)])
    shapes, understood = open_workload(path, reading.dtype or library.problems[0].mac_a, reading)
    if understood and not tuned:
        print(understood, file=sys.stderr)
    return [shape for shape in shapes if shape.problem in library.problems] or shapes if tuned else shapes


def _lines(result: Row) -> Iterator[str]:
    """The leading figure is that of a GEMM behind other work, since few programs run ours back to back."""
    rows = result["shapes"]
    columns = {"name": "shape", "m": "m", "n": "n", "k": "k", "batch": "batch", "serial_us": "ours us"}
    columns |= {"peer_us": "peer us", "ratio_serial": "ratio", "noise": "noise", "roofline": "roofline"}
    means = {"geomean_serial": "the peer's time over ours"}
    if result["geomean_serial"] != result["geomean"]:
        means["geomean_serial"] += ", for a GEMM that does not follow another of ours"
        columns["ratio"], means["geomean"] = "chained", "chained: back to back, where dependent launch overlaps ours"
    if result["geomean_best_peer"]:
        columns["ratio_best_peer"] = "best peer"
        means["geomean_best_peer"] = "best peer: the fastest of cuBLASLt's candidates, over ours back to back"
    columns |= {key: key.replace("_", " ") for key in ("peer", "peer_runs") if len({row[key] for row in rows}) > 1}
    formats = [".1%" if key in ("noise", "roofline") else ".1f" if key.endswith("_us") else ".3f" for key in columns]
    table = [[row[key] for key in columns] for row in rows]
    yield f"Measured on {result['device']}, against {result['peer']}."
    if result["seed"] is not None:
        yield f"The counts of tokens were drawn log-uniformly from each range, with --seed {result['seed']}."
    yield f"\n{tabulate(table, list(columns.values()), floatfmt=formats, missingval='-', disable_numparse=[0])}\n"
    yield from (f"{row['name']} at n = {row['n']}: {row['note']}" for row in rows if row["note"])
    compared = sum(1 for row in rows if row["ratio"])
    for key, meaning in means.items():
        if result[key]:
            yield f"Geomean over {compared} of {len(rows)} shapes, {meaning}: {result[key]:.3f}"
    yield from (f"Warning: {text}" for text in result["warnings"])
