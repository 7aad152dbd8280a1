"""Checked reading of the numbers and switches in Tensile's mappings."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any

from gemmsmith.core.errors import InputError

Keys = Mapping[str, Any]


def is_whole(value: Any) -> bool:
    return isinstance(value, int) and abs(value) < 1 << 63


def whole(keys: Keys, name: str, default: int | None = None) -> int:
    value = keys.get(name, default)
    if not is_whole(value):
        raise wrong_value(name, value, "a whole number")
    return int(value)


def switch(keys: Keys, name: str) -> bool:
    """A boolean, which may be written as a number. It is off when absent."""
    value = keys.get(name) or False
    if not isinstance(value, int):
        raise wrong_value(name, value, "true or false")
    return bool(value)


def positives(keys: Keys, name: str, *lengths: int) -> list[int]:
    value = keys.get(name)
    if (
        not isinstance(value, list | tuple)
        or len(value) not in lengths
        or not all(is_whole(x) and x > 0 for x in value)
    ):
        raise wrong_value(name, value, f"a list of {' or '.join(map(str, lengths))} positive whole numbers")
    return list(value)


def wrong_value(name: str, value: Any, wanted: str) -> InputError:
    return InputError(f"{name} is {'missing' if value is None else reprlib.repr(value)}", f"Give {wanted}.")
