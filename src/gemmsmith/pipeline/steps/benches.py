"""The bench that a job times on: the device, held alone, or the cost model in its place."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gemmsmith.core.arch import Arch, DeviceInfo, architecture
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case
from gemmsmith.families import launcher, nominal_call
from gemmsmith.measure.bench import Bench, over_workspace
from gemmsmith.measure.timing import SCREEN, Effort
from gemmsmith.pipeline.locks import hold
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.planning.toolchain import read_toolchain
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


@contextmanager
def open_bench(
    plan: Plan,
    arch: str,
    journal: Path,
    part: int = 0,
    rotating_mib: int | None = None,
    max_workspace: int | None = None,
) -> Iterator[Bench | ModelledBench]:
    if plan.machines[arch].timing is Timing.MODELLED:
        yield ModelledBench(architecture(arch), read_toolchain(plan.tree.toolchain(arch)).host, max_workspace)
        return
    ordinal = 0 if arch == "host" else plan.ordinals[part % len(plan.ordinals)]
    rotating = None if rotating_mib is None else rotating_mib << 20
    with (
        hold_device(plan, arch, ordinal),
        Bench(arch, journal, ordinal, rotating_bytes=rotating, max_workspace=max_workspace) as bench,
    ):
        yield bench


@contextmanager
def hold_device(plan: Plan, arch: str, ordinal: int) -> Iterator[None]:
    with ExitStack() as stack:
        if plan.settings.client_lock:
            stack.enter_context(hold(Path(plan.settings.client_lock), f"the lock {plan.settings.client_lock}"))
        if not plan.settings.cluster:  # there the scheduler gives each job a device of its own
            stack.enter_context(hold(plan.tree.state / f"{arch}-{ordinal}.lock", f"{arch} device {ordinal}"))
        yield
