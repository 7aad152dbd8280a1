"""The bench that a job times on: the device, held alone, or the cost model in its place."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from gemmsmith.core.arch import Arch, DeviceInfo
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case
from gemmsmith.families import launcher, nominal_call
from gemmsmith.measure.bench import Bench, over_workspace
from gemmsmith.measure.timing import SCREEN, Effort
from gemmsmith.pipeline.locks import hold
from gemmsmith.pipeline.planning.plan import Machine
from gemmsmith.pipeline.planning.step_settings import Searching, Site
from gemmsmith.pipeline.planning.toolchain import Toolchain
from gemmsmith.pipeline.planning.workshop import workshop
from gemmsmith.pipeline.steps.external.bench import ClientBench
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.search.cost import modelled


class ModelledBench:
    """Answers as a Bench does, from the cost model. Predicates and the workspace limit hold as on a device."""

    def __init__(self, arch: Arch, info: DeviceInfo | None, max_workspace: int | None):
        self.info, self._arch, self._max_workspace = info, arch, max_workspace

    def measure(
        self,
        case: Case,
        kernels: Iterable[Kernel],
        effort: Effort = SCREEN,
        final: bool = False,
        deadline: float = math.inf,
        beat: float = math.inf,
    ) -> list[Measurement]:
        refusals = {kernel: self._refusal(kernel, case) for kernel in kernels}
        times = iter(modelled(case, [kernel for kernel, why in refusals.items() if not why], self._arch, self.info))
        return [
            Measurement(case, kernel.solution, Timing.MODELLED, Status.REFUSED, detail=why) if why else next(times)
            for kernel, why in refusals.items()
        ]

    def _refusal(self, kernel: Kernel, case: Case) -> str | None:
        rules, call = launcher(kernel.solution.family), nominal_call(kernel.problem, case.size, case.reads_c)
        units, refusal = (self.info or self._arch).compute_units, rules.refusal(kernel.problem, kernel.solution, call)
        return refusal or over_workspace(kernel, case, units, self._max_workspace)


DeviceBench = Bench | ClientBench
AnyBench = DeviceBench | ModelledBench


@contextmanager
def open_bench(
    site: Site,
    toolchain: Toolchain,
    machine: Machine,
    journal: Path,
    part: int = 0,
    rotating_mib: int | None = None,
    max_workspace: int | None = None,
) -> Iterator[Bench | ModelledBench]:
    arch = toolchain.target.arch
    if machine.timing is Timing.MODELLED:
        yield ModelledBench(arch, toolchain.host, max_workspace)
        return
    ordinal = 0 if arch.name == "host" else site.ordinals[part % len(site.ordinals)]
    rotating = None if rotating_mib is None else rotating_mib << 20
    with (
        hold_device(site, arch.name, ordinal),
        Bench(arch.name, journal, ordinal, rotating_bytes=rotating, max_workspace=max_workspace) as bench,
    ):
        yield bench


def chain_bench(
    step: Step[Searching], part: int = 0, max_workspace: int | None = None
) -> AbstractContextManager[AnyBench]:
    own = step.settings
    if own.external:
        return _client_bench(step, own.site.ordinals[part % len(own.site.ordinals)])
    return open_bench(own.site, step.toolchain, own.machine, step.params.journal, part, own.rotating_mib, max_workspace)


@contextmanager
def _client_bench(step: Step[Searching], ordinal: int) -> Iterator[ClientBench]:
    own = step.settings
    with hold_device(own.site, own.arch, ordinal):
        yield ClientBench(workshop(own, step.toolchain), Path(str(own.prebuilt_client)), step.params.journal, ordinal)


@contextmanager
def hold_device(site: Site, arch: str, ordinal: int) -> Iterator[None]:
    with ExitStack() as stack:
        if site.client_lock:
            stack.enter_context(hold(Path(site.client_lock), f"the lock {site.client_lock}"))
        if not site.cluster:  # there the scheduler gives each job a device of its own
            stack.enter_context(hold(site.locks / f"{arch}-{ordinal}.lock", f"{arch} device {ordinal}"))
        yield
