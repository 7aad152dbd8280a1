"""Times `lib.matmul` against numpy's BLAS on the same arrays and the same threads, in interleaved rounds.

Each side's idle threads spin for a while after a call, and would take cores from the other side. So every turn waits
until they sleep, then wakes its own with untimed calls. Both sides write into an existing array.
"""

from __future__ import annotations

import math
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.problem import Shape
from gemmsmith.ops.activations import activate
from gemmsmith.runtime.library import Library

ROUNDS = 11
TURN_SECONDS = 0.01
MOST_COPIES = 2048
QUIET_SECONDS, LONGEST_WAIT = 0.004, 0.5
SAMPLED_ROWS = 8


class Arrays(NamedTuple):
    """Row-major operands of d = x @ y, which is the shape's column-major GEMM transposed: x is op(B), y is op(A)."""

    x: np.ndarray
    y: np.ndarray
    d: np.ndarray


Side = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]


def peer_name() -> str:
    """numpy's BLAS, with the kernels that it chose. OPENBLAS_CORETYPE can force slower ones, so it is named if set."""
    found = [each for each in threadpool_info() if each["user_api"] == "blas"]
    if not found:
        return f"numpy {np.__version__}"
    blas = min(found, key=lambda each: "numpy" not in each["filepath"])
    name = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS"}.get(blas["internal_api"], blas["internal_api"])
    forced = ", forced by OPENBLAS_CORETYPE" if name == "OpenBLAS" and os.environ.get("OPENBLAS_CORETYPE") else ""
    kernels = f" ({blas['architecture']} kernels{forced})" if blas.get("architecture") else ""
    return f"{name} {blas['version']}{kernels}"


def contest(
    library: Library, shape: Shape, rounds: int = ROUNDS, cold: bool = True, others: Mapping[str, Side] | None = None
) -> dict[str, list[float]]:
    """Seconds for each call, one figure a round, for "ours", "peer" and any `others`. Each result is checked first.

    cold: calls take turns on enough copies of the operands to fill the last cache twice.
    """
    epilogue = _Epilogue(shape)
    sides = {"ours": epilogue.fused(library), "peer": epilogue.after_numpy(), **(others or {})}
    copies = _copies(shape, library.info, cold)
    turns, order = cycle(copies), random.Random(0)
    samples: dict[str, list[float]] = {name: [] for name in sides}
    with threadpool_limits(library.info.compute_units):
        for name, side in sides.items():
            epilogue.check(name, side, copies[0])
        calls = math.ceil(TURN_SECONDS / min(_seconds(sides["ours"], turns, 1) for _ in range(3)))
        for _ in range(rounds):
            for name in order.sample(list(sides), len(sides)):
                _await_quiet()
                _seconds(sides[name], turns, math.ceil(calls / 2))
                samples[name].append(_seconds(sides[name], turns, calls))
    return samples


class _Epilogue:
    """What the shape asks for beyond the product. numpy does it in further passes, as its users must."""

    def __init__(self, shape: Shape):
        self._case = case = shape.case
        length = (case.size.n, 1) if case.along_n else (case.size.m,)
        self._bias = np.random.default_rng(1).random(length).astype(case.bias_type.numpy) if case.bias_type else None
        self._plain = not (case.reads_c or case.bias_type or case.activation)
        self._c = np.ones((case.size.n, case.size.m), shape.problem.dest.numpy) if case.reads_c else None

    def fused(self, library: Library) -> Side:
        if self._plain:
            return library.matmul
        activation = self._case.activation.name.lower() if self._case.activation else None
        return lambda x, y, d: library.matmul(x, y, d, self._c, 1, int(self._case.reads_c), self._bias, activation)

    def after_numpy(self) -> Side:
        return np.matmul if self._plain else lambda x, y, d: self._apply(np.matmul(x, y, d), slice(None))

    def check(self, name: str, side: Side, arrays: Arrays) -> None:
        x, y, d = arrays
        rows = np.unique(np.linspace(0, x.shape[-2] - 1, SAMPLED_ROWS, dtype=int))
        d.fill(np.nan)
        side(x, y, d)
        expected = self._apply(x[..., rows, :].astype(np.float64) @ y.astype(np.float64), rows)
        k = x.shape[-1] + 4  # a Gram matrix's diagonal grows with K, and its rounding error with it
        tolerance = np.finfo(d.dtype).eps * (16 * k + math.sqrt(k) * np.abs(expected))
        if not np.all(np.abs(d[..., rows, :] - expected) <= tolerance):
            raise DeviceError(f"{name} gave a wrong result for {self._case.size}, and was not timed")

    def _apply(self, d: np.ndarray, rows: Any) -> np.ndarray:
        if self._c is not None:
            d += self._c[rows]
        if self._bias is not None:
            d += self._bias[rows] if self._case.along_n else self._bias
        if self._case.activation:
            d[...] = activate(d, self._case.activation, *self._case.activation.default_arguments)
        return d


def _copies(shape: Shape, info: DeviceInfo, cold: bool) -> list[Arrays]:
    problem, size = shape.problem, shape.case.size.full(shape.problem)
    count = min(math.ceil(2 * info.cache_bytes / max(1, size.traffic(problem))), MOST_COPIES) if cold else 1
    pool = np.random.default_rng(0).uniform(-1, 1, 65521).astype(problem.dest.numpy)

    def matrix(rows: int, columns: int, ld: int, transposed: bool) -> np.ndarray:
        lines, length = (columns, rows) if transposed else (rows, columns)
        stored = np.resize(pool, (size.batch, lines, ld))
        view = stored[0, :, :length] if size.batch == 1 else stored[..., :length]
        return view.mT if transposed else view

    layouts = (
        (size.n, size.k, size.ldb, problem.trans_b),
        (size.k, size.m, size.lda, problem.trans_a),
        (size.n, size.m, size.ldd, False),
    )
    return [Arrays(*(matrix(*layout) for layout in layouts)) for _ in range(count)]


def _seconds(side: Side, turns: Iterator[Arrays], calls: int) -> float:
    chosen = list(islice(turns, calls))
    start = time.perf_counter()
    for x, y, d in chosen:
        side(x, y, d)
    return (time.perf_counter() - start) / calls


def _await_quiet() -> None:
    """Returns once this process's other threads have stopped spinning. It stays busy, so its core stays awake."""
    deadline = time.perf_counter() + LONGEST_WAIT
    while (start := time.perf_counter()) < deadline:
        others = time.process_time() - time.thread_time()
        while time.perf_counter() < start + QUIET_SECONDS:
            pass
        if time.process_time() - time.thread_time() - others < QUIET_SECONDS / 20:
            return
