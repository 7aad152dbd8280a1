"""One small run of a model shows which layers share an input, and whose results are only added to a residual."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from gemmsmith.formats.workloads.projections import Projection
from gemmsmith.torch.fusions import ADDITIONS, is_idle_dropout
from gemmsmith.torch.runner import OUTCOMES, SERVED, Step, by_pytorch
from gemmsmith.torch.sites import CLOSING, SIBLINGS, Site, can_fuse, can_join, fused, install, release_all

ALIGNED = 8  # elements; attention kernels refuse parts that start anywhere else

Run = Callable[[], Any]


def text_model(model: nn.Module) -> Any:
    """The outermost Transformers model that takes token ids, or None."""
    return next((each for each in model.modules() if getattr(each, "main_input_name", "") == "input_ids"), None)


def text_run(model: Any, sequences: int, length: int) -> Run:
    embedding = model.get_input_embeddings().weight
    ids = (torch.arange(sequences * length, device=embedding.device).view(sequences, -1) + 3) % len(embedding)
    more = {"decoder_input_ids": ids.clone()} if getattr(model.config, "is_encoder_decoder", False) else {}
    return example_run(model, {"input_ids": ids} | more)


def example_run(model: Any, example: Any) -> Run:
    """A cache of keys and values is turned off, so that a block gives the same result twice."""
    args = () if isinstance(example, Mapping) else example if isinstance(example, tuple) else (example,)
    kwargs = dict(example) if isinstance(example, Mapping) else {}
    if hasattr(model, "save_pretrained") and getattr(model.config.get_text_config(), "use_cache", False):
        kwargs["use_cache"] = False
    return partial(model, *args, **kwargs)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        for module, _ in modes:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode


class _Watcher(TorchFunctionMode):
    """Holds each tensor that it has seen, so that no identity is used twice."""

    def __init__(self, layers: Mapping[str, Site]):
        super().__init__()
        self._layers, self._stack = layers, [""]
        self._results: dict[int, tuple[str, Tensor]] = {}
        self.inputs: dict[str, list[tuple[tuple, dict]]] = defaultdict(list)  # of each call of each module
        self.uses: dict[str, list[str | None]] = defaultdict(list)  # of a layer's result: who added it, or None
        self.passed: dict[str, set[str]] = defaultdict(set)

    def enter(self, name: str, module: nn.Module, args: tuple, kwargs: dict) -> None:
        self._stack.append(name)
        self.inputs[name].append((args, dict(kwargs)))
        for layer in self._makers((args, kwargs)):
            self.passed[layer].add(name)

    def leave(self, name: str, module: nn.Module, args: tuple, result: Any) -> None:
        self._stack.pop()
        if name in self._layers:
            self._results[id(result)] = name, result
        for layer in self._makers(result):
            self.passed[layer].add(name)

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        for layer in self._makers((args, kwargs)):
            if is_idle_dropout(function, kwargs):
                self._results[id(result)] = layer, result
                continue
            added = function in ADDITIONS and len(args) == 2 and not kwargs
            alike = added and all(
                type(x) is Tensor and (x.shape, x.dtype) == (result.shape, result.dtype) for x in args
            )
            self.uses[layer].append(self._stack[-1] if alike else None)
        return result

    def _makers(self, values: Any) -> list[str]:
        return [self._results[id(each)][0] for each in tree_leaves(values) if id(each) in self._results]


def try_fusions(
    model: nn.Module, run: Run, singles: Mapping[str, Site], taken: set[str], owners: Counter[int]
) -> dict[str, Any]:
    """What `sites_from` reads: the fusions that matched their blocks' own results, and why the others did not.

    `taken` are the blocks that have a fusion already.
    """
    modules, watcher = dict(model.named_modules()), _Watcher(singles)
    with evaluating(model):
        with ExitStack() as hooks:
            for name, module in modules.items():
                hooks.enter_context(module.register_forward_pre_hook(partial(watcher.enter, name), with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(partial(watcher.leave, name)))
            with watcher:
                run()
        once = {name: site for name, site in singles.items() if len(watcher.inputs[name]) == 1}
        found: dict[str, Any] = {"fusions": {}, "refused": {}}
        for block, fusion in (_residuals(watcher, once) | _siblings(watcher, once, owners)).items():
            if block in taken or not can_fuse(modules[block]) or not watcher.inputs[block]:
                continue
            fault = mismatch(model, sites_from({block: fusion}, singles), *watcher.inputs[block][0])
            found["refused" if fault else "fusions"][block] = fault or fusion
    return found


def sites_from(fusions: Mapping[str, Mapping[str, Any]], singles: Mapping[str, Site]) -> list[Site]:
    sites = []
    for block, fusion in fusions.items():
        if names := fusion.get(SIBLINGS):
            sites.append(fused([singles[name] for name in names], role=SIBLINGS, block=block))
        for name, passed in fusion.get(CLOSING, {}).items():
            projection = replace(singles[name].projection, residual=True)
            sites.append(replace(singles[name], projection=projection, role=CLOSING, block=block, passed=(*passed,)))
    return sites


def _siblings(watcher: _Watcher, layers: Mapping[str, Site], owners: Counter[int]) -> dict[str, dict]:
    groups = defaultdict(list)
    for name, site in layers.items():
        args, _ = watcher.inputs[name][0]
        if name and args and site.projection.m % ALIGNED == 0:
            groups[name.rpartition(".")[0], id(args[0]), site.projection.bias].append(site)
    joinable = [(key[0], parts) for key, parts in groups.items() if len(parts) > 1 and can_join(parts, owners)]
    joinable.sort(key=lambda group: len(group[1]))  # a block keeps its largest
    return {block: {SIBLINGS: [part.names[0] for part in parts]} for block, parts in joinable}


def _residuals(watcher: _Watcher, layers: Mapping[str, Site]) -> dict[str, dict]:
    found: dict[str, dict] = {}
    inputs = Counter(id(args[0]) for name in layers for args, _ in watcher.inputs[name] if args)
    for name in layers:
        (args, _), uses = watcher.inputs[name][0], watcher.uses[name]
        if len(uses) == 1 and (block := uses[0]) is not None and args and inputs[id(args[0])] == 1:
            passed = sorted(watcher.passed[name])
            if all(other.startswith(f"{block}." if block else "") and other != block for other in passed):
                found.setdefault(block, {CLOSING: {}})[CLOSING][name] = passed
    return found


class _Rehearsal:
    """Stands in for a runner before there is a kernel: PyTorch's values, in the layout that a kernel would give."""

    gains = True

    def __init__(self, projection: Projection):
        self._projection, self.widths, self.layers = projection, projection.widths, len(projection.widths)
        self.calls = dict.fromkeys(OUTCOMES, 0)

    def __call__(self, x: Tensor, tensors: list[Tensor]) -> Tensor:
        self.calls[SERVED] += 1
        return by_pytorch(x, tensors, self.layers, self._projection.transposed, self._projection.activation)

    def step(self, x: Tensor, tensors: list[Tensor]) -> Step:
        return Step(SERVED, self, self)

    def take(self, step: Step, x: Tensor, tensors: list[Tensor]) -> Tensor:
        return self(x, tensors)

    def add(self, step: Step, x: Tensor, tensors: list[Tensor], residual: Any) -> Tensor:
        return self(x, tensors) + residual


def mismatch(model: nn.Module, sites: Sequence[Site], args: tuple, kwargs: dict[str, Any]) -> str:
    """Runs the sites' block as it is and fused. Gives what differed, or nothing."""
    block, changed = model.get_submodule(sites[0].block), []

    def results() -> list[Any]:
        own_args, own_kwargs = tree_map_only(Tensor, torch.clone, (args, kwargs))
        return tree_leaves(block.forward(*own_args, **own_kwargs))

    try:
        expected = results()
        changed = install(model, [(site, _Rehearsal(site.projection)) for site in sites])
        pairs = list(zip(results(), expected, strict=True))
    except Exception as error:  # whatever it is, the block does not bear this fusion
        return f"fused, it raised {type(error).__name__}: {str(error).splitlines()[0][:80] if str(error) else ''}"
    finally:
        release_all(changed)
    same = all(_close(found, own) for found, own in pairs if isinstance(own, Tensor))
    return "" if same else "fused, it gave another result"


def _close(found: Any, expected: Tensor) -> bool:
    if not isinstance(found, Tensor) or (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    if torch.equal(found, expected) or not expected.is_floating_point():
        return torch.equal(found, expected)
    allowed = max(2 * torch.finfo(expected.dtype).eps, 1e-5)
    return bool((found.double() - expected.double()).norm() <= allowed * expected.double().norm())
