"""What forking leaves, and space.json, which holds it. There, solutions that differ only at launch share a record."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gemmsmith.core.solution import Solution
from gemmsmith.formats.own.records import solution_from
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

    @cached_property
    def given(self) -> Mapping[Solution, dict[str, Any]]:
        """Each solution's keys in the first group that has it, spelt out on demand."""
        groups: list[Any] = [
            Forked(group.axes, {self.solutions[at]: number for at, number in group.numbers.items()})
            for group in self.groups
        ]
        return ChainMap(*groups)


def write_space(path: Path, space: Space) -> None:
    kernels: dict[tuple[Any, ...], int] = {}
    samples: list[Solution] = []
    launches: list[int] = []  # for each solution: its sample, its split of K and its band
    for one, code in zip(space.solutions, space.codes, strict=True):
        number = kernels.setdefault((one.without_launch, code), len(kernels))
        if number == len(samples):
            samples.append(one)
        launches += number, one.split_k, one.group
    groups = [{"axes": one.axes, "positions": [*one], "numbers": [*one.numbers.values()]} for one in space.groups]
    compact = {"solutions": samples, "codes": [code for _, code in kernels], "launches": launches, "groups": groups}
    write_record(path, **compact, fallback=space.fallback, adopted=space.adopted, rejected=space.rejected)


def read_space(path: Path) -> Space:
    record = read_record(path)
    samples, codes = list(map(solution_from, record["solutions"])), record["codes"]
    if (launches := record.get("launches")) is None:  # a file that spells out every solution and its keys
        solutions = samples
        groups = [Forked([[*one.values()]], {int(at): n for n, at in enumerate(one)}) for one in record["groups"]]
    else:
        numbers, splits, bands = (launches[column::3] for column in range(3))
        solutions = list(map(Solution.launched, map(samples.__getitem__, numbers), splits, bands))
        codes = list(map(codes.__getitem__, numbers))
        groups = [
            Forked(one["axes"], dict(zip(one["positions"], one["numbers"], strict=True))) for one in record["groups"]
        ]
    fallback = record["fallback"] and solution_from(record["fallback"])
    return Space(solutions, codes, groups, fallback, record["adopted"], record["rejected"])
