"""The candidates of a chain, each round's batch of them, and its build."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import cast

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.solution import Solution
from gemmsmith.families.external import Workshop, external
from gemmsmith.pipeline.planning.step_settings import Compiling, Forking, Searching
from gemmsmith.pipeline.planning.workshop import workshop
from gemmsmith.pipeline.steps.space import Space
from gemmsmith.pipeline.steps.step import Compiled, Generated, Step
from gemmsmith.pipeline.steps.task import make_task
from gemmsmith.pipeline.store import packed, write_record
from gemmsmith.search.fork import Forked, fork_whole
from gemmsmith.search.wholesale import propose_batch

log = logging.getLogger(__name__)

LEAST_SHARD = 250  # candidates: each start of the generator takes a minute


def external_space(settings: Forking, shop: Workshop) -> Space:
    """The program judges a candidate when it builds it. Here only those that make no tile are rejected."""
    space, groups, rejected = external(shop.order.family).space, [], list[tuple[str, str]]()
    positions: dict[Solution, int] = {}
    for axes in settings.axes:
        forked = fork_whole(axes, space.candidate)
        numbers = {positions.setdefault(one, len(positions)): at for one, at in forked.solutions.numbers.items()}
        groups.append(Forked(axes, numbers))
        rejected += forked.rejected
    if settings.has_shapes:
        solutions, unusable = space.candidates(shop)
        rejected += unusable
        for one in solutions:
            positions.setdefault(one, len(positions))
    if not positions:
        raise InputError(f"{settings.name} has no candidate", " ".join(f"{why}." for _, why in rejected[:1]))
    return Space(list(positions), list(map(_code, positions)), groups, None, [], rejected)


def generate_kernels(step: Step[Forking], round_: int) -> None:
    """The batch does not depend on the device, so what was built with none serves the run that has one."""
    solutions = step.space.solutions
    if isinstance(step.settings, Searching):
        guided, shop = cast(Step[Searching], step), workshop(step.settings, step.toolchain)
        proposed = [one for listing in step.generated for one in listing.solutions]
        today = [] if round_ else external(shop.order.family).space.incumbents(shop, step.settings.shape_cases)
        task = make_task(step.settings, step.space, None)
        solutions = today + propose_batch(task, guided.history, round_, proposed + today)
    write_record(step.output.generated, Generated(solutions, [[_code(one)] for one in solutions], [], None, packed([])))


def compile_kernels(step: Step[Compiling], shard: int, threads: int) -> None:
    """The batches stay in the cache. The listing says which candidates have a kernel, and why the others have none."""
    shop, solutions = workshop(step.settings, step.toolchain), step.generated[0].solutions
    size = max(LEAST_SHARD, math.ceil(len(solutions) / step.settings.shards))

    def say(text: str) -> None:
        log.info("%s: %s", step.settings.stem, text)

    built = external(shop.order.family).build.build(shop, solutions[shard * size :][:size], threads, say)
    codes = {one: kernel.code() for one, kernel in built.items() if isinstance(kernel, Kernel)}
    objects = {_code(one): replace(code, path=Path(code.path.name)) for one, code in codes.items()}
    errors = {_code(one): why for one, why in built.items() if isinstance(why, str)}
    write_record(step.output.compiled, Compiled(objects, errors))


def _code(solution: Solution) -> str:
    """Each candidate counts as a kernel of its own, since all that is built is timed on every size."""
    return digest(f"{solution!r} {solution.parameters}")[:16]
