"""Compilers that `scripts/install` put beside the package, where they cannot replace PyTorch's own."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "gemmsmith-compilers"


@contextmanager
def private_compilers_first() -> Iterator[None]:
    """Only processes that compile enter this, so the user's program keeps its own Triton."""
    sys.path.insert(0, str(FOLDER))
    try:
        yield
    finally:
        sys.path.remove(str(FOLDER))
