"""`a @ b` on strided arrays as column-major GEMMs. Row-major needs no copy, since (a b)' = b' a'."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Size


class Strided(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    dtype: DataType
    conj: bool = False

    @classmethod
    def packed(cls, shape: tuple[int, ...], dtype: DataType) -> Strided:
        return cls(shape, tuple([math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape))]), dtype)

    @property
    def span(self) -> int:
        """Bytes from the first element to the end of the last."""
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.bytes if all(self.shape) else 0

    @property
    def pitch(self) -> int:
        """The elements between its rows, if it lies as one row-major matrix; else 0."""
        width, pitch, rows = self.shape[-1], 0, 1
        if 0 in self.shape:
            return max(width, 1)
        if self.conj or (width > 1 and self.strides[-1] != 1):
            return 0
        for length, stride in zip(self.shape[-2::-1], self.strides[-2::-1], strict=True):
            if length > 1:
                pitch = pitch or stride
                if pitch < width or stride != pitch * rows:
                    return 0
                rows *= length
        return pitch or width

    @property
    def contiguous(self) -> bool:
        return bool(self.shape) and self.pitch == max(self.shape[-1], 1)

    def repacked(self) -> Strided:
        """A packed layout whose axes lie in the same order."""
        order = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        strides = Strided.packed(tuple(self.shape[axis] for axis in order), self.dtype).strides
        return self._replace(strides=tuple(strides[order.index(axis)] for axis in range(len(order))))

    def turned(self) -> Strided:
        """With its last two axes exchanged."""
        shape, strides = self.shape, self.strides
        return Strided((*shape[:-2], *shape[:-3:-1]), (*strides[:-2], *strides[:-3:-1]), self.dtype, self.conj)

    def broadcasts_to(self, shape: tuple[int, ...]) -> bool:
        pairs = zip(self.shape[::-1], shape[::-1], strict=False)
        return len(self.shape) <= len(shape) and all(have in (1, want) for have, want in pairs)

    def with_axis(self, axis: int) -> Strided:
        shape, strides = self.shape, self.strides
        return self._replace(shape=(*shape[:axis], 1, *shape[axis:]), strides=(*strides[:axis], 0, *strides[axis:]))


class NeedsCopy(Exception):
    """No GEMM can use this operand where it lies. A packed copy of this shape will do."""

    def __init__(self, name: str, shape: tuple[int, ...], by_columns: bool = False, warning: str = ""):
        super().__init__(name, shape, by_columns, warning)
        self.name, self.shape, self.by_columns, self.warning = name, shape, by_columns, warning

    def layout(self, dtype: DataType) -> Strided:
        rows = Strided.packed(self.shape, dtype)
        return Strided.packed(rows.turned().shape, dtype).turned() if self.by_columns else rows


class Form(NamedTuple):
    """One way to see the arrays as a GEMM."""

    swapped: bool  # the result is row-major: A is b, B is a, and M counts the result's columns
    trans_a: bool
    trans_b: bool
    size: Size
    strides: tuple[int, int, int, int]  # between batch entries of A, B, C and D


class _Stack(NamedTuple):
    """A batch of matrices, and the elements between its entries, rows and columns."""

    batch: int
    rows: int
    columns: int
    step: int
    down: int
    across: int

    def turned(self) -> _Stack:
        return _Stack(self.batch, self.columns, self.rows, self.step, self.across, self.down)

    def leading(self) -> int:
        """The leading dimension as a column-major matrix; 0 if it is not one."""
        if not (self.rows and self.columns):
            return max(self.rows, 1)
        if self.rows > 1 and self.down != 1:
            return 0
        return self.rows if self.columns == 1 else self.across if self.across >= self.rows else 0

    def folded(self) -> _Stack | None:
        """The batch as one tall row-major matrix, if it lies as one."""
        down = self.step if self.rows == 1 else self.down
        tall = _Stack(1, self.batch * self.rows, self.columns, 0, down, self.across)
        return tall if self.step == self.rows * down and tall.turned().leading() else None


def result_shape(a: Strided, b: Strided) -> tuple[int, ...]:
    if not (a.shape and b.shape) or a.shape[-1] != b.shape[-min(2, len(b.shape))]:
        raise InputError(f"cannot multiply {a.shape} by {b.shape}", "a needs as many columns as b has rows.")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise InputError(f"cannot multiply {a.shape} by {b.shape}", "Their batch sizes must broadcast.") from None
    return (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])


def forms(operands: Mapping[str, Strided], fold: bool = True) -> list[Form]:
    """Every GEMM that computes `a @ b (+ c)` into `out`, or into a new packed array; row-major results first.

    With `fold`, a batch that shares one b becomes a single product, as it does in PyTorch.
    """
    a, b = operands["a"], operands["b"]
    shape = result_shape(a, b)
    batch = shape[: len(shape) - (len(a.shape) > 1) - (len(b.shape) > 1)]
    whole = {"a": (*batch, *a.shape[-2:]), "b": (*batch, *b.shape[-2:]), "c": shape, "out": shape}
    if "out" in operands and operands["out"].shape != shape:
        raise InputError(f"out has the shape {operands['out'].shape}", f"Pass one of shape {shape}.")
    stacks = {}
    for name, given in ({"out": Strided.packed(shape, a.dtype)} | dict(operands)).items():
        if name in whole:
            operand = _broadcast(name, given, whole[name])
            operand = operand.with_axis(len(batch)) if len(a.shape) == 1 and name != "b" else operand
            operand = operand.with_axis(len(batch) + 1) if len(b.shape) == 1 and name != "a" else operand
            stack = _stack(_empty(operand) if 0 in shape else operand)
            if stack is None or (name in ("c", "out") and operand.conj) or (name == "out" and _interleaved(stack)):
                raise NeedsCopy(name, whole[name] if given == Strided.packed(given.shape, given.dtype) else given.shape)
            stacks[name] = stack
    if fold and stacks["a"].batch > 1 and not stacks["b"].step:
        tall = {name: stack.folded() for name, stack in stacks.items()} | {"b": stacks["b"]._replace(batch=1)}
        stacks = {name: stack for name, stack in tall.items() if stack} if all(tall.values()) else stacks
    found = list(_oriented({name: stack.turned() for name, stack in stacks.items()}, True))
    if "out" not in operands and len(shape) == 2 and not batch:
        stacks["out"] = stacks["out"]._replace(down=1, across=shape[0])
    if not (found := found + list(_oriented(stacks, False))):
        raise NeedsCopy("out" if stacks["c"].turned().leading() else "c", shape)
    return found


def _broadcast(name: str, operand: Strided, shape: tuple[int, ...]) -> Strided:
    missing = len(shape) - len(operand.shape)
    if not operand.broadcasts_to(shape):
        raise InputError(f"{name} has the shape {operand.shape}", f"Pass one that broadcasts to {shape}.")
    strides = (stride if length != 1 else 0 for length, stride in zip(operand.shape, operand.strides, strict=True))
    return operand._replace(shape=shape, strides=(*[0] * missing, *strides))


def _empty(operand: Strided) -> Strided:
    """Stands in for an operand of a result with no elements: nothing is read, so its own strides mean nothing."""
    return Strided.packed(operand.shape[-2:], operand.dtype)


def _stack(operand: Strided) -> _Stack | None:
    """None unless the batch has one stride, and each matrix is contiguous along one side."""
    batch, step = 1, 0
    for length, stride in zip(operand.shape[-3::-1], operand.strides[-3::-1], strict=True):
        if length != 1:
            step = stride if batch == 1 else step
            if stride != step * batch or stride < 0:
                return None
            batch *= length
    stack = _Stack(batch, operand.shape[-2], operand.shape[-1], step, operand.strides[-2], operand.strides[-1])
    return stack if stack.leading() or stack.turned().leading() else None


def _interleaved(stack: _Stack) -> bool:
    """Whether batch entries are not one after another, which a kernel's stores may rely on."""
    last = (stack.rows - 1) * stack.down + (stack.columns - 1) * stack.across
    return stack.batch > 1 and stack.rows * stack.columns > 0 and stack.step <= last


def _oriented(stacks: Mapping[str, _Stack], swapped: bool) -> Iterator[Form]:
    a, b, d = stacks["b" if swapped else "a"], stacks["a" if swapped else "b"], stacks["out"]
    c = stacks.get("c", d)
    if c.leading() and d.leading():
        for (lda, trans_a), (ldb, trans_b) in product(_transposes(a), _transposes(b)):
            size = Size(d.rows, d.columns, d.batch, a.columns, d.leading(), c.leading(), lda, ldb)
            step_a, step_b = lda * (size.m if trans_a else size.k), ldb * (size.k if trans_b else size.n)
            packed = (step_a, step_b, size.ldc * size.n, size.ldd * size.n)
            steps = (a.step, b.step, c.step, d.step) if d.batch > 1 else packed
            yield Form(swapped, trans_a, trans_b, size, steps)


def _transposes(stack: _Stack) -> list[tuple[int, bool]]:
    """A single row or column can be read either way. The longer leading dimension is the better aligned."""
    choices = [(stack.leading(), False), (stack.turned().leading(), True)]
    return sorted((choice for choice in choices if choice[0]), key=lambda choice: -choice[0])
