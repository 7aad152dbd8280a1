"""One item of BenchmarkProblems: a problem type, and its groups of parameters and sizes."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.formats.tensile import problem_keys
from gemmsmith.formats.tensile.config_axes import Axis, distinct_axes, known_names, read_axes
from gemmsmith.formats.tensile.config_globals import GlobalParameters
from gemmsmith.formats.tensile.config_yaml import Findings, Node
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.sizes import count_sizes, read_sizes

PARAMETER_SECTIONS = ("BenchmarkCommonParameters", "ForkParameters")
RETIRED_STEPS = ("InitialSolutionParameters", "BenchmarkForkParameters", "JoinParameters", "BenchmarkJoinParameters")
IGNORED_SECTIONS = (*RETIRED_STEPS, "CustomKernels", "InternalSupportParams", "ICacheFlush")
FINAL_SECTIONS = ("ProblemSizes", "BiasTypeArgs", "ActivationArgs", "FactorDimArgs")
# AMD's own configs have these, though Tensile reads none of them.
RETIRED_PROBLEM_KEYS = ("ActivationHPA", "ActivationGuard", "BiasTypeList")

_GROUP_SECTIONS = (*PARAMETER_SECTIONS, "BenchmarkFinalParameters")
_GROUPED_SIZES = (
    "each size is timed as a call of its own, whose batch counts its groups; "
    "TensileLite's client would run all sizes as the groups of one call"
)


@dataclass(frozen=True)
class Group:
    position: int  # of its problem in BenchmarkProblems
    problem: ProblemType | None  # None if it is unsupported
    problem_keys: Mapping[str, Any]  # complete, as a logic file holds them
    axes: tuple[Axis, ...]
    size_count: int  # repeats included
    sizes: tuple[Size, ...] = ()  # none unless the problem is a GEMM
    reads_c: bool = False
    bias_types: tuple[DataType, ...] = ()
    activations: tuple[Activation, ...] = (Activation.NONE,)
    along_n: tuple[bool, ...] = (False,)

    @property
    def tile_aware(self) -> bool:
        return bool(self.problem_keys.get("TileAwareSelection"))

    @property
    def combinations(self) -> int:
        """The raw count, as Tensile would fork it."""
        return math.prod(map(len, self.axes))

    @property
    def candidates(self) -> int:
        """The count of combinations that differ in an honoured parameter."""
        return math.prod(map(len, distinct_axes(self.axes)))

    @property
    def cases(self) -> tuple[Case, ...]:
        """Each size that has any work in it, under each choice of epilogue. Repeats are kept."""
        sizes = [size for size in self.sizes if all(size[:4])]
        choices = itertools.product(sizes, self.activations, self.bias_types or (None,), self.along_n)
        return tuple(Case(size, self.reads_c, *epilogue) for size, *epilogue in choices)  # type: ignore[arg-type]


@dataclass(frozen=True)
class GroupReader:
    dialect: Dialect
    settings: GlobalParameters
    findings: Findings
    refusals: dict[str, tuple[Node, UnsupportedError]]

    def problem(self, position: int, node: Node) -> Group:
        """A group with nothing but its problem."""
        entries, known = node.mapping("a ProblemType mapping"), {*known_names("problem_type"), *problem_keys.REFUSED}
        try:
            full = problem_keys.complete_problem(node.plain() or {}, self.dialect)
            for name in entries.keys() & {*problem_keys.IGNORED, *RETIRED_PROBLEM_KEYS}:
                self.findings.ignored.add(name)
            for name, entry in entries.items():
                if name not in {*known, *_derived(self.dialect), *RETIRED_PROBLEM_KEYS, *problem_keys.OURS}:
                    self.findings.unknown(entry, "problem key", known)
            if full.get("GroupedGemm"):
                self.findings.remark(entries["GroupedGemm"], _GROUPED_SIZES)
            return Group(position, problem_keys.problem_from_keys(full, self.dialect), full, (), 0)
        except UnsupportedError as error:
            self.refusals.setdefault(error.cause, (_culprit(node, error), error))
            return Group(position, None, full, (), 0)
        except InputError as error:
            raise _culprit(node, error).locate(error) from None

    def group(self, bare: Group, sections: Mapping[str, Node], final: Mapping[str, Node]) -> Group:
        """The problem's group with these parameter sections and these items of BenchmarkFinalParameters."""
        for known, nodes in ((_GROUP_SECTIONS, sections), (FINAL_SECTIONS, final)):
            for name, node in nodes.items():
                if name not in (*known, *IGNORED_SECTIONS):
                    self._stray(node, known)
                elif name not in known and node.value:
                    self.findings.ignored.add(name)
        forked = [sections[name] for name in PARAMETER_SECTIONS if name in sections]
        group = replace(bare, axes=read_axes(forked, self.dialect, self.findings))
        if "ProblemSizes" in final:
            group = self._with_sizes(group, final["ProblemSizes"])
        return self._with_epilogues(group, group.problem, final) if group.problem else group

    def _stray(self, node: Node, known: tuple[str, ...]) -> None:
        """A known name in the wrong place is an indentation slip, which must not pass for a newer release's."""
        if node.name in {*known_names("solution"), *_GROUP_SECTIONS, *FINAL_SECTIONS, "Exact", "Range", "Groups"}:
            raise node.error(f"{node.name} stands in the wrong place", f"Here belong {', '.join(known)}.")
        self.findings.unknown(node, "section", (*known, *IGNORED_SECTIONS))

    def _with_sizes(self, group: Group, node: Node) -> Group:
        group = replace(group, size_count=count_sizes(node))
        if not group.size_count:
            raise node.error("ProblemSizes holds no size", "Add one, such as `- Exact: [512, 512, 1, 512]`.")
        keys = group.problem_keys
        if keys["OperationType"] != "GEMM":
            return group
        layout = {"trans_a": keys["TransposeA"], "trans_b": keys["TransposeB"], "batched": keys["Batched"]}
        sizes = read_sizes(node, ProblemType.of(DataType.F32, **layout), self.findings)
        if not all(all(size[:4]) for size in sizes):
            self.findings.remark(node, "sizes with an extent of 0 have no speed, and are not timed")
        return replace(group, sizes=tuple(sorted(sizes)) if self.settings.sort_sizes else sizes)

    def _with_epilogues(self, group: Group, problem: ProblemType, final: Mapping[str, Node]) -> Group:
        def listed(name: str) -> list[Node]:
            return final[name].items() if name in final else []

        activations = [_activation(item) for item in listed("ActivationArgs")] if problem.activation else []
        bias_types = list(self._bias_types(problem, listed("BiasTypeArgs"))) or problem.bias_types[:1]
        direction = max(problem.bias, problem.alpha_vector)
        along_n = [bool(item.whole(0, 1)) for item in listed("FactorDimArgs")] if direction == 3 else []
        return replace(
            group,
            reads_c=problem.use_beta and self.settings.reads_c,
            bias_types=tuple(dict.fromkeys(bias_types)),
            activations=tuple(dict.fromkeys(activations)) or (Activation.NONE,),
            along_n=tuple(dict.fromkeys(along_n)) or (direction == 2,),
        )

    def _bias_types(self, problem: ProblemType, items: list[Node]) -> Iterator[DataType]:
        offered = {dtype.letter: dtype for dtype in problem.bias_types}
        for item in items if problem.bias else ():
            try:
                letter = self.dialect.letter(item.value)
            except InputError as error:
                raise item.locate(error) from None
            if letter in offered:
                yield offered[letter]
            else:
                self.findings.remark(item, f"the bias type {letter} is not in BiasDataTypeList, and is not timed")


def _activation(item: Node) -> Activation:
    """An item of ActivationArgs, such as `[Enum: relu]`."""
    named = [item] if isinstance(item.value, str) else [entry for entry in item.entries() if entry.name == "Enum"]
    if len(named) != 1:
        raise item.wrong("items such as `[Enum: relu]`")
    try:
        return Activation.named(str(named[0].value))
    except InputError as error:
        raise named[0].locate(error) from None


def _culprit(problem: Node, error: InputError) -> Node:
    """The entry of a ProblemType whose key or value an error names; else the whole mapping."""
    words, entries = re.findall(r"\w+", error.cause), problem.mapping().values()
    named = [entry for entry in entries if entry.name in words]
    return (named or [entry for entry in entries if f"'{entry.value}'" in error.cause] or [problem])[0]


def _derived(dialect: Dialect) -> set[str]:
    """The keys of a ProblemType that was copied from a logic file."""
    return set(problem_keys.complete_problem({"DataType": "s"}, dialect))
