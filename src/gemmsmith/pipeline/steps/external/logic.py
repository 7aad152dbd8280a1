"""The final logic of the program's own kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gemmsmith.core.solution import Solution
from gemmsmith.families.external import Keys, Order
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.formats.tensile.solution_keys import identity
from gemmsmith.pipeline.planning.step_settings import Selecting
from gemmsmith.pipeline.steps.step import Step

THEIR_KERNELS = "Tensile's own kernels were built by the user's Tensile, and checked and timed by its client."


def candidates_of(step: Step[Selecting], solutions: Sequence[Keys], kept: Sequence[Solution]) -> list[Solution]:
    """For each solution of the logic. Those beyond the kept ones are there for tile-aware selection."""
    tried = {identity(step.described[one.solution]): one.solution for one in step.ideals if one.seconds}
    return [*kept, *(tried[identity(keys)] for keys in solutions[len(kept) :])]


def extended(order: Order, winners: Logic) -> Logic:
    """The retuned file with the winners' rows. They replace its rows of the same sizes, and its solutions stay."""
    logic = read_logic(Path(order.extended))
    solutions, shared = list(logic.item("Solutions") or ()), logic.item("DefaultSolution") or {}
    known = {identity(shared | keys): at for at, keys in reversed(list(enumerate(solutions)))}
    indices = [keys["SolutionIndex"] for keys in solutions if isinstance(keys.get("SolutionIndex"), int)]
    positions, first_free = [], max(indices, default=-1) + 1 - len(solutions)
    for keys in winners.item("Solutions"):
        if known.setdefault(identity(keys), len(solutions)) == len(solutions):  # of another file of the problem
            solutions.append(keys | {"SolutionIndex": first_free + len(solutions)})
        positions.append(known[identity(keys)])
    timed = {row.size[:4] for row in winners.rows}
    kept = [row for row in logic.rows if row.size[:4] not in timed]
    added = [row._replace(position=positions[row.position]) for row in winners.rows]
    origin = dict(winners.provenance)
    if kept:
        earlier = dict(logic.speed_provenance) or {"Generator": "Tensile", "Timing": "imported"}
        origin["Sources"] = [{**earlier, "Rows": len(kept)}, {**winners.provenance, "Rows": len(added)}]
    note = f"The last {len(added)} rows were retuned, and their speeds are GFLOPS. {THEIR_KERNELS}"
    logic = logic.changed(Solutions=solutions, Provenance=origin).with_rows([*kept, *added])
    return replace(logic, comment="\n".join([note, *logic.comment.splitlines()]))
