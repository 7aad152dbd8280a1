"""The counts at which a range is judged. Each stands for itself and for those down to the one before it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case, Shape

# Past this time at the roofline, a product is many waves long, and its winner serves all larger counts too.
LONGEST, FEWEST_ON_HOST, FEWEST_ON_GPU = 3e-3, 64, 1024
GPU_STEP, GPU_OCTAVE, HOST_OCTAVE = 8, 64, 2  # tiles come in multiples of 8; the most counts for each doubling


class Grid:
    def __init__(self, shape: Shape, arch: Arch):
        self.shape, self._line = shape, _without_n(shape.case)
        on_host, last, counts = arch.backend == "host", shape.case.size.n, list[int]()
        for n in _ladder(on_host):
            counts += [min(n, last)] if n >= shape.first_n else []
            enough = counts and n >= (FEWEST_ON_HOST if on_host else FEWEST_ON_GPU)
            if n >= last or (enough and floor_seconds(shape.problem, self.case(n).size, arch) > LONGEST):
                break
        self.counts = np.array(counts)
        self.firsts = np.array([shape.first_n, *(n + 1 for n in counts[:-1])])
        self.lasts = np.array([*counts[:-1], last])
        # Users' counts spread evenly over the logarithm. The root keeps a narrow cell from going unattended.
        widths = np.sqrt(np.log((self.counts + 1) / self.firsts))
        self.weights = widths / widths.sum()
        powers = (at for at, n in enumerate(counts) if n.bit_count() == 1 and n.bit_length() % 2)
        self.landmarks = sorted({0, *powers, len(counts) - 1})  # the places that the logic lists as rows

    def case(self, n: int) -> Case:
        return replace(self._line, size=self._line.size._replace(n=int(n)))

    def holds(self, case: Case) -> bool:
        size, own = case.size, self._line.size
        near = size.m == own.m and size.k == own.k and self.firsts[0] <= size.n <= self.counts[-1]
        return near and _without_n(case) == self._line

    def own(self, measurements: Iterable[Measurement]) -> list[Measurement]:
        return [one for one in measurements if self.holds(one.case)]

    def place(self, case: Case) -> int:
        return int(np.searchsorted(self.counts, case.size.n))


def _ladder(on_host: bool) -> Iterator[int]:
    n = 1
    while True:
        yield n
        octave = 1 << n.bit_length() - 1
        n += max(1, octave // HOST_OCTAVE) if on_host else max(min(n, GPU_STEP), octave // GPU_OCTAVE)


def _without_n(case: Case) -> Case:
    return replace(case, size=case.size._replace(n=0))
