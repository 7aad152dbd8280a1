"""The classes that patched modules take. Each keeps its role in the attribute `gemmsmith`, and nothing else changes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.compiler import is_compiling

from gemmsmith.formats.workloads.projections import Projection
from gemmsmith.torch import fp8
from gemmsmith.torch.joining import join, standing_alone, tensors_of
from gemmsmith.torch.runner import Runner
from gemmsmith.torch.tensors import data_type
from gemmsmith.torch.verdicts import OURS, SpanVerdict


class Alone:
    """The role of a layer that is fused with nothing."""

    def __init__(self, runner: Runner):
        self.runner = runner

    def __call__(self, layer: nn.Module, x: Tensor) -> Tensor | None:
        return self.runner(x, tensors_of((layer,)))


class Declined:
    """The role of a layer that PyTorch always won. Its calls are counted, and nothing more."""

    def __init__(self, runner: Runner):
        self.runner = runner

    def __call__(self, layer: nn.Module, x: Tensor) -> None:
        if not is_compiling():
            self.runner.decline(x)


class _Idle:
    """The role of a released module whose class another library has built on since, so that it cannot be put back."""

    def __call__(self, layer: nn.Module, x: Tensor) -> None:
        return None

    def run(self, block: nn.Module, forward: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        return forward(block, *args, **kwargs)

    def joined(self, block: nn.Module) -> list[Any]:
        return []


class _Routes(dict):
    """Models that version 0.1 pickled hold an empty one."""


def _save_alone(self: Any, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    self.plain_class._save_to_state_dict(self, destination, prefix, keep_vars)
    for key in (prefix + name for name in self._parameters):
        if key in destination:
            destination[key] = standing_alone(destination[key])


class TunedLinear(nn.Linear):
    """Runs the library where a verdict says so, and PyTorch's own kernel for everything else."""

    plain_class: ClassVar[type[nn.Module]] = nn.Linear
    gemmsmith: Any

    def forward(self, input: Tensor) -> Tensor:
        result = self.gemmsmith(self, input)
        if result is not None:
            return result
        own = self._parameters  # an attribute takes a microsecond, which pays for asking the role
        if "weight" in own and "bias" in own:
            return nn.functional.linear(input, own["weight"], own["bias"])
        return nn.functional.linear(input, self.weight, self.bias)

    _save_to_state_dict = _save_alone

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "routes" in state:  # as version 0.1 pickled it
            library, counts, (dtype, _), _ = map(state.pop, ("library", "tokens", "tuned_for", "routes"))
            biased = state["_parameters"]["bias"] is not None
            projection = Projection(data_type(dtype), (state["out_features"],), state["in_features"], biased)
            verdicts = [SpanVerdict(count, count, count, {}, (OURS,)) for count in sorted(counts)]
            state["gemmsmith"] = Alone(Runner(library, projection, verdicts))
        super().__setstate__(state)


def is_conv1d(kind: type) -> bool:
    """Transformers' linear layer with a transposed weight. It is known by name, so that nothing is imported."""
    return kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")


def is_patched(module: nn.Module) -> bool:
    return "gemmsmith" in vars(module)


def adopt(module: Any, role: Any) -> None:
    module.__class__, module.gemmsmith = _patched_class(module.__class__), role


def release(module: Any) -> None:
    if is_patched(module):
        module.gemmsmith = _Idle()
        if type(module) is _patched_class(module.plain_class):
            module.__class__ = module.plain_class
            del module.gemmsmith


@cache
def _patched_class(plain: Any) -> type[nn.Module]:
    """A block keeps its class's name, by which Transformers and Accelerate know it."""
    if plain is nn.Linear:
        return TunedLinear
    members = {"plain_class": plain, "__module__": __name__, "__reduce_ex__": _reduced}
    if is_conv1d(plain) or fp8.is_fp8(plain, fp8.LINEAR):
        members |= {"forward": _layer_forward, "_save_to_state_dict": _save_alone}
        return type(f"Tuned{plain.__name__}", (plain,), members)
    return type(plain.__name__, (plain,), members | _block_members(plain))


def _layer_forward(self: Any, x: Tensor) -> Tensor:
    result = self.gemmsmith(self, x)
    return self.plain_class.forward(self, x) if result is None else result


def _block_members(plain: Any) -> dict[str, Callable]:
    """Moving or copying a block parts its layers' weights, which are then joined again."""
    own = plain.forward

    @wraps(own)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.gemmsmith.run(self, own, args, kwargs)

    def _apply(self: Any, *args: Any, **kwargs: Any) -> Any:
        plain._apply(self, *args, **kwargs)
        join(self.gemmsmith.joined(self))
        return self

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        plain.__setstate__(self, state)
        join(self.gemmsmith.joined(self))

    return {"forward": forward, "_apply": _apply, "__setstate__": __setstate__}


def _reduced(self: Any, protocol: int) -> tuple:
    return _blank, (self.plain_class,), self.__getstate__()


def _blank(plain: Any) -> nn.Module:
    """Pickles name this function, since the class that it makes has no path."""
    return object.__new__(_patched_class(plain))
