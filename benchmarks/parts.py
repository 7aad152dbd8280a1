"""What the benchmarks that run in parts share."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

say = partial(print, flush=True)


@contextmanager
def surviving(name: str, failed: list[str]) -> Iterator[None]:
    """A part that fails is said and listed, and does not cost the others their results."""
    try:
        yield
    except Exception:
        failed.append(name)
        say(f"FAILED: {name}\n{traceback.format_exc(limit=-6)}")
