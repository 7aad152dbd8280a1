"""`gemmsmith inspect`: what a file holds, as gemmsmith reads it."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from tabulate import tabulate

from gemmsmith.cli.logic_options import add_dialect
from gemmsmith.cli.workload_options import add_reading, reading_of
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Shape
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile import config_yaml
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.config import read_config
from gemmsmith.formats.tensile.logic import read_logic
from gemmsmith.formats.tensile.master import solution_names
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.formats.tensile.sizes import count_sizes
from gemmsmith.formats.text import files_in
from gemmsmith.formats.workloads.call_fields import fields_of
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.operations import columns_of, tokens_of
from gemmsmith.formats.workloads.workload import open_workload
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.tools.trees import each

Facts = dict[str, Any]

_ROWS_SHOWN = 50
_LISTED = ("file", "kind", "arch", "compute_units", "problem", "library_type", "solutions", "sizes", "distinct")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="any file that gemmsmith reads, or a folder of them")
    parser.add_argument("sizes", type=Path, nargs="?", metavar="SIZES", help="an alternate-format config's size list")
    parser.add_argument("--json", action="store_true", help="print every fact, as JSON")
    add_dialect(parser)
    add_reading(parser, "bf16")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.file.is_dir():
        facts = _facts(arguments)
        reading_of(arguments).require_use([facts["kind"]])
        print(json.dumps(facts) if arguments.json else _text(facts))
        return 0
    if arguments.sizes:
        raise InputError("this is a folder, and only a config takes a size list", "", arguments.file)
    if not (files := list(each(partial(_in_folder, vars(arguments)), _files(arguments.file)))):
        raise InputError("the folder holds no file", "", arguments.file)
    print(json.dumps({"kind": "folder", "files": files}) if arguments.json else _folder_text(files))
    return 2 if all("error" in facts for facts in files) else 0


def _files(folder: Path) -> list[Path]:
    """Of a run's output folder, only what it was given and what it made for use."""
    out = OutputTree(folder)
    if not (out.plan.is_file() and out.final.is_dir()):
        return files_in(folder)
    return [*folder.glob(out.workload.name), *files_in(out.final), *out.library.glob("TensileLibrary.*")]


def _facts(arguments: argparse.Namespace) -> Facts:
    kind = kind_of(arguments.file)
    if arguments.sizes and kind != "config":
        raise InputError(f"this is a {kind} file, and only a config takes a size list", "", arguments.file)
    try:
        return {"kind": kind} | _READERS[kind](arguments)
    except InputError as error:
        raise error.at(arguments.file) from None


def _in_folder(options: dict[str, Any], path: Path) -> Facts:
    name = {"file": str(path.relative_to(options["file"]))}
    try:
        return name | _facts(argparse.Namespace(**options | {"file": path}))
    except InputError as error:
        return name | {"error": str(error)}


def _config(arguments: argparse.Namespace) -> Facts:
    config = read_config(arguments.file, arguments.sizes, dialect=arguments.dialect)
    sections = {"BenchmarkProblems": config.benchmark, "LibraryLogic": config.logic, "LibraryClient": config.client}
    groups = [
        {
            "problem": group.position,
            "name": problem_name(group.problem_keys, config.dialect),
            "combinations": group.combinations,
            "candidates": group.candidates,
            "sizes": group.size_count,
        }
        for group in config.groups
    ]
    return {
        "dialect": config.dialect,
        "alternate_format": config.alternate,
        "sections": [name for name, present in sections.items() if present],
        "ignored": config.ignored,
        "unsupported": config.unsupported,
        "warnings": config.findings.warnings(),
        "groups": groups,
    }


def _logic(arguments: argparse.Namespace) -> Facts:
    logic = read_logic(arguments.file, arguments.dialect)
    try:
        _, unsupported = logic.problem, []
    except UnsupportedError as error:
        unsupported = [error.cause.removeprefix("not supported: ")]
    return {
        "dialect": logic.dialect,
        "arch": logic.arch,
        "compute_units": logic.compute_units,
        "problem": logic.problem_name,
        "library_type": logic.library_type,
        "solutions": len(logic.solutions),
        "sizes": len(logic.item("ExactLogic") or ()),
        "models": sum(bool(keys.get("LinearModel")) for keys in logic.solutions),
        **{name.lower(): str(logic.provenance.get(name, "unknown")) for name in ("Timing", "Generator", "Device")},
        "unsupported": unsupported,
    }


def _workload(arguments: argparse.Namespace) -> Facts:
    reading = reading_of(arguments)
    shapes, understood = open_workload(arguments.file, reading.dtype or DataType.BF16, reading)
    shown = list(map(_shape, shapes if arguments.json else sorted(shapes, key=_flops, reverse=True)[:_ROWS_SHOWN]))
    if not arguments.json:
        used = {name for row in shown for name, value in row.items() if value and value != "gemm"}
        used -= {"activation", "residual"}  # the epilogue has them
        shown = [{name: value for name, value in row.items() if name in used} for row in shown]
    facts = {"distinct": len(shapes), "calls": sum(shape.count for shape in shapes)}
    return (
        facts
        | ({"understood": understood.removeprefix(f"{arguments.file}:").partition(": ")[2]} if understood else {})
        | {"problems": shown}
    )


def _flops(shape: Shape) -> int:
    return shape.count * shape.case.size.flops(shape.problem)


def _shape(shape: Shape) -> Facts:
    problem, case, size = shape.problem, shape.case, shape.case.size
    columns, written = columns_of(problem, case), fields_of(shape)
    epilogue = {
        "beta": case.reads_c and not columns["residual"],
        f"bias {case.bias_type}": case.bias_type,
        str(columns["activation"]): case.activation,
        "residual": columns["residual"],
        f"{problem.scale_ab.lower()} scales": problem.scale_ab,
        **{"scale D": problem.scale_cd, "alpha vector": problem.alpha_vector, "aux": problem.aux, "amax": problem.amax},
    }
    a, b = (DataType.XF32,) * 2 if problem.mac_a is DataType.XF32 else (problem.a, problem.b)
    return {
        **{"m": size.m, "n": tokens_of(shape), "k": size.k, "batch": size.batch, "count": shape.count},
        "transposes": written["trans_a"] + written["trans_b"],
        **{"a_type": str(a), "b_type": str(b), "d_type": str(problem.dest)},
        **{"lda": size.lda, "ldb": size.ldb, "ldc": size.ldc, "ldd": size.ldd},
        **{"epilogue": ", ".join(name for name, used in epilogue.items() if used), "name": shape.name},
        **{**columns, "source": shape.source},
    }


def _benchmark(arguments: argparse.Namespace) -> Facts:
    table = read_client_csv(arguments.file)
    timed = table.speeds[~np.isnan(table.speeds)]
    return {
        "solutions": len(table.names),
        "sizes": len(table.sizes),
        "unit": "GFLOPS" + " per CU" * table.per_cu + " (modelled)" * table.modelled,
        "fastest": float(timed.max()) if timed.size else None,
        "median": float(np.median(timed)) if timed.size else None,
        "cells_without_a_time": table.speeds.size - timed.size,
    }


def _sizes(arguments: argparse.Namespace) -> Facts:
    return {"sizes": count_sizes(config_yaml.load(arguments.file))}


def _solutions(arguments: argparse.Namespace) -> Facts:
    items = config_yaml.Node(yaml_io.load(arguments.file), config_yaml.Origin(arguments.file)).items()
    return {"solutions": sum("ProblemType" in item.mapping() for item in items)}


def _library(arguments: argparse.Namespace) -> Facts:
    return {"solutions": len(solution_names(arguments.file))}


_READERS: Mapping[str, Callable[[argparse.Namespace], Facts]] = MappingProxyType(
    {
        **{"config": _config, "sizes": _sizes, "logic": _logic, "solutions": _solutions, "library": _library},
        **{"benchmark": _benchmark, "shapes": _workload, "log": _workload, "model": _workload},
    }
)


def _text(facts: Facts) -> str:
    lines = []
    for name, value in facts.items():
        if name in ("groups", "problems") and value:
            table = tabulate(value, "keys", intfmt="," if name == "groups" else "")
            more = facts.get("distinct", 0) > len(value)
            lines += ["", table] + [f"These are the {len(value)} with the most work; --json lists all."] * more
        elif name == "warnings":
            lines += [f"warning: {text}" for text in value]
        elif value not in ([], None):
            lines.append(f"{name.replace('_', ' ')}: {', '.join(value) if isinstance(value, list) else value}")
    return _printable(lines)


def _folder_text(files: list[Facts]) -> str:
    read = [facts for facts in files if "error" not in facts]
    names = [name for name in _LISTED if any(facts.get(name) is not None for facts in read)]
    table = tabulate([[facts.get(name) for name in names] for facts in read], names, disable_numparse=[0] * bool(read))
    unread = [f"not read: {facts['error']}" for facts in files if "error" in facts]
    return _printable([table, *unread, f"{len(read)} of {len(files)} files were read."])


def _printable(lines: list[str]) -> str:
    return "\n".join("".join(c if c.isprintable() or c == "\n" else "?" for c in line) for line in lines)
