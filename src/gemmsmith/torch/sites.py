"""A model's linear layers, and the places where each of its projections is computed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.projections import Projection, Use
from gemmsmith.torch import fp8
from gemmsmith.torch.fusions import Activated, Closing, Residuals, Sibling, Siblings
from gemmsmith.torch.joining import separate
from gemmsmith.torch.layers import Alone, Declined, adopt, is_conv1d, is_patched, release
from gemmsmith.torch.runner import Runner
from gemmsmith.torch.tensors import data_type, torch_type

ALONE, ACTIVATED, SIBLINGS, CLOSING = "alone", "activated", "siblings", "closing"
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128)
_LIKE_LINEAR = re.compile("Linear(?!.*(Norm|Router))")  # of a class's name, which may begin with its model's


@dataclass(frozen=True)
class Site:
    """One GEMM in a model's forward pass. Names are those of `named_modules`."""

    names: tuple[str, ...]
    layers: tuple[nn.Module, ...]
    projection: Projection
    role: str = ALONE
    block: str = ""  # the module whose call the fusion lasts for
    skipped: tuple[str, ...] = ()  # an activation module that is no longer called
    passed: tuple[str, ...] = ()  # the modules that the result goes through next
    function: Callable[[Tensor], Tensor] | None = None  # the block's own activation
    head: bool = False

    @property
    def device(self) -> torch.device:
        return self.layers[0].weight.device

    @property
    def label(self) -> str:
        first = label_of(self.names[0], self.layers[0])
        return "+".join([first, *(name.rpartition(".")[2] for name in self.names[1:])])

    @property
    def use(self) -> Use:
        return Use(self.label, self.projection, 1, self.head)

    @property
    def kind(self) -> tuple:
        """Sites that agree in this share their verdicts."""
        return self.projection, self.head

    def run_once(self) -> None:
        own = self.projection
        self.layers[0].forward(torch.ones(1, own.k, dtype=torch_type(own.dtype), device=self.device))


def label_of(name: str, module: nn.Module) -> str:
    """The name that a module shares with its likes in the model's other blocks, such as `mlp.up_proj`."""
    return re.sub(r"^(.*\.)?\d+\.", "", name) or type(module).__name__


def single_sites(model: nn.Module, pack: bool = False) -> tuple[dict[str, Site], dict[str, str]]:
    """Each layer that can be patched, by name, and the reason for each that cannot. `pack` holds on the host."""
    heads = {id(_head_of(module)) for module in model.modules()}
    sites, skipped, beside_fp8 = {}, {}, fp8.activations_type(model)
    for name, module in model.named_modules():
        try:
            if projection := projection_of(module, beside_fp8):
                projection = replace(projection, packed=pack and module.weight.is_cpu and not projection.weights)
                sites[name] = Site((name,), (module,), projection, head=id(module) in heads)
        except InputError as error:
            skipped[name] = error.cause
    return sites, skipped


def fused(parts: Sequence[Site], activation: str = "", **fields: Any) -> Site:
    names, layers = (tuple(getattr(part, field)[0] for part in parts) for field in ("names", "layers"))
    widths = tuple(part.projection.m for part in parts)
    return Site(names, layers, replace(parts[0].projection, widths=widths, activation=activation), **fields)


def can_join(parts: Sequence[Site], owners: Counter[int]) -> bool:
    """`owners` counts the modules that hold each parameter: one that is tied to another's stays where it is."""
    kinds = {(part.device, replace(part.projection, widths=())) for part in parts}
    tied = any(owners[id(each)] > 1 for part in parts for each in part.layers[0].parameters())
    split_block = any(part.projection.weights and part.projection.m % fp8.BLOCK for part in parts[:-1])
    return len(kinds) == 1 and not (tied or split_block) and not parts[0].projection.transposed


def can_fuse(block: nn.Module) -> bool:
    """A container's modules may be rearranged, and a whole model's class is looked up by its library."""
    plain = not isinstance(block, nn.Sequential | torch.jit.ScriptModule) and not hasattr(block, "save_pretrained")
    return plain and "forward" not in vars(block)


def install(model: nn.Module, sites: Iterable[tuple[Site, Any]]) -> list[nn.Module]:
    """Patches each site with its runner, and gives the modules that were changed."""
    modules, changed = dict(model.named_modules(remove_duplicate=False)), []  # blocks may share an activation
    closing: dict[str, list[tuple[Site, Runner]]] = {}

    def take(module: nn.Module, role: Any) -> None:
        adopt(module, role)
        changed.append(module)

    for site, runner in sites:
        own = [_within(site.block, name) for name in site.names]
        if not runner.gains:
            for layer in site.layers:
                take(layer, Declined(runner))
        elif site.role == ALONE:
            take(site.layers[0], Alone(runner))
        elif site.role == CLOSING:
            closing.setdefault(site.block, []).append((site, runner))
        elif site.role == SIBLINGS:
            take(modules[site.block], siblings := Siblings(runner, own))
            for position, layer in enumerate(site.layers):
                take(layer, Sibling(siblings, position))
        else:
            activated = Activated(runner, (), [_within(site.block, name) for name in site.passed])
            for module in (*site.layers, modules[site.block]):
                take(module, activated)
            skipped = (*site.names, *site.skipped)
            activated.skipped = tuple((_within(site.block, name), type(modules[name]).__name__) for name in skipped)
    for block, members in closing.items():
        take(modules[block], residuals := Residuals(()))
        for site, runner in members:
            take(site.layers[0], Closing(runner, residuals))
        passed = sorted({name for site, _ in members for name in site.passed})
        paths = [(tuple(_within(block, name).split(".")), type(modules[name]).__name__) for name in passed]
        residuals.passed = tuple(paths)
    return changed


def release_all(modules: Iterable[nn.Module]) -> None:
    for module in modules:
        release(module)


def restore(modules: Iterable[Any]) -> None:
    """Releases those that are patched, and gives each layer its own memory again."""
    for module in filter(is_patched, modules):
        if hasattr(module.gemmsmith, "joined"):
            separate(module.gemmsmith.joined(module))
        release(module)


def _within(block: str, name: str) -> str:
    return name.removeprefix(f"{block}.") if block else name


def _head_of(module: nn.Module) -> nn.Module | None:
    try:
        return module.get_output_embeddings() if hasattr(type(module), "get_output_embeddings") else None
    except (AttributeError, NotImplementedError):
        return None


def projection_of(module: Any, beside_fp8: torch.dtype) -> Projection | None:
    """None for a module that is no linear layer. An fp8 one is taken to get inputs of the type `beside_fp8`."""
    kind, own = type(module), module._parameters
    quantised = fp8.is_fp8(getattr(kind, "plain_class", kind), fp8.LINEAR)
    if kind is not nn.Linear and not is_conv1d(kind) and not quantised:
        if isinstance(module, nn.Linear) or any(map(is_conv1d, kind.__mro__)):
            raise InputError(f"it is a {kind.__name__}, a subclass that may compute something else")
        if "Expert" in kind.__name__ and any(each is not None and each.ndim == 3 for each in own.values()):
            raise InputError("it holds a mixture's experts, and was not seen to call torch._grouped_mm on them")
        if _LIKE_LINEAR.search(kind.__name__) and not module._modules and (own or module._buffers):
            raise InputError(f"it is a {kind.__name__}, and no nn.Linear")
        return None
    weight, bias = own.get("weight"), own.get("bias", False)
    require_plain(module, weight if bias is None or type(bias) is nn.Parameter else None, 2)
    if quantised:
        fp8.require_blocks(module, weight, own.get(fp8.SCALES))
    elif weight.dtype not in _FLOATS:
        raise InputError(f"its weight holds {weight.dtype}")
    (m, k), dtype = weight.shape[::-1] if is_conv1d(kind) else weight.shape, beside_fp8 if quantised else weight.dtype
    if bias is not None and (bias.dtype, bias.device, bias.shape) != (dtype, weight.device, (m,)):
        raise InputError(f"its bias differs from its {'input' if quantised else 'weight'} in type, device or size")
    projection = Projection(data_type(dtype), (m,), k, bias is not None, transposed=is_conv1d(kind))
    return replace(projection, weights=fp8.FORMAT * quantised)


def require_plain(module: nn.Module, weight: Any, axes: int) -> None:
    if "forward" in vars(module):
        raise InputError("another library has replaced its forward, as offloading does")
    if type(weight) is not nn.Parameter:
        raise InputError("its weight is no plain parameter: it is quantised, sharded, or computed for each call")
    if weight.is_meta:
        raise InputError("its weight is offloaded, or was never loaded")
    if weight.layout is not torch.strided or not weight.is_contiguous() or weight.ndim != axes or not weight.numel():
        raise InputError(f"its weight is not a contiguous {'matrix' if axes == 2 else 'stack of matrices'}")
