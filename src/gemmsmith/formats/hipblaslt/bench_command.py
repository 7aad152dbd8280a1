"""A workload as hipblaslt-bench command lines, each without the options that say how to search or to time."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape
from gemmsmith.formats.workloads.call_fields import call_from, size_from
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.logs.bench import command_options
from gemmsmith.formats.workloads.logs.fold import fold_log
from gemmsmith.formats.workloads.words import Fields, field_name
from gemmsmith.formats.workloads.workload import Reading, read_workload

PROGRAM = "hipblaslt-bench"

_NOT_THE_PROBLEM = frozenset(
    (
        *("algomethod", "solutionindex", "requestedsolution", "skipslowsolutionratio", "printkernelinfo"),
        *("colditers", "j", "iters", "i", "rotating", "flush", "device", "yaml", "data", "help", "h", "version"),
    )
)
_PLAIN_VALUE = re.compile(r"[\w.+,-]*", re.ASCII)
_LOGGED_BARE = ("--scaleC", "--scaleD")  # the library logs them with no value, and the bench needs one
_KEPT_FIELDS = ("alpha", "beta", "stride_a", "stride_b", "stride_c", "stride_d")


@dataclass(frozen=True)
class Command:
    options: tuple[tuple[str, str], ...]  # as spelt; the value of a bare flag is empty

    @property
    def words(self) -> list[str]:
        return [word for option in self.options for word in option if word]

    @property
    def fields(self) -> dict[str, str]:
        return {field_name(name): value or "1" for name, value in self.options}

    def without(self, option: str) -> Command:
        return Command(tuple(pair for pair in self.options if pair[0] != option))


def read_commands(path: Path, dtype: DataType, reading: Reading | None = None) -> dict[Command, int]:
    """How often each problem is called. hipBLASLt's own lines keep their options; other calls are translated."""
    if kind_of(path) == "log":
        return {command: tally.count for command, tally in fold_log(path, _logged).items()}
    counts: Counter[Command] = Counter()
    for shape in read_workload(path, dtype, reading):
        if lacking := _lacking(shape):
            raise UnsupportedError(f"{PROGRAM} cannot run {lacking}", "Use the gemmsmith engine.", path)
        counts[command_for(shape.problem, shape.case)] += shape.count
    return dict(counts)


def command_for(problem: ProblemType, case: Case) -> Command:
    size = case.size.full(problem)
    xf32 = problem.mac_a is DataType.XF32
    strides = size.strides(problem) if size.batch > 1 else (0, 0, 0, 0)
    scale = {"Scalar": 1, "Vector": 2}.get(problem.scale_ab)
    options = {
        **{"-m": size.m, "-n": size.n, "-k": size.k},
        **{"--lda": size.lda, "--ldb": size.ldb, "--ldc": size.ldc, "--ldd": size.ldd},
        **{f"--stride_{matrix}": stride for matrix, stride in zip("abcd", strides, strict=True)},
        **{"--alpha": 1, "--beta": int(case.reads_c), "--batch_count": size.batch},
        "--transA": "C" if problem.conj_a else problem.transposes[0],
        "--transB": "C" if problem.conj_b else problem.transposes[1],
        **{"--a_type": _type(problem.a), "--b_type": _type(problem.b)},
        **{"--c_type": _type(problem.dest), "--d_type": _type(problem.dest)},
        "--compute_type": _type(problem.mac_a if xf32 else problem.compute),
        "--compute_input_typeA": None if xf32 or problem.mac_a is problem.a else _type(problem.mac_a),
        "--compute_input_typeB": None if xf32 or problem.mac_b is problem.b else _type(problem.mac_b),
        "--bias_type": case.bias_type and _type(case.bias_type),
        "--activation_type": case.activation.name.lower() if case.activation else None,
        "--aux_type": problem.aux and _type(problem.aux),
        **{"--scaleA": scale, "--scaleB": scale},
        **dict.fromkeys(_LOGGED_BARE, 1 if problem.scale_cd else None),
    }
    flags = {
        **{"--bias_vector": case.bias_type, "--scaleAlpha_vector": problem.alpha_vector},
        **{"--use_e": problem.aux, "--amaxD": problem.amax},
    }
    valued = [(name, str(value)) for name, value in options.items() if value is not None]
    return Command((*valued, *((name, "") for name, wanted in flags.items() if wanted)))


def _lacking(shape: Shape) -> str | None:
    problem, case = shape.problem, shape.case
    features = {
        "a range of n": shape.first_n,
        f"the operation {problem.op}": problem.op not in ("gemm", "linear"),
        f"{problem.weights} weights": problem.weights,
        "a gated activation": problem.gated,
        "gelu_erf": case.activation is Activation.GELU_ERF,
        "a residual after an activation": problem.op == "linear" and case.reads_c and case.activation,
    }
    return next((name for name, asked in features.items() if asked), None)


def _type(dtype: DataType) -> str:
    return {DataType.C32: "f32_c", DataType.C64: "f64_c"}.get(dtype, f"{dtype}_r")


def _logged(text: str, fields: Fields) -> Command:
    if text.startswith(PROGRAM):
        size_from(fields)
        options = [pair for pair in command_options(text) if field_name(pair[0]) not in _NOT_THE_PROBLEM]
        options = [(name, value or "1" * (name in _LOGGED_BARE)) for name, value in options]
    else:
        kept = {f"--{name}": fields[field_name(name)] for name in _KEPT_FIELDS if fields.get(field_name(name))}
        options = list((dict(command_for(*call_from(fields, DataType.F32)).options) | kept).items())
    for name, value in options:
        if not _PLAIN_VALUE.fullmatch(value):
            raise InputError(f"the value of {name} is neither a number nor a word")
    return Command(tuple(options))
