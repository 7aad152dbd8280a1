"""Verifies a library, and records what was verified and how: beside the library, and in its logic files."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.isa import runs
from gemmsmith.devices.host import best_isa
from gemmsmith.families import require_launchable
from gemmsmith.formats.own.library import Master, Table, read_library
from gemmsmith.formats.tensile.logic import GENERATOR, Logic, read_logic, write_logic
from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.pipeline.ledger import VERIFICATION
from gemmsmith.pipeline.locks import hold
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.tools.verify import ORDERED, Method, Venue, Verdict, choose_venue, verify_kernels

VERSION = 1


class Outcome(NamedTuple):
    """Of the kernels that one logic file gave the library."""

    table: Table
    venue: Venue
    verdicts: list[Verdict]

    def summary(self) -> dict[str, Any]:
        verdicts = self.verdicts
        return {
            "How": str(self.venue.method),
            "Where": self.venue.detail,
            "Kernels": len(verdicts),
            "Passed": sum(bool(each.sizes and not each.fault) for each in verdicts),
            "Failed": sum(bool(each.fault) for each in verdicts),
            "Sizes": sum(each.sizes for each in verdicts),
            "OrderingChecked": sum(each.ordering == ORDERED for each in verdicts),
        }


def verify_library(out: Path, ordinal: int = 0, emulate: bool = False, cores: int = 0) -> tuple[Master, list[Outcome]]:
    master, outcomes = read_library(out), []
    require_launchable(master.kernels, master.folder)
    for arch in dict.fromkeys(table.arch for table in master.tables):
        tables = [table for table in master.tables if table.arch == arch]
        venue = _lacking_isa(tables) or choose_venue(arch, ordinal, emulate)
        kernels = list(dict.fromkeys(kernel for table in tables for kernel in table.kernels))
        verdicts = dict(zip(kernels, verify_kernels(kernels, venue, cores), strict=True))
        outcomes += [Outcome(one, venue, [verdicts[kernel] for kernel in dict.fromkeys(one.kernels)]) for one in tables]
    return master, outcomes


def _lacking_isa(tables: Sequence[Table]) -> Venue | None:
    for isa in {table.isa for table in tables if table.isa}:
        if not runs(best_isa(), isa):
            return Venue(Method.COMPILED, f"the kernels use {isa}, and this processor has {best_isa()}")
    return None


def describe(master: Master, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Names the library by its checksum and each kernel by its code's, so that a stale record shows."""
    files = [
        {"logic": outcome.table.source, "arch": outcome.table.arch, "how": str(outcome.venue.method)}
        | {"where": outcome.venue.detail, "kernels": list(map(_describe_kernel, outcome.verdicts))}
        for outcome in outcomes
    ]
    return {"version": VERSION, "generator": GENERATOR, "library": master.checksum, "files": files}


def _describe_kernel(verdict: Verdict) -> dict[str, Any]:
    kernel, status = verdict.kernel, "failed" if verdict.fault else "passed" if verdict.sizes else "not run"
    facts = {"name": kernel.solution.name, "status": status, "sizes": verdict.sizes, "fault": verdict.fault}
    return facts | {"ordering": verdict.ordering, "sha256": [code.sha256 for code in kernel.objects]}


def record(master: Master, outcomes: Sequence[Outcome]) -> Path:
    path, tree = master.folder / VERIFICATION, OutputTree(master.folder.parent)
    write_atomically(path, json.dumps(describe(master, outcomes), indent=1) + "\n")
    with hold(tree.state / "run.lock", "a run in this folder to end") if tree.state.is_dir() else nullcontext():
        by_name = {outcome.table.source: outcome for outcome in outcomes}
        for file in (*tree.final.rglob("*.yaml"), *tree.root.glob("*/final/*.yaml")):
            if file.name in by_name:
                _stamp(file, by_name[file.name], master)
    return path


def _stamp(path: Path, outcome: Outcome, master: Master) -> None:
    """The file keeps its time, so that the workflow has nothing to redo."""
    logic, status = read_logic(path), path.stat()
    if _holds_only(logic, outcome):
        verified: Mapping[str, Any] = outcome.summary() | {"Library": master.checksum[:16]}
        write_logic(path, logic.changed(Provenance={**logic.provenance, "Verified": verified}))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _holds_only(logic: Logic, outcome: Outcome) -> bool:
    """Whether the file's solutions are the very ones that were verified, and not AMD's, which ours stood in for."""
    verified = {verdict.kernel.solution for verdict in outcome.verdicts}
    try:
        return bool(logic.provenance) and verified.issuperset(map(solution_from_keys, logic.solutions))
    except InputError:
        return False
