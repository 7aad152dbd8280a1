"""Writes a solution's source: its constants, then the templates of kernels/cuda."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import group_of, quantises_x
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cuda.variant import FORMATS, PTX_TYPES, Variant, cluster_of, item_bytes


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    main = gemm_source(Variant(problem, solution), target, "gemm")
    if quantises_x(problem):
        return main, helper_source("quantise", problem, THREADS=256)
    if problem.weights or problem.op == "grouped":
        return (main,)
    item = "unsigned char" if problem.a.bytes == 1 else "unsigned short"
    return main, Source("cuda", "repack", "repack_cuda.cu", _text("repack.cu", {"THREADS": 256, "ITEM": item}))


def helper_source(role: str, problem: ProblemType, **constants: int) -> Source:
    return Source(
        "cuda", role, f"{role}_cuda.cu", _text(f"{role}.cu", constants | {"DEST": FORMATS.index(problem.dest)})
    )


def gemm_source(variant: Variant, target: Target, role: str) -> Source:
    problem, solution = variant.problem, variant.solution
    as_launched, consumer, producer = variant.register_limits
    moves_registers = variant.registers + 24 > as_launched and solution.waves > 4
    buffers = variant.buffers(target.arch.lds_bytes)
    along_m, along_n = cluster_of(solution)
    share_rows, share_columns = variant.as_rows_and_columns(along_n > 1, along_m > 1)
    constants = {
        "ROWS_K_MAJOR": int(variant.k_major[0]),
        "COLUMNS_K_MAJOR": int(variant.k_major[1]),
        "SHARE_ROWS": int(share_rows),
        "SHARE_COLUMNS": int(share_columns),
        **shared_constants(variant),
        "BLOCKS": variant.blocks,
        "STAGED": int(variant.staged),
        "SLABS": variant.slabs,
        "PING_PONG": solution.option("PingPong"),
        "OVERLAP": solution.option("OverlapEpilogue"),
        "BUFFERS": buffers,
        "THREADS": 32 * solution.waves + (128 if moves_registers or variant.copiers else 32),
        "SHARED_BYTES": variant.shared_bytes(buffers),
        "CONSUMER_REGISTERS": consumer if moves_registers else 0,
        "PRODUCER_REGISTERS": producer,
        "ITEM_BYTES": item_bytes(problem),
        "GROUPS": variant.groups,
        "GATHERED": int(variant.gathered),
        "GRAIN": variant.grain,
        "ROW_BYTES": variant.row_bytes,
        "SLICES": variant.slices,
        "SCALE_WORDS": variant.scale_words,
        "COPIERS": variant.copiers,
    }
    widths = range(variant.grain, variant.tile[1] + 1, variant.grain)
    instructions = " ".join(f"if constexpr (WIDTH == {width}) {_instruction(variant, width)}" for width in widths)
    return named_source(solution, role, "gemm.cu", constants | {"MMA_OF_EACH_WIDTH": instructions, "KERNEL": role})


def shared_constants(variant: Variant) -> dict[str, int]:
    """Those of every GEMM's template: its tile, its weights and its epilogue."""
    problem, solution = variant.problem, variant.solution
    return {
        "ROWS": variant.tile[0],
        "COLUMNS": variant.tile[1],
        "SWAP": int(variant.swap),
        "STAGES": solution.stages,
        "WARPS": solution.waves,
        "CODES": variant.codes,
        "GROUP": group_of(problem),
        "DEST": FORMATS.index(problem.dest),
        "BIAS": problem.bias,
        "ACTIVATION": problem.activation * (1 + problem.more_activations),
        "GATED": int(problem.gated),
        "RESIDUAL": int(problem.op == "linear" and (problem.activation or problem.gated)),
        "SCALES": 3 if problem.weights == "int8" else ("", "Scalar", "Vector").index(problem.scale_ab),
    }


def named_source(solution: Solution, role: str, template: str, constants: Mapping[str, object]) -> Source:
    name = replace(solution, split_k=1, stream_k=0, group=0).with_options(DependentLaunch=0).name
    return Source("cuda", role, f"{name}.cu" if role == "gemm" else f"{name}_{role}.cu", _text(template, constants))


def _instruction(variant: Variant, width: int) -> str:
    problem, count, depth = variant.problem, width // 2, 32 // item_bytes(variant.problem)
    inputs = (DataType.F8,) * 2 if quantises_x(problem) else (problem.a, problem.b)[:: 1 if variant.swap else -1]
    name = f"wgmma.mma_async.sync.aligned.m64n{width}k{depth}.f32.{'.'.join(PTX_TYPES[one] for one in inputs)}"
    sums = ", ".join(f"%{index}" for index in range(count))
    rows, given = f"%{count + 2}", '"l"(rows)'
    if variant.codes:
        rows = "{" + ", ".join(f"%{count + 2 + index}" for index in range(4)) + "}"
        given = ", ".join(f'"r"(rows[{index}])' for index in range(4))
    in_shared_memory = () if depth == 32 else variant.k_major[bool(variant.codes) :]
    transposes = "".join(f", {int(not k_major)}" for k_major in in_shared_memory)
    multiply = f"{name} {{{sums}}}, {rows}, %{count + 1}, add, 1, 1{transposes};"
    code = f"{{ .reg .pred add; setp.ne.b32 add, %{count}, 0; {multiply} }}"
    outputs = ", ".join(f'"+f"(sums[{index}])' for index in range(count))
    return f'asm volatile("{code}" : {outputs} : "r"(add), "l"(columns), {given});'


def _text(template: str, definitions: Mapping[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in definitions.items()) + "\n" + _template(template)


@cache
def _template(name: str) -> str:
    text = resource("kernels", "cuda", name).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda match: _template(match[1]), text)
