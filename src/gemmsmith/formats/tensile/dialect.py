"""The three dialects of Tensile's files: their versions, and how each numbers its data types."""

from __future__ import annotations

from enum import StrEnum
from types import MappingProxyType
from typing import Any

from gemmsmith.core.errors import InputError

_SHARED = ("S", "D", "C", "Z", "H", "4xi8", "I", "B", "I8")
_EIGHT_BIT = ("F8", "B8", "F8B8", "B8F8")
_LETTERS = MappingProxyType(
    {
        "classic": (*_SHARED, "X", *_EIGHT_BIT),
        "lite": (*_SHARED, "I64", "X", *_EIGHT_BIT),
        "lite5": (*_SHARED, "I64", "X", *(letter + "N" for letter in _EIGHT_BIT), *_EIGHT_BIT),
    }
)
_LONG_NAMES = {
    "S": "single float float32 f32 fp32",
    "D": "double float64 f64 fp64",
    "C": "complexsingle complexfloat",
    "Z": "complexdouble",
    "H": "half float16 f16 fp16",
    "4xi8": "int8x4",
    "I": "int32 i32",
    "B": "bfloat16 bf16",
    "I8": "int8",
    "I64": "int64",
    "X": "xfloat32 xf32",
    "F8": "float8 fp8",
    "B8": "bfloat8 bf8",
    "F8B8": "float8bfloat8",
    "B8F8": "bfloat8float8",
    "F8N": "float8_fnuz f8_fnuz",
    "B8N": "bfloat8_fnuz bf8_fnuz",
    "F8B8N": "float8bfloat8_fnuz",
    "B8F8N": "bfloat8float8_fnuz",
}
_SPELLINGS = MappingProxyType(
    {name: letter for letter, names in _LONG_NAMES.items() for name in (letter.lower(), *names.split())}
)


class Dialect(StrEnum):
    CLASSIC = "classic"  # Tensile 4.44, under rocBLAS
    LITE = "lite"  # TensileLite 4.33, under hipBLASLt
    LITE5 = "lite5"  # TensileLite 5

    @property
    def version(self) -> str:
        return {"classic": "4.44.0", "lite": "4.33.0", "lite5": "5.0.0"}[self]

    def accepts(self, version: Any) -> bool:
        """Tensile's version check: the same major version, and nothing newer than the reader."""
        wanted, own = version_numbers(version), version_numbers(self.version)
        return wanted[0] == own[0] and wanted <= own

    def letter(self, value: Any) -> str:
        """The letter of a type given by number, letter or long name. A number with no letter is kept, as digits."""
        text = str(value).strip().lower()
        if text.isdecimal() and len(text) < 4:
            return _LETTERS[self][int(text)] if int(text) < len(_LETTERS[self]) else text
        if text not in _SPELLINGS:
            raise InputError(f"unknown data type {str(value)[:40]!r}", f"Use one of {', '.join(_LETTERS[self])}.")
        return _SPELLINGS[text]

    def number(self, value: Any) -> int:
        """The number that this dialect's logic files write for a type."""
        letter = self.letter(value)
        if letter.isdecimal():
            return int(letter)
        if self is not Dialect.LITE5:  # before Lite 5, the architecture decides an 8-bit float's encoding
            letter = letter.removesuffix("N")
        if letter not in _LETTERS[self]:
            raise InputError(f"the {self} dialect has no data type {letter}", "Choose another with --dialect.")
        return _LETTERS[self].index(letter)


def version_numbers(version: Any) -> tuple[int, int, int]:
    """Major, minor and patch; parts left out are 0."""
    parts = str(version).strip().split(".")
    if len(parts) > 3 or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise InputError(f"MinimumRequiredVersion is {str(version)[:40]!r}", "Write a version such as 4.33.0.")
    major, minor, patch = (*map(int, parts), 0, 0)[:3]
    return major, minor, patch
