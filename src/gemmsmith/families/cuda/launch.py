"""Calls to the sm_90 kernels of kernels/cuda: predicates, workspace, and the argument layout."""

from __future__ import annotations

import math
import struct
from typing import cast

from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS as WEIGHTS
from gemmsmith.core.weights import quantises_x
from gemmsmith.devices.base import Device, Launch
from gemmsmith.devices.cuda import Cuda
from gemmsmith.families import quantised_x
from gemmsmith.families.cuda.arguments import packed_arguments
from gemmsmith.families.cuda.schedule import Schedule, grouped_schedule, schedule
from gemmsmith.families.cuda.stored import Stored, operands, round_up
from gemmsmith.families.cuda.variant import Variant, cluster_of
from gemmsmith.ops.grouped import flattened, most_groups

ABIS = (1, 2)  # 2 adds the tail maps of A and B, and their lines
MORE_ARGUMENTS = struct.Struct("=5Q3q5I4x")  # of a kernel with groups or scales
REPACK_ARGUMENTS, QUANTISE_ARGUMENTS = struct.Struct("=2Q6q"), struct.Struct("=3Qq2I")
NO_MAP = bytes(128)
INDEX_LIMIT = 2**31 - 1024
PREFETCH_BYTES = 96 << 10  # of each workgroup's operands, which DependentLaunch 2 fetches while it waits


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    variant = Variant(problem, solution)
    if _quantises(problem, call) and (call.b % 16 or quantised_x.pitch(call) % 8 or quantised_x.pieces(call) > 2**30):
        return "the address and leading dimension of B must be multiples of 16 bytes, and it has at most 2^30 groups"
    call = _multiplied(variant, call)
    m, n, batch, k = call.size[:4]
    tiles = -(-m // solution.tile_m) * (-(-n // solution.tile_n) * batch + call.experts)
    if k == 0:
        return "K is 0"
    if problem.gated and m % 16:
        return "the gate's rows are no multiple of 8"
    if max(m * max(call.experts, 1), n, k, 2 * tiles * solution.split_k) > INDEX_LIMIT:
        return "a size or the number of tiles needs more than 31 bits"
    if solution.split_k > 1 and 4 * tiles * math.prod(cluster_of(solution)) * solution.waves > COUNTER_BYTES:
        return "too many tiles to split along K"
    if solution.stream_k and k // solution.depth_u > INDEX_LIMIT // 256:
        return "too many K steps to stream"
    return _layer_refusal(variant, call) if variant.groups or problem.weights else None


def _layer_refusal(variant: Variant, call: Call) -> str | None:
    """Of a kernel with groups or quantised weights, which copies no operand."""
    problem, (m, _, _, k) = variant.problem, call.size[:4]
    if variant.groups and call.experts > most_groups(problem):
        return f"the kernel takes at most {most_groups(problem)} groups"
    if variant.word_k and (k % variant.word_k or call.address("a_scales") % 4):
        return f"K must be a multiple of {variant.word_k}, and the address of the scales one of 4"
    if quantises_x(problem) and problem.gated and m // 2 % variant.run:
        return f"the gate's rows are no multiple of {variant.run}"
    if variant.groups and variant.staged and (call.d % 16 or (call.size.ldd | problem.rows(m)) % 8):
        return "the address, leading dimension and rows of D must be multiples of 16 bytes"
    if variant.gathered and call.size.n * call.size.ldb >= 2**35:
        return "B is over 64 GiB"
    if not all(one.aligned for one in operands(variant, call)) or (variant.gathered and (k | call.size.ldb) % 8):
        return "the addresses, leading dimensions and strides of A and B must be multiples of 16 bytes"
    return None


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    variant, codes = Variant(problem, solution), quantised_x.nbytes(call) if _quantises(problem, call) else 0
    call, slot = _multiplied(variant, call), 4 * solution.tile_m * solution.tile_n * math.prod(cluster_of(solution))
    copies = sum(operand.repacked_bytes for operand in operands(variant, call))
    return codes + _schedule(variant, call, compute_units).slots * slot + copies


def launches(kernel: Kernel, call: Call, device: Device, role: str = "gemm") -> tuple[Launch, ...]:
    problem, solution, gpu = kernel.problem, kernel.solution, cast(Cuda, device)
    variant, dependent = Variant(problem, solution), bool(solution.option("DependentLaunch"))
    found = [_quantise(kernel, call, dependent)] if _quantises(problem, call) else []
    call, (along_m, along_n) = _multiplied(variant, call), cluster_of(solution)
    maps, tails, tail_maps, batches, free = list[bytes](), [], [], [], call.workspace
    trims = kernel.code().abi > 1
    extents = (solution.tile_m, along_n), (solution.tile_n, along_m)
    for is_b, (operand, (extent, sharers)) in enumerate(zip(operands(variant, call), extents, strict=True)):
        if not operand.aligned:
            found.append(_repack(kernel, operand, free, dependent))
            operand, free = operand.repacked(free), free + operand.repacked_bytes
        line, paired, in_groups = (
            128 if is_b else min(variant.row_bytes, 128),
            problem.gated > is_b,
            variant.groups * is_b,
        )
        height = variant.grain if in_groups else round_up((extent if operand.k_major else 64) // sharers, 8)
        box, mapped = (line // operand.itemsize, height), operand.paired_map if paired else operand.tensor_map
        maps.append(NO_MAP if is_b and variant.gathered else mapped(gpu, box, line))
        tails.append(
            _tail(operand.lines, extent, height) if trims and operand.k_major and not (paired or in_groups) else 0
        )
        tail_maps.append(operand.tensor_map(gpu, (box[0], tails[-1]), line) if tails[-1] else NO_MAP)
        batches.append(int(operand.batch > 1))

    m, n, batch = call.size[:3]
    d = Stored(call.d, problem.rows(m), n, batch, call.size.ldd, call.stride_d, 2, False)
    by_boxes = d.aligned and d.length % 8 == 0 and variant.staged  # the copy engine writes 16 bytes at a time
    d_maps = [d.tensor_map(gpu, box, 128 * (box[0] == 64)) for box in _store_boxes(kernel) if by_boxes] or [NO_MAP]
    work = _schedule(variant, call, device.info.compute_units)
    prefetches = solution.option("DependentLaunch") == 2 and (role == "down" or not variant.groups)
    prefetch_steps = -(-PREFETCH_BYTES // variant.stage_bytes) if prefetches else 0
    arguments = packed_arguments(
        variant, call._replace(workspace=free), device, work, batches, tails, prefetch_steps, by_boxes
    )
    arguments += _more_arguments(variant, call, role) if variant.groups or variant.word_k else b""
    ordered = variant.as_rows_and_columns
    packed = b"".join((*ordered(*maps), d_maps[0], d_maps[-1], *ordered(*tail_maps) * trims, arguments))
    return (*found, Launch(kernel.code(role), packed, work.workers * along_m * along_n, along_m * along_n, dependent))


def _quantises(problem: ProblemType, call: Call) -> bool:
    return quantises_x(problem) and not any(call.b_scale_steps)


def _multiplied(variant: Variant, call: Call) -> Call:
    """The call as the main kernel sees it."""
    if _quantises(variant.problem, call):
        return quantised_x.quantised(call, call.workspace)
    return flattened(variant.problem, call) if variant.groups else call


def _schedule(variant: Variant, call: Call, compute_units: int) -> Schedule:
    return (grouped_schedule if variant.groups else schedule)(variant.solution, call, compute_units)


def _more_arguments(variant: Variant, call: Call, role: str) -> bytes:
    (m, _, _, k), words, rows = call.size[:4], 0, 0
    if variant.word_k:
        words, rows = k // variant.word_k, -(-m // WEIGHTS[variant.problem.weights].block_rows)
    addresses = map(call.address, ("offsets", "lines", "b", "a_scales", "b_scales"))
    gathered = (call.size.ldb // 8, k // 8) if variant.gathered else (0, 0)
    return MORE_ARGUMENTS.pack(
        *addresses, rows * words, *call.b_scale_steps, words, call.experts, *gathered, role == "down"
    )


def _quantise(kernel: Kernel, call: Call, dependent: bool) -> Launch:
    code, target = kernel.code("quantise"), quantised_x.quantised(call, call.workspace)
    sizes = quantised_x.pitch(call) // 8, call.size.n, call.size.k // quantised_x.GROUP
    arguments = QUANTISE_ARGUMENTS.pack(call.b, target.b, target.address("b_scales"), *sizes)
    return Launch(code, arguments, -(-16 * quantised_x.pieces(call) // code.threads), 1, dependent)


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


def _repack(kernel: Kernel, operand: Stored, target: int, dependent: bool) -> Launch:
    code, pitch = kernel.code("repack"), operand.repacked(target).ld * operand.itemsize // 16
    total = pitch * operand.lines * operand.batch
    layout = operand.ld, operand.stride, operand.length, operand.lines, pitch, total
    return Launch(
        code, REPACK_ARGUMENTS.pack(operand.address, target, *layout), -(-total // code.threads), 1, dependent
    )
