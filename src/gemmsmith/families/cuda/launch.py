"""Calls to the sm_90 kernels of kernels/cuda: predicates, the division of work, and the argument layout."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple, cast

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel
from gemmsmith.core.problem import Activation, ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.devices.cuda import Cuda

ABIS = (1, 2)  # 2 adds the tail maps of A and B, and their lines
FORMATS = (DataType.F32, DataType.BF16, DataType.F16)  # in the order of the kernel's `Format`
ARGUMENTS = struct.Struct("=7Q4qQ4i9I5I7f2H")
REPACK_ARGUMENTS = struct.Struct("=2Q6q")
NO_MAP = bytes(128)
EVICT_NORMAL, EVICT_FIRST = 0x1000000000000000, 0x12F0000000000000
INDEX_LIMIT = 2**31 - 1024
LAST_WAVE_PIECES = 4  # cutting the tiles of a last wave any finer costs more in the reduction than it saves
PREFETCH_BYTES = 96 << 10  # of each workgroup's operands, which DependentLaunch 2 fetches while it waits


class Stored(NamedTuple):
    """A or B as it lies in memory: `lines` lines of `length` contiguous elements, in each of `batch` matrices."""

    address: int
    length: int
    lines: int
    batch: int
    ld: int
    stride: int
    itemsize: int
    k_major: bool

    @property
    def aligned(self) -> bool:
        """Whether the copy engine can address it."""
        steps = (self.ld if self.lines > 1 else 0, self.stride if self.batch > 1 else 0)
        return self.address % 16 == 0 and all(step * self.itemsize % 16 == 0 for step in steps)

    def repacked(self, address: int) -> Stored:
        ld = _round_up(self.length, 128 // self.itemsize)
        return self._replace(address=address, ld=ld, stride=ld * self.lines)

    @property
    def repacked_bytes(self) -> int:
        return 0 if self.aligned else _round_up(self.repacked(0).stride * self.batch * self.itemsize, 256)

    def tensor_map(self, device: Cuda, box: tuple[int, int], swizzle: int = 128) -> bytes:
        line = _round_up(self.ld * self.itemsize, 16)
        strides = line, self.stride * self.itemsize if self.batch > 1 else line
        return device.tensor_map(self.address, self.itemsize, self[1:4], strides, (*box, 1), swizzle)

    def paired_map(self, device: Cuda, box: tuple[int, int]) -> bytes:
        """Gives 8 lines of the matrix's first half, the same 8 of its second, and so on."""
        line, half = self.ld * self.itemsize, self.lines // 2
        shape, strides = (self.length, 8, 2, half // 8), (line, half * line, 8 * line)
        return device.tensor_map(self.address, self.itemsize, shape, strides, (box[0], 8, 2, box[1] // 16), 128)


class Schedule(NamedTuple):
    """The fields of this name in kernels/cuda/schedule.cuh, and the clusters that are launched."""

    tiles_m: int
    tiles_n: int
    group: int
    steps: int
    units: int
    whole: int
    pool_tiles: int
    slices: int
    span: int
    workers: int

    @property
    def pools(self) -> int:
        return (self.units - self.whole) // self.slices


def cluster_of(solution: Solution) -> tuple[int, int]:
    """Workgroups of a cluster along M and along N."""
    return solution.option("ClusterM") or 1, solution.option("ClusterN") or 1


def is_staged(solution: Solution) -> bool:
    """Whether D leaves through shared memory."""
    return bool(solution.option("StagedStore") or not solution.option("SwapOperands"))


def schedule(solution: Solution, call: Call, compute_units: int) -> Schedule:
    """GlobalSplitU cuts every tile. StreamK cuts the last wave's: 1 into equal runs of steps, 2 by a whole factor."""
    (m, n, batch, k), (along_m, along_n) = call.size[:4], cluster_of(solution)
    tiles_m, tiles_n = -(-m // (solution.tile_m * along_m)), -(-n // (solution.tile_n * along_n))
    tiles, steps = tiles_m * tiles_n * batch, -(-k // solution.depth_u)
    workers = max(compute_units // (along_m * along_n), 1)
    cut, pool_tiles, slices = tiles if solution.split_k > 1 else 0, 1, solution.split_k
    if solution.stream_k and (cut := tiles % workers):
        slices = min(workers, cut * LAST_WAVE_PIECES) if tiles > workers else workers
        pool_tiles, slices = (cut, slices) if solution.stream_k == 1 else (1, slices // cut)
    span = -(-pool_tiles * steps // slices)
    slices = -(-pool_tiles * steps // span)
    if span == steps:
        cut = 0
    units = tiles - cut + cut // pool_tiles * slices
    if not (solution.stream_k and cut):
        workers = -(-units // -(-units // workers))  # the fewest that need no further wave
    group = min(max(solution.group, 1), tiles_n)
    return Schedule(tiles_m, tiles_n, group, steps, units, tiles - cut, pool_tiles, slices, span, min(workers, units))


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    m, n, batch, k = call.size[:4]
    tiles = -(-m // solution.tile_m) * -(-n // solution.tile_n) * batch
    if k == 0:
        return "K is 0"
    if problem.gated and m % 16:
        return "the gate's rows are no multiple of 8"
    if max(m, n, k, 2 * tiles * solution.split_k) > INDEX_LIMIT:
        return "a size or the number of tiles needs more than 31 bits"
    if solution.split_k > 1 and 4 * tiles * math.prod(cluster_of(solution)) * solution.waves > COUNTER_BYTES:
        return "too many tiles to split along K"
    if solution.stream_k and k // solution.depth_u > INDEX_LIMIT // 256:
        return "too many K steps to stream"
    return None


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    work = schedule(solution, call, compute_units)
    slot = 4 * solution.tile_m * solution.tile_n * math.prod(cluster_of(solution))
    partials = work.pools * (work.slices + work.pool_tiles - 1) * slot
    return partials + sum(operand.repacked_bytes for operand in _operands(problem, call))


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    solution, gpu = kernel.solution, cast(Cuda, device)
    dependent, swap = bool(solution.option("DependentLaunch")), bool(solution.option("SwapOperands"))
    along_m, along_n = cluster_of(solution)
    found, maps, tails, tail_maps, batches, free = [], list[bytes](), [], [], [], call.workspace
    trims = kernel.code().abi > 1
    extents = (solution.tile_m, along_n), (solution.tile_n, along_m)
    for operand, (extent, sharers) in zip(_operands(kernel.problem, call), extents, strict=True):
        if not operand.aligned:
            found.append(_repack(kernel, operand, free, dependent))
            operand, free = operand.repacked(free), free + operand.repacked_bytes
        box = 128 // operand.itemsize, _round_up((extent if operand.k_major else 64) // sharers, 8)
        paired = kernel.problem.gated and not maps
        maps.append((operand.paired_map if paired else operand.tensor_map)(gpu, box))
        tails.append(_tail(operand.lines, extent, box[1]) if trims and operand.k_major and not paired else 0)
        tail_maps.append(operand.tensor_map(gpu, (box[0], tails[-1])) if tails[-1] else NO_MAP)
        batches.append(int(operand.batch > 1))

    m, n, batch = call.size[:3]
    d = Stored(call.d, kernel.problem.rows(m), n, batch, call.size.ldd, call.stride_d, 2, False)
    by_boxes = d.aligned and d.length % 8 == 0 and is_staged(solution)  # the copy engine writes 16 bytes at a time
    d_maps = [d.tensor_map(gpu, box, 128 * (box[0] == 64)) for box in _store_boxes(kernel) if by_boxes] or [NO_MAP]
    work = schedule(solution, call, device.info.compute_units)
    rows_first = slice(None, None, 1 if swap else -1)  # orders a pair of A's and B's as rows, columns
    stage_bytes = (solution.tile_m + solution.tile_n) * solution.depth_u * kernel.problem.a.bytes
    curve, *shape = _curve(call.activation, *call.activation_arguments)
    arguments = ARGUMENTS.pack(
        *(call.d, call.c, call.bias, *[call.scale_a, call.scale_b][rows_first], free, call.counters),
        *(call.size.ldd, call.size.ldc, call.stride_d, call.stride_c),
        EVICT_FIRST if 2 * m * n * batch > device.info.cache_bytes else EVICT_NORMAL,
        *[m, n][rows_first],
        *batches[rows_first],
        *work[:-1],
        -(-PREFETCH_BYTES // stage_bytes) if solution.option("DependentLaunch") == 2 else 0,
        by_boxes,
        FORMATS.index(call.bias_type) if call.bias and call.bias_type else 0,
        call.along_n != swap,
        curve,
        *(call.alpha.real, call.beta.real, *shape),
        *tails[rows_first],
    )
    packed = b"".join((*maps[rows_first], d_maps[0], d_maps[-1], *tail_maps[rows_first] * trims, arguments))
    return (*found, Launch(kernel.code(), packed, work.workers * along_m * along_n, along_m * along_n, dependent))


def _tail(lines: int, extent: int, height: int) -> int:
    """The lines in the last box that an operand reaches, or 0 if it is full. Two boxes of a cluster share a tile."""
    left, second = (lines - 1) % extent + 1, extent - height
    return (left - second if left > second else left) % height


def _store_boxes(kernel: Kernel) -> list[tuple[int, int]]:
    """What a warp stores at a time, along M and N, and its last box if that differs: see kernels/cuda/store.cuh."""
    if kernel.solution.option("SwapOperands"):
        width = kernel.problem.rows(64)
        return [(width, 16), (width, 8)] if kernel.solution.tile_n % 16 else [(width, 16)]
    tail = kernel.problem.rows(kernel.solution.tile_m) % 64
    return [(64, 16), (tail, 16)] if tail else [(64, 16)]


def _operands(problem: ProblemType, call: Call) -> tuple[Stored, Stored]:
    m, n, batch, k, _, _, lda, ldb = call.size

    def operand(address: int, extent: int, ld: int, stride: int, k_major: bool) -> Stored:
        length, lines = (k, extent) if k_major else (extent, k)
        return Stored(address, length, lines, batch if stride else 1, ld, stride, problem.a.bytes, k_major)

    a = operand(call.a, m, lda, call.stride_a, problem.trans_a)
    return a, operand(call.b, n, ldb, call.stride_b, not problem.trans_b)


def _repack(kernel: Kernel, operand: Stored, target: int, dependent: bool) -> Launch:
    code, pitch = kernel.code("repack"), operand.repacked(target).ld * operand.itemsize // 16
    total = pitch * operand.lines * operand.batch
    layout = operand.ld, operand.stride, operand.length, operand.lines, pitch, total
    return Launch(
        code, REPACK_ARGUMENTS.pack(operand.address, target, *layout), -(-total // code.threads), 1, dependent
    )


def _curve(activation: Activation, p: float, q: float) -> tuple[float, ...]:
    """The kernel's `curve` and `shape`: see `Curve` in kernels/cuda/epilogue.cuh."""
    gelu = math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi)
    return {
        Activation.NONE: (0, 0, 0, 0, 0, 0),
        Activation.ABS: (1, 0, math.inf, -1, 0, 0),
        Activation.CLIPPEDRELU: (1, p, q, 0, 0, 0),
        Activation.LEAKYRELU: (1, 0, math.inf, p, 0, 0),
        Activation.RELU: (1, 0, math.inf, 0, 0, 0),
        Activation.GELU: (2, *gelu, 0.5, 0, 0),
        Activation.GELUSCALING: (2, *gelu, 0.5 * p, 0, 0),
        Activation.SIGMOID: (2, 0.5, 0, 0, 0.5, 0.5),
        Activation.TANH: (2, p, 0, 0, q, 0),
        Activation.SWISH: (2, 0.5 * p, 0, 0.5, 0, 0),
        Activation.CLAMP: (3, p, q, 0, 0, 0),
        Activation.GELU_ERF: (4, 0, 0, 0, 0, 0),
    }[activation]


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
