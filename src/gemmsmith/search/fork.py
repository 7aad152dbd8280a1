"""Forking a config's group into solutions. Ignored parameters never multiply the work."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gemmsmith.core.errors import InputError
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.config_axes import Axis, distinct_axes
from gemmsmith.formats.tensile.parameters import HONOURED
from gemmsmith.formats.tensile.solution_keys import solution_from_keys

Keys = dict[str, Any]
Member = TypeVar("Member")  # a solution, or its position in a list
AT_LAUNCH = MappingProxyType({"GlobalSplitU": 1, "WorkGroupMapping": 8})  # with their defaults


class Rejection(NamedTuple):
    name: str  # of the solution, or the parameters that make none
    reason: str


@dataclass(frozen=True)
class Forked(Mapping[Member, Keys]):
    """Each solution with the parameters of the first combination that gave it, which are spelt out on demand."""

    axes: Sequence[Axis]
    numbers: dict[Member, int]

    def __getitem__(self, solution: Member) -> Keys:
        return combination(self.axes, self.numbers[solution])

    def __iter__(self) -> Iterator[Member]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)


class Fork(NamedTuple):
    solutions: Forked[Solution]
    rejected: list[Rejection]


def fork(
    given: Sequence[Axis], adopt: Callable[[Solution], Solution], reject: Callable[[Solution], str | None]
) -> Fork:
    """The group's distinct solutions, the earlier parameter varying faster. `adopt` and `reject` are a family's.

    They are asked once for all the values of AT_LAUNCH, with a sample that shows whether the family keeps those.
    """
    axes = distinct_axes(given)
    honoured = [[{name: step[name] for name in step if name in HONOURED} for step in axis] for axis in axes]

    @cache
    def judged(kind: int, splits: bool) -> tuple[Solution | None, str | None]:
        try:
            sample = adopt(replace(solution_from_keys(combination(honoured, kind)), split_k=1 + splits, group=2))
            return sample, reject(sample)
        except InputError as error:
            return None, error.cause

    numbers: dict[Solution, int] = {}
    rejected: dict[str, str] = {}
    for number, (kind, split_k, band) in enumerate(_combinations(honoured)):
        sample, reason = judged(kind, split_k > 1)
        if sample is None:
            rejected[" ".join(f"{name}={value}" for name, value in combination(honoured, number).items())] = str(reason)
            continue
        solution = sample.launched(split_k if sample.split_k == 2 else 1, band if sample.group == 2 else sample.group)
        if reason:
            rejected[solution.name] = reason
        else:
            numbers.setdefault(solution, number)
    return Fork(Forked(axes, numbers), [Rejection(*pair) for pair in rejected.items()])


def fork_whole(axes: Sequence[Axis], candidate: Callable[[Keys], Solution]) -> Fork:
    """For an external family, to which every parameter counts."""
    numbers: dict[Solution, int] = {}
    rejected = []
    for number in range(math.prod(map(len, axes))):
        keys = combination(axes, number)
        try:
            numbers.setdefault(candidate(keys), number)
        except InputError as error:
            rejected.append(Rejection(" ".join(f"{name}={value}" for name, value in keys.items()), error.cause))
    return Fork(Forked(axes, numbers), rejected)


def combination(axes: Sequence[Axis], number: int) -> Keys:
    keys: Keys = {}
    for axis in axes:
        number, step = divmod(number, len(axis))
        keys |= axis[step]
    return keys


def _combinations(axes: Sequence[Axis]) -> Iterator[tuple[int, int, int]]:
    """Of each combination: the number of the first that differs in AT_LAUNCH alone, and its own values of those."""
    numbers = np.arange(math.prod(map(len, axes)))
    kinds, stride = np.zeros_like(numbers), 1
    launch = {name: np.full_like(numbers, default) for name, default in AT_LAUNCH.items()}
    for axis in axes:
        steps, firsts = numbers // stride % len(axis), dict[str, int]()
        built = (repr([item for item in step.items() if item[0] not in AT_LAUNCH]) for step in axis)
        kinds += stride * np.array([firsts.setdefault(text, at) for at, text in enumerate(built)])[steps]
        for name, column in launch.items():
            given, values = np.array([(name in step, step.get(name, 0)) for step in axis]).T
            np.copyto(column, values[steps], where=given[steps] > 0)
        stride *= len(axis)
    splits, bands = launch.values()
    return zip(kinds.tolist(), np.maximum(splits, 1).tolist(), np.where(bands, bands, 1).tolist(), strict=True)
