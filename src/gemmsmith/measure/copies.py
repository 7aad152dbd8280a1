"""One case's operands on a device, in enough copies that a call never finds them in the cache."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from itertools import cycle

import numpy as np

from gemmsmith.core.errors import DeviceError
from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.devices.base import Device
from gemmsmith.families import pack, packed_bytes
from gemmsmith.measure.memory import Arena, poison
from gemmsmith.ops import operation
from gemmsmith.ops.base import Inputs, Operand
from gemmsmith.ops.draws import Draw
from gemmsmith.ops.expected import Expected, Grid

# Elements after which the bulk inputs repeat: 16 times a prime each, so that no two fall into step.
PERIODS = tuple(16 * prime for prime in (16381, 16369, 16363, 16361, 16349, 16339, 16333, 16319))
MAX_COPIES = 64
TURNS = 8  # the fewest calls, where an input changes from one to the next
MEMORY_SHARE = 0.8
WHOLE_DOWNLOAD_BYTES = 1 << 18


class TooLarge(DeviceError):
    """The operands do not fit in the device's memory."""


class Copies:
    """`calls` holds one `Call` for each copy. Use them in turn, and close this at the end.

    A bulk input is a pool of random numbers, repeated, so the host knows any element without a download.
    There are enough copies to fill the last cache twice, up to MAX_COPIES: smaller problems than that stay in it.
    """

    def __init__(self, device: Device, problem: ProblemType, case: Case, rotating_bytes: int | None = None):
        self.device, self.problem, self._op = device, problem, operation(problem.op)
        self._call = self._op.trial_call(problem, case, True)
        self.size, self._operands = self._call.size, tuple(self._op.operands(problem, self._call))
        self._outputs = [one for one in self._operands if one.written and not one.draw]
        self._values: dict[str, np.ndarray] = {}
        self._arena, self._scratch = Arena(device), Arena(device)
        self._workspace = (0, 0)  # address and bytes
        self._packed: dict[str, list[Call]] = {}  # by family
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

    def calls_for(self, kernel: Kernel) -> list[Call]:
        """`calls`, with A packed beforehand if the kernel can read it so, as a model's weights are."""
        if not (pitch := -(-packed_bytes(kernel, self.size) // 256) * 256):
            return self.calls
        if (name := kernel.solution.family) not in self._packed:
            base = self._arena.allocate(pitch * len(self.calls))
            self._packed[name] = [
                pack(kernel, call, base + at * pitch, self.device) for at, call in enumerate(self.calls)
            ]
        return self._packed[name]

    def poison(self) -> None:
        """Makes the outputs of `calls[0]` wrong, so that `mismatch` sees only what is written from now on."""
        for one in self._outputs:
            self.device.fill(self.calls[0].address(one.name), poison(one.dtype), one.nbytes)
        self.device.fill(self.calls[0].counters, 0, COUNTER_BYTES)

    def mismatch(self, roundings: int = 0) -> str | None:
        """Compares the outputs of `calls[0]` with the reference, at edges, tile boundaries and random places.

        roundings: how often a peer rounds what it has so far to the output's type. Our kernels never do.
        """
        for one in self._outputs:
            expected = self._expected[one.name]
            if roundings:
                slack = roundings * one.dtype.roundoff * (np.abs(expected.values) + expected.values.std())
                expected = expected._replace(tolerance=expected.tolerance + slack)
            if fault := expected.mismatch(self._download(one, expected.grid)):
                return fault
        left = np.count_nonzero(self.device.download(self.calls[0].counters, COUNTER_BYTES).view(np.int32))
        return f"{left} counters were not left at zero" if left else None

    def _lay_out(self, rotating_bytes: int) -> list[Call]:
        bulk = [one for one in self._operands if one.bulk and one.draw]
        pitches = {one.name: -(-one.nbytes // 256) * 256 for one in (*bulk, *self._outputs)}
        total, room = sum(pitches.values()), int(MEMORY_SHARE * self.device.info.memory_bytes)
        if total > room:
            raise TooLarge(f"the operands need {total >> 20} MiB, and {room >> 20} MiB may be used")
        copies = max(1, min(math.ceil(rotating_bytes / total), MAX_COPIES, room // total))
        bases = {name: self._arena.allocate(pitch * copies) for name, pitch in pitches.items()}
        for one in self._outputs:
            self.device.fill(bases[one.name], 0, pitches[one.name] * copies)  # no timed call is to meet a page fault
        for one, period in zip(bulk, cycle(PERIODS)):
            self._values[one.name] = _pool(one.draw, one.period * one.shape[1] or period)
            self._tile(bases[one.name], self._values[one.name], pitches[one.name] * copies)
        shared, random = {"counters": self._arena.allocate(COUNTER_BYTES, 0)}, np.random.default_rng(0)
        for one in self._operands:
            if one.draw and not one.bulk:
                self._values[one.name] = one.draw(random, one.shape)
                shared[one.name] = self._put(one, self._values[one.name])
        homes = {name: name for name in bases}
        homes |= {one.name: one.within for one in self._operands if one.within and not one.draw}
        turning = [(one, one.turned) for one in self._operands if one.turned]
        places = [
            {name: bases[at] + turn % copies * pitches[at] for name, at in homes.items()}
            | {one.name: self._put(one, turned(self._values[one.name], turn)) for one, turned in turning if turn}
            for turn in range(max(copies, TURNS) if turning else copies)
        ]
        return list(map(self._call.at(shared).at, places))

    def _put(self, operand: Operand, values: np.ndarray) -> int:
        batch, rows, columns = operand.shape
        image = np.zeros((batch, columns, operand.ld or rows), operand.dtype.numpy)
        image[..., :rows] = values.mT
        return self._arena.put(image)

    def _tile(self, address: int, pool: np.ndarray, nbytes: int) -> None:
        done = min(pool.nbytes, nbytes)
        if done:
            self.device.upload(address, pool.view(np.uint8)[:done])
        while done < nbytes:
            step = min(done, nbytes - done)
            self.device.copy(address + done, address, step)
            done += step

    @cached_property
    def _expected(self) -> Mapping[str, Expected]:
        return self._op.expect(self.problem, self._call, Inputs(self._operands, self._values, cache(self._sample)))

    def _sample(self, batch: int, rows: int, columns: int) -> Grid:
        random = np.random.default_rng(self.size[:4])
        return Grid(np.unique([0, batch // 2, batch - 1]), _places(random, rows, 12), _places(random, columns, 8))

    def _download(self, output: Operand, grid: Grid) -> np.ndarray:
        address, dtype, (batch, m, n) = self.calls[0].address(output.name), output.dtype, output.shape
        if output.nbytes <= WHOLE_DOWNLOAD_BYTES:
            whole = self.device.download(address, output.nbytes).view(dtype.numpy).reshape(batch, n, -1)
            return whole[np.ix_(grid.batches, grid.columns, grid.rows)].mT
        starts = address + (grid.batches[:, None] * n + grid.columns) * (output.ld or m) * dtype.bytes
        columns = [self.device.download(int(at), m * dtype.bytes).view(dtype.numpy)[grid.rows] for at in starts.flat]
        return np.reshape(columns, (*starts.shape, -1)).mT


@lru_cache(maxsize=16)
def _pool(draw: Draw, period: int) -> np.ndarray:
    return draw(np.random.default_rng(period), period)


def _places(random: np.random.Generator, length: int, scattered: int) -> np.ndarray:
    """Both ends, both sides of the last boundary between tiles of common sizes, and one place in each equal part."""
    boundaries = [(length - 1) // tile * tile for tile in (16, 64, 256)]
    spread = (np.arange(scattered) + random.random(scattered)) * length / scattered
    places = np.array([0, length - 1, *boundaries, *(boundary - 1 for boundary in boundaries), *spread], np.int64)
    return np.unique(np.clip(places, 0, length - 1))
