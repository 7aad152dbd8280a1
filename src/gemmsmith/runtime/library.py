"""A built library on its device."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gemmsmith.core.errors import InputError, NoDeviceError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.devices import open_device
from gemmsmith.devices.base import Device, Launch
from gemmsmith.devices.host import HostDevice
from gemmsmith.families import launcher
from gemmsmith.formats.own.library import Master, read_library
from gemmsmith.runtime.arrays import HostArrays, StagedArrays
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.host_path import accelerate
from gemmsmith.runtime.matmul import Matmul

log = logging.getLogger(__name__)


class Library(Catalogue):
    """What `load` returns. It may be shared by threads."""

    def __init__(self, master: Master, device: Device, ordinal: int = 0):
        super().__init__(master, device.info)
        self.device, self.folder, self.ordinal = device, master.folder, ordinal
        self.identity = json.dumps([str(master.folder), self.arch, ordinal, master.checksum])
        self._numpy: Callable[..., Any] = Matmul(self, device, StagedArrays(device))
        if self.arch == "host":
            general = Matmul(self, device, HostArrays())
            self._numpy = accelerate(general) if isinstance(device, HostDevice) else general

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
        from gemmsmith.torch.tensors import tensors_on

        return Matmul(self, self.device, tensors_on(self.device, self.ordinal))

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
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(a, torch.Tensor):
            raise InputError(f"a is a {type(a).__name__}", "Pass a numpy array or a torch tensor.")
        if torch.compiler.is_compiling() or (torch.is_grad_enabled() and _needs_gradient(a, b, c, bias)):
            from gemmsmith.torch.op import traceable

            return traceable(self.identity, a, b, out, c, alpha, beta, bias, activation, **options)
        return self.on_tensors(a, b, out, c, alpha, beta, bias, activation, **options)


def _needs_gradient(*tensors: Any) -> bool:
    return any(getattr(tensor, "requires_grad", False) for tensor in tensors)


def load(folder: str | PathLike, arch: str | None = None, device: int = 0) -> Library:
    """The library in an output folder, on the GPU with the ordinal `device` or on the host.

    Where it holds several architectures and `arch` names none, a GPU that is present comes before the host.
    """
    master = read_library(Path(folder))
    held = sorted({table.arch for table in master.tables}, key=lambda name: (name == "host", name))
    if arch is not None and arch not in held:
        raise InputError(f"the library is for {', '.join(held)}, not {arch}", f"Tune with --arch {arch}.", Path(folder))
    reasons = []
    for name in [arch] if arch else held:
        try:
            library = Library(master, open_device(name, device), device)
        except NoDeviceError as error:
            reasons.append(f"{name}: {error}")
        else:
            for mismatch in library.mismatches():
                log.warning("%s: %s", master.folder, mismatch)
            return library
    raise NoDeviceError("\n".join([f"{master.folder}: this machine has no device that the library is for", *reasons]))
