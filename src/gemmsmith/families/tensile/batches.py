"""One run of Tensile's generator, or of its TensileCreateLibrary, on a batch. Neither needs a GPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from gemmsmith.core.errors import ToolchainError
from gemmsmith.families.external import Keys, Workshop
from gemmsmith.families.tensile.installation import Installation, installation
from gemmsmith.families.tensile.matching import outcomes
from gemmsmith.families.tensile.program import Ending, run
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile import client_ini, parameters
from gemmsmith.formats.tensile.benchmark_data import read_solutions
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Row, file_prefix, new_logic, write_logic
from gemmsmith.formats.tensile.problem_keys import TYPE_KEYS
from gemmsmith.formats.tensile.solution_keys import isa_of

SILENCE = 3600  # seconds without output after which a build is taken to hang

# Global parameters of a config that would change what is run, where files go, or how results are written.
OWNED = frozenset(
    (
        *("Architecture", "ISA", "CurrentISA", "Device", "CpuThreads", "MinimumRequiredVersion"),
        *("PrintLevel", "ShowProgressBar", "PrintSolutionRejectionReason", "ExitOnFails", "PinClocks", "ClientArgs"),
        *("PrebuiltClient", "GenerateSourcesAndExit", "ExitAfterKernelGen", "MergeFiles", "LibraryUpdateFile"),
        *("BenchmarkProblemsPath", "BenchmarkDataPath", "ClientExecutionLockPath", "CSVExportWinner"),
    )
)
# Stands in for the client, which runs later and elsewhere. Tensile asks only that the results file exist.
_NO_CLIENT = """#!/bin/sh
for word; do case $word in *.ini) : > "$(sed -n 's/^results-file=//p' "${word#*=}")";; esac; done
"""
_INVALID = re.compile(r"Invalid parameter (name|value): (\w+)(?: = ([^\n]*))?")
_NONE_LEFT = re.compile(r"0\s+valid\s+solu|No valid solutions found")
_UNEXPECTED = re.compile(r"^reject: ([^\n]*)\n(?:(?!reject: )[^\n]*\n)*?!! Warning.*?SolutionIndex: (\d+)", re.M)


class Batch(NamedTuple):
    outcomes: Sequence[int | str | None]  # each member's position in `solutions`, why it has none, or None if untried
    solutions: dict[int, Keys]  # by their indices in the library
    settings: client_ini.Settings = ()  # of the client, with paths below `library`
    library: Path | None = None


def generate(shop: Workshop, candidates: Sequence[Keys], folder: Path, threads: int) -> Batch | Ending:
    """The batch, or how it died with no word of whose fault that is."""
    tensile, client, out = installation(shop.target.program), folder / "no-client", folder / "out"
    if not re.fullmatch(r"[\w/.+@-]+", str(folder)):
        raise ToolchainError(f"Tensile's scripts cannot work in {folder}. Set TMPDIR to a path with no spaces.")
    client.write_text(_NO_CLIENT)
    client.chmod(0o700)
    (folder / "config.yaml").write_text(yaml_io.dump(_config(shop, tensile.dialect, candidates, threads)))
    command: list[Path | str] = [tensile.generator, folder / "config.yaml", out, "--prebuilt-client", client]
    if tensile.dialect is not Dialect.LITE5:  # this is evaluated as Python, so it holds our three integers alone
        command += ["--global-parameters", "CurrentISA=({},{},{})".format(*isa_of(shop.target.arch.name))]
    ending = run(command, folder / "log.txt", tensile.environment, SILENCE)
    inis, data = sorted(out.rglob("ClientParameters.ini")), sorted(out.glob("*/*/Data/00_Final.yaml"))
    if ending.status == 0 and inis and data:
        solutions = [dict(keys) for keys in read_solutions(data[0], tensile.dialect).solutions]
        library, settings = client_ini.read_settings(inis[0])
        return Batch(outcomes(candidates, solutions, ending.output), dict(enumerate(solutions)), settings, library)
    if _NONE_LEFT.search(ending.output):
        return Batch(outcomes(candidates, [], ending.output), {})
    if (invalid := _INVALID.search(ending.output)) and any(blamed := [_blamed(one, invalid) for one in candidates]):
        return Batch(blamed, {})
    return ending


def rebuild(shop: Workshop, solutions: Sequence[Keys], folder: Path, threads: int) -> Batch | Ending:
    """Solutions of logic files are built as a library would build them, so that the very same kernels are timed."""
    tensile, arch = installation(shop.target.program), shop.target.arch.name
    prefix, problem = file_prefix(arch, tensile.dialect), shop.order.problem | {"TileAwareSelection": False}
    rows = [Row(client_ini.NOMINAL._replace(m=at + 1), at, 1.0) for at in range(len(solutions))]
    logic = new_logic(
        schedule=prefix,
        arch=arch,
        problem=problem,
        solutions=solutions,
        rows=rows,
        provenance={},
        dialect=tensile.dialect,
    )
    write_logic(folder / "logic" / f"{prefix}_batch.yaml", logic)
    ending = run(_builder(tensile, arch, folder, threads), folder / "log.txt", tensile.environment, SILENCE)
    written = (folder / "out").glob("library/**/TensileLibrary*")
    masters = sorted((path for path in written if path.suffix in (".yaml", ".dat")), key=lambda path: len(path.name))
    if ending.status != 0 or not masters:
        return ending
    records = (record for path in masters for record in _catalogue(path).get("solutions") or ())
    indices = {record["libraryLogicIndex"]: record["index"] for record in records}
    invalid = {int(at): f"Tensile rejects it: {reason}" for reason, at in _UNEXPECTED.findall(ending.output)[::-1]}
    same = "TensileCreateLibrary takes it for another solution of the file"
    found = [invalid.get(at, indices.get(at, same)) for at in range(len(solutions))]
    built = {index: keys for index, keys in zip(found, solutions, strict=True) if isinstance(index, int)}
    settings = client_ini.library_settings(masters[0]) + client_ini.problem_settings(problem, tensile.dialect)
    return Batch(found, built, settings, masters[0].parent)


def _builder(tensile: Installation, arch: str, folder: Path, threads: int) -> list[Path | str]:
    if not tensile.library_builder.is_file():
        raise ToolchainError(f"{tensile.library_builder} is missing, and it builds the solutions of logic files.")
    command: list[Path | str] = [tensile.library_builder, folder / "logic", folder / "out", "HIP"]
    encoding = "msgpack" if tensile.dialect is Dialect.CLASSIC else "yaml"  # what each one's client reads by default
    command += [f"--architecture={arch}", f"--library-format={encoding}", f"--jobs={threads}"]
    if tensile.dialect is Dialect.LITE5:
        return [*command, "--no-lazy-library-loading"]
    command += ["--merge-files"] + ["--ignore-asm-cap-cache"] * (tensile.dialect is Dialect.CLASSIC)
    return [*command, "--code-object-version=default", "--global-parameters", "PrintSolutionRejectionReason=True"]


def _catalogue(path: Path) -> Keys:
    return msgpack.unpackb(path.read_bytes(), strict_map_key=False) if path.suffix == ".dat" else yaml_io.load(path)


def _config(shop: Workshop, dialect: Dialect, candidates: Sequence[Keys], threads: int) -> Keys:
    """It has no LibraryLogic section, for which TensileLite 5 may install a package and ask a question."""
    problem: Keys = {**shop.order.problem, "TileAwareSelection": False}
    arch = shop.target.arch.name
    options: Keys = {"IgnoreAsmCapCache": True} if dialect is Dialect.CLASSIC else {}
    options |= {name: value for name, value in shop.order.options.items() if name not in OWNED}
    options |= {"Architecture": arch, "CpuThreads": threads, "PrintSolutionRejectionReason": True}
    options |= {"ISA": [isa_of(arch)]} if dialect is Dialect.LITE5 else {}
    size = client_ini.NOMINAL
    final: list[Any] = [{"ProblemSizes": [{"Exact": size[:4] if problem["Batched"] else (size.m, size.n, size.k)}]}]
    final += [{"BiasTypeArgs": problem["BiasDataTypeList"][:1]}] if problem.get("UseBias") else []
    final += [{"ActivationArgs": [[{"Enum": "none"}]]}] if problem.get("Activation") else []
    group = {"ForkParameters": [{"Groups": [list(candidates)]}], "BenchmarkFinalParameters": final}
    return {"GlobalParameters": options, "BenchmarkProblems": [[_chosen(problem, dialect), group]]}


def _chosen(problem: Keys, dialect: Dialect) -> Keys:
    """The problem as a config states it: Tensile derives the rest, and a later release may know other defaults."""
    defaults = parameters.defaults(dialect, "problem_type")
    derived = ("Index", "Indices", "NumIndices", "Total", "TLU", "Tensor", "TileA", "TileB", "Assigned")
    always = ("OperationType", *TYPE_KEYS)
    stated = {name: value for name, value in problem.items() if name in always or value != defaults.get(name)}
    return {name: value for name, value in stated.items() if not name.startswith(derived)}


def _blamed(keys: Keys, invalid: re.Match[str]) -> str | None:
    """Tensile ends at the first unknown name or value. Every candidate that has it would end it again."""
    kind, name, value = invalid.groups()
    if name not in keys or (kind == "value" and str(keys[name]) != value.strip()):
        return None
    return f"Tensile has no parameter {name}" if kind == "name" else f"Tensile has no value {keys[name]} for {name}"
