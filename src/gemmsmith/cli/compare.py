"""`gemmsmith compare`: a library against the vendor's, shape by shape."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Shape
from gemmsmith.formats.workloads.workload import read_workload
from gemmsmith.peers.compare import Row, race, summary
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.report import write_report
from gemmsmith.runtime.library import Library, load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="the output folder of a finished run")
    parser.add_argument("--shapes", type=Path, metavar="CSV", help="a shape CSV or log (default: the tuned shapes)")
    parser.add_argument("--dtype", help="for shapes that name none (default: the library's)")
    parser.add_argument("--arch", help="which one, if the library holds several")
    parser.add_argument("-d", "--device", type=int, default=0, help="the GPU's ordinal")
    parser.add_argument("--heuristics", action="store_true", help="NVIDIA: also time cuBLASLt's best candidate")
    parser.add_argument("--warm", action="store_true", help="host: keep the operands in the cache")
    parser.add_argument("--json", action="store_true", help="print JSON, as in OUT/compare.json")


def run(arguments: argparse.Namespace) -> int:
    library, tree = load(arguments.out, arguments.arch, arguments.device), OutputTree(arguments.out)
    shapes = _shapes(library, arguments.shapes or tree.workload, arguments.dtype, tuned=not arguments.shapes)
    result = summary(library, list(race(library, shapes, heuristics=arguments.heuristics, warm=arguments.warm)))
    text = json.dumps(result, indent=2)
    print(text if arguments.json else "\n".join(_lines(result)))
    write_atomically(tree.comparison, text + "\n")
    if tree.report.exists():
        write_report(tree.root)
    return 0 if result["geomean"] and all(row["ours_us"] for row in result["shapes"]) else 1


def _shapes(library: Library, path: Path, dtype: str | None, tuned: bool) -> Sequence[Shape]:
    """The tuned shapes of a folder with several architectures include those of the others, which are left out."""
    if tuned and not path.exists():
        raise InputError("the run lists no tuned shapes", "Name some with --shapes.", path.parent)
    shapes = read_workload(path, DataType.named(dtype) if dtype else library.problems[0].mac_a)
    return [shape for shape in shapes if shape.problem in library.problems] or shapes if tuned else shapes


def _lines(result: Row) -> Iterator[str]:
    rows = result["shapes"]
    columns = {"name": "shape", "m": "m", "n": "n", "k": "k", "batch": "batch", "ours_us": "ours us"}
    columns |= {"peer_us": "peer us", "ratio": "ratio", "noise": "noise", "roofline": "roofline"}
    means = {"geomean": "peer time / ours"}
    if result["geomean_serial"] != result["geomean"]:
        columns["ratio_serial"], means["geomean_serial"] = "serial", "without dependent launch (serial)"
    if result["geomean_best_peer"]:
        columns["ratio_best_peer"], means["geomean_best_peer"] = "best peer", "against the best heuristic candidate"
    formats = [".1%" if key in ("noise", "roofline") else ".1f" if key.endswith("_us") else ".3f" for key in columns]
    table = [[row[key] for key in columns] for row in rows]
    yield f"Measured on {result['device']}, against {result['peer']}.\n"
    yield tabulate(table, list(columns.values()), floatfmt=formats, missingval="-", disable_numparse=[0]) + "\n"
    yield from (f"{row['name']}: {row['note']}" for row in rows if row["note"])
    compared = sum(1 for row in rows if row["ratio"])
    for key, meaning in means.items():
        if result[key]:
            yield f"Geomean over {compared} of {len(rows)} shapes, {meaning}: {result[key]:.3f}"
