"""`pack`: a weight in the layout that a library's kernels read fastest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import Size
from gemmsmith.families import launcher
from gemmsmith.families.base import Packer
from gemmsmith.runtime.caller import Caller
from gemmsmith.runtime.strides import NeedsCopy, Strided

IMAGE_ALIGNMENT = 256


@dataclass(frozen=True, eq=False, slots=True)
class Packed:
    """A weight that is ready for `linear`. `image` is a copy in the layout of `library`, if that has one."""

    weight: Any
    image: Any = None
    library: Any = None

    @property
    def nbytes(self) -> int:
        """The memory that it takes beside the plain weight's."""
        return 0 if self.image is None else len(self.image)

    def __repr__(self) -> str:
        return f"<Packed {self.weight.dtype} {list(self.weight.shape)}, with {self.nbytes} bytes of its own>"

    def __reduce__(self) -> tuple:
        """An image is made afresh, since the library's folder may have been tuned again."""
        return (Packed if self.image is None else self.library.pack), (self.weight,)


def pack(caller: Caller, w: Any) -> Packed:
    """Makes a plain copy only if every call would have to."""
    arrays = caller.arrays
    try:
        operand = arrays.describe("w", w)
    except NeedsCopy:
        return pack(caller, _contiguous(caller, w))
    if len(operand.shape) == 3:  # experts are read as they lie
        return Packed(w if operand.contiguous else _contiguous(caller, w))
    if len(operand.shape) != 2:
        raise InputError(f"w has the shape {operand.shape}", "Pass a matrix, [out, in], or [experts, out, in].")
    kernel, nbytes = _packing(caller, operand)
    if not operand.pitch:
        problems = [one for one in caller.catalogue.problems if one.a is operand.dtype and not one.trans_b]
        read_by_columns = kernel or (problems and not any(one.trans_a for one in problems))
        if not (read_by_columns and operand.turned().pitch):
            return pack(caller, _contiguous(caller, w))
    if kernel is None:
        return Packed(w)
    room = arrays.maker(Strided((nbytes + IMAGE_ALIGNMENT,), (1,), DataType.I8))()
    image = room[-arrays.address(room) % IMAGE_ALIGNMENT :][:nbytes]
    (m, k), lda = operand.shape, operand.pitch or operand.turned().pitch
    call = Call(Size(m, 1, 1, k, m, m, lda, k), arrays.address(w), 0, 0, 0, packed=arrays.address(image))
    caller.device.synchronize()
    cast(Packer, launcher(kernel.solution.family)).pack(kernel, call, caller.device, not operand.pitch)
    caller.device.synchronize()
    return Packed(w, image, caller.catalogue)


def _packing(caller: Caller, w: Strided) -> tuple[Kernel | None, int]:
    """A kernel that packs the weight, and the image's bytes, if every `linear` kernel of its type would read that."""
    kernels = [one for one in caller.catalogue.kernels if one.problem.op == "linear" and one.problem.a is w.dtype]
    kernels = [one for one in kernels if not one.problem.weights]
    families = {kernel.solution.family for kernel in kernels}
    if len(families) != 1 or not caller.arrays.on_device or not w.span:
        return None, 0
    if not hasattr(family := launcher(*families), "packed_bytes"):
        return None, 0
    nbytes, *others = {cast(Packer, family).packed_bytes(kernel, *w.shape) for kernel in kernels}
    return (kernels[0], nbytes) if nbytes and not others else (None, 0)


def _contiguous(caller: Caller, w: Any) -> Any:
    copy = caller.arrays.maker(Strided.packed(tuple(w.shape), caller.arrays.data_type(w.dtype)))()
    copy[...] = w
    return copy
