"""A built library on its device."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from gemmsmith.core.errors import InputError, NoDeviceError, UnsupportedError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.devices import open_device
from gemmsmith.devices.base import Device, Launch, Native
from gemmsmith.devices.host import HostDevice
from gemmsmith.families import launcher
from gemmsmith.formats.own.library import Master, read_library
from gemmsmith.runtime import described
from gemmsmith.runtime.arrays import HostArrays, StagedArrays
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.host_path import accelerate
from gemmsmith.runtime.layer import Linear
from gemmsmith.runtime.matching import held
from gemmsmith.runtime.matmul import Matmul
from gemmsmith.runtime.packing import Packed, pack

log = logging.getLogger(__name__)

TENSOR_PLUGIN = "gemmsmith.torch.calls"


class Library(Catalogue):
    """What `load` returns. It may be shared by threads."""

    def __init__(self, master: Master, device: Device, ordinal: int = 0):
        super().__init__(master, device.info)
        self.device, self.folder, self.ordinal = device, master.folder, ordinal
        self.identity = json.dumps([str(master.folder), self.arch, ordinal, master.checksum])
        if isinstance(device, Native):  # tuning into the folder again removes the files
            for code in {code for kernel in self.kernels for code in kernel.objects}:
                device.hold(code)
        arrays = HostArrays() if self.arch == "host" else StagedArrays(device)
        general, self._numpy_linear = Matmul(self, device, arrays), Linear(self, device, arrays)
        self._numpy: Callable[..., Any] = accelerate(general) if isinstance(device, HostDevice) else general
        self.shortcuts: dict[Hashable, Any] = {}  # kept by the plug-in for tensors
        _alive().add(self)

    def __repr__(self) -> str:
        return (
            f"<gemmsmith library in {self.folder} for {self.arch}, {len(self.kernels)} kernels: {held(self.problems)}>"
        )

    def __reduce__(self) -> tuple:
        return load, (self.folder, self.arch, self.ordinal)

    def __deepcopy__(self, memo: dict) -> Library:
        return self

    def launches(self, kernel: Kernel, call: Call) -> tuple[Launch, ...]:
        """For a call with its workspace and counters filled in."""
        return launcher(kernel.solution.family).launches(kernel, call, self.device)

    @cached_property
    def on_tensors(self) -> Matmul:
        """`matmul` for torch tensors, with no regard for autograd or tracing."""
        _require_plugin("a")
        return Matmul(self, self.device, sys.modules[TENSOR_PLUGIN].tensors_on(self.device, self.ordinal))

    @cached_property
    def linear_on_tensors(self) -> Linear:
        """The same for `linear`."""
        return Linear(self, self.device, self.on_tensors.arrays)

    def run(self, op: str | ProblemType, **given: Any) -> dict[str, np.ndarray]:
        """Any operation, on numpy arrays that are named as its operands are. Returns those that it writes."""
        return described.run(self, self.device, op, given)

    def matmul(
        self,
        a: Any,
        b: Any,
        out: Any = None,
        c: Any = None,
        alpha: complex = 1,
        beta: complex = 0,
        bias: Any = None,
        activation: str | None = None,
        **options: Any,
    ) -> Any:
        """activation(alpha * a @ b + beta * c + bias), for numpy arrays or torch tensors; batches broadcast.

        With a beta and no c, `out` is added to. The options are scale_a, scale_b, scale_c, scale_d, alpha_vector,
        aux, amax, out_dtype and activation_arguments.
        """
        if isinstance(a, np.ndarray):
            return self._numpy(a, b, out, c, alpha, beta, bias, activation, **options)
        _require_plugin("a")
        return sys.modules[TENSOR_PLUGIN].matmul(self, a, b, out, c, alpha, beta, bias, activation, options)

    def pack(self, w: Any, scales: Any = None, zeros: Any = None, weights: str | None = None) -> Packed:
        """Makes a weight, [out, in], ready for `linear`. Pack it again after changing it."""
        _refuse_quantised(weights=weights, scales=scales, zeros=zeros)
        if isinstance(w, Packed):
            return w if w.library is self else self.pack(w.weight)
        if isinstance(w, np.ndarray):
            return pack(self._numpy_linear, w)
        _require_plugin("w")
        return pack(self.linear_on_tensors, w)

    def linear(
        self,
        x: Any,
        packed: Any,
        bias: Any = None,
        activation: str | None = None,
        residual: Any = None,
        x_scales: Any = None,
        out: Any = None,
        activation_arguments: Sequence[float] | None = None,
    ) -> Any:
        """activation(x @ w.T + bias) + residual, for a packed or plain w, and an x with any leading dimensions.

        With swiglu or geglu, w holds the gate's rows and then the up projection's, and the result is half as wide.
        """
        if x_scales is not None:
            _refuse_quantised(x_scales=x_scales)
        if isinstance(x, np.ndarray):
            return self._numpy_linear(x, packed, bias, activation, residual, out, activation_arguments)
        _require_plugin("x")
        return sys.modules[TENSOR_PLUGIN].linear(self, x, packed, bias, activation, residual, out, activation_arguments)


def _require_plugin(name: str) -> None:
    """A plug-in takes whatever is no numpy array. It is loaded by name, and never before the user's PyTorch."""
    _import_plugin(name)


_require_plugin._dynamo_marked_constant = True  # type: ignore[attr-defined]  # torch.compile runs it untraced


@cache
def _import_plugin(name: str) -> None:
    if "torch" not in sys.modules:
        raise InputError(f"{name} is neither a numpy array nor a torch tensor", "Pass one of them.")
    import_module(TENSOR_PLUGIN)


def _refuse_quantised(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            what = f"weights={value!r}" if isinstance(value, str) else name
            raise UnsupportedError(f"no kernel family takes {what}", "Pass a plain weight and input, of one type.")


@cache
def _alive() -> WeakSet[Library]:
    return WeakSet()


def find(identity: str) -> Library:
    """The library with this identity: the one that this process has, whatever has become of its folder since."""
    found = next((library for library in list(_alive()) if library.identity == identity), None)
    if found is None:
        folder, arch, ordinal, _ = json.loads(identity)
        found = load(folder, arch, ordinal)
        if found.identity != identity:
            raise InputError("the library has changed since this graph was made", "Compile it again.", folder)
    return found


def load(folder: str | PathLike, arch: str | None = None, device: int = 0) -> Library:
    """The library in an output folder, on the GPU with the ordinal `device` or on the host.

    Where it holds several architectures and `arch` names none, a GPU that is present comes before the host.
    """
    master = read_library(Path(folder))
    built = sorted({table.arch for table in master.tables}, key=lambda name: (name == "host", name))
    if arch is not None and arch not in built:
        raise InputError(
            f"the library is for {', '.join(built)}, not {arch}", f"Tune with --arch {arch}.", Path(folder)
        )
    reasons = []
    for name in [arch] if arch else built:
        try:
            library = Library(master, open_device(name, device), device)
        except NoDeviceError as error:
            reasons.append(f"{name}: {error}")
        else:
            for mismatch in library.mismatches():
                log.warning("%s: %s", master.folder, mismatch)
            return library
    raise NoDeviceError("\n".join([f"{master.folder}: this machine has no device that the library is for", *reasons]))
