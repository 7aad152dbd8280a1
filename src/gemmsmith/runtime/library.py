"""A built library on its device."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import InputError, NoDeviceError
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
from gemmsmith.runtime.experts import Grouped, Moe
from gemmsmith.runtime.host_path import accelerate
from gemmsmith.runtime.layer import Linear
from gemmsmith.runtime.matching import held
from gemmsmith.runtime.matmul import Matmul
from gemmsmith.runtime.packing import Packed, pack
from gemmsmith.runtime.quantised import Quantised, fnuz_codes, pack_quantised
from gemmsmith.runtime.quantised_layer import QuantisedLinear

log = logging.getLogger(__name__)

TENSOR_PLUGIN = "gemmsmith.torch.calls"


class Layers(NamedTuple):
    """The functions of a model's layers, for one kind of array."""

    linear: Linear
    quantised: QuantisedLinear
    grouped: Grouped
    moe: Moe

    @classmethod
    def of(cls, *owners: Any) -> Layers:
        return cls(Linear(*owners), QuantisedLinear(*owners), Grouped(*owners), Moe(*owners))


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
        general, self._on_arrays = Matmul(self, device, arrays), Layers.of(self, device, arrays)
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
    def layers_on_tensors(self) -> Layers:
        """The same for the other functions."""
        return Layers.of(self, self.device, self.on_tensors.arrays)

    @cached_property
    def linear_on_tensors(self) -> Linear:
        return self.layers_on_tensors.linear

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

    def pack(self, w: Any, scales: Any = None, zeros: Any = None, weights: str | None = None) -> Any:
        """Makes a weight, [out, in] or [experts, out, in], ready for the kernels. Pack it again after changing it.

        `weights` names the format of one that is quantised: fp8_block, int8, int4 or mxfp4.
        """
        plain = weights is None and scales is None and zeros is None
        fnuz = architecture(self.arch).fnuz
        if plain and isinstance(w, Quantised):
            return replace(w, codes=fnuz_codes(w.codes)) if fnuz and w.weights == "fp8_block" else w
        if plain and isinstance(w, Packed):
            return w if w.library is self else self.pack(w.weight)
        if not isinstance(w, np.ndarray):
            _require_plugin("w")
        caller = self._on_arrays.linear if isinstance(w, np.ndarray) else self.linear_on_tensors
        if plain:
            return pack(caller, w)
        return pack_quantised(caller.arrays, w, scales, zeros, weights, fnuz)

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
        if type(packed) is Quantised:
            arguments = x, packed, bias, activation, residual, x_scales, out, activation_arguments
            if isinstance(x, np.ndarray):
                return self._on_arrays.quantised.apply(*arguments)
            _require_plugin("x")
            return sys.modules[TENSOR_PLUGIN].quantised_linear(self, *arguments)
        if x_scales is not None:
            raise InputError("x_scales came with a plain weight", "Pass what lib.pack(..., weights='fp8_block') gave.")
        if isinstance(x, np.ndarray):
            return self._on_arrays.linear(x, packed, bias, activation, residual, out, activation_arguments)
        _require_plugin("x")
        return sys.modules[TENSOR_PLUGIN].linear(self, x, packed, bias, activation, residual, out, activation_arguments)

    def grouped_matmul(self, x: Any, w: Any, offsets: Any, out: Any = None) -> Any:
        """x[offsets[g - 1]:offsets[g]] @ w[g] for each group g, as torch._grouped_mm computes it.

        w is [groups, in, out], or was packed from [groups, out, in]. Rows after the last offset are not written.
        """
        if isinstance(x, np.ndarray):
            return self._on_arrays.grouped(x, w, offsets, out)
        _require_plugin("x")
        return sys.modules[TENSOR_PLUGIN].grouped_matmul(self, x, w, offsets, out)

    def moe(
        self,
        x: Any,
        gate_up: Any,
        down: Any,
        expert_ids: Any,
        expert_weights: Any,
        activation: str = "swiglu",
        out: Any = None,
    ) -> Any:
        """A mixture of experts' layer after its router: each token's weighted sum of its experts' results.

        gate_up is [experts, 2 * intermediate, hidden] and down [experts, hidden, intermediate], plain or packed. The
        ids and weights are [tokens, top_k]. An id outside the range adds nothing.
        """
        arguments = x, gate_up, down, expert_ids, expert_weights, activation, out
        if isinstance(x, np.ndarray):
            return self._on_arrays.moe(*arguments)
        _require_plugin("x")
        return sys.modules[TENSOR_PLUGIN].moe(self, *arguments)


def _require_plugin(name: str) -> None:
    """A plug-in takes whatever is no numpy array. It is loaded by name, and never before the user's PyTorch."""
    _import_plugin(name)


_require_plugin._dynamo_marked_constant = True  # type: ignore[attr-defined]  # torch.compile runs it untraced


@cache
def _import_plugin(name: str) -> None:
    if "torch" not in sys.modules:
        raise InputError(f"{name} is neither a numpy array nor a torch tensor", "Pass one of them.")
    import_module(TENSOR_PLUGIN)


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
