"""Where pickled models look for the classes of their patched layers."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("TunedLinear", "_Routes"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("gemmsmith.torch.layers"), name)
