"""Element types."""

from __future__ import annotations

from enum import Enum

import ml_dtypes
import numpy as np

from gemmsmith.core.errors import InputError


class DataType(Enum):
    """An element type: its name here, its letter in Tensile's files, its storage and its significand's width."""

    F32 = ("f32", "S", np.float32, 24)
    F64 = ("f64", "D", np.float64, 53)
    C32 = ("c32", "C", np.complex64, 24)
    C64 = ("c64", "Z", np.complex128, 53)
    F16 = ("f16", "H", np.float16, 11)
    BF16 = ("bf16", "B", ml_dtypes.bfloat16, 8)
    XF32 = ("xf32", "X", np.float32, 11)
    I8 = ("i8", "I8", np.int8, 0)
    I32 = ("i32", "I", np.int32, 0)
    I8X4 = ("i8x4", "4xi8", np.int32, 0)
    I64 = ("i64", "I64", np.int64, 0)
    F8 = ("f8", "F8", ml_dtypes.float8_e4m3fn, 4)
    BF8 = ("bf8", "B8", ml_dtypes.float8_e5m2, 3)
    F8_FNUZ = ("f8_fnuz", "F8N", ml_dtypes.float8_e4m3fnuz, 4)
    BF8_FNUZ = ("bf8_fnuz", "B8N", ml_dtypes.float8_e5m2fnuz, 3)

    def __new__(cls, label: str, *_: object) -> DataType:
        member = object.__new__(cls)
        member._value_ = label  # which is how a stored record spells it
        return member

    def __init__(self, label: str, letter: str, storage: type, precision: int):
        self.label = label
        self.letter = letter
        self.numpy: np.dtype = np.dtype(storage)
        self.bytes: int = self.numpy.itemsize
        self.precision = precision

    def __str__(self) -> str:
        return self.label

    __repr__ = __str__

    @classmethod
    def named(cls, text: str) -> DataType:
        """The type with this name, ours or numpy's, in any letter case."""
        wanted = text.strip().lower()
        for member in cls:
            if wanted in (member.label, member.numpy.name):
                return member
        raise InputError(f"unknown data type {text!r}", f"Use one of {', '.join(map(str, cls))}.")

    @property
    def is_integer(self) -> bool:
        return self.precision == 0

    @property
    def is_complex(self) -> bool:
        return self.numpy.kind == "c"

    @property
    def is_fp8(self) -> bool:
        return self.bytes == 1 and not self.is_integer

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding to this type; 0 for integers."""
        return 0.0 if self.is_integer else 2.0**-self.precision

    @property
    def accumulator(self) -> DataType:
        """The type that products of this type are summed in by default."""
        if self.is_integer:
            return DataType.I32
        return self if self.is_complex or self is DataType.F64 else DataType.F32

    def encoded(self, fnuz: bool) -> DataType:
        """This type in an architecture's 8-bit float encoding, fnuz or OCP. Other types are unchanged."""
        for pair in ((DataType.F8, DataType.F8_FNUZ), (DataType.BF8, DataType.BF8_FNUZ)):
            if self in pair:
                return pair[fnuz]
        return self
