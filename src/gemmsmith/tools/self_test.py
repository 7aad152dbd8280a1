"""A short trial of the whole client on one device: a few kernels are built, checked and timed."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.families import family, family_names, launcher, nominal_call
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build_all
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.timing import FINAL
from gemmsmith.search.cost import CostModel, floor_seconds
from gemmsmith.tools.doctor import FAILED, OK, SKIPPED, Finding
from gemmsmith.tools.verify import Venue, verify_kernels

Trial = tuple[ProblemType, Solution]


def plain_problem(target: Target) -> ProblemType:
    return ProblemType.of(DataType.F32 if target.arch.backend == "host" else DataType.BF16, trans_a=True)


def choose_trials(target: Target, size: Size, info: DeviceInfo | None) -> dict[str, Trial]:
    """By name: the kernels for any size of a few types, and each family's likely best with each division of K."""
    names, problem = family_names(target.arch), plain_problem(target)
    fused: dict[str, Any] = {"bias": 1, "bias_types": (DataType.F32,), "activation": True}
    problems = {
        "any size": problem,
        "f32, bias and activation": ProblemType.of(DataType.F32, trans_b=True, **fused),
        "fp8 with scales": ProblemType.of(DataType.F8, trans_a=True, scale_ab="Scalar").encoded(target.arch.fnuz),
    }
    first = family(names[0])
    trials = {
        name: (p, first.space.fallback(p, target)) for name, p in problems.items() if not first.unsupported(p, target)
    }
    for name in filter(lambda name: name == names[0] or _usable(name, target), names):
        call, rules = nominal_call(problem, size), launcher(name)
        space = [
            each for each in family(name).space.candidates(problem, target) if not rules.refusal(problem, each, call)
        ]
        for position in CostModel(problem, space, target.arch, info).seconds(Case(size)).argsort():
            solution = space[position]
            kind = "stream-K" if solution.stream_k else "split-K" if solution.split_k > 1 else "whole tiles"
            trials.setdefault(f"{name}, {kind}", (problem, solution))
    return trials


def _usable(name: str, target: Target) -> bool:
    try:
        return bool(family(name).build.toolchain(target))
    except ToolchainError:
        return False


def build_and_check(
    trials: dict[str, Trial], target: Target, venue: Venue, folder: Path
) -> Iterator[tuple[Finding, Kernel | None]]:
    """Each finding, with its kernel if that is right."""
    built = build_all(trials.values(), target, folder)
    kernels = [kernel for kernel in built.values() if isinstance(kernel, Kernel)]
    verdicts = dict(zip(kernels, verify_kernels(kernels, venue), strict=True))
    for name, trial in trials.items():
        kernel, solution = built[trial], trial[1].name
        if not isinstance(kernel, Kernel):
            yield Finding(FAILED, name, f"{solution} did not compile: {kernel}"), None
        elif verdicts[kernel].fault:
            yield Finding(FAILED, name, f"{solution}: {verdicts[kernel].fault}"), None
        else:
            yield Finding(OK, name, f"{solution} is right on {verdicts[kernel].sizes} sizes"), kernel


def time_kernels(kernels: list[Kernel], size: Size, target: Target, bench: Bench, deadline: float) -> Iterator[Finding]:
    """A time below what the hardware allows shows a broken clock."""
    kernels = [kernel for kernel in kernels if kernel.problem == plain_problem(target)]
    measurements = bench.measure(Case(size), kernels, FINAL, final=True, deadline=deadline)
    if kernels and not measurements:
        yield Finding(
            SKIPPED if time.monotonic() > deadline else FAILED, "timing", "nothing was timed within the limit"
        )
    for each in measurements:
        subject, problem = f"timing {size}", plain_problem(target)
        if each.seconds is None:
            yield Finding(FAILED, subject, f"{each.solution.name}: {each.status}, {each.detail}")
            continue
        share = floor_seconds(problem, size, target.arch, bench.info) / each.seconds
        speed = f"{each.seconds * 1e6:.1f} us, {size.flops(problem) / each.seconds / 1e12:.3g} TFLOPS"
        text = f"{each.solution.name}: {speed}, noise {each.noise:.1%}"
        if target.arch.backend == "host":  # its peak is not known well enough to judge by
            yield Finding(OK, subject, text)
        else:
            yield Finding(OK if share < 1.25 else FAILED, subject, f"{text}, {share:.0%} of the roofline")
