"""Triton's environment variables, which change the code that it makes. A kernel must depend on its source alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

TRITONS = re.compile(r"(TRITON|AMDGCN|NVPTX|PTXAS|MLIR|LLVM|ALLOW_LHS|DISABLE_(LLVM|PTXAS|MMA))_\w+|USE_IR_LOC")


@contextmanager
def only(**variables: str) -> Iterator[None]:
    """Within it, Triton sees these variables and none of the user's. It reads some while it is being imported."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if TRITONS.fullmatch(name)}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(hidden)
