"""Timing AMD's own kernels with the user's TensileCreateLibrary and Tensile client."""

from __future__ import annotations

import re
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import GemmsmithError, InputError, ToolchainError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.families.tensile.program import run
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile import client_ini
from gemmsmith.formats.tensile.logic import Logic, file_prefix, write_logic

BUILDER = "TensileCreateLibrary"
TIMEOUT_SECONDS = 4 * 3600

_EFFORT = MappingProxyType(
    {"num-benchmarks": 1, "num-enqueues-per-sync": 10, "num-syncs-per-benchmark": 3, "num-elements-to-validate": 128}
)


def find_programs(client: Path) -> tuple[Path, Path]:
    """The builder, from PATH or from beside the client, and the client."""
    found = shutil.which(str(client.absolute())) or shutil.which(str(client))
    if found is None:
        raise InputError("this is no program", "Give --prebuilt-client the path of Tensile's client.", client)
    builder = shutil.which(BUILDER) or shutil.which(BUILDER, path=Path(found).parent)
    if builder is None:
        raise ToolchainError(f"{BUILDER} was not found. Put Tensile's bin folder on PATH.")
    return Path(builder).absolute(), Path(found).absolute()


def build_library(logic: Logic, client: Path, folder: Path) -> Path:
    """Builds this one logic file, for its one architecture, under `folder`. Gives the master library's path."""
    folder = folder.absolute()
    numbered = logic.with_solution_keys({at: {"SolutionIndex": at} for at in range(len(logic.solutions))})
    for stale in ("logic", "library"):
        shutil.rmtree(folder / stale, ignore_errors=True)
    stem = re.sub(r"\W", "", f"{file_prefix(logic.arch, logic.dialect)}_{logic.problem_name}")
    write_logic(folder / "logic" / f"{stem}.yaml", numbered)
    options = [f"--architecture={logic.arch}", "--code-object-version=default", "--library-format=yaml"]
    _run([find_programs(client)[0], *options, folder / "logic", folder, "HIP"], folder / "build.log")
    masters = sorted((folder / "library").glob("TensileLibrary*.yaml"), key=lambda path: (len(path.name), path))
    if not masters:
        raise GemmsmithError(f"{BUILDER} wrote no TensileLibrary.yaml in {folder / 'library'}")
    return masters[0]


def built_names(master: Path, logic: Logic) -> dict[int, str]:
    """The master library's name for each solution that it traces to its place in the logic, with the same tile."""
    traced = []
    for path in sorted(master.parent.glob("TensileLibrary*.yaml")):
        match yaml_io.load(path):
            case {"solutions": [*solutions]}:
                traced += [found for record in solutions if (found := _traced(record, logic))]
    counts = Counter(position for position, _ in set(traced))
    return {position: name for position, name in traced if counts[position] == 1}


def run_client(logic: Logic, client: Path, master: Path, sizes: Sequence[Size], results: Path, device: int = 0) -> None:
    """Has the client check and time every solution of the library at these sizes, and write its CSV."""
    master, results = master.absolute(), results.absolute()
    folder = master.parents[1]
    draft, settings = folder / "results.csv", folder / "ClientParameters.ini"
    draft.unlink(missing_ok=True)
    keys = logic.problem_keys
    layout = ProblemType.of(
        DataType.F32, trans_a=keys["TransposeA"], trans_b=keys["TransposeB"], batched=keys["Batched"]
    )
    given = client_ini.library_settings(master) + client_ini.problem_settings(keys, logic.dialect)
    cases, own = [Case(size, keys["UseBeta"]) for size in sizes], {"results-file": draft, "device-idx": device}
    client_ini.write_settings(settings, client_ini.for_cases(given, layout, cases, own | _EFFORT), master.parent)
    _run([find_programs(client)[1], f"--config-file={settings}"], folder / "client.log", partial=draft)
    if not draft.is_file():
        raise GemmsmithError(f"{client} wrote no results. Its output is in {folder / 'client.log'}")
    write_atomically(results, draft.read_bytes())


def _traced(record: Any, logic: Logic) -> tuple[int, str] | None:
    match record:
        case {"name": str(name), "libraryLogicIndex": int(at), "sizeMapping": {"macroTile": [m, n, *_]}}:
            keys = logic.solutions[at] if 0 <= at < len(logic.solutions) else {}
            return (at, name) if (keys.get("MacroTile0"), keys.get("MacroTile1")) == (m, n) else None
    return None


def _run(command: Sequence[Path | str], log: Path, partial: Path | None = None) -> None:
    """A failure is an error unless `partial` was written: the client also fails when one solution is wrong."""
    ending = run(command, log, deadline=time.monotonic() + TIMEOUT_SECONDS)
    wrong = ending.status is not None and ending.status > 0 and "FAILED" in ending.output
    if ending.status != 0 and not (wrong and partial and partial.is_file()):
        raise GemmsmithError(f"{command[0]} failed: {ending.cause}. All its output is in {log}")
