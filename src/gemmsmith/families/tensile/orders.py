"""The problem type under which hipBLASLt or rocBLAS would serve a workload's GEMM, with its logic files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.files import digest
from gemmsmith.core.problem import ProblemType
from gemmsmith.families.base import Target
from gemmsmith.families.external import Keys, Order
from gemmsmith.families.tensile import FEATURES, seeds, space
from gemmsmith.families.tensile.batches import OWNED
from gemmsmith.families.tensile.candidates import FAMILY
from gemmsmith.families.tensile.installation import installation
from gemmsmith.formats.tensile import logic as logic_format
from gemmsmith.formats.tensile.config import Config
from gemmsmith.formats.tensile.config_group import IGNORED_SECTIONS
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.formats.tensile.problem_keys import complete_problem, keys_of_problem, problem_name, serves

_CLASSIC_FEATURES = frozenset(("gemm", "conj_a", "conj_b"))
_WITHOUT_ROWS = ("FreeSize", "Prediction", "Range", "Matching", "DecisionTree")
_PASSED_ON = re.compile(r"the (global parameter|parameter|problem key) .* is unknown|Tensile has no value|KeepBuildTmp")

Files = list[tuple[Path, Logic]]


def dialect(target: Target) -> str:
    return installation(target.program).dialect


def file_prefix(target: Target) -> str:
    return logic_format.file_prefix(target.arch.name, installation(target.program).dialect)


def require_tunable(config: Config) -> None:
    """The client runs all the sizes of a grouped problem as one call, and so gives none of them a time."""
    for group in config.groups if config.benchmark else ():
        if group.problem and (lacking := sorted(group.problem.features - FEATURES)):
            what = "grouped GEMM (GroupedGemm)" if group.problem_keys.get("GroupedGemm") else lacking[0]
            remedy = "Leave --tensile out to tune gemmsmith's own kernels for it."
            raise UnsupportedError(
                f"not supported with --tensile: {what}", remedy, config.path, f"problem {group.position + 1}"
            )


def notices(config: Config) -> list[str]:
    """Tensile gets every solution parameter, whether we know it or not, and itself says which it refuses."""
    ignored = config.findings.ignored.intersection(IGNORED_SECTIONS) | OWNED.intersection(config.options)
    ignored = ignored - {"MinimumRequiredVersion", "Device", "CSVExportWinner"} | {*["LibraryClient"] * config.client}
    remarks = config.findings.remarks.items()
    told = [str(node.error(text)) for text, node in remarks if not _PASSED_ON.match(text)]
    return told + [f"{config.path}: ignored with --tensile: {', '.join(sorted(ignored))}"] * bool(ignored)


def for_workload(
    problems: Collection[ProblemType], target: Target, logic: Path | None, retuned: bool
) -> dict[ProblemType, Order | str]:
    by_name: dict[str, Files] = defaultdict(list)
    for path, heading in seeds.headings(folder, target) if (folder := logic or seeds.shipped_logic(target)) else ():
        with suppress(InputError):  # a problem that no workload can ask for, such as a sparse one
            _ = heading.problem
            by_name[heading.problem_name].append((path, heading))
    return {problem: _order(problem, target, list(by_name.values()), retuned) for problem in problems}


def _order(problem: ProblemType, target: Target, kinds: list[Files], retuned: bool) -> Order | str:
    tensile = installation(target.program)
    if lacking := sorted(problem.features - (_CLASSIC_FEATURES if tensile.dialect is Dialect.CLASSIC else FEATURES)):
        return f"{tensile.name} has no {lacking[0]}"
    if serving := [files for files in kinds if serves(files[0][1].problem, problem)]:
        files = min(serving, key=_preference)
        whole = [file for file in files if file[1].compute_units in (None, target.arch.compute_units)] or files
        heading = whole[0][1]
        digests = {str(path): digest(path.read_bytes()) for path, _ in whole}
        extended = _to_extend([path for path, _ in whole]) if retuned else ""
        return Order(FAMILY, _translated(heading, tensile.dialect), {}, digests, retuned, extended)
    if retuned:
        return f"no logic file given is for {problem_name(problem)}, on {target.arch.name} and with {tensile.name}"
    if not space.instructions(problem, target.arch):
        return f"{target.arch.name} has no matrix instruction for {problem.mac_a}, and no logic file gives solutions"
    return Order(FAMILY, _usual(problem, tensile.dialect))


def _translated(heading: Logic, dialect: Dialect) -> Keys:
    """The two releases of TensileLite number their types differently."""
    if heading.dialect is dialect:
        return dict(heading.problem_keys)
    same = {
        name: value for name, value in heading.problem_keys.items() if name in ("SupportUserArgs", "ActivationType")
    }
    return complete_problem(keys_of_problem(heading.problem, dialect) | same, dialect)


def _to_extend(paths: list[Path]) -> str:
    """The file whose rows a library looks at first. None, if no file selects by rows."""
    kinds = {str(path): read_logic(path).library_type for path in paths}
    with_rows = (path for path, kind in kinds.items() if kind not in _WITHOUT_ROWS)
    return min(with_rows, key=lambda path: kinds[path] != "Equality", default="")


def _preference(files: Files) -> tuple[object, ...]:
    """hipBLASLt's main files take any bias and activation, so rows with and without them end in one file."""
    heading = files[0][1]
    main = heading.problem.bias and heading.problem.activation
    return not main, len(heading.problem.features), not heading.problem_keys.get("SupportUserArgs"), -len(files)


def _usual(problem: ProblemType, dialect: Dialect) -> Keys:
    """With no file to follow, the problem type is spelt as the libraries' own files spell theirs."""
    problem = replace(problem, batched=True, use_beta=True)
    if dialect is Dialect.CLASSIC or problem.compute is not DataType.F32:
        keys = keys_of_problem(problem, dialect)
    else:
        types = dict.fromkeys((DataType.F32, *[problem.dest] * (problem.dest.bytes > 1), *problem.bias_types))
        epilogue: Keys = {"bias": problem.bias or 1, "alpha_vector": problem.alpha_vector or 1}
        keys = keys_of_problem(replace(problem, bias_types=tuple(types), activation=True, **epilogue), dialect)
    if dialect is not Dialect.CLASSIC:
        keys |= {"SupportUserArgs": True, "ActivationType": "hipblaslt_all" if keys["Activation"] else "none"}
    return complete_problem(keys, dialect)
