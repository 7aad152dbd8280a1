"""gemmsmith finds the fastest GEMM kernel for each shape."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gemmsmith.runtime.library import load
    from gemmsmith.torch.optimize import optimize
    from gemmsmith.torch.patch import patch
    from gemmsmith.torch.record import record

__version__ = "0.1.0"
__all__ = ["load", "optimize", "patch", "record"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts quickly and `load` needs no torch."""
    homes = {"load": "runtime.library", "optimize": "torch.optimize", "patch": "torch.patch", "record": "torch.record"}
    if name not in homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{homes[name]}"), name)
