"""The settings file of Tensile's client: `key=value` lines, in which a key may repeat."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.problem_keys import operation_name
from gemmsmith.formats.tensile.values import Keys

Settings = tuple[tuple[str, str], ...]  # with one size, and with the library's files by their names alone

NOMINAL = Size(256, 256, 1, 256)
_FILES = ("library-file", "code-object")
_SIZED = ("problem-size", "a-strides", "b-strides", "c-strides", "d-strides", "e-strides", "bias-strides")
# So that the table holds checked GFLOPS by the GPU's timer, a row at a time, and the log holds every verdict.
_ALWAYS = MappingProxyType(
    {"use-gpu-timer": True, "performance-metric": "DeviceEfficiency", "hardware-monitor": False, "log-level": "Normal"}
    | {"csv-export-extra-cols": False, "csv-merge-same-problems": False, "granularity-threshold": 0}
)
_DROPPED = ("PrintWinnersOnly", "exit-on-error", "library-update-file")
_TYPE_NAMES = MappingProxyType(
    {"S": "Float", "D": "Double", "C": "ComplexFloat", "Z": "ComplexDouble", "H": "Half", "4xi8": "Int8x4"}
    | {"I": "Int32", "B": "BFloat16", "I8": "Int8", "I64": "Int64", "X": "XFloat32", "F8": "Float8", "B8": "BFloat8"}
    | {"F8B8": "Float8BFloat8", "B8F8": "BFloat8Float8", "F8N": "Float8_fnuz", "B8N": "BFloat8_fnuz"}
    | {"F8B8N": "Float8BFloat8_fnuz", "B8F8N": "BFloat8Float8_fnuz"}
)
_PAIRS = MappingProxyType({"F8B8": "F8 B8", "B8F8": "B8 F8", "F8B8N": "F8N B8N", "B8F8N": "B8N F8N"})
# Options of Lite's client that describe the epilogue, and the problem type's key for each.
_EPILOGUE = MappingProxyType(
    {"use-bias": "UseBias", "use-e": "UseE", "use-gradient": "Gradient", "use-scaleAB": "UseScaleAB"}
    | {"use-scaleCD": "UseScaleCD", "use-scaleAlphaVec": "UseScaleAlphaVec", "output-amaxD": "OutputAmaxD"}
    | {"sparse": "Sparse", "grouped-gemm": "GroupedGemm", "activation-no-guard": "ActivationNoGuard"}
)


def read_settings(path: Path) -> tuple[Path, Settings]:
    """The library's folder, and the settings that Tensile wrote."""
    pairs = [line.partition("=")[::2] for line in path.read_text().splitlines() if "=" in line]
    library = Path(dict(pairs)["library-file"]).parent
    return library, tuple((key, _below(library, value) if key in _FILES else value) for key, value in pairs)


def write_settings(path: Path, settings: Settings, library: Path) -> None:
    lines = [f"{key}={library / value if key in _FILES else value}" for key, value in settings]
    if unsafe := [line for line in lines if re.search(r"[#\r\n]", line)]:
        raise InputError(f"the client's settings cannot hold {unsafe[0]!r}", "Use paths with no # or line break.")
    write_atomically(path, "\n".join(lines) + "\n")


def library_settings(master: Path) -> Settings:
    objects = sorted(path.name for path in master.parent.iterdir() if path.suffix in (".co", ".hsaco"))
    return ("library-file", master.name), *(("code-object", name) for name in objects)


def problem_settings(keys: Keys, dialect: Dialect) -> Settings:
    """What Tensile would write for a complete problem type, where it has written nothing."""
    return tuple((key, str(value)) for key, value in _problem_settings(keys, dialect))


def for_cases(settings: Settings, problem: ProblemType, cases: Sequence[Case], more: Mapping[str, object]) -> Settings:
    """The settings with these sizes in the place of their one, under the epilogue of the first case."""
    given, case = dict(settings), cases[0]
    changed: dict[str, object] = {**_ALWAYS, **more}
    if not case.reads_c or given.get("init-beta") == "Zero":
        changed["init-beta"] = "Two" if case.reads_c else "Zero"
    if case.bias_type and "bias-type-args" in given:
        changed["bias-type-args"] = _TYPE_NAMES[case.bias_type.letter]
    if case.activation is not Activation.NONE and problem.activation:
        changed["activation-enum-args"] = case.activation.name.capitalize()
    if max(problem.bias, problem.alpha_vector) > 1:
        changed["factor-dim-args"] = int(case.along_n)
    kept = [(key, value) for key, value in settings if key not in (*changed, *_SIZED, *_DROPPED)]
    sizes = [pair for one in cases for pair in _sized(given, problem, one)]
    return *kept, *sizes, *((key, str(value)) for key, value in changed.items())


def _below(library: Path, value: str) -> str:
    return str(Path(value).resolve().relative_to(library.resolve()))


def _sized(given: Mapping[str, str], problem: ProblemType, case: Case) -> Iterator[tuple[str, str]]:
    """Each list of strides keeps its constant ones, and gets the size's leading dimension."""
    size = case.size.full(problem)
    yield "problem-size", ",".join(map(str, size[:4] if problem.batched else (size.m, size.n, size.k)))
    leading = (size.lda, size.ldb, size.ldc, size.ldd, size.ldd, size.n if case.along_n else size.m)
    for key, extent in zip(_SIZED[1:], leading, strict=True):
        if key in given:
            first, _, *rest = given[key].split(",")
            batch = [str(extent)] if key == "bias-strides" and rest != ["0"] else rest
            yield key, ",".join([first, str(extent), *batch])


def _problem_settings(keys: Keys, dialect: Dialect) -> Iterator[tuple[str, object]]:
    def named(number: int, side: int | None = None) -> str:
        letter = dialect.letter(number)
        letter = _PAIRS[letter].split()[side] if letter in _PAIRS and side is not None else letter
        return _TYPE_NAMES.get(letter, letter)

    c, a, b = operation_name(keys).split("_")
    yield "problem-identifier", f"Contraction_{'l' if keys['Batched'] else 'k'}_{a}_{b}_{c}_D{c[1:]}"
    for side, name in enumerate("ab"):
        yield f"{name}-type", named(keys.get(f"DataType{name.upper()}", keys["DataType"]), side)
    yield from ((f"{name}-type", named(keys["DestDataType"])) for name in "cd")
    yield from ((f"{name}-type", named(keys["ComputeDataType"])) for name in ("alpha", "beta"))
    yield "f32-xdl-math-op", named(keys["F32XdlMathOp"])
    yield "high-precision-accumulate", bool(keys["HighPrecisionAccumulate"])
    yield "strided-batched", bool(keys["StridedBatched"])
    strided = "abcde" if keys.get("UseE") else "abcd"
    yield from ((f"{name}-strides", "-1,-1" + ",-1" * bool(keys["Batched"])) for name in strided)
    yield from ((f"init-{name}", "Random") for name in "abc")
    yield from {"init-d": "Zero", "init-alpha": "Two", "init-beta": "Two"}.items()
    yield "max-workspace-size", (32 if dialect is Dialect.CLASSIC else 128) << 20
    if dialect is Dialect.CLASSIC:
        return
    yield "compute-input-type", named(keys["DataType"])
    yield "activation-compute-type", named(keys["ActivationComputeDataType"])
    yield "icache-flush-args", False
    yield from ((option, keys[name]) for option, name in _EPILOGUE.items() if keys.get(name))
    yield from ((f"init-scale{name}", "Two") for name in "ABCD")
    yield from {"init-bias": "Random", "init-scaleAlphaVec": "Random"}.items()
    if keys["UseE"]:
        yield "e-type", named(keys["DataTypeE"])
    if keys["OutputAmaxD"]:
        yield "amaxD-type", named(keys.get("DataTypeAmaxD", keys["ComputeDataType"]))
    if keys["UseBias"]:
        yield "bias-type-args", named(keys["BiasDataTypeList"][0])
        yield "bias-source", {"A": 0, "B": 1}.get(keys["BiasSrc"], 3)
        yield "bias-strides", "1,1,0"
    if keys["Activation"] and keys["ActivationType"] != "none":
        yield "activation-type", str(keys["ActivationType"]).capitalize()
        yield "activation-enum-args", "None"
        yield "activation-additional-args", "2.0,2.0"
