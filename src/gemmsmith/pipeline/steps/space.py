"""What forking leaves, and space.json, which holds it. There, solutions that differ only at launch share a record."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.config_axes import Axis
from gemmsmith.pipeline.store import read_record, write_record
from gemmsmith.search.fork import Forked


@dataclass(frozen=True)
class Space:
    solutions: list[Solution]
    codes: list[str]  # each one's main source
    groups: list[Forked[int]]  # each config group's solutions, by position, with the config's keys
    fallback: Solution | None
    adopted: list[int | str]  # for each solution of an existing file: the position of ours, or why there is none
    rejected: list[tuple[str, str]]  # names and reasons

    @property
    def with_fallback(self) -> list[Solution]:
        return [one for one in dict.fromkeys([*self.solutions, self.fallback]) if one]

    @cached_property
    def given(self) -> Mapping[Solution, dict[str, Any]]:
        """Each solution's keys in the first group that has it, spelt out on demand."""
        groups: list[Any] = [
            Forked(group.axes, {self.solutions[at]: number for at, number in group.numbers.items()})
            for group in self.groups
        ]
        return ChainMap(*groups)


@dataclass(frozen=True)
class _Group:
    axes: Sequence[Axis]
    positions: list[int]
    numbers: list[int]


@dataclass(frozen=True)
class _Stored:
    solutions: list[Solution]  # samples, with their codes
    codes: list[str]
    launches: list[int]  # for each solution: its sample, its split of K and its band
    groups: list[_Group]
    fallback: Solution | None
    adopted: list[int | str]
    rejected: list[tuple[str, str]]


def write_space(path: Path, space: Space) -> None:
    kernels: dict[tuple[Any, ...], int] = {}
    samples: list[Solution] = []
    launches: list[int] = []
    for one, code in zip(space.solutions, space.codes, strict=True):
        number = kernels.setdefault((one.without_launch, code), len(kernels))
        if number == len(samples):
            samples.append(one)
        launches += number, one.split_k, one.group
    groups = [_Group(one.axes, [*one], [*one.numbers.values()]) for one in space.groups]
    codes = [code for _, code in kernels]
    write_record(path, _Stored(samples, codes, launches, groups, space.fallback, space.adopted, space.rejected))


def read_space(path: Path) -> Space:
    stored = read_record(path, _Stored)
    numbers, splits, bands = (stored.launches[column::3] for column in range(3))
    solutions = list(map(Solution.launched, map(stored.solutions.__getitem__, numbers), splits, bands))
    codes = list(map(stored.codes.__getitem__, numbers))
    groups = [Forked(one.axes, dict(zip(one.positions, one.numbers, strict=True))) for one in stored.groups]
    return Space(solutions, codes, groups, stored.fallback, stored.adopted, stored.rejected)
