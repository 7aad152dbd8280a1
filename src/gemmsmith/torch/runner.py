"""Computes a projection in the way that its verdicts name, for all the layers that share it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_any_autocast_enabled,
    _len_torch_dispatch_stack,
)
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.formats.workloads.projections import GATED, Projection
from gemmsmith.runtime.caller import remember
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.packing import Packed
from gemmsmith.torch import fp8
from gemmsmith.torch.joining import PLAIN, are_joined, by_name, matrix_of, whole
from gemmsmith.torch.packing import Copies
from gemmsmith.torch.reference import activate
from gemmsmith.torch.tensors import torch_type
from gemmsmith.torch.verdicts import ADDING, JOINED, OURS, PYTORCH, SpanVerdict, verdict_at, within, won_spans

# What became of a call.
SERVED = "served"
SERVED_JOINED = "one GEMM of PyTorch's for several layers"
SLOWER = "declined by a verdict"
NO_VERDICT = "a count of tokens outside the range"
LEARNING = "training, autocast or tracing"
CHANGED = "a weight or an input of another type, device or layout"
OUTCOMES = (SERVED, SERVED_JOINED, SLOWER, NO_VERDICT, LEARNING, CHANGED)

LAYOUTS_OF_A_COUNT = 8  # inputs with equal counts of tokens, that differ in anything else


class Step(NamedTuple):
    """What is done with inputs of one shape."""

    outcome: str
    ours: Callable[..., Tensor] | None = None
    adding: Callable[..., Tensor] | None = None  # where it is fastest to add the residual in the kernel


_LEARNING, _CHANGED = Step(LEARNING), Step(CHANGED)
_RUNNERS: WeakValueDictionary[str, Runner] = WeakValueDictionary()  # a compiled graph can name one only by a string


class Runner:
    """`tensors` are the layers' weights, then their biases, then their scales. Safe to call from several threads."""

    def __init__(self, library: Library, projection: Projection, verdicts: Sequence[SpanVerdict]):
        self.library, self.projection, self.verdicts = library, projection, tuple(verdicts)
        self.dtype, self.device = torch_type(projection.dtype), place_of(library)
        self.widths, self.layers = projection.widths, len(projection.widths)
        self.activation, self.transposed = projection.activation, projection.transposed
        self.gains = any(verdict.ways for verdict in verdicts)
        self.serves = any(way != JOINED for verdict in verdicts for way in verdict.ways)
        self.calls = dict.fromkeys(OUTCOMES, 0)
        self._forms = [(shape, dtype, self.device, True) for shape, dtype in _parameters(projection)]
        self.quantised, self._won = bool(projection.weights), won_spans(verdicts)
        self.copies = Copies(library, projection) if projection.packed else None
        self._biased = projection.bias
        self._known: dict[Hashable, tuple[tuple[Callable[..., bool], bool, Step], ...]] = {}  # by x's elements
        self._declined: dict[Hashable, str] = {}
        stem = digest(f"{projection} {library.identity}")[:12]  # the same in each process, for the compiler's cache
        self.name = next(name for count in itertools.count() if (name := f"{stem}-{count}") not in _RUNNERS)
        _RUNNERS[self.name] = self

    def __reduce__(self) -> tuple:
        return Runner, (self.library, self.projection, self.verdicts)

    def __call__(self, x: Tensor, tensors: list[Any]) -> Tensor | None:
        """The projection's result, or None where the layers are to run as they always did."""
        if not torch.compiler.is_compiling():
            return self.take(self.step(x, tensors), x, tensors)
        if not self.gains or _is_any_autocast_enabled() or len(tensors) != len(self._forms):
            return None
        for each, dtype in zip((x, *tensors), (self.dtype, *(form[1] for form in self._forms)), strict=True):
            if type(each) not in PLAIN or each.dtype != dtype or each.device != self.device:
                return None
            if each.requires_grad and is_grad_enabled():
                return None
        if self.quantised and not within(self._won, x.numel() // self.projection.k):
            return None  # the op cannot run such a layer's own code
        return self._as_op(x, tensors)

    def _as_op(self, x: Tensor, tensors: list[Any]) -> Tensor:
        return torch.ops.gemmsmith.projection(x, tensors, self.layers, self.transposed, self.activation, self.name)

    def step(self, x: Tensor, tensors: list[Any]) -> Step:
        """A steady call only passes the test that torch.compile puts before its own graphs: one call that looks at each
        tensor's class, type, device, sizes, strides and need of a gradient, and at the dispatcher's modes."""
        if type(x) not in PLAIN or len(tensors) != len(self._forms):
            return _CHANGED
        for same, learning, step in self._known.get(x.numel(), ()):
            if same(x, *tensors):
                if (learning and is_grad_enabled()) or forward_ad._current_level >= 0:
                    return _LEARNING
                return step if self.layers == 1 or self._are_joined(tensors) else _CHANGED
        learning = any(getattr(each, "requires_grad", False) for each in (x, *tensors))
        if (learning and is_grad_enabled()) or _is_any_autocast_enabled() or transformed():
            return _LEARNING
        if x.is_nested or not self.fits(tensors):
            return _CHANGED
        with _disable_current_modes():
            if (step := self._new_step(x, tensors)) is _CHANGED:
                return step
        static: dict[str, Any] = {"dynamic_dims_sizes": None, "dynamic_dims_strides": None}
        same = TensorGuards(x, *tensors, **static).check  # type: ignore[call-arg, unused-ignore]
        remember(self._known, x.numel(), ((same, learning, step), *self._known.get(x.numel(), ()))[:LAYOUTS_OF_A_COUNT])
        return step

    def take(self, step: Step, x: Tensor, tensors: list[Any]) -> Tensor | None:
        outcome, ours, _ = step
        if ours and _len_torch_dispatch_stack():  # a tracer would not see the launch
            return self._as_op(x, tensors)
        self.calls[outcome] += self.layers
        if ours:
            weight = (
                self.copies.of(tensors[: self.layers]) if self.copies else tensors if self.quantised else tensors[0]
            )
            return ours(x.contiguous(), weight, tensors[self.layers] if self._biased else None, None)
        return self.joined(x, tensors) if outcome is SERVED_JOINED else None

    def add(self, step: Step, x: Tensor, tensors: list[Any], residual: Any) -> Tensor | None:
        """The result plus the residual, or None for a residual that the kernel cannot read."""
        if type(residual) is not Tensor or residual.is_nested or residual.layout is not torch.strided:
            return None
        form = residual.shape, residual.dtype, residual.device, residual.is_contiguous()
        if form != ((*x.shape[:-1], self.widths[0]), self.dtype, self.device, True):
            return None
        if not step.adding or (residual.requires_grad and is_grad_enabled()) or _len_torch_dispatch_stack():
            return None
        self.calls[SERVED] += 1
        weight = self.copies.of(tensors[:1]) if self.copies else tensors if self.quantised else tensors[0]
        return step.adding(x.contiguous(), weight, tensors[1] if self._biased else None, residual)

    def pack(self, tensors: list[Any]) -> None:
        """Does now what the first call would."""
        if self.copies and self.serves and self.fits(tensors):
            self.copies.of(tensors[: self.layers])

    def decline(self, x: Tensor) -> None:
        """Counts a call of a layer that is PyTorch's at every count of tokens."""
        if type(x) is not Tensor or x.is_nested:
            self.calls[CHANGED] += 1
            return
        outcome = self._declined.get(tokens := x.numel() // self.projection.k)
        if not outcome:
            outcome = remember(self._declined, tokens, SLOWER if verdict_at(self.verdicts, tokens) else NO_VERDICT)
        self.calls[outcome] += 1

    def fits(self, tensors: list[Any]) -> bool:
        """Whether the parameters are still as they were timed. Any of them may be replaced or moved at any time."""
        try:
            forms = [type(t) in PLAIN and (t.shape, t.dtype, t.device, t.is_contiguous()) for t in tensors]
        except RuntimeError:  # a sparse one
            return False
        return forms == self._forms and self._are_joined(tensors)

    def _are_joined(self, tensors: list[Any]) -> bool:
        return (
            are_joined(tensors) if len(tensors) == self.layers else all(map(are_joined, by_name(tensors, self.layers)))
        )

    def joined(self, x: Tensor, tensors: list[Any]) -> Tensor:
        result = functional.linear(x, *self._operands(tensors))
        return activate(result, self.activation) if self.activation else result

    def _operands(self, tensors: list[Any]) -> tuple[Tensor, Tensor | None]:
        bias = whole(tensors[self.layers], self.projection.m) if self._biased else None
        return matrix_of(self.projection, tensors[0]), bias

    def prepared(self, x: Tensor, tensors: list[Any], residual: Tensor | None = None) -> Callable[..., Tensor]:
        """The library's function for such a call. Raises InputError if it has none."""
        weight, bias = self._operands(tensors)
        if self.quantised:
            return fp8.prepared(self.library, self.projection, x.contiguous(), weight, tensors, bias, residual)
        if self.copies and isinstance(packed := self.copies.of(tensors[: self.layers]), Packed):
            weight = packed if packed.image is None else replace(packed, weight=weight)
        return self.library.linear_on_tensors.prepare(x.contiguous(), weight, bias, self.activation or None, residual)

    def _new_step(self, x: Tensor, tensors: list[Any]) -> Step:
        k = self.projection.k
        if (x.shape[-1:], x.dtype, x.device, x.layout) != ((k,), self.dtype, self.device, torch.strided):
            return _CHANGED
        if not (verdict := verdict_at(self.verdicts, x.numel() // k)):
            return Step(NO_VERDICT)
        way = OURS if verdict.way == ADDING else verdict.way  # with no residual at hand, the kernel is the same
        try:
            ours = self.prepared(x, tensors) if way == OURS else None
            residual = x.new_empty((*x.shape[:-1], self.widths[0])) if verdict.way == ADDING else None
            adding = None if residual is None else self.prepared(x, tensors, residual)
        except InputError:
            return _CHANGED
        return Step({OURS: SERVED, JOINED: SERVED_JOINED, PYTORCH: SLOWER}[way], ours, adding)


def _parameters(projection: Projection) -> list[tuple[tuple[int, ...], torch.dtype]]:
    k, widths, dtype = projection.k, projection.widths, torch_type(projection.dtype)
    stored = torch.float8_e4m3fn if projection.weights else dtype
    return [
        *(((k, m) if projection.transposed else (m, k), stored) for m in widths),
        *(((m,), dtype) for m in widths if projection.bias),
        *(((-(-m // fp8.BLOCK), k // fp8.BLOCK), torch.float32) for m in widths if projection.weights),
    ]


def place_of(library: Library) -> torch.device:
    return torch.device("cpu") if library.arch == "host" else torch.device("cuda", library.ordinal)


def layer_by_layer(
    x: Tensor, tensors: Sequence[Tensor], layers: int, transposed: bool, function: Callable[[Tensor], Tensor] | None
) -> list[Tensor]:
    """What the model itself does. `function` is the activation, which for two layers is the gate's."""
    if tensors[0].dtype is torch.float8_e4m3fn:
        tensors = fp8.dequantised(tensors, layers, x.dtype)
    pairs = itertools.zip_longest(tensors[:layers], tensors[layers:])
    return activated([functional.linear(x, w.t() if transposed else w, bias) for w, bias in pairs], function)


def activated(results: list[Tensor], function: Callable[[Tensor], Tensor] | None) -> list[Tensor]:
    if function is None:
        return results
    return [function(results[0]) * results[1] if len(results) == 2 else function(results[0])]


def by_pytorch(x: Tensor, tensors: Sequence[Tensor], layers: int, transposed: bool, activation: str) -> Tensor:
    name = {"swiglu": "swish", "geglu": "gelu"}.get(activation, activation)
    results = layer_by_layer(x, tensors, layers, transposed, (lambda y: activate(y, name)) if name else None)
    return torch.cat(results, -1) if len(results) > 1 else results[0]


def transformed() -> bool:
    """These would not see a kernel's launch."""
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0 or _get_tracing_state() is not None


def _projection(x: Tensor, tensors: list[Tensor], layers: int, transposed: bool, activation: str, name: str) -> Tensor:
    """The choice is made here, at run time, so that one compiled graph holds for every count of tokens."""
    if runner := _RUNNERS.get(name):
        result = runner.take(runner.step(x, tensors), x, tensors)
        if result is None and layers > 1 and not (activation or runner.quantised) and runner.fits(tensors):
            result = runner.joined(x, tensors)  # separate results would have to be copied together
        if result is not None:
            return result.contiguous()
    return by_pytorch(x, tensors, layers, transposed, activation).contiguous()


def _shape_only(x: Tensor, tensors: list[Tensor], layers: int, transposed: bool, activation: str, name: str) -> Tensor:
    rows = sum(weight.shape[int(transposed)] for weight in tensors[:layers])
    return x.new_empty((*x.shape[:-1], rows // 2 if activation in GATED else rows))


torch.library.define(
    "gemmsmith::projection",
    "(Tensor x, Tensor[] tensors, int layers, bool transposed, str activation, str name) -> Tensor",
    tags=(torch.Tag.needs_fixed_stride_order,),
)
torch.library.impl("gemmsmith::projection", ("cpu", "cuda"), _projection)
torch.library.register_fake("gemmsmith::projection", _shape_only)
