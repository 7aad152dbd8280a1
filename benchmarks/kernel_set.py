"""How many fewer kernels a 2% tolerance keeps than one winner for each size, and how long a large table takes.

    python benchmarks/kernel_set.py RESULTS

RESULTS holds one folder of Tensile's client CSVs for each run.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.search.kernel_set import greedy_cover, smallest_set

TOLERANCE = 0.02


def pooled(folder: Path) -> np.ndarray:
    """A run's times, by size and solution. A name is no identity between files, so no columns are joined."""
    tables = [read_client_csv(path) for path in sorted(folder.glob("*.csv"))]
    frames = [
        pd.DataFrame(table.speeds).groupby([str(size) for size in map(tuple, table.sizes)]).max() for table in tables
    ]
    return 1 / pd.concat(frames, axis=1).dropna(how="all").to_numpy()


def synthetic(sizes: int, solutions: int) -> np.ndarray:
    """Each solution is best near one point of the space of sizes, with 1% of noise."""
    generator = np.random.default_rng(0)
    apart = generator.random((sizes, 1, 3)) - generator.random((solutions, 3))
    return (1 + (apart**2).sum(axis=2)) * generator.lognormal(0, 0.01, (sizes, solutions))


def line(name: str, times: np.ndarray) -> list[object]:
    started = time.monotonic()
    kept = smallest_set(times, TOLERANCE)
    seconds, winners = time.monotonic() - started, len(set(np.nanargmin(times, axis=1)))
    greedy = greedy_cover(times <= (1 + TOLERANCE) * np.nanmin(times, axis=1, keepdims=True))
    fewer = f"{1 - len(kept.columns) / winners:.0%}"
    return [name, *times.shape, winners, len(greedy), len(kept.columns), fewer, f"{kept.gap:.0%}", round(seconds, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    folders = sorted({path.parent for path in parser.parse_args().results.rglob("*.csv")})
    lines = [line(folder.name, pooled(folder)) for folder in folders] + [line("synthetic", synthetic(1000, 2000))]
    print(
        tabulate(lines, ["run", "sizes", "solutions", "winners", "greedy", "kept", "fewer", "gap", "seconds"], "github")
    )


if __name__ == "__main__":
    main()
