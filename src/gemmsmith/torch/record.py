"""Captures the GEMMs of a PyTorch program as shapes."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.runtime.layout import Form, NeedsCopy, Operand, forms
from gemmsmith.torch.tensors import data_type, operand_of

log = logging.getLogger(__name__)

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
}


class Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[tuple[ProblemType, Case]] = Counter()

    @property
    def shapes(self) -> list[Shape]:
        """What has run so far, in the order of first calls, with repeats folded into counts."""
        return [Shape(problem, case, count) for (problem, case), count in self._counts.items()]

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        if name not in OPERATORS and name[:-1] not in OPERATORS:
            with self:  # under inference_mode, linear and matmul arrive whole
                result = operator.decompose(*args, **kwargs)
            return operator(*args, **kwargs) if result is NotImplemented else result
        result = operator(*args, **kwargs)
        named = dict(zip(OPERATORS[name.rstrip("_")], args, strict=False)) | kwargs
        if result.numel() and named["a"].numel():
            try:
                self._counts[_gemm(name, named, data_type(result.dtype))] += 1
            except InputError as error:
                log.warning("a call of %s is not recorded: %s", name, error.cause)
        return result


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


def _form(operands: dict[str, Operand]) -> Form:
    try:
        return forms(operands)[0]
    except NeedsCopy as need:
        return _form(operands | {need.name: Operand.packed(need.shape, operands[need.name].dtype)})


@contextmanager
def record(path: str | PathLike | None = "shapes.csv") -> Iterator[Recording]:
    """Writes the GEMMs that run inside the block, backward passes included, to a shape CSV for `gemmsmith tune`.

    The file is written even if the block raises. With no path, read the `shapes` of what this yields.
    """
    recording = Recording()
    try:
        with recording:
            yield recording
    finally:
        if not recording.shapes:
            log.warning("no GEMM ran in PyTorch's eager mode on this thread, so nothing was recorded")
        elif path is not None:
            write_shapes(Path(path), recording.shapes)
