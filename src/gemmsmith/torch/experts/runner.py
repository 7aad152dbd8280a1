"""Computes a layer of experts, or a grouped GEMM, at the counts where its verdicts say so."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_compiling

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.projections import Experts
from gemmsmith.runtime.library import Library
from gemmsmith.torch import fp8
from gemmsmith.torch.experts.grouped import Redirection
from gemmsmith.torch.experts.sites import ExpertSite, tensors_of
from gemmsmith.torch.joining import PLAIN
from gemmsmith.torch.layers import adopt, is_patched
from gemmsmith.torch.runner import CHANGED, LEARNING, NO_VERDICT, OUTCOMES, SERVED, SLOWER, transformed
from gemmsmith.torch.tensors import torch_type
from gemmsmith.torch.verdicts import SpanVerdict, verdict_at, within, won_spans

ARGUMENTS = ("hidden_states", "top_k_index", "top_k_weights")


class ExpertRunner:
    """`routing` is the ids and their shares, or the offsets. Safe to call from several threads."""

    copies = None  # the kernels read the model's own weights

    def __init__(self, library: Library, site: ExpertSite, verdicts: Sequence[SpanVerdict]):
        self.library, self.projection, self.verdicts = library, site.projection, tuple(verdicts)
        self._won, self._forms = won_spans(verdicts), _forms(site.tensors)
        self._x = (site.projection.k,), torch_type(site.projection.dtype), site.device
        self.gains, self.calls = bool(self._won), dict.fromkeys(OUTCOMES, 0)

    def __call__(self, x: Any, tensors: list[Any], routing: Sequence[Any]) -> Tensor | None:
        """The result, or None where the model is to compute it as it always did."""
        outcome, result = self._hindrance(x, tensors, routing), None
        if is_compiling():
            return self.compute(x, tensors, routing) if not outcome and within(self._won, x.shape[0]) else None
        if not outcome:
            verdict = verdict_at(self.verdicts, x.shape[0])
            outcome = LEARNING if transformed() else NO_VERDICT if not verdict else SERVED if verdict.ways else SLOWER
        if outcome is SERVED:
            try:
                result = self.compute(x, tensors, routing)
            except InputError:
                outcome = CHANGED
        self.calls[outcome] += 1
        return result

    def fits(self, tensors: list[Any]) -> bool:
        """Whether the weights are still as they were timed. Any of them may be replaced or moved at any time."""
        return _forms(tensors) == self._forms

    def compute(self, x: Tensor, tensors: list[Any], routing: Sequence[Any]) -> Tensor:
        if not isinstance(self.projection, Experts):
            return self.library.grouped_matmul(x, tensors[0], routing[0])
        gate_up, down = map(fp8.quantised, tensors[:2], tensors[2:]) if self.projection.weights else tensors
        return self.library.moe(x, gate_up, down, routing[0], routing[1], self.projection.activation)

    def _hindrance(self, x: Any, tensors: list[Any], routing: Sequence[Any]) -> str:
        if (
            not (all(map(_is_dense, (x, *routing))) and self.fits(tensors))
            or (x.shape[1:], x.dtype, x.device) != self._x
        ):
            return CHANGED
        learning = torch.is_grad_enabled() and any(each.requires_grad for each in (x, *tensors, *routing))
        return LEARNING if learning or _is_any_autocast_enabled() else ""


def _is_dense(tensor: Any) -> bool:
    return type(tensor) in PLAIN and tensor.layout is torch.strided and not tensor.is_nested


def _forms(tensors: list[Any]) -> list[Any]:
    return [_is_dense(each) and (each.shape, each.stride(), each.dtype, each.device) for each in tensors]


class Whole:
    """The role of an expert layer. Where it is declined, the implementation that the model's config names runs."""

    def __init__(self, runner: ExpertRunner):
        self.runner = runner

    def run(self, layer: nn.Module, forward: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        given, result = [*args, *(kwargs.get(name) for name in ARGUMENTS[len(args) :])], None
        if len(args) + len(kwargs) == len(ARGUMENTS):
            result = self.runner(given[0], tensors_of(layer, bool(self.runner.projection.weights)), given[1:])
        return forward(layer, *args, **kwargs) if result is None else result

    def joined(self, layer: nn.Module) -> list[Any]:
        return []


def install(model: nn.Module, sites: Iterable[tuple[ExpertSite, ExpertRunner]]) -> list[nn.Module]:
    """Patches each site with its runner, after any other site. Gives the modules that were not yet changed."""
    changed, calling = [], dict[str, dict[ExpertRunner, None]]()
    for site, runner in sites:
        if isinstance(site.projection, Experts):
            adopt(site.layers[0], Whole(runner))
            changed.append(site.layers[0])
        elif runner.gains:
            calling.setdefault(site.block, {})[runner] = None
    for name, runners in calling.items():
        if is_patched(block := model.get_submodule(name)):
            block.gemmsmith = Redirection(tuple(runners), block.gemmsmith)
        else:
            adopt(block, Redirection(tuple(runners)))
            changed.append(block)
    return changed
