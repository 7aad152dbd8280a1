"""One case's operands on a device, in enough copies that a call never finds them in the cache."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.kernel import COUNTER_BYTES, Call
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.devices.base import Device
from gemmsmith.measure.inputs import Distribution, Epilogue, addends
from gemmsmith.measure.memory import Arena, poison
from gemmsmith.measure.reference import Expected, Grid, expect, factor

# Elements after which A, B and C repeat: 16 times a prime each, so that no two fall into step.
PERIODS = {"a": 16 * 16381, "b": 16 * 16369, "c": 16 * 16363}
MAX_COPIES = 64
MEMORY_SHARE = 0.8
WHOLE_DOWNLOAD_BYTES = 1 << 18
GATHERED_ELEMENTS = 1 << 20  # of A or B at a time, while the reference is computed


class TooLarge(DeviceError):
    """The operands do not fit in the device's memory."""


class Operands:
    """`calls` holds one `Call` for each copy. Use them in turn, and close the operands at the end.

    Each matrix is filled by repeating a pool of random numbers, so the host knows any element without a download.
    There are enough copies to fill the last cache twice, up to MAX_COPIES: smaller problems than that stay in it.
    """

    def __init__(self, device: Device, problem: ProblemType, case: Case, rotating_bytes: int | None = None):
        self.device, self.problem, self.size = device, problem, case.size.full(problem)
        self.epilogue = Epilogue.draw(problem, case, np.random.default_rng(0), plain=True)
        self._strides = dict(zip("abcd", self.size.strides(problem), strict=True))
        self._arena, self._scratch = Arena(device), Arena(device)
        self._workspace = (0, 0)  # address and bytes
        self._types = {"a": problem.a, "b": problem.b, "d": problem.dest}
        self._types |= {"c": problem.dest} if self.epilogue.beta else {}
        self._types |= {"aux": problem.aux} if problem.aux else {}
        try:
            self.calls = self._lay_out(2 * device.info.cache_bytes if rotating_bytes is None else rotating_bytes)
        except BaseException:
            self.close()
            raise

    @property
    def nbytes(self) -> int:
        return self._arena.nbytes + self._scratch.nbytes

    def close(self) -> None:
        self._arena.close()
        self._scratch.close()

    def workspace(self, nbytes: int) -> int:
        """The address of this much workspace, shared by all callers. Asking for more than before moves it."""
        if nbytes > self._workspace[1] or not self._workspace[0]:
            self._scratch.close()
            self._workspace = (0, 0)
            self._workspace = (self._scratch.allocate(nbytes, 0xFF), nbytes)
        return self._workspace[0]

    def poison(self) -> None:
        """Makes the outputs of `calls[0]` wrong, so that `mismatch` sees only what is written from now on."""
        for name in self._expected:
            self.device.fill(getattr(self.calls[0], name), poison(self._types[name]), self._bytes(name))
        self.device.fill(self.calls[0].counters, 0, COUNTER_BYTES)

    def mismatch(self) -> str | None:
        """Compares the outputs of `calls[0]` with the reference, at edges, tile boundaries and random places."""
        for name, expected in self._expected.items():
            if fault := expected.mismatch(self._download(name, expected.grid)):
                return fault
        left = np.count_nonzero(self.device.download(self.calls[0].counters, COUNTER_BYTES).view(np.int32))
        return f"{left} counters were not left at zero" if left else None

    def _bytes(self, name: str) -> int:
        return self._strides.get(name, self._strides["d"]) * self.size.batch * self._types[name].bytes

    def _lay_out(self, rotating_bytes: int) -> list[Call]:
        pitches = {name: -(-self._bytes(name) // 256) * 256 for name in self._types}
        total, room = sum(pitches.values()), int(MEMORY_SHARE * self.device.info.memory_bytes)
        if total > room:
            raise TooLarge(f"the operands need {total >> 20} MiB, and {room >> 20} MiB may be used")
        copies = max(1, min(math.ceil(rotating_bytes / total), MAX_COPIES, room // total))
        bases = {name: self._arena.allocate(pitch * copies) for name, pitch in pitches.items()}
        for name, base in bases.items():
            if name in PERIODS:
                self._tile(base, self._pool(name), pitches[name] * copies)
            else:
                self.device.fill(base, 0, pitches[name] * copies)  # so that no timed call meets a page fault
        shared = {name: self._arena.put(vector) for name, vector in self.epilogue.vectors.items()}
        shared["counters"] = self._arena.allocate(COUNTER_BYTES, 0)
        shared["amax"] = self._arena.allocate(4, 0) if self.problem.amax else 0
        calls = []
        for copy in range(copies):
            addresses = {name: base + copy * pitches[name] for name, base in bases.items()}
            addresses.setdefault("c", addresses["d"])
            calls.append(self.epilogue.call(self.size, list(self._strides.values()), addresses | shared))
        return calls

    def _pool(self, name: str) -> np.ndarray:
        if name == "c":
            return _pool(name, None, self.problem.dest, self.problem.dest)
        mac = self.problem.mac_a if name == "a" else self.problem.mac_b
        return _pool(name, Distribution.of(self.problem, self.size.k).levels, self._types[name], mac)

    def _tile(self, address: int, pool: np.ndarray, nbytes: int) -> None:
        done = min(pool.nbytes, nbytes)
        if done:
            self.device.upload(address, pool.view(np.uint8)[:done])
        while done < nbytes:
            step = min(done, nbytes - done)
            self.device.copy(address + done, address, step)
            done += step

    def _gather(self, name: str, batches: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Elements of op(A), op(B) or C in the first copy, indexed [batch, row, column]."""
        steps = (1, getattr(self.size, f"ld{name}"))
        down, across = steps[::-1] if getattr(self.problem, f"trans_{name}", False) else steps
        period = PERIODS[name]
        starts = (batches[:, None, None] * self._strides[name] + rows[:, None] * down) % period
        return self._pool(name).take(starts + columns * across % period, mode="wrap")

    @cached_property
    def _expected(self) -> dict[str, Expected]:
        problem, k, grid = self.problem, self.size.k, _sample(self.size)
        product = np.zeros((len(grid.batches), len(grid.rows), len(grid.columns)))
        chunk = GATHERED_ELEMENTS // (len(grid.batches) * max(len(grid.rows), len(grid.columns)))
        for start in range(0, k, chunk):
            steps = np.arange(start, min(start + chunk, k))
            a = factor(self._gather("a", grid.batches, grid.rows, steps), problem.mac_a, problem.conj_a)
            b = factor(self._gather("b", grid.batches, steps, grid.columns), problem.mac_b, problem.conj_b)
            product = product + a @ b
        c = self._gather("c", grid.batches, grid.rows, grid.columns) if self.epilogue.beta else None
        outputs = expect(problem, k, grid, product, c, self.epilogue)
        return {name: expected for name, expected in outputs.items() if name != "amax"}

    def _download(self, name: str, grid: Grid) -> np.ndarray:
        address, dtype, (m, n, batch, _, ldd) = getattr(self.calls[0], name), self._types[name], self.size[:5]
        if self._bytes(name) <= WHOLE_DOWNLOAD_BYTES:
            whole = self.device.download(address, self._bytes(name)).view(dtype.numpy).reshape(batch, n, ldd)
            return whole[np.ix_(grid.batches, grid.columns, grid.rows)].mT
        starts = address + (grid.batches[:, None] * n + grid.columns) * ldd * dtype.bytes
        columns = [self.device.download(int(at), m * dtype.bytes).view(dtype.numpy)[grid.rows] for at in starts.flat]
        return np.reshape(columns, (*starts.shape, -1)).mT


@lru_cache(maxsize=16)
def _pool(name: str, levels: int | None, stored: DataType, mac: DataType) -> np.ndarray:
    random = np.random.default_rng(PERIODS[name])
    if levels is None:
        return addends(random, PERIODS[name], stored)
    return Distribution(levels, 0, 0).draw(random, PERIODS[name], stored, mac)


def _sample(size: Size) -> Grid:
    random = np.random.default_rng(size[:4])
    batches = np.unique([0, size.batch // 2, size.batch - 1])
    return Grid(batches, _places(random, size.m, 12), _places(random, size.n, 8))


def _places(random: np.random.Generator, length: int, scattered: int) -> np.ndarray:
    """Both ends, both sides of the last boundary between tiles of common sizes, and one place in each equal part."""
    boundaries = [(length - 1) // tile * tile for tile in (16, 64, 256)]
    spread = (np.arange(scattered) + random.random(scattered)) * length / scattered
    places = np.array([0, length - 1, *boundaries, *(boundary - 1 for boundary in boundaries), *spread], np.int64)
    return np.unique(np.clip(places, 0, length - 1))
