"""Operations: what is computed. Each is a package with the functions of `base.Operation`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from gemmsmith.core.plugins import plugin
from gemmsmith.core.problem import Case, ProblemType

if TYPE_CHECKING:
    from gemmsmith.ops.base import Operation


def operation(name: str) -> Operation:
    return plugin(__name__, name, "operation")


def probed(problem: ProblemType, cases: Iterable[Case]) -> list[Case]:
    """A sweep's cases, as near as the operation can come to them, with no repeats."""
    probe = getattr(operation(problem.op), "probe", lambda problem, size: size)
    return list(dict.fromkeys(replace(case, size=probe(problem, case.size)) for case in cases))
