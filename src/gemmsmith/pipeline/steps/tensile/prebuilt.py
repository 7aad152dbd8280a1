"""Timing AMD's own kernels with the user's TensileCreateLibrary and Tensile client."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from gemmsmith.core.errors import GemmsmithError, InputError, ToolchainError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Size
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, write_logic
from gemmsmith.formats.tensile.problem_keys import operation_name

BUILDER = "TensileCreateLibrary"
TIMEOUT_SECONDS = 4 * 3600

_TYPE_NAMES = MappingProxyType(
    {"S": "Float", "D": "Double", "C": "ComplexFloat", "Z": "ComplexDouble", "H": "Half", "4xi8": "Int8x4"}
    | {"I": "Int32", "B": "BFloat16", "I8": "Int8", "I64": "Int64", "X": "XFloat32", "F8": "Float8", "B8": "BFloat8"}
    | {"F8B8": "Float8BFloat8", "B8F8": "BFloat8Float8", "F8N": "Float8_fnuz", "B8N": "BFloat8_fnuz"}
    | {"F8B8N": "Float8BFloat8_fnuz", "B8F8N": "BFloat8Float8_fnuz"}
)
# Options of Lite's client that describe the epilogue, and the problem type's key for each.
_EPILOGUE = MappingProxyType(
    {"use-bias": "UseBias", "use-e": "UseE", "use-gradient": "Gradient", "use-scaleAB": "UseScaleAB"}
    | {"use-scaleCD": "UseScaleCD", "use-scaleAlphaVec": "UseScaleAlphaVec", "output-amaxD": "OutputAmaxD"}
    | {"sparse": "Sparse", "grouped-gemm": "GroupedGemm"}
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
    stem = re.sub(r"\W", "", f"{logic.item('ScheduleName')}_{logic.problem_name}")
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
    lines = [f"{name}={value}" for name, value in _settings(logic, master, sizes, draft, device)]
    if unsafe := [line for line in lines if re.search(r"[#\r\n]", line)]:
        raise InputError(f"the client's settings cannot hold {unsafe[0]!r}", "Use paths with no # or line break.")
    write_atomically(settings, "\n".join(lines) + "\n")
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


def _settings(
    logic: Logic, master: Path, sizes: Sequence[Size], results: Path, device: int
) -> Iterator[tuple[str, Any]]:
    keys = logic.problem_keys
    yield "library-file", master
    yield from (("code-object", path) for path in sorted(master.parent.iterdir()) if path.suffix in (".co", ".hsaco"))
    yield "results-file", results
    c, a, b = operation_name(keys).split("_")
    yield "problem-identifier", f"Contraction_{'l' if keys['Batched'] else 'k'}_{a}_{b}_{c}_D{c[1:]}"
    yield from _problem_settings(logic)
    for m, n, batch, k, *_ in sizes:
        yield "problem-size", f"{m},{n},{batch},{k}" if keys["Batched"] else f"{m},{n},{k}"
        rows = {"a": k if keys["TransposeA"] else m, "b": n if keys["TransposeB"] else k, "c": m, "d": m}
        yield from ((f"{name}-strides", f"-1,{ld}" + ",-1" * bool(keys["Batched"])) for name, ld in rows.items())
    yield from {"device-idx": device, "num-benchmarks": 1, "num-enqueues-per-sync": 10}.items()
    yield from {"num-syncs-per-benchmark": 3, "num-elements-to-validate": 128, "use-gpu-timer": True}.items()


def _problem_settings(logic: Logic) -> Iterator[tuple[str, Any]]:
    keys, lite = logic.problem_keys, logic.dialect is not Dialect.CLASSIC

    def named(number: int) -> str:
        letter = logic.dialect.letter(number)
        return _TYPE_NAMES.get(letter, letter)

    types = {name: keys.get(f"DataType{name.upper()}", keys["DataType"]) for name in "ab"}
    types |= dict.fromkeys("cd", keys["DestDataType"]) | dict.fromkeys(("alpha", "beta"), keys["ComputeDataType"])
    yield from ((f"{name}-type", named(number)) for name, number in types.items())
    yield "high-precision-accumulate", bool(keys["HighPrecisionAccumulate"])
    yield "strided-batched", bool(keys["StridedBatched"])
    if keys["F32XdlMathOp"]:
        yield "f32-xdl-math-op", named(keys["F32XdlMathOp"])
    if not lite:
        return
    yield from ((option, keys[name]) for option, name in _EPILOGUE.items() if keys[name])
    if keys["UseBias"]:
        yield "bias-type-args", named(keys["BiasDataTypeList"][0])
    if keys["Activation"] and keys["ActivationType"] != "none":
        yield "activation-type", str(keys["ActivationType"]).capitalize()
        yield "activation-compute-type", named(keys["ActivationComputeDataType"])


def _run(command: Sequence[Path | str], log: Path, partial: Path | None = None) -> None:
    """A failure is an error unless `partial` was written: the client also fails when one solution is wrong."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=log.parent, process_group=0
        )
        try:
            status = process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise GemmsmithError(f"{command[0]} ran for over {TIMEOUT_SECONDS} s. Its output is in {log}") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    if status < 0 or (status > 0 and not (partial and partial.is_file() and b"FAILED" in log.read_bytes())):
        last = " ".join(log.read_text(errors="replace").strip().splitlines()[-3:])[-400:]
        raise GemmsmithError(f"{command[0]} failed with status {status}: {last} (all its output is in {log})")
