"""Predicates, workspace and launches of the Triton family."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from gemmsmith.core.arch import architecture
from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families.triton.variant import (
    ALIGNMENT,
    REPACK_BYTES,
    UNALIGNED_D,
    Box,
    Variant,
    pack,
    real,
    repack_signature,
)

ABIS = (1,)
LARGEST_COUNT = 2**31 - 2**16  # sizes and tile numbers are 32-bit, and are rounded up to tiles and grids
COUNTERS = COUNTER_BYTES // 4
REPACKED_LINE = 128  # bytes; lines that start on a cache line load faster than those that are merely aligned


class Matrix(NamedTuple):
    """A batch of matrices as a kernel sees it, counted in real numbers."""

    pointer: int
    stride: int
    ld: int
    length: int
    lines: int
    entries: int  # distinct matrices
    itemsize: int

    @property
    def nbytes(self) -> int:
        return self.entries * self.lines * self.ld * self.itemsize


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    variant = Variant(problem, solution)
    if max(*call.size[:4], _tiles(solution, call)) * variant.parts > LARGEST_COUNT:
        return "a size or the number of tiles needs more than 31 bits"
    if variant.tma and not call.size.k:
        return "TMA needs K of at least 1"
    if problem.gated and (call.size.m % 2 or call.size.batch > 1):
        return "a gated layer needs an even M and no batch"
    matrices = _matrices(variant, call)
    for name, matrix in (matrices | _repacked(variant, matrices, 0)).items():
        if _misaligned(variant, name, matrix):
            return f"the address, leading dimension, stride and rows of {name.upper()} must be multiples of 16 bytes"
        if 0 < variant.longest_line < matrix.ld:
            return f"the leading dimension of {name.upper()} is over {variant.longest_line // variant.parts}"
        narrow = problem.gated and name == "a" and variant.longest_line and not variant.tma
        if narrow and matrix.lines // 2 * matrix.ld > variant.longest_half:
            return "half of a gated A is over 1 GiB"
    if variant.aligned(UNALIGNED_D) and call.aux % ALIGNMENT:
        return "the address of E must be a multiple of 16 bytes"
    if problem.bias and call.bias and call.bias_type not in problem.bias_types:
        return f"the kernel takes no bias of type {call.bias_type}"
    return None


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    variant = Variant(problem, solution)
    copies = _repacked(variant, _matrices(variant, call), 0)
    return _slot_bytes(variant, call, compute_units) + sum(matrix.nbytes for matrix in copies.values())


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    variant, units = Variant(kernel.problem, kernel.solution), device.info.compute_units
    dependent = bool(kernel.solution.option("DependentLaunch"))
    given = _matrices(variant, call)
    copies = _repacked(variant, given, call.workspace + _slot_bytes(variant, call, units))
    found = [_repack(kernel, given[name], copy, dependent) for name, copy in copies.items() if copy.nbytes]
    matrices = given | copies
    maps = tuple(_tensor_map(device, matrices[name], box) for name, box in variant.boxes.items())
    values = {name: matrix._asdict() for name, matrix in matrices.items()}
    values |= {"size": call.size._asdict(), "epilogue": _epilogue(kernel.problem, call)}
    dies = min(kernel.solution.option("WorkGroupMappingXCC") or 1, architecture(kernel.arch).dies_of(units))
    shared = {"slots": call.workspace, "counters": call.counters, "dies": dies, "group": _group(kernel.solution, call)}
    for work in _schedule(variant, call, units):
        arguments = pack(variant.signature, values | {"work": work | shared}, maps)
        found.append(Launch(kernel.code(), arguments, work["grid"], dependent=dependent))
    return tuple(found)


def _ceil(count: int, step: int) -> int:
    return -(-count // step)


def _tiles(solution: Solution, call: Call) -> int:
    return _ceil(call.size.m, solution.tile_m) * _ceil(call.size.n, solution.tile_n) * call.size.batch


def _group(solution: Solution, call: Call) -> int:
    """WorkGroupMapping, cut to the tiles that there are."""
    if solution.group < 0:
        return max(solution.group, -_ceil(call.size.m, solution.tile_m))
    return min(solution.group or 1, _ceil(call.size.n, solution.tile_n))


def _matrices(variant: Variant, call: Call) -> dict[str, Matrix]:
    problem, size, parts = variant.problem, call.size, variant.parts
    shapes = {
        "a": (problem.a, (size.k, size.m) if problem.trans_a else (size.m, size.k)),
        "b": (problem.b, (size.n, size.k) if problem.trans_b else (size.k, size.n)),
        "d": (problem.dest, (problem.rows(size.m), size.n)),
    }
    if call.beta and problem.use_beta:
        shapes["c"] = shapes["d"]
    matrices = {}
    for name, (dtype, (length, lines)) in shapes.items():
        stride = getattr(call, f"stride_{name}") * parts if size.batch > 1 else 0
        ld = getattr(size, f"ld{name}") * parts if lines > 1 else length * parts
        entries = size.batch if stride else 1
        matrices[name] = Matrix(getattr(call, name), stride, ld, length * parts, lines, entries, real(dtype).bytes)
    return {"c": matrices["d"]} | matrices


def _misaligned(variant: Variant, name: str, matrix: Matrix) -> bool:
    """TMA clips its loads by the element, so it takes lines of any length."""
    multiple = variant.multiple(name)
    length = 0 if variant.tma and name in "ab" else matrix.length
    return any(count % multiple for count in (matrix.pointer // matrix.itemsize, matrix.stride, matrix.ld, length))


def _repacked(variant: Variant, matrices: dict[str, Matrix], address: int) -> dict[str, Matrix]:
    """The aligned copies that stand in for A and B, one after the other from this address."""
    copies = {}
    for name in "ab" if variant.solution.option("Repack") else "":
        matrix = matrices[name]
        if _misaligned(variant, name, matrix):
            line = REPACKED_LINE if matrix.length * matrix.itemsize > 8 * REPACKED_LINE else ALIGNMENT
            ld = matrix.length + -matrix.length % (line // matrix.itemsize)
            stride = ld * matrix.lines if matrix.stride else 0
            copies[name] = matrix._replace(pointer=address, stride=stride, ld=ld, length=ld)
            address += copies[name].nbytes
    return copies


def _repack(kernel: Kernel, source: Matrix, target: Matrix, dependent: bool) -> Launch:
    blocks = _ceil(target.nbytes // target.entries, REPACK_BYTES)
    values = {"source": source._asdict(), "target": target._asdict(), "size": {"lines": source.lines, "blocks": blocks}}
    arguments = pack(repack_signature(source.itemsize), values)
    return Launch(kernel.code(f"repack{source.itemsize}"), arguments, blocks * target.entries, dependent=dependent)


def _tensor_map(device: Device, matrix: Matrix, box: Box) -> bytes:
    if box.entries > 1:
        lines = matrix.lines // box.entries
        matrix = matrix._replace(lines=lines, entries=box.entries, stride=lines * matrix.ld)
    shape = matrix.length, matrix.lines, matrix.entries
    strides = [step * matrix.itemsize for step in (matrix.ld, matrix.stride or matrix.ld)]
    return cast(Any, device).tensor_map(matrix.pointer, matrix.itemsize, shape, strides, box.transfer, box.swizzle)


def _schedule(variant: Variant, call: Call, compute_units: int) -> list[dict[str, int]]:
    """The division of work for each launch. With K = 0, one step of zeros is summed."""
    solution = variant.solution
    tiles, steps = _tiles(solution, call), max(_ceil(call.size.k, solution.depth_u), 1)
    work = {"grid": tiles, "steps": steps, "tiles": tiles, "first_tile": 0, "share": 1}
    resident = compute_units * max(solution.option("PersistentKernel"), 1)
    if variant.schedule == "persistent":
        return [work | {"grid": min(tiles, resident)}]
    if variant.schedule == "stream":
        return [work | _stream(tiles, steps, resident, solution.option("StreamKTail"))]
    if variant.schedule == "split":  # a tile needs a counter, so more tiles than counters take several launches
        share = min(solution.split_k, steps)
        counts = {first: min(tiles - first, COUNTERS) for first in range(0, tiles, COUNTERS)}
        return [
            work | {"grid": n * share, "tiles": n, "first_tile": first, "share": share} for first, n in counts.items()
        ]
    return [work]


def _stream(tiles: int, steps: int, resident: int, tail: int) -> dict[str, int]:
    """Streams the last partial round of tiles with the round before it, or alone among `tail` workgroups a tile."""
    streamed = tiles % resident
    if streamed and not tail:
        streamed = min(streamed + resident, tiles)
    if (streamed + resident) * steps > LARGEST_COUNT:
        streamed = 0
    share = max(_ceil(streamed * steps, resident), _ceil(steps, tail) if tail else 1)
    grid = max(min(tiles - streamed, resident), _ceil(streamed * steps, share))
    return {"grid": grid, "first_tile": tiles - streamed, "share": share}


def _slot_bytes(variant: Variant, call: Call, compute_units: int) -> int:
    work = _schedule(variant, call, compute_units)[0]
    slots = {"split": work["grid"], "stream": 2 * work["grid"] * (work["first_tile"] < work["tiles"])}
    nbytes = slots.get(variant.schedule, 0) * variant.slot_bytes
    return nbytes + -nbytes % REPACKED_LINE


def _epilogue(problem: ProblemType, call: Call) -> dict[str, Any]:
    number = int if problem.scalar.is_integer else float
    sides = problem.bias, problem.alpha_vector
    return call._asdict() | {
        "alpha": number(call.alpha.real),
        "beta": number(call.beta.real),
        "alpha_imaginary": call.alpha.imag,
        "beta_imaginary": call.beta.imag,
        "bias_type": problem.bias_types.index(call.bias_type) if call.bias_type in problem.bias_types else 0,
        "along_n": int(2 in sides or (3 in sides and call.along_n)),
        "p": call.activation_arguments[0],
        "q": call.activation_arguments[1],
    }
