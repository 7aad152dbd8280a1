"""Quantised linear layers against DeepGEMM, torch._scaled_mm, Humming and bf16, and a quantised expert layer.

python benchmarks/quantised.py weights.csv OUT [--parts fp8_block int4 mxfp4 int8 experts] [--budget SECONDS]

The CSV's rows have op=linear, a format and a range of tokens. Each int4 row is also run in mxfp4 and int8. Counts are
drawn after tuning. Every side is checked against the dequantised weights, and then timed in shuffled rounds, in graphs
on a GPU. For fp8_block `ours` is given x in e4m3, as the peers are. A peer that is not installed is left out.
"""

from __future__ import annotations

import argparse
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import torch
from layer_races import Benchmark, optional, parse, rows_of

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Shape
from gemmsmith.core.weights import FORMATS, group_of
from gemmsmith.formats.workloads.projections import Experts
from gemmsmith.ops.routing import EVEN
from gemmsmith.peers.tensors.contest import checked
from gemmsmith.peers.tensors.layer import Turn
from gemmsmith.peers.tensors.linear import Linear
from gemmsmith.peers.tensors.moe import Moe
from gemmsmith.runtime.library import Library

QWEN3_30B_LAYER, EXPERT_TOKENS = (128, 8, 768, 2048), 64
FEW_TOKENS = {"fp8_block": 128, "int4": 16, "mxfp4": 16, "int8": 16}
COMPILERS = 14  # processes


def by_group(scales: torch.Tensor) -> torch.Tensor:
    """The scales of x, laid out as DeepGEMM asks for them. Ours take any strides."""
    return scales.new_zeros(scales.shape[1], len(scales) + -len(scales) % 4).T[: len(scales)].copy_(scales)


def given_e4m3(layer: Linear, turn: Turn) -> Callable:
    (bias, residual, (codes, scales)), (w,) = turn.more, layer.packed[turn.copy]
    return partial(layer.library.linear, codes, w, bias, layer.activation, residual, by_group(scales))


def by_deep_gemm(layer: Linear, turn: Turn) -> Callable:
    """It is compiled for the weight's sizes, and it may start early."""
    deep_gemm, (bias, residual, (codes, scales)), (w,) = optional("deep_gemm"), turn.more, layer.weights[turn.copy]
    deep_gemm.set_pdl(True)
    scales, out = by_group(scales), turn.x.new_empty(len(codes), len(w.codes))

    def call() -> torch.Tensor:
        deep_gemm.fp8_gemm_nt((codes, scales), (w.codes, w.scales), out, compiled_dims="nk")
        return layer.finished(out, bias, residual)

    return call


def by_humming(layer: Linear) -> Callable[[Turn], Callable]:
    @cache
    def module(copy: int) -> Callable:
        (w,), form = layer.weights[copy], {"dtype": "int4", "group_size": group_of(layer.problem)}
        made = optional("humming.layer").HummingLayer(*w.codes.shape, form, torch_dtype=layer.dtype).to(layer.place)
        made.load_from_tensors({"weight": optional("humming.ops").pack_weight(w.codes, 4), "weight_scale": w.scales})
        made.transform()
        return made

    return lambda turn: partial(lambda made: layer.finished(made(turn.x), *turn.more[:2]), module(turn.copy))


def compiled_peers(layer: Linear) -> dict[str, Callable]:
    if layer.problem.weights == "fp8_block" and optional("deep_gemm"):
        return {"DeepGEMM": partial(by_deep_gemm, layer)}
    return {"Humming": by_humming(layer)} if layer.problem.weights == "int4" and optional("humming.layer") else {}


def compile_peers(library: Library, shape: Shape, counts: Sequence[int]) -> None:
    """Both compile a kernel at its first call, which takes seconds, and keep it on the disk."""
    with suppress(Exception):  # the race meets it again, and says it
        layer = Linear(library, shape, warm=True)
        for side in compiled_peers(layer).values():
            for tokens in counts:
                side(layer.turns(tokens)[0])()


def compile_all(benchmark: Benchmark, shapes: Sequence[Shape]) -> None:
    modules = {"fp8_block": "deep_gemm", "int4": "humming.layer"}
    shapes = [one for one in shapes if one.problem.weights in modules and optional(modules[one.problem.weights])]
    with ProcessPoolExecutor(COMPILERS, multiprocessing.get_context("spawn")) as pool:
        for shape in shapes:
            for start in range(shares := 3 if shape.problem.weights == "fp8_block" else 1):
                pool.submit(compile_peers, benchmark.library, shape, benchmark.counts(shape)[start::shares])


def race_weight(benchmark: Benchmark, shape: Shape) -> None:
    layer, weights = Linear(benchmark.library, shape), shape.problem.weights
    sides = {"ours": layer.ours, "bf16": layer.unquantised, **compiled_peers(layer)}
    if weights == "fp8_block":
        sides |= {"ours": partial(given_e4m3, layer), "ours from bf16": layer.ours}
        sides |= {"torch._scaled_mm": layer.scaled} if layer.place.type == "cuda" else {}
    for tokens in benchmark.counts(shape):
        benchmark.race(layer, layer.turns(tokens), sides, part=weights, name=shape.name, tokens=tokens)


def race_experts(benchmark: Benchmark, shapes: Sequence[Shape]) -> None:
    """One routing for all formats, in one race."""
    calls, notes = {}, []
    for shape in shapes:
        layer = Moe(benchmark.library, shape)
        calls |= checked(layer, layer.turns(EXPERT_TOKENS, EVEN), {shape.name: layer.ours}, notes)
    benchmark.time(calls, notes, part="experts", tokens=EXPERT_TOKENS)
    if len(calls) < len(shapes):
        raise RuntimeError(notes[0])


def summarise(benchmark: Benchmark, weights: str) -> None:
    cases, few = benchmark.where(part=weights), FEW_TOKENS[weights]
    for name in dict.fromkeys(one["name"] for one in cases):
        benchmark.figure(f"{name} in {weights}", benchmark.where(part=weights, name=name), "floor")
    bands = {f"up to {few} tokens": [one for one in cases if one["tokens"] <= few]}
    bands |= {f"beyond {few} tokens": [one for one in cases if one["tokens"] > few], "all": cases}
    rival = {"fp8_block": "DeepGEMM", "int4": "Humming"}.get(weights, "bf16")
    pairs = [(rival, "ours"), (rival, "serial"), (rival, "ours from bf16"), ("torch._scaled_mm", "ours")]
    for band, own in bands.items():
        for theirs, ours in dict.fromkeys([*pairs, ("bf16", "ours"), ("bf16", "serial"), ("floor", "ours")]):
            benchmark.figure(f"{weights}, {band}", own, theirs, ours)


def add_layer(parser: argparse.ArgumentParser) -> None:
    names, meaning = ("EXPERTS", "TOP_K", "INNER", "HIDDEN"), "of the expert layer (default: Qwen3 30B-A3B's)"
    parser.add_argument("--layer", nargs=4, type=int, default=QWEN3_30B_LAYER, metavar=names, help=meaning)


@torch.no_grad()
def main() -> None:
    arguments = parse(__doc__, (*FORMATS, "experts"), add_layer)
    shapes = [one for one in rows_of(arguments) if one.problem.op == "linear"]
    int4 = [one for one in shapes if one.problem.weights == "int4"]
    for weights in ("mxfp4", "int8"):
        shapes += [replace(one, problem=replace(one.problem, weights=weights, group_size=0)) for one in int4]
    shapes = [one for one in shapes if one.problem.weights in arguments.parts]
    experts = [
        Shape(*Experts(DataType.BF16, *arguments.layer, weights=weights).call(EXPERT_TOKENS), name=weights or "bf16")
        for weights in ("", "fp8_block", "int4")
        if "experts" in arguments.parts
    ]
    benchmark = Benchmark("quantised", arguments, [*shapes, *experts])
    with benchmark.part("compiling the peers"):
        compile_all(benchmark, shapes)
    if experts:
        with benchmark.part("experts"):
            race_experts(benchmark, experts)
    for shape in shapes:
        with benchmark.part(f"{shape.name} in {shape.problem.weights}"):
            race_weight(benchmark, shape)
    for weights in FORMATS:
        summarise(benchmark, weights)
    for shape in experts[1:]:
        benchmark.figure("our expert layer", benchmark.where(part="experts"), "bf16", shape.name)
    benchmark.end()


if __name__ == "__main__":
    main()
