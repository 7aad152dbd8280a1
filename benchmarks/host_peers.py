"""A host library against numpy's BLAS and PyTorch's MKL, with cold and with warm caches, each in one interleaved run.

python benchmarks/host_peers.py OUT       # under `taskset` for fewer threads, as the tuning was
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import torch
from tabulate import tabulate

import gemmsmith
from gemmsmith.formats.workloads.workload import read_workload
from gemmsmith.peers.host import contest, peer_name
from gemmsmith.peers.host_sides import Arrays
from gemmsmith.pipeline.tree import OutputTree

COLUMNS = ("shape", "GFLOPS", "cold", "warm", "MKL cold", "MKL warm")


def mkl(arrays: Arrays) -> Callable[[], object]:
    x, y, d = map(torch.from_numpy, arrays)
    return partial(torch.matmul, x, y, out=d)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    library, rows = gemmsmith.load(out, "host"), []
    assert torch.backends.mkl.is_available()
    torch.set_num_threads(library.info.compute_units)
    for shape in read_workload(OutputTree(out).workload, library.problems[0].a):
        runs = [contest(library, shape, cold=cold, others={"mkl": mkl}) for cold in (True, False)]
        speed = shape.case.size.flops(shape.problem) / median(runs[0]["ours"]) / 1e9
        ratios = [median(run[peer]) / median(run["ours"]) for peer in ("peer", "mkl") for run in runs]
        rows.append([shape.name, round(speed), *ratios])
    rows.append(["geomean", None, *map(geometric_mean, list(zip(*rows, strict=True))[2:])])
    print(f"{library.info.name}, {library.info.compute_units} threads, {peer_name()}, torch {torch.__version__}")
    print(tabulate(rows, COLUMNS, "github", ".2f"))


if __name__ == "__main__":
    main()
