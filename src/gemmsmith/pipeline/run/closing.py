"""What a run ends with: its summary, where the results are, and the command that comes next."""

from __future__ import annotations

import shlex

from gemmsmith.core.measurement import Timing
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.tree import OutputTree


def closing_text(tree: OutputTree, plan: Plan) -> str:
    settings = plan.settings
    if plan.chains and settings.builds_only:
        return f"\n{tree.built.read_text()}"
    reported = bool(plan.chains or settings.quicktune) and settings.models
    texts = [tree.summary] * reported + [tree.savings] * bool(settings.quicktune)
    places = {"Results": tree.root, "Report": reported and tree.report, "Next": _next(tree, plan)}
    told = "".join(f"{name + ':':9}{place}\n" for name, place in places.items() if place)
    return "".join(f"\n{text}" for text in (*(path.read_text() for path in texts if path.exists()), told) if text)


def _next(tree: OutputTree, plan: Plan) -> str:
    out, timings = shlex.quote(str(tree.root)), {machine.timing for machine in plan.machines.values()}
    if plan.settings.drives_bench:
        return f"export HIPBLASLT_TUNING_OVERRIDE_FILE={shlex.quote(str(tree.override.absolute()))}"
    if plan.settings.tensile and plan.finals:
        return _into_their_logic(tree, plan)
    if not plan.outline.wants_library:
        return f"gemmsmith inspect {shlex.quote(str(tree.final))}" if plan.finals else ""
    if timings != {Timing.MEASURED} or plan.settings.logic or not tree.workload.exists():
        return f"gemmsmith verify {out}    # checks every kernel at the edges of its sizes"
    if plan.settings.quicktune or plan.races:
        return f"lib = gemmsmith.load({str(tree.root)!r})    # in Python; then lib.matmul(a, b)"
    return f"gemmsmith compare {out}    # races each shape against what you run today"


def _into_their_logic(tree: OutputTree, plan: Plan) -> str:
    first = shlex.quote(str(tree.chain(next(iter(plan.chains))).final))
    if plan.settings.retune:
        return f"gemmsmith diff YOUR_LOGIC {first}    # shows the rows that are new"
    return f"gemmsmith merge YOUR_LOGIC {first} YOUR_LOGIC --prefer b    # then build hipBLASLt or rocBLAS"
