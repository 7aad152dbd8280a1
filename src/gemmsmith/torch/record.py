"""Captures the GEMMs of a PyTorch program as shapes."""

from __future__ import annotations

import logging
import math
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.runtime.strides import Form, NeedsCopy, Strided, forms
from gemmsmith.torch import fp8
from gemmsmith.torch.experts.sites import Grouped, experts_of, is_experts
from gemmsmith.torch.sites import label_of, projection_of
from gemmsmith.torch.tensors import data_type, operand_of

log = logging.getLogger(__name__)

MOST_NAMES = 4  # of the layers that share a shape

# Each operator's leading arguments, by the names that `matmul` gives them.
OPERATORS = {
    "mm": ("a", "b"),
    "bmm": ("a", "b"),
    "mv": ("a", "b"),
    "_int_mm": ("a", "b"),
    "addmm": ("c", "a", "b"),
    "addmv": ("c", "a", "b"),
    "baddbmm": ("c", "a", "b"),
    "_addmm_activation": ("c", "a", "b"),
    "_scaled_mm": ("a", "b", "scale_a", "scale_b", "bias"),
    "_grouped_mm": ("a", "b", "offs"),
    "grouped_mm_fallback": ("a", "b", "offs"),  # Transformers' own, where PyTorch has none
}


class Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[tuple[ProblemType, Case]] = Counter()
        self._names: dict[tuple[ProblemType, Case], dict[str, None]] = {}
        self._thread = threading.get_ident()
        self._running: list[tuple[nn.Module, dict[int, str]]] = []  # outermost first, with its modules' names
        self._whole: nn.Module | None = None  # the running layer that was recorded as one call

    @property
    def shapes(self) -> list[Shape]:
        """What has run so far, in the order of first calls, with repeats folded into counts."""
        names = {call: "+".join(own) for call, own in self._names.items()}
        return [Shape(*call, count, names.get(call, ""), source="pytorch") for call, count in self._counts.items()]

    def entering(self, module: nn.Module, args: Any) -> None:
        if threading.get_ident() == self._thread and not torch.compiler.is_compiling():
            names = self._running[-1][1] if self._running else {}
            if id(module) not in names:
                names = {id(each): name for name, each in module.named_modules()}
            self._running.append((module, names))
            if self._whole is None and (call := _layer(module, args)):
                self._count(call)
                self._whole = module

    def leaving(self, module: nn.Module, args: Any, result: Any) -> None:
        if self._running and self._running[-1][0] is module and threading.get_ident() == self._thread:
            self._running.pop()
            self._whole = None if self._whole is module else self._whole

    def _count(self, call: tuple[ProblemType, Case]) -> None:
        self._counts[call] += 1
        if self._running:
            module, names = self._running[-1]
            if len(own := self._names.setdefault(call, {})) < MOST_NAMES:
                own[label_of(names[id(module)], module)] = None

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        if name not in OPERATORS and name[:-1] not in OPERATORS:
            with self:  # under inference_mode, linear and matmul arrive whole
                result = operator.decompose(*args, **kwargs)
            return operator(*args, **kwargs) if result is NotImplemented else result
        result = operator(*args, **kwargs)
        named = dict(zip(OPERATORS[name.rstrip("_")], args, strict=False)) | kwargs
        if result.numel() and named["a"].numel() and self._whole is None:
            try:
                self._count(_grouped(named) if "grouped" in name else _gemm(name, named, data_type(result.dtype)))
            except InputError as error:
                log.warning("a call of %s is not recorded: %s", name, error.cause)
        return result


def _layer(module: nn.Module, args: tuple) -> tuple[ProblemType, Case] | None:
    """Of a layer that one call of a library computes, whatever steps its own code takes."""
    if not (args and all(isinstance(each, torch.Tensor) and each.ndim and each.numel() for each in args)):
        return None
    x, kind = args[0], getattr(type(module), "plain_class", type(module))
    with suppress(InputError):  # its steps are recorded instead
        if is_experts(module) and len(args) == 3:
            return experts_of(module, args[1].shape[-1], x.dtype).call(x.numel() // x.shape[-1])
        if fp8.is_fp8(kind, fp8.LINEAR) and (projection := projection_of(module, x.dtype)):
            return projection.call(x.numel() // x.shape[-1])
    return None


def _grouped(named: Mapping[str, Any]) -> tuple[ProblemType, Case]:
    x, w = named["a"], named["b"]
    if (x.ndim, w.ndim) != (2, 3):
        raise InputError("only groups of rows, each with a weight of its own, are computed")
    return Grouped(data_type(w.dtype), len(w), w.shape[2], w.shape[1], w.stride(1) == 1, 1).call(len(x))


def _gemm(operator: str, named: Mapping[str, Any], dest: DataType) -> tuple[ProblemType, Case]:
    a, b, c, bias = named["a"], named["b"], named.get("c"), named.get("bias")
    beta = named.get("beta", 1) if c is not None else 0
    if c is not None and beta == 1 and b.ndim > 1 and c.shape == b.shape[-1:]:
        bias, beta = c, 0
    form = _form({"a": operand_of(a), "b": operand_of(b)})
    features: dict[str, Any] = {"trans_a": form.trans_a, "trans_b": form.trans_b}
    features |= {"conj_a": b.is_conj(), "conj_b": a.is_conj()}
    bias_type = None if bias is None else data_type(bias.dtype)
    if bias_type:
        features |= {"bias": 1, "bias_types": (bias_type,)}
    if scales := [named[name] for name in ("scale_a", "scale_b") if name in named]:
        features["scale_ab"] = "Scalar" if math.prod(scale.numel() for scale in scales) == 1 else "Vector"
    activation = Activation.NONE
    if operator == "_addmm_activation":
        features["activation"], activation = True, Activation.GELU if named.get("use_gelu") else Activation.RELU
    problem = ProblemType.of(data_type(b.dtype), dest, **features)
    problem = replace(problem, b=data_type(a.dtype), mac_b=data_type(a.dtype))
    return problem, Case(form.size, bool(beta), activation, bias_type)


def _form(operands: dict[str, Strided]) -> Form:
    try:
        return forms(operands)[0]
    except NeedsCopy as need:
        return _form(operands | {need.name: Strided.packed(need.shape, operands[need.name].dtype)})


@contextmanager
def record(path: str | PathLike | None = "shapes.csv") -> Iterator[Recording]:
    """Writes the GEMMs that run inside the block, backward passes included, to a shape CSV for `gemmsmith tune`.

    A shape is named after the layers that ran it. The file is written even if the block raises. With no path,
    read the `shapes` of what this yields.
    """
    recording = Recording()
    try:
        with (
            register_module_forward_pre_hook(recording.entering),
            register_module_forward_hook(recording.leaving, always_call=True),
            recording,
        ):
            yield recording
    finally:
        if not recording.shapes:
            log.warning("no GEMM ran in PyTorch's eager mode on this thread, so nothing was recorded")
        elif path is not None:
            write_shapes(Path(path), recording.shapes)
