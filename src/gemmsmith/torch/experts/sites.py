"""Finds Transformers' expert layers, and says why one cannot be computed."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.formats.workloads.call_fields import call_from
from gemmsmith.formats.workloads.projections import GATED, Experts, Span, Use
from gemmsmith.torch import fp8
from gemmsmith.torch.reference import activate
from gemmsmith.torch.sites import label_of, require_plain
from gemmsmith.torch.tensors import data_type, torch_type

WEIGHTS = ("gate_up_proj", "down_proj")
SCALES = tuple(f"{name}_scale_inv" for name in WEIGHTS)
TOP_K_KEYS = ("num_experts_per_tok", "top_k_experts", "moe_topk", "moe_top_k", "moe_k", "num_selected_experts")
# What Transformers' decorator notes on a layer, each with the value that no kernel has.
_REFUSED = (
    ("has_gate", False, "its experts have no gate"),
    ("has_bias", True, "its experts have biases"),
    ("is_transposed", True, "its experts' weights lie as [in, out]"),
    ("is_concatenated", False, "the rows of its gates and up projections alternate"),
    ("has_post_expert_norm", True, "each expert's result is normalised"),
)


@dataclass(frozen=True)
class Grouped:
    """A call of torch._grouped_mm on a weight. Its counts are of rows, and not of tokens."""

    dtype: DataType
    experts: int
    m: int
    k: int
    by_rows: bool  # the parameter is [experts, out, in], and is passed transposed
    top_k: int  # rows for each token
    weights: str = ""

    def call(self, rows: int) -> tuple[ProblemType, Case]:
        row = {"op": "grouped", "m": self.m, "n": rows, "k": self.k, "experts": self.experts}
        return call_from({name: str(value) for name, value in row.items()} | {"transa": "NT"[self.by_rows]}, self.dtype)


class _UseOfRows(Use):
    def spans(self, tokens: Sequence[Span]) -> list[Span]:
        top_k = self.projection.top_k  # type: ignore[union-attr]
        return [(first * top_k, last * top_k) for first, last in tokens]


@dataclass(frozen=True)
class ExpertSite:
    """A layer of experts, or a grouped GEMM, which is named after its weight."""

    names: tuple[str]
    layers: tuple[nn.Module]  # holds the weights
    projection: Experts | Grouped
    block: str  # the module that is patched
    head = False

    @property
    def tensors(self) -> list[Any]:
        """As the model passes them."""
        if isinstance(self.projection, Experts):
            return tensors_of(self.layers[0], bool(self.projection.weights))
        weight = self.layers[0]._parameters[self.names[0].rpartition(".")[2]]
        return [weight.mT if self.projection.by_rows else weight]

    @property
    def device(self) -> torch.device:
        return self.tensors[0].device

    @property
    def label(self) -> str:
        return label_of(self.names[0], self.layers[0])

    @property
    def use(self) -> Use:
        projection: Any = self.projection
        return (Use if isinstance(projection, Experts) else _UseOfRows)(self.label, projection)

    @property
    def kind(self) -> tuple:
        """Sites that agree in this share their verdicts."""
        if isinstance(self.projection, Grouped):
            return (self.projection,)
        layer, version = self.layers[0], sys.modules["transformers"].__version__
        return self.projection, type(layer).__name__, layer.config._experts_implementation, version

    def run_once(self) -> None:
        own, like = self.projection, {"dtype": torch_type(self.projection.dtype), "device": self.device}
        ids = torch.arange(own.top_k, device=self.device)[None]
        self.layers[0].forward(torch.ones(1, own.k, **like), ids, torch.ones(1, own.top_k, **like))


def tensors_of(layer: nn.Module, quantised: bool) -> list[Any]:
    own = layer._parameters
    return [own.get(name) for name in (WEIGHTS + SCALES if quantised else WEIGHTS)]


def is_experts(module: nn.Module) -> bool:
    """Whether Transformers gave it the interface that its implementations of experts share."""
    return "is_transposed" in vars(module) and hasattr(vars(module).get("config"), "_experts_implementation")


def expert_sites(model: nn.Module) -> tuple[dict[str, ExpertSite], dict[str, str]]:
    """Each layer that can be patched, by name, and the reason for each that cannot."""
    sites, skipped, dtype = {}, {}, fp8.activations_type(model)
    for name, module in model.named_modules():
        if is_experts(module):
            try:
                parent = model.get_submodule(name.rpartition(".")[0])
                sites[name] = ExpertSite((name,), (module,), experts_of(module, _top_k(module, parent), dtype), name)
            except InputError as error:
                skipped[name] = error.cause
    return sites, skipped


def experts_of(module: Any, top_k: int, beside_fp8: torch.dtype) -> Experts:
    """Raises InputError for a layer that no kernel computes."""
    for name, value, cause in _REFUSED:
        if getattr(module, name, not value) == value:
            raise InputError(cause)
    gate_up, down, *scales = tensors_of(module, quantised := any(name in module._parameters for name in SCALES))
    for weight in (gate_up, down):
        require_plain(module, weight, 3)
    experts, k, m = down.shape
    for weight, own in zip((gate_up, down), scales, strict=False):
        fp8.require_blocks(module, weight, own)
    if (gate_up.shape, gate_up.dtype, gate_up.device) != ((experts, 2 * m, k), down.dtype, down.device):
        raise InputError("its two weights differ in type, device or size")
    if not quantised and not (down.is_floating_point() and down.itemsize > 1):
        raise InputError(f"its weights hold {down.dtype}")
    if not 0 < top_k <= experts:
        raise InputError(f"a token goes to {top_k} experts, and it holds {experts}")
    dtype = data_type(beside_fp8 if quantised else down.dtype)
    return Experts(dtype, experts, top_k, m, k, _gate(module), fp8.FORMAT * quantised)


def _top_k(module: nn.Module, parent: nn.Module) -> int:
    """A router's own count comes first, since a config may hold one for each layer."""
    found = [getattr(each, "top_k", None) for each in (parent, *parent.children())]
    found += [getattr(module.config, key, None) for key in TOP_K_KEYS]
    if not (counts := [each for each in found if type(each) is int]):
        raise InputError("neither its router nor its config says how many experts a token goes to")
    return counts[0]


def _gate(module: Any) -> str:
    """By its values, which reach far enough to meet a clamp."""
    gate = torch.linspace(-7, 7, 64, dtype=torch.float64, device="cpu").sinh()
    x = torch.cat([gate.expand(2, -1), torch.stack([gate, -gate.roll(5)])], -1)
    try:
        y = module._apply_gate(x.clone())
        return next(name for name in GATED if torch.allclose(y, activate(x, name), rtol=1e-6, atol=1e-6))
    except Exception:  # none matches, or it is no function of two values alone
        raise InputError("its gate is neither SwiGLU nor GeGLU with the tanh GELU") from None
