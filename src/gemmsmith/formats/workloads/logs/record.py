"""What every log's reader yields."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from gemmsmith.core.errors import InputError

# Turns a call's text into fields. Beside those of `call_fields`, it may give:
#   source   the library that ran the call
#   echo     the line only repeats a call, if the log has a fuller line of the same size
#   remark   what the user should know of the reading
Splitter = Callable[[str], dict[str, str]]

# A call's count, its splitter and its text. Equal calls should have equal texts, which are split only once.
Call = tuple[int, Splitter, str]

MAX_TEXT = 8192  # characters; real ones have under 1,000
CUT_SHORT = "the line is cut short"

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{2,}")


def without_addresses(text: str) -> str:
    """A null pointer stays 0x0, and any other becomes 0x1."""
    return _ADDRESS.sub("0x1", text)


def by_position(names: Sequence[str], values: Sequence[str]) -> dict[str, str]:
    if len(values) < len(names) or not values[len(names) - 1]:
        raise InputError(CUT_SHORT)
    return {name: value.strip() for name, value in zip(names, values, strict=False)}


def cut_short(text: str) -> dict[str, str]:
    raise InputError(CUT_SHORT)
