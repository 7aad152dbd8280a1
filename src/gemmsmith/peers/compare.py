"""A library against the vendor's, shape by shape, as rows of plain data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from statistics import geometric_mean, median
from typing import Any

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import DeviceError, UnsupportedError
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.measurement import noise_of
from gemmsmith.core.problem import Shape
from gemmsmith.families import nominal_call
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.peers import host as host_peer
from gemmsmith.peers.gpu import GpuContest
from gemmsmith.runtime.library import Library

Row = dict[str, Any]
Contest = Callable[[Shape, list[str]], Mapping[str, list[float]]]


def race(library: Library, shapes: Iterable[Shape], *, heuristics: bool = False, warm: bool = False) -> Iterator[Row]:
    """Every ratio is a peer's time over ours. A figure that could not be taken is None, and the row's `note` says why.

    heuristics: on NVIDIA, also time the best of cuBLASLt's heuristic candidates.
    warm: on the host, reuse one set of operands, so that they stay in the cache.
    """
    with _contest(library, heuristics, warm) as (peer, contest):
        yield from (_row(library, shape, contest) | {"peer": peer} for shape in shapes)


def summary(library: Library, rows: Sequence[Row]) -> Row:
    return {
        "geomean": _geomean(rows, "ratio"),
        "geomean_serial": _geomean(rows, "ratio_serial"),
        "geomean_best_peer": _geomean(rows, "ratio_best_peer"),
        "timing": "measured",
        "peer": rows[0]["peer"] if rows else None,
        "device": library.info.name,
        "compute_units": library.info.compute_units,
        "shapes": rows,
    }


@contextmanager
def _contest(library: Library, heuristics: bool, warm: bool) -> Iterator[tuple[str, Contest]]:
    if library.arch == "host":
        yield host_peer.peer_name(), lambda shape, notes: host_peer.contest(library, shape, cold=not warm)
    else:
        with closing(GpuContest(library, heuristics)) as contest:
            yield contest.peer_name, contest


def _row(library: Library, shape: Shape, contest: Contest) -> Row:
    problem, size = shape.problem, shape.case.size
    notes: list[str] = []
    solution, samples = None, dict[str, list[float]]()
    try:
        solution = library.select(problem, nominal_call(problem, size, shape.case.reads_c)).solution.name
        samples |= contest(shape, notes)
    except (UnsupportedError, DeviceError) as error:
        notes.append(str(error))
    us = {name: 1e6 * median(seconds) for name, seconds in samples.items() if seconds}
    us["floor"] = 1e6 * floor_seconds(problem, size, architecture(library.arch), library.info)

    def ratio(theirs: str, ours: str) -> float | None:
        return us[theirs] / us[ours] if theirs in us and ours in us else None

    return {
        "name": shape.name or str(size),
        "problem": problem_name(problem),
        **{side: getattr(size, side) for side in ("m", "n", "k", "batch")},
        "count": shape.count,
        "solution": solution,
        "ours_us": us.get("ours"),
        "peer_us": us.get("peer"),
        "ratio": ratio("peer", "ours"),
        "noise": math.hypot(*(noise_of(samples.get(name, ())) for name in ("ours", "peer"))),
        "ratio_serial": ratio("peer", "serial" if "serial" in us else "ours"),
        "ratio_best_peer": ratio("best_peer", "ours"),
        "roofline": ratio("floor", "ours"),
        "note": "; ".join(notes),
    }


def _geomean(rows: Sequence[Row], key: str) -> float | None:
    ratios = [row[key] for row in rows if row[key]]
    return geometric_mean(ratios) if ratios else None
