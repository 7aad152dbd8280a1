"""Predicates, workspace and launches of the Triton family."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from gemmsmith.core.arch import architecture
from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel, padded
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS, group_of, quantises_x, undivided
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families import quantised_x
from gemmsmith.families.triton import quantiser
from gemmsmith.families.triton.variant import (
    ALIGNMENT,
    CACHE_LINE,
    REPACK_BYTES,
    UNALIGNED_D,
    Box,
    Variant,
    pack,
    real,
    repack_signature,
)
from gemmsmith.ops.grouped import flattened, most_groups

ABIS = (1,)
LARGEST_COUNT = 2**31 - 2**16  # sizes and tile numbers are 32-bit, and are rounded up to tiles and grids
COUNTERS = COUNTER_BYTES // 4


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
    call = _flat(variant, call)
    columns = _tiles_n(variant, call) * solution.tile_n if variant.grouped else 0
    if max(*call.size[:4], columns, _tiles(variant, call)) * variant.parts > LARGEST_COUNT:
        return "a size or the number of tiles needs more than 31 bits"
    if variant.grouped and call.experts > most_groups(problem):
        return f"the kernel takes at most {most_groups(problem)} groups"
    if problem.weights and (not call.size.k or undivided(problem, call.size.k)):
        return "a quantised weight needs a K of one or more whole groups"
    if quantises_x(problem):
        if fault := quantiser.refusal(variant, call):
            return fault
        call = call if any(call.b_scale_steps) else quantised_x.quantised(call, 0)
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
    call = _flat(variant, call)
    copies = _repacked(variant, _matrices(variant, call), 0)
    codes = quantised_x.nbytes(call) if quantises_x(problem) else 0
    return codes + _slot_bytes(variant, call, compute_units) + sum(matrix.nbytes for matrix in copies.values())


def launches(kernel: Kernel, call: Call, device: Device, role: str = "gemm") -> tuple[Launch, ...]:
    variant, units = Variant(kernel.problem, kernel.solution), device.info.compute_units
    arch, dependent = architecture(kernel.arch), bool(kernel.solution.option("DependentLaunch"))
    call = _flat(variant, call)
    found: list[Launch] = []
    if quantises_x(kernel.problem) and (arch.fnuz or not any(call.b_scale_steps)):
        found.append(quantiser.launch(kernel, call, dependent))
        call = quantised_x.quantised(call, call.workspace)
    given = _matrices(variant, call)
    copies = _repacked(variant, given, call.workspace + _slot_bytes(variant, call, units))
    found += [_repack(kernel, given[name], copy, dependent) for name, copy in copies.items() if copy.nbytes]
    matrices = given | copies
    maps = tuple(_tensor_map(device, matrices[name], box) for name, box in variant.boxes.items())
    values = {name: matrix._asdict() for name, matrix in matrices.items()}
    values |= {"size": call.size._asdict(), "epilogue": _epilogue(kernel.problem, call), "extra": _extra(variant, call)}
    dies = min(kernel.solution.option("WorkGroupMappingXCC") or 1, arch.dies_of(units))
    shared = {"slots": call.workspace, "counters": call.counters, "dies": dies, "group": _group(variant, call)}
    for work in _schedule(variant, call, units):
        arguments = pack(variant.signature, values | {"work": work | shared}, maps)
        found.append(Launch(kernel.code(role), arguments, work["grid"], dependent=dependent))
    return tuple(found)


def _flat(variant: Variant, call: Call) -> Call:
    return flattened(variant.problem, call) if variant.grouped else call


def _ceil(count: int, step: int) -> int:
    return -(-count // step)


def _tiles_n(variant: Variant, call: Call) -> int:
    """With groups, as many as any sizes of theirs could need."""
    n, width = call.size.n, variant.solution.tile_n
    return min(n, (n + call.experts * (width - 1)) // width) if variant.grouped else _ceil(n, width)


def _tiles(variant: Variant, call: Call) -> int:
    return _ceil(call.size.m, variant.solution.tile_m) * _tiles_n(variant, call) * call.size.batch


def _group(variant: Variant, call: Call) -> int:
    """WorkGroupMapping, cut to the tiles that there are."""
    solution = variant.solution
    if solution.group < 0:
        return max(solution.group, -_ceil(call.size.m, solution.tile_m))
    return min(solution.group or 1, _tiles_n(variant, call))


def _matrices(variant: Variant, call: Call) -> dict[str, Matrix]:
    problem, size, parts, (a, b) = variant.problem, call.size, variant.parts, variant.stored
    shapes = {
        "a": (a, (size.k, size.m) if problem.trans_a else (size.m, size.k)),
        "b": (b, (size.n, size.k) if problem.trans_b else (size.k, size.n)),
        "d": (problem.dest, (problem.rows(size.m), size.n)),
    }
    if call.beta and problem.use_beta:
        shapes["c"] = shapes["d"]
    matrices = {}
    for name, (dtype, (length, lines)) in shapes.items():
        count, per = (max(call.experts, size.batch), variant.per_element) if name == "a" else (size.batch, 1)
        stride = getattr(call, f"stride_{name}") * parts // per if count > 1 else 0
        ld, length = (getattr(size, f"ld{name}") if lines > 1 else length) * parts // per, length * parts // per
        matrices[name] = Matrix(
            getattr(call, name), stride, ld, length, lines, count if stride else 1, real(dtype).bytes
        )
    return {"c": matrices["d"]} | matrices


def _extra(variant: Variant, call: Call) -> dict[str, int]:
    problem = variant.problem
    values: dict[str, int] = {}
    if variant.grouped:
        values |= {name: call.address(name) for name in ("offsets", "lines")}
        values |= {"groups": call.experts, "tiles_n": _tiles_n(variant, call)}
    if problem.weights:
        rows, groups = FORMATS[problem.weights].shapes(call.size.m, call.size.k, group_of(problem))[1]
        values |= {"scales": call.address("a_scales"), "scales_stride": rows * groups, "scales_ld": groups}
        values["x_scales"], values["token_step"], values["group_step"] = call.address("b_scales"), *call.b_scale_steps
    return values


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
            line = CACHE_LINE if matrix.length * matrix.itemsize > 8 * CACHE_LINE else ALIGNMENT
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
        matrix = matrix._replace(lines=lines, entries=box.entries * matrix.entries, stride=lines * matrix.ld)
    shape = matrix.length, matrix.lines, matrix.entries
    strides = [step * matrix.itemsize for step in (matrix.ld, matrix.stride or matrix.ld)]
    return cast(Any, device).tensor_map(matrix.pointer, matrix.itemsize, shape, strides, box.transfer, box.swizzle)


def _schedule(variant: Variant, call: Call, compute_units: int) -> list[dict[str, int]]:
    """The division of work for each launch. With K = 0, one step of zeros is summed."""
    solution = variant.solution
    tiles, steps = _tiles(variant, call), max(_ceil(call.size.k, solution.depth_u), 1)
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
    return padded(slots.get(variant.schedule, 0) * variant.slot_bytes)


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
