"""A library against what its user runs today, shape by shape, as rows of plain data."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from statistics import geometric_mean, median, quantiles
from typing import Any, NamedTuple

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import DeviceError, UnsupportedError
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.measurement import noise_of
from gemmsmith.core.problem import Shape
from gemmsmith.families import nominal_call
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.measure.load import BUSY, Load
from gemmsmith.peers import host as host_peer
from gemmsmith.peers import on_tensors, peer_for, stood_in_for
from gemmsmith.peers.gpu import GpuContest
from gemmsmith.peers.layers import import_torch
from gemmsmith.runtime.library import Library

Row = dict[str, Any]
Samples = Mapping[str, list[float]]

COUNTS = 8  # that are drawn from a range of tokens
FEWEST_SAMPLES = 3
FEWEST_CALLS = 16  # that a race makes, each of them well above the roofline
GRACE = 2.0  # seconds past the deadline, for a race that has begun to take its fewest samples
QUICK = 0.01  # a first shape with a shorter roofline takes them however busy the machine, so that there is a result
UNREACHED = "the budget ran out before it was raced"


class _Contest(NamedTuple):
    peer_name: Callable[[str], str]
    run: Callable[[Shape, str, list[str], float, float], Samples]  # the peer, notes, and when it should and must end


def drawn(shape: Shape, counts: int, draw: random.Random) -> list[Shape]:
    """A range as so many distinct counts of tokens, log-uniform, which share its calls. Any other shape as it is."""
    if not shape.first_n:
        return [shape]
    size, found = shape.case.size, set[int]()
    while len(found) < min(counts, size.n - shape.first_n + 1):
        found.add(min(int(shape.first_n * ((size.n + 1) / shape.first_n) ** draw.random()), size.n))
    name = shape.name or f"{size.m}x{shape.first_n}..{size.n}x{size.k}"
    one = replace(shape, count=math.ceil(shape.count / len(found)), name=name, first_n=0)
    return [replace(one, case=replace(shape.case, size=size._replace(n=n))) for n in sorted(found)]


def race(
    library: Library,
    shapes: Sequence[Shape],
    *,
    peer: str | None = None,
    heuristics: bool = False,
    warm: bool = False,
    seconds: float = math.inf,
) -> Iterator[Row]:
    """Every ratio is a peer's time over ours. A figure that could not be taken is None, and the row's `note` says why.

    peer: in place of what ran each shape.
    heuristics: on NVIDIA, also time the best of cuBLASLt's heuristic candidates.
    warm: on the host, reuse one set of operands, so that they stay in the cache.
    seconds: for all the shapes. Each gets fewer rounds, and then the last ones none.
    """
    arch = architecture(library.arch)
    peers = [peer_for(shape, arch, peer) for shape in shapes]
    with _contest(library, heuristics, warm) as plain:
        layers = _on_tensors(library, warm, plain)
        contests = [layers if on_tensors(shape.problem) else plain for shape in shapes]
        pairs = list(zip(contests, peers, strict=True))
        names = {pair: pair[0].peer_name(pair[1]) for pair in set(pairs)}  # loads each before the clock starts
        deadline = time.monotonic() + seconds
        for done, (shape, (contest, own)) in enumerate(zip(shapes, pairs, strict=True)):
            started, load = time.monotonic(), Load()
            wanted_by = started + (deadline - started) / (len(shapes) - done)
            row = _row(library, shape, own, contest, wanted_by, deadline, first=not done)
            row["busy"] = load.share() if arch.backend == "host" and row["ratio"] else None
            yield row | {"peer": names[contest, own], "stood_in_for": stood_in_for(shape, own)}


def summary(library: Library, rows: Sequence[Row]) -> Row:
    return {
        "geomean": _geomean(rows, "ratio"),
        "geomean_serial": _geomean(rows, "ratio_serial"),
        "geomean_best_peer": _geomean(rows, "ratio_best_peer"),
        "timing": "measured",
        "peer": " and ".join(_peers(rows)) or None,
        "device": library.info.name,
        "compute_units": library.info.compute_units,
        "warnings": list(cautions(rows)),
        "shapes": rows,
    }


def _peers(rows: Sequence[Row]) -> Iterator[str]:
    for peer in dict.fromkeys(row["peer"] for row in rows):
        ways = dict.fromkeys(row["peer_runs"] for row in rows if row["peer"] == peer and row.get("peer_runs"))
        yield f"{peer} ({'; '.join(ways)})" if ways else peer


def cautions(rows: Sequence[Row]) -> Iterator[str]:
    """What a reader must know before believing the ratios."""
    timed = [row for row in rows if row["ratio"]]
    for source, peer in dict.fromkeys((row["stood_in_for"], row["peer"]) for row in timed):
        if source:
            yield f"{peer} stood in for {source}, which ran these shapes. The ratios say nothing of {source}."
    if busy := [row["busy"] for row in timed if was_busy(row)]:
        yield (
            f"The machine was busy: other work took about {median(busy):.0%} of its cores during {len(busy)} of"
            f" {len(timed)} races. Do not trust these times; run `gemmsmith compare` when it is quiet."
        )
    if ties := sum(row["tie"] for row in timed):
        yield f"On {ties} of {len(timed)} shapes the samples scatter by as much as the sides differ. Those are ties."


def was_busy(row: Row) -> bool:
    return (row["busy"] or 0) > BUSY


def tied(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether the medians lie within twice their noise, or the middle halves overlap. Few samples need the second."""
    (_, _, fast), (slow, _, _) = (quantiles(one) for one in sorted((ours, theirs), key=median))
    return fast >= slow or abs(median(theirs) / median(ours) - 1) <= 2 * math.hypot(noise_of(ours), noise_of(theirs))


@contextmanager
def _contest(library: Library, heuristics: bool, warm: bool) -> Iterator[_Contest]:
    def on_host(shape: Shape, peer: str, notes: list[str], wanted_by: float, deadline: float) -> Samples:
        return host_peer.contest(library, shape, peer, cold=not warm, wanted_by=wanted_by, deadline=deadline)

    if library.arch == "host":
        yield _Contest(host_peer.peer_name, on_host)
    else:
        with closing(GpuContest(library, heuristics)) as gpu:
            yield _Contest(gpu.peer_name, gpu)


def _on_tensors(library: Library, warm: bool, plain: _Contest) -> _Contest:
    @cache
    def contest() -> Callable[..., Samples]:
        from gemmsmith.peers.tensors.contest import TensorContest  # it imports PyTorch

        return TensorContest(library, warm)

    def name(peer: str) -> str:
        through_cublas = peer == "pytorch" and library.arch != "host"  # which its grouped GEMM does not use
        return f"PyTorch {import_torch().__version__}" if through_cublas else plain.peer_name(peer)

    def run(shape: Shape, peer: str, notes: list[str], wanted_by: float, deadline: float) -> Samples:
        if peer != "pytorch":
            raise UnsupportedError("grouped GEMMs, expert layers and quantised weights are raced against PyTorch alone")
        return contest()(shape, notes, wanted_by, deadline)

    return _Contest(name, run)


def _row(
    library: Library, shape: Shape, peer: str, contest: _Contest, wanted_by: float, deadline: float, first: bool
) -> Row:
    problem, size = shape.problem, shape.case.size
    floor = floor_seconds(problem, size, architecture(library.arch), library.info)
    notes: list[str] = []
    solution, samples = None, dict[str, list[float]]()
    try:
        solution = library.select(problem, nominal_call(problem, size, shape.case.reads_c)).solution.name
        if time.monotonic() + FEWEST_CALLS * floor < deadline:
            grace = math.inf if first and floor < QUICK else GRACE
            found = contest.run(shape, peer, notes, wanted_by, deadline + grace)
            samples = {name: own for name, own in found.items() if len(own) >= FEWEST_SAMPLES}
    except (UnsupportedError, DeviceError) as error:
        notes.append(str(error))
    if way := min((name for name in samples if name.startswith("peer")), key=lambda n: median(samples[n]), default=""):
        samples["peer"] = samples[way]
    if "ours" in samples:
        samples.setdefault("serial", samples["ours"])
    us = {name: 1e6 * median(seconds) for name, seconds in samples.items()} | {"floor": 1e6 * floor}

    def ratio(theirs: str, ours: str) -> float | None:
        return us[theirs] / us[ours] if theirs in us and ours in us else None

    return {
        "name": shape.name or str(size),
        "problem": problem_name(problem),
        **{side: getattr(size, side) for side in ("m", "n", "k", "batch")},
        "count": shape.count,
        "solution": solution,
        "ours_us": us.get("ours"),
        "serial_us": us.get("serial"),
        "peer_us": us.get("peer"),
        "ratio": ratio("peer", "ours"),
        "noise": math.hypot(*(noise_of(samples.get(name, ())) for name in ("serial", "peer"))),
        "tie": bool(ratio("peer", "serial")) and tied(samples["serial"], samples["peer"]),
        "ratio_serial": ratio("peer", "serial"),
        "ratio_best_peer": ratio("best_peer", "ours"),
        "roofline": ratio("floor", "ours"),
        "peer_runs": way.partition(": ")[2] or None,  # where that is more than its name says
        "note": "; ".join(notes) or ("" if samples else UNREACHED),
    }


def _geomean(rows: Sequence[Row], key: str) -> float | None:
    ratios = [row[key] for row in rows if row[key]]
    return geometric_mean(ratios) if ratios else None
