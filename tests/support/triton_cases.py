"""Solutions, problem types and random cases that the Triton family's tests share."""

import random
from dataclasses import replace

from support.linear import grouped, linear, moe

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.families import launcher, nominal_call
from gemmsmith.measure.check import REFUSED, check, check_edges


def solution(m, n, depth, waves=4, stages=2, instruction=0, split_k=1, stream_k=0, group=8, **options):
    return Solution("triton", m, n, depth, waves, instruction, stages, split_k, stream_k, group).with_options(**options)


def transposed(problem, letters):
    return replace(problem, trans_a=letters[0] == "T", trans_b=letters[1] == "T")


EVERY_EPILOGUE = {
    "bias": 3,
    "bias_types": (T.F32, T.F16, T.BF16),
    "activation": True,
    "scale_ab": "Vector",
    "scale_cd": True,
    "alpha_vector": 3,
    "aux": T.F16,
    "amax": True,
}
PROBLEMS = {
    **{str(dtype): ProblemType.of(dtype) for dtype in (T.BF16, T.F16, T.F32, T.F64, T.XF32, T.I8)},
    "c32": ProblemType.of(T.C32, trans_a=True, conj_a=True),
    "c64": ProblemType.of(T.C64, trans_b=True, conj_b=True),
    "f16 to f32": ProblemType.of(T.F16, T.F32, trans_b=True, use_beta=False),
    "f8 scaled": ProblemType.of(T.F8, trans_a=True, scale_ab="Scalar"),
    "bf8 to bf8": ProblemType.of(T.BF8, T.BF8, scale_cd=True, amax=True),
    "f8 by bf8": ProblemType(T.F8, T.BF8, T.F8, T.BF8, T.F32, T.F32, trans_a=True, trans_b=True),
    "f8 by f16": ProblemType(T.F8, T.F16, T.F16, T.F16, T.F16, T.F32, scale_ab="Scalar"),
    "f16 rounded to f8": ProblemType(T.F16, T.F8, T.F8, T.F8, T.F16, T.F32, trans_a=True),
    "i8 to i8": ProblemType.of(T.I8, T.I8, trans_a=True, activation=True, alpha_vector=1),
    "i8 activated": ProblemType.of(T.I8, activation=True, bias=1, bias_types=(T.I32,)),
    "i8 scaled to f16": ProblemType(T.I8, T.I8, T.I8, T.I8, T.F16, T.F32, trans_a=True, scale_ab="Vector"),
    "f32 activated": ProblemType.of(T.F32, activation=True, bias=2, bias_types=(T.F32,), aux=T.F32),
    "f64 activated": ProblemType.of(T.F64, activation=True, bias=1, bias_types=(T.F64,)),
    "bf16 fused": ProblemType.of(T.BF16, trans_a=True, **EVERY_EPILOGUE),
    "f8 fused": ProblemType.of(T.F8, T.F8, trans_a=True, **EVERY_EPILOGUE),
    "f32 linear": linear(T.F32),
    "f8 gated": linear(T.F8, T.BF16, gated=True, scale_ab="Vector", scale_cd=True),
}
GATED = linear(T.BF16, gated=True)


def random_case(problem, chosen, draw, tiles=3):
    """A size of up to `tiles` tiles a side, moved to multiples of 16 only as far as the predicates demand."""
    steps = chosen.depth_u * (max(chosen.split_k, chosen.stages) + 3)
    m, n, k = (
        draw.choice((1, 13, draw.randint(1, top), draw.randint(top // 2, top)))
        for top in (tiles * chosen.tile_m + 5, tiles * chosen.tile_n + 5, steps)
    )
    k = 0 if draw.random() < 0.08 else k
    m, unit = (m + m % 2, 32) if problem.gated else (m, 16)
    size = Size(m, n, draw.choice((1, 1, 1 + problem.batched)), k).full(problem)
    size = Size(*size[:4], *(ld + draw.choice((0, 0, 3)) for ld in size[4:]))
    rounded = Size(m + -m % unit, n + -n % 16, size.batch, max(k + -k % 16, 16)).full(problem)
    choices = [
        size,
        Size(rounded.m, n, size.batch, k),
        Size(m, n, size.batch, k, *(ld + 16 for ld in rounded[4:])),
        Size(rounded.m, n, size.batch, rounded.k),
        rounded,
    ]
    refusal = launcher("triton").refusal
    size = next(one for one in choices if not refusal(problem, chosen, nominal_call(problem, one, True)))
    bias_type = draw.choice((*problem.bias_types, None))
    along_n = 3 in (problem.bias, problem.alpha_vector) and draw.random() < 0.5
    activations = problem.activations if problem.activation else list(Activation)[:9]
    return Case(size, draw.random() < 0.5, draw.choice(activations), bias_type, along_n)


def faults(device, kernel, count, tiles=3):
    """What goes wrong in `count` random calls, each run twice for equal bits."""
    draw, found = random.Random(kernel.solution.name), []
    for seed in range(count):
        case = random_case(kernel.problem, kernel.solution, draw, tiles)
        manner = {"in_place": seed % 4 == 1, "broadcast": draw.choice(("", "", "a", "bc")), "bare": seed % 5 == 4}
        fault = check(device, kernel, case, seed, repeatable=True, offset=seed % 2, **manner)
        if fault and fault.startswith(REFUSED):
            fault = check(device, kernel, case, seed, repeatable=True, **manner)
        if fault:
            found.append(f"{case} {manner}: {fault}")
    return found


ANY_SIZE = {"Repack": 1, "Unaligned": 4}
TECHNIQUES = {
    "plain": solution(64, 64, 32),
    "swapped": solution(64, 128, 32, SwapOperands=1, EpilogueSlices=2, group=-2, WorkGroupMappingXCC=8),
    "repacked": solution(64, 32, 32, group=2, **ANY_SIZE),
    "unaligned": solution(32, 64, 32, Unaligned=7, WideOffsets=1),
    "sub-tiles": solution(96, 48, 32, instruction=16, SwapOperands=1, Repack=1),
    "clipped sub-tiles": solution(24, 40, 32, waves=1, instruction=16, split_k=2, **ANY_SIZE),
    "split-K": solution(64, 32, 32, split_k=11, WorkGroupMappingXCC=8, **ANY_SIZE),
    "persistent": solution(64, 64, 32, PersistentKernel=1, WorkGroupMappingXCC=8, **ANY_SIZE),
    "stream-K": solution(64, 64, 32, stream_k=3, SwapOperands=1, **ANY_SIZE),
    "stream-K tail": solution(64, 64, 32, stream_k=3, SwapOperands=1, StreamKTail=3, **ANY_SIZE),
    "GEMV": solution(16, 1, 128, **ANY_SIZE),
    "GEMV along N": solution(1, 16, 128, split_k=3, **ANY_SIZE),
}


def quantised(weights, dtype=T.BF16, **features):
    return linear(dtype, weights=weights, **features)


NARROW = solution(32, 16, 64, waves=2)
SHARED = replace(NARROW, split_k=2).with_options(SwapOperands=1)
# On sm_90, Triton lets this one's next step overwrite the weights that are still being multiplied.
RACED = quantised("int8"), solution(128, 256, 64, waves=8, stages=4, stream_k=3, EpilogueSlices=4, TMA=2)
LAYERS = {
    "grouped": (grouped(), NARROW),
    "grouped, as Tensile has it": (
        grouped(T.F16, experts=0, batched=True, trans_a=False, bias=1, bias_types=(T.F32,), activation=True),
        solution(48, 24, 32, waves=2, split_k=2, **ANY_SIZE),
    ),
    "moe": (moe(), NARROW),
    "moe, split": (moe(T.F16, experts=11, top_k=9), SHARED.with_options(SecondSplit=3, Unaligned=7, WideOffsets=1)),
    "moe in fp8_block": (moe(weights="fp8_block"), NARROW),
    "moe in int4": (moe(weights="int4", group_size=64), NARROW),
    "moe in mxfp4": (moe(T.F16, weights="mxfp4"), SHARED),
    "int4, sums scaled": (quantised("int4"), NARROW),
    "int4, weights scaled": (quantised("int4", T.F16, group_size=32, gated=True), SHARED),
    "int8": (quantised("int8", gated=True), NARROW.with_options(Unaligned=7)),
    "mxfp4": (quantised("mxfp4"), replace(NARROW, stream_k=3)),
    "fp8_block": (quantised("fp8_block"), NARROW),
    "fp8_block, gated": (quantised("fp8_block", T.F16, gated=True), SHARED),
}


def layer_faults(device, kernel, tokens):
    """At the edges, and at each of these counts of tokens twice, for equal bits."""
    problem, found = kernel.problem, [check_edges(device, kernel)]
    m, k = (128, 128) if problem.op == "moe" and problem.weights else (40, 72) if not problem.weights else (272, 384)
    for n in tokens:
        size = Size(m, n, 1 if problem.experts or problem.op == "linear" else 3, k)
        case = Case(size, problem.op != "moe", problem.activations[-3:][0], next(iter(problem.bias_types), None))
        found.append(check(device, kernel, case, n, repeatable=True))
    return [*filter(None, found)]
