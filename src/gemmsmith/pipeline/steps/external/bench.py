"""The program's client as a job's bench."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError, NoDeviceError
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status
from gemmsmith.core.problem import Case
from gemmsmith.families.external import Workshop, external
from gemmsmith.measure.timing import SCREEN, Effort
from gemmsmith.pipeline.planning.toolchain import probe

log = logging.getLogger(__name__)

GO_ON = (
    "To go on, run the same command on a node with a {arch}, with --prebuilt-client naming Tensile's client there. "
    "What is built is used again."
)


class ClientBench:
    """Answers as a Bench does, and for many cases in one call too. It finds kernels in the cache, by solution."""

    def __init__(self, shop: Workshop, client: Path, journal: Path, ordinal: int):
        self._shop, self._client, self._parts = shop, client, external(shop.order.family)
        self.info, self.is_stored = _device(shop, client, ordinal), self._parts.space.is_stored
        self._bench = self._parts.bench.Bench(shop, client, self.info, journal, ordinal)

    def measure_all(self, wanted: Mapping[Case, Sequence[Kernel]], final: bool, allowance: float) -> list[Measurement]:
        built = self._built(kernel for kernels in wanted.values() for kernel in kernels)
        held = {case: [built[one] for one in kernels if one in built] for case, kernels in wanted.items()}
        try:
            found = self._bench.measure(held, final, time.monotonic() + allowance)
        except DeviceError as error:
            self._require_device(str(error))
            raise
        if found and all(one.status is Status.REFUSED for one in found) and not self._bench.has_run:
            self._require_device(f"{self._client} times nothing: {found[0].detail}")
        return found

    def measure(
        self,
        case: Case,
        kernels: Iterable[Kernel],
        effort: Effort = SCREEN,
        final: bool = False,
        deadline: float = math.inf,
        beat: float = math.inf,
    ) -> list[Measurement]:
        return self.measure_all({case: list(kernels)}, final, deadline - time.monotonic())

    def edge_fault(self, kernel: Kernel) -> str | None:
        built = list(self._built([kernel]).values())
        return self._bench.edge_faults(built).get(kernel.solution) if built else "it can no longer be built"

    def _built(self, kernels: Iterable[Kernel]) -> dict[Kernel, Kernel]:
        listed = list(dict.fromkeys(kernels))
        found = self._parts.build.build(self._shop, [one.solution for one in listed], 1, log.info)
        return {one: kernel for one in listed if isinstance(kernel := found[one.solution], Kernel)}

    def _require_device(self, failure: str) -> None:
        if (arch := self._shop.target.arch.name) not in self._parts.bench.listed_devices():
            raise NoDeviceError(f"there is no {arch} here, and {failure}. {GO_ON.format(arch=arch)}") from None


def _device(shop: Workshop, client: Path, ordinal: int) -> DeviceInfo:
    """A client may reach a device that HIP does not find from this process, as one in a container does."""
    arch = shop.target.arch
    try:
        return probe(arch.name, ordinal)
    except NoDeviceError:
        return DeviceInfo(arch.name, f"unidentified: only {client.name} says that it ran", arch.compute_units, 0, 0)
