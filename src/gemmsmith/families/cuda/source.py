"""Writes a solution's source: its constants, then the templates of kernels/cuda."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cuda.launch import FORMATS, cluster_of
from gemmsmith.families.cuda.variant import PTX_TYPES, REGISTERS, Variant


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    variant = Variant(problem, solution)
    as_launched, consumer, producer = REGISTERS[solution.waves]
    moves_registers = variant.registers + 24 > as_launched and solution.waves > 4
    buffers = variant.buffers(target.arch.lds_bytes)
    along_m, along_n = cluster_of(solution)
    pairs = {
        ("ROWS", "COLUMNS"): variant.tile,
        ("ROWS_K_MAJOR", "COLUMNS_K_MAJOR"): variant.k_major,
        ("SHARE_ROWS", "SHARE_COLUMNS"): variant.as_rows_and_columns(along_n > 1, along_m > 1),
    }
    constants = {name: int(value) for names, values in pairs.items() for name, value in zip(names, values, strict=True)}
    constants |= {
        "SWAP": int(variant.swap),
        "STAGED": int(variant.staged),
        "SLABS": variant.slabs,
        "STAGES": solution.stages,
        "WARPS": solution.waves,
        "PING_PONG": solution.option("PingPong"),
        "OVERLAP": solution.option("OverlapEpilogue"),
        "BUFFERS": buffers,
        "THREADS": 32 * solution.waves + (128 if moves_registers else 32),
        "SHARED_BYTES": variant.shared_bytes(buffers),
        "CONSUMER_REGISTERS": consumer if moves_registers else 0,
        "PRODUCER_REGISTERS": producer,
        "ITEM_BYTES": problem.a.bytes,
        "DEST": FORMATS.index(problem.dest),
        "BIAS": problem.bias,
        "ACTIVATION": problem.activation * (1 + problem.more_activations),
        "GATED": int(problem.gated),
        "RESIDUAL": int(problem.op == "linear" and (problem.activation or problem.gated)),
        "SCALES": ("", "Scalar", "Vector").index(problem.scale_ab),
    }
    name = replace(solution, split_k=1, stream_k=0, group=0).with_options(DependentLaunch=0).name
    item = "unsigned char" if problem.a.bytes == 1 else "unsigned short"
    return (
        Source("cuda", "gemm", f"{name}.cu", _text("gemm.cu", constants | _instruction(variant))),
        Source("cuda", "repack", "repack_cuda.cu", _text("repack.cu", {"THREADS": 256, "ITEM": item})),
    )


def _instruction(variant: Variant) -> dict[str, str]:
    problem, count = variant.problem, variant.tile[1] // 2
    types = [PTX_TYPES[problem.a], PTX_TYPES[problem.b]][:: 1 if variant.swap else -1]
    name = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k{32 // problem.a.bytes}.f32.{'.'.join(types)}"
    sums = ", ".join(f"%{index}" for index in range(count))
    transposes = "" if problem.a.is_fp8 else "".join(f", {int(not k_major)}" for k_major in variant.k_major)
    return {
        "MMA_INSTRUCTION": f'"{name} {{{sums}}}, %{count}, %{count + 1}, add, 1, 1{transposes}"',
        "MMA_ADD": f'"%{count + 2}"',
        "MMA_SUMS(s)": ", ".join(f'"+f"(s[{index}])' for index in range(count)),
    }


def _text(template: str, definitions: Mapping[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in definitions.items()) + "\n" + _template(template)


@cache
def _template(name: str) -> str:
    text = resource("kernels", "cuda", name).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda match: _template(match[1]), text)
