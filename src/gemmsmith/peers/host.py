"""Times a library against numpy or PyTorch on the same arrays and the same threads, in interleaved rounds.

Each side's idle threads spin for a while after a call, and would take cores from the other side. So every turn waits
until they sleep, then wakes its own with untimed calls. Both sides write into an existing array.
"""

from __future__ import annotations

import math
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.problem import Shape
from gemmsmith.peers.host_sides import Arrays, Side, Sides
from gemmsmith.peers.layers import import_torch
from gemmsmith.runtime.library import Library

ROUNDS, FEWEST_ROUNDS = 11, 3
TURN_SECONDS = 0.01
LONG_CALL = 0.05  # seconds, beside which waking the threads does not count
MOST_COPIES = 2048
QUIET_SECONDS, LONGEST_WAIT = 0.004, 0.5


def peer_name(peer: str = "numpy") -> str:
    return f"PyTorch {import_torch().__version__} on the CPU" if peer == "pytorch" else _numpy_name()


def _numpy_name() -> str:
    """numpy's BLAS, with the kernels that it chose. OPENBLAS_CORETYPE can force slower ones, so it is named if set."""
    found = [each for each in threadpool_info() if each["user_api"] == "blas"]
    if not found:
        return f"numpy {np.__version__}"
    blas = min(found, key=lambda each: "numpy" not in each["filepath"])
    name = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS"}.get(blas["internal_api"], blas["internal_api"])
    forced = ", forced by OPENBLAS_CORETYPE" if name == "OpenBLAS" and os.environ.get("OPENBLAS_CORETYPE") else ""
    kernels = f" ({blas['architecture']} kernels{forced})" if blas.get("architecture") else ""
    return f"numpy's {name} {blas['version']}{kernels}"


def contest(
    library: Library,
    shape: Shape,
    peer: str = "numpy",
    *,
    cold: bool = True,
    others: Mapping[str, Side] | None = None,
    wanted_by: float = math.inf,
    deadline: float = math.inf,
) -> dict[str, list[float]]:
    """Seconds for each call, one figure a round, for "ours", "peer" and any `others`. Each result is checked first.

    cold: calls take turns on enough copies of the operands to fill the last cache twice.
    No round starts that would end after `deadline`, nor, beyond the fewest, after `wanted_by`. Both are monotonic.
    """
    if torch := import_torch() if peer == "pytorch" else None:
        torch.set_num_threads(library.info.compute_units)
    sides, copies = Sides(shape, torch), _copies(shape, library.info, cold)
    contenders: dict[str, Side] = {"ours": partial(sides.ours, library), **sides.peers(), **(others or {})}
    calls = {name: list(map(side, copies)) for name, side in contenders.items()}
    with threadpool_limits(library.info.compute_units):
        started = time.monotonic()
        for name, own in calls.items():
            try:
                sides.check(name, own[0], copies[0])
            except RuntimeError as error:
                raise UnsupportedError(f"PyTorch refuses it: {str(error).splitlines()[0]}") from None
        return in_rounds(calls, time.monotonic() - started, wanted_by, deadline)


def in_rounds(
    calls: Mapping[str, Sequence[Callable[[], Any]]], last_round: float, wanted_by: float, deadline: float
) -> dict[str, list[float]]:
    """Each side takes its calls in turn, as many as fill TURN_SECONDS. `last_round` is an estimate of one round."""
    turns, order = count(), random.Random(0)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    if time.monotonic() + FEWEST_ROUNDS * last_round > deadline:
        return samples
    once = {name: _seconds(own, turns, 1) for name, own in calls.items()}
    once |= {name: min(_seconds(calls[name], turns, 1) for _ in range(2)) for name in once if once[name] <= LONG_CALL}
    for done in range(ROUNDS):
        started = time.monotonic()
        if started + last_round > (deadline if done < FEWEST_ROUNDS else wanted_by):
            break
        for name in order.sample(list(calls), len(calls)):
            await_quiet()
            repeats = math.ceil(TURN_SECONDS / once[name])
            if once[name] <= LONG_CALL:
                _seconds(calls[name], turns, math.ceil(repeats / 2))
            samples[name].append(_seconds(calls[name], turns, repeats))
        last_round = time.monotonic() - started
    return samples


def _copies(shape: Shape, info: DeviceInfo, cold: bool) -> list[Arrays]:
    problem, size = shape.problem, shape.case.size.full(shape.problem)
    count = min(math.ceil(2 * info.cache_bytes / max(1, size.traffic(problem))), MOST_COPIES) if cold else 1
    pool = np.random.default_rng(0).uniform(-1, 1, 65521) * (8 if problem.a.is_integer else 1)

    def matrix(rows: int, columns: int, ld: int, transposed: bool, dtype: DataType) -> np.ndarray:
        lines, length = (columns, rows) if transposed else (rows, columns)
        stored = np.resize(pool.astype(dtype.numpy), (size.batch, lines, ld))
        view = stored[0, :, :length] if size.batch == 1 else stored[..., :length]
        return view.mT if transposed else view

    layouts = (
        (size.n, size.k, size.ldb, problem.trans_b, problem.b),
        (size.k, size.m, size.lda, problem.trans_a, problem.a),
        (size.n, problem.rows(size.m), size.ldd, False, problem.dest),
    )
    return [Arrays(*(matrix(*layout) for layout in layouts)) for _ in range(count)]


def _seconds(calls: Sequence[Callable[[], Any]], turns: Iterator[int], repeats: int) -> float:
    chosen = [calls[turn % len(calls)] for turn in islice(turns, repeats)]
    start = time.perf_counter()
    for call in chosen:
        call()
    return (time.perf_counter() - start) / repeats


def await_quiet() -> None:
    """Returns once this process's other threads have stopped spinning. It stays busy, so its core stays awake."""
    deadline = time.perf_counter() + LONGEST_WAIT
    while (start := time.perf_counter()) < deadline:
        others = time.process_time() - time.thread_time()
        while time.perf_counter() < start + QUIET_SECONDS:
            pass
        if time.process_time() - time.thread_time() - others < QUIET_SECONDS / 20:
            return
