"""fork_solutions: a chain's candidates, from configs, from the families' own spaces, or from an existing file."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Hashable
from functools import partial
from pathlib import Path

from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.formats.table import inert
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.formats.tensile.values import Keys
from gemmsmith.pipeline.planning.step_settings import Forking
from gemmsmith.pipeline.planning.toolchain import Toolchain
from gemmsmith.pipeline.planning.workshop import workshop
from gemmsmith.pipeline.steps.external.kernels import external_space
from gemmsmith.pipeline.steps.space import Space, write_space
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import write_table
from gemmsmith.search.fork import Forked, fork

COLUMNS = ("name", "family", "MacroTile0", "MacroTile1", "DepthU", "GlobalSplitU", "StreamK", "options", "kernel")
REJECTED_COLUMNS = ("name", "stage", "reason")


def fork_solutions(step: Step[Forking]) -> None:
    settings, output = step.settings, step.output
    if settings.source:
        space = existing_space(settings, source_logic(settings), step.toolchain)
    else:
        space = new_space(settings, step.toolchain)
    for folder in (step.params.source, step.params.lib):
        shutil.rmtree(folder, ignore_errors=True)
    write_table(output.solutions, COLUMNS, map(_row, space.solutions, space.codes))
    write_table(output.rejected, REJECTED_COLUMNS, ((inert(name), "fork", inert(why)) for name, why in space.rejected))
    write_space(output.space, space)


def source_logic(settings: Forking) -> Logic:
    return read_logic(Path(str(settings.source)), settings.dialect)


def new_space(settings: Forking, toolchain: Toolchain) -> Space:
    if settings.external:
        return external_space(settings, workshop(settings, toolchain))
    problem, target = settings.problem, toolchain.target
    assert problem
    families = [family(name) for name in toolchain.able(problem)]
    if not families:
        raise InputError(f"no installed kernel family computes {settings.name}", "`gemmsmith doctor` lists them.")
    first, groups, rejected = families[0], [], list[tuple[str, str]]()
    positions: dict[Solution, int] = {}
    for axes in settings.axes:
        forked = fork(
            axes, partial(first.space.adopt, problem, target=target), partial(first.reject, problem, target=target)
        )
        numbers = {positions.setdefault(one, len(positions)): at for one, at in forked.solutions.numbers.items()}
        groups.append(Forked(forked.solutions.axes, numbers))
        rejected += forked.rejected
    for each in families if settings.has_shapes else ():
        for solution in each.space.candidates(problem, target):
            if reason := each.reject(problem, solution, target):
                rejected.append((solution.name, reason))
            else:
                positions.setdefault(solution, len(positions))
    if not positions:
        commonest = "; ".join(f"{why} ({count})" for why, count in Counter(why for _, why in rejected).most_common(3))
        raise InputError(
            f"every solution of {settings.name} is rejected on {settings.arch}", f"The reasons: {commonest}."
        )
    codes = _codes(problem, list(positions), toolchain)
    return Space(list(positions), codes, groups, first.space.fallback(problem, target), [], rejected)


def existing_space(settings: Forking, logic: Logic, toolchain: Toolchain) -> Space:
    positions: dict[Solution, int] = {}
    outcomes = [adopt(logic, keys, toolchain) for keys in logic.solutions]
    adopted = [one if isinstance(one, str) else positions.setdefault(one, len(positions)) for one in outcomes]
    rejected = [(name, why) for name, why in zip(column_names(logic), adopted, strict=True) if isinstance(why, str)]
    codes = _codes(settings.problem, list(positions), toolchain) if settings.problem else []
    able = toolchain.able(settings.problem) if settings.problem else []
    fallback = family(able[0]).space.fallback(logic.problem, toolchain.target) if able else None
    return Space(list(positions), codes, [], fallback, adopted, rejected)


def adopt(logic: Logic, keys: Keys, toolchain: Toolchain) -> Solution | str:
    """Our solution for one of a logic file, or why there is none."""
    try:
        return adopt_solution(logic.problem, solution_from_keys(keys), toolchain)
    except InputError as error:
        return error.cause


def adopt_solution(problem: ProblemType, solution: Solution, toolchain: Toolchain) -> Solution | str:
    name, target = solution.family or next(iter(toolchain.families)), toolchain.target
    if name not in toolchain.families:
        return f"the {name} family is not built for {target.arch.name} here"
    if reason := family(name).unsupported(problem, target):
        return reason
    solution = solution if solution.family else family(name).space.adopt(problem, solution, target)
    return family(name).reject(problem, solution, target) or solution


def column_names(logic: Logic) -> list[str]:
    """A name for each solution of a file: its own, followed by its position where that is not unique."""
    names = [logic.solution_name(position).replace(",", "_") for position in range(len(logic.solutions))]
    uses = Counter(names)
    return [name if name and uses[name] == 1 else f"{name or 'solution'}#{at}" for at, name in enumerate(names)]


def _codes(problem: ProblemType, solutions: list[Solution], toolchain: Toolchain) -> list[str]:
    known: dict[Hashable, str] = {}

    def code(one: Solution) -> str:
        if (key := (one.without_launch, one.split_k > 1)) not in known:
            known[key] = family(one.family).source.generate(problem, one, toolchain.target)[0].filename
        return known[key]

    return list(map(code, solutions))


def _row(one: Solution, code: str) -> tuple[object, ...]:
    options = " ".join(f"{name}={value}" for name, value in one.options)
    return one.name, one.family, one.tile_m, one.tile_n, one.depth_u, one.split_k, one.stream_k, options, code
