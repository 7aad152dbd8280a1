"""ProblemSizes lists: Exact and Range entries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.formats.limits import MAX_DIMENSION, MAX_SHAPES
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.tensile.config_yaml import Findings, Node, shown

_KINDS = ("Exact", "Range", "MinStride", "Conv")
_STRIDES = ("stridesD", "stridesC", "stridesA", "stridesB")  # in the order of a size's leading dimensions


def count_sizes(sizes: Node) -> int:
    """How many sizes the list stands for, repeats included, whatever the problem. Refuses more than MAX_SHAPES."""
    total = 0
    for entry in sizes.entries():
        if entry.name not in _KINDS:
            meant = nearest(entry.name, _KINDS, cutoff=0.6)
            remedy = f"Did you mean {meant}?" if meant else "Use Exact or Range."
            raise entry.error(f"unknown kind of size {shown(entry.name)}", remedy)
        if entry.name == "Range":
            total += math.prod(len(axis) for axis in _positions(entry) if isinstance(axis, list))
        else:
            total += entry.name != "MinStride"
        if total > MAX_SHAPES:
            raise entry.error(f"there are more than {MAX_SHAPES:,} sizes", "Use longer steps, or split the config.")
    return total


def read_sizes(sizes: Node, problem: ProblemType, findings: Findings) -> tuple[Size, ...]:
    """Every Range size in file order, then every Exact one, with leading dimensions. Call `count_sizes` first."""
    ranges: list[Size] = []
    exact: list[Size] = []
    for entry in sizes.entries():
        if entry.name == "Range":
            ranges += (found := list(_range(entry, problem)))
            if not found:
                findings.remark(entry, "this Range holds no size, since it starts above its bound")
        elif entry.name == "Exact":
            exact.append(
                _strided(entry, problem, findings) if isinstance(entry.value, dict) else _exact(entry, problem)
            )
        elif entry.name == "Conv":
            raise entry.error("a GEMM has no Conv sizes", "Use Exact or Range.")
        else:
            findings.remark(entry, "MinStride is ignored, since buffers are sized by each problem")
    return (*ranges, *exact)


def _indices(problem: ProblemType) -> int:
    return 4 if problem.batched else 3


def _size(numbers: list[int], problem: ProblemType) -> Size:
    return Size(*(numbers if problem.batched else [*numbers[:2], 1, *numbers[2:]])).full(problem)


def _exact(entry: Node, problem: ProblemType) -> Size:
    indices = _indices(problem)
    form = "[M, N, batch, K]" if problem.batched else "[M, N, K] (the problem is not Batched)"
    items = entry.items(form)
    if len(items) not in (indices, indices + 4):
        raise entry.wrong(f"{form}, with or without ldd, ldc, lda, ldb")
    return _size([item.whole(0 if at < indices else -1, MAX_DIMENSION) for at, item in enumerate(items)], problem)


def _strided(entry: Node, problem: ProblemType, findings: Findings) -> Size:
    keys = entry.mapping()
    for name, node in keys.items():
        if name not in ("sizes", "count", *_STRIDES) and node.value:
            raise node.error(f"unknown key {shown(name)} in Exact", f"Use sizes, {', '.join(sorted(_STRIDES))}.")
    if "sizes" not in keys:
        raise entry.wrong("a list, or a mapping with the key sizes")
    size = list(_exact(keys["sizes"], problem))
    for at, name in enumerate(_STRIDES, 4):
        strides = [item.whole(-1) for item in keys[name].items()] if name in keys else []
        element, leading, batch = [*strides, -1, -1, -1][:3]
        if element not in (-1, 1):
            raise keys[name].wrong("1 or -1 first: the elements of a column lie next to each other")
        if leading != -1 and not size[at] <= leading <= MAX_DIMENSION:
            raise keys[name].wrong(f"a leading dimension from {size[at]}, the matrix's rows, to {MAX_DIMENSION}")
        if batch != -1:
            findings.remark(keys[name], "batch strides are ignored: batch entries are timed one after another")
        size[at] = max(size[at], leading)
    return Size(*size)


def _range(entry: Node, problem: ProblemType) -> Iterator[Size]:
    indices = _indices(problem)
    positions = _positions(entry)
    if not 0 < len(positions) <= indices + 4:
        raise entry.wrong(f"one item for each of {indices} sizes, and at most 4 more for leading dimensions")
    positions += [0] * (indices - len(positions))
    axes = [position if isinstance(position, list) else [0] for position in positions]
    for backwards in itertools.product(*reversed(axes)):
        numbers = list(reversed(backwards))
        for at, position in enumerate(positions):
            if isinstance(position, int):
                numbers[at] = numbers[position]
        yield _size(numbers, problem)


def _positions(entry: Node) -> list[list[int] | int]:
    """For each position, its values or the earlier position that it copies."""
    items = entry.items("a list such as [[64, 64, 512], 0, [1], 0]")
    if len(items) > 32:
        raise entry.wrong("one item for each position")
    for at, item in enumerate(items):
        if not isinstance(item.value, list) and item.value not in range(at):
            remedy = f"Write [{shown(item.value)}] for a fixed size: a bare number copies an earlier position."
            raise item.error(f"item {at} of the Range is {shown(item.value)}", remedy)
    return [_axis(item) if isinstance(item.value, list) else item.whole() for item in items]


def _axis(item: Node) -> list[int]:
    numbers = [each.whole(-1 if len(item.value) == 1 else 0, MAX_DIMENSION) for each in item.items()]
    match numbers:
        case [only]:
            return [max(only, 0)]
        case [first, last]:
            step, growth = first, 0
        case [first, step, last]:
            growth = 0
        case [first, step, growth, last]:
            pass
        case _:
            raise item.wrong("[size], [first, last], [first, step, last] or [first, step, growth, last]")
    if step == growth == 0:
        raise item.wrong("a step above 0")
    values: list[int] = []
    while first <= last:
        values.append(first)
        first, step = first + step, step + growth
        if len(values) > MAX_SHAPES:
            raise item.error(f"there are more than {MAX_SHAPES:,} sizes", "Use a longer step.")
    return values
