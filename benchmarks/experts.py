"""Expert layers against Transformers' default one, and their two grouped GEMMs against torch._grouped_mm.

python benchmarks/experts.py layers.csv OUT [--parts moe grouped liger] [--only NAME] [--budget SECONDS]

The CSV's rows have op=moe and a range of tokens. Counts are drawn after tuning, and each is run with even and with
skewed routing. Every side is checked against a wider result, and then timed in shuffled rounds, in graphs on a GPU.
`--only NAME --parts moe` into a new folder gives the time that tuning one layer takes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
import transformers
from layer_races import Benchmark, optional, parse, rows_of
from parts import say
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

from gemmsmith.core.problem import Shape
from gemmsmith.ops.routing import EVEN, SKEWED
from gemmsmith.peers.tensors.grouped import Grouped
from gemmsmith.peers.tensors.layer import Turn
from gemmsmith.peers.tensors.moe import Moe
from gemmsmith.torch.experts import sites

ROUTINGS = {"even": EVEN, "skewed": SKEWED}
LIGER_TOKENS = 512


def gemms_of(layer: Shape) -> list[Shape]:
    """Their n counts rows, of which each token has top_k."""
    problem, (m, n, _, k) = layer.problem, layer.case.size[:4]
    gemms = []
    for name, sides in (("gate_up", (2 * m, k)), ("down", (k, m))):
        call = sites.Grouped(problem.a, problem.experts, *sides, True, problem.top_k).call(n * problem.top_k)
        gemms.append(Shape(*call, name=f"{layer.name}.{name}", first_n=layer.first_n * problem.top_k))
    return gemms


def by_transformers(layer: Moe, turn: Turn) -> Callable:
    (gate_up, down), act = layer.plain[turn.copy], "gelu_pytorch_tanh" if layer.activation == "geglu" else "silu"
    sizes = dict(zip(("num_experts", "hidden_size", "moe_intermediate_size"), down.shape, strict=True))
    config = transformers.Qwen3MoeConfig(**sizes, hidden_act=act, experts_implementation="grouped_mm")
    with torch.device("meta"):
        experts = Qwen3MoeExperts(config)
    experts.load_state_dict({"gate_up_proj": gate_up, "down_proj": down}, assign=True)
    return partial(experts, turn.x, *turn.more)


def by_liger(layer: Moe, turn: Turn) -> Callable:
    function, (ids, shares) = optional("liger_kernel.ops.fused_moe").LigerFusedMoEFunction, turn.more
    return partial(function.apply, turn.x, *layer.plain[turn.copy], ids.int(), shares)


def race_layer(benchmark: Benchmark, shape: Shape) -> None:
    layer = Moe(benchmark.library, shape)
    sides = {"ours": layer.ours, "Transformers": partial(by_transformers, layer), "fewest steps": layer.in_steps}
    for tokens in benchmark.counts(shape):
        for routing, skew in ROUTINGS.items():
            facts = {"part": "moe", "name": shape.name, "tokens": tokens, "routing": routing}
            benchmark.race(layer, layer.turns(tokens, skew), sides, **facts)


def race_gemm(benchmark: Benchmark, shape: Shape, gemm: Shape) -> None:
    layer = Grouped(benchmark.library, gemm)
    for tokens in benchmark.counts(shape):
        for routing, skew in ROUTINGS.items():
            facts = {"part": "grouped", "name": gemm.name, "tokens": tokens, "routing": routing}
            turns = layer.turns(tokens * shape.problem.top_k, skew)
            benchmark.race(layer, turns, {"ours": layer.ours, **layer.peers()}, **facts)


def race_liger(benchmark: Benchmark, shape: Shape) -> None:
    """Last, since it first tunes itself. It waits for the device, so all three run with no graph."""
    layer, tokens = Moe(benchmark.library, shape), min(LIGER_TOKENS, shape.case.size.n)
    sides = {"ours": layer.ours, "Transformers": partial(by_transformers, layer), "Liger": partial(by_liger, layer)}
    benchmark.race(layer, layer.turns(tokens, EVEN), sides, part="liger", name=shape.name, tokens=tokens)


def summarise(benchmark: Benchmark, part: str, peer: str) -> None:
    cases = benchmark.where(part=part)
    for name in dict.fromkeys(one["name"] for one in cases):
        for theirs in (peer, "floor"):
            benchmark.figure(name, benchmark.where(part=part, name=name), theirs)
    for routing in ROUTINGS:
        benchmark.figure(f"{part}, {routing} routing", benchmark.where(part=part, routing=routing), peer)
    for theirs, ours in ((peer, "ours"), (peer, "serial"), ("fewest steps", "ours"), ("floor", "ours")):
        benchmark.figure(f"{part}, all", cases, theirs, ours)


@torch.no_grad()
def main() -> None:
    arguments = parse(__doc__, ("moe", "grouped", "liger"), lambda parser: None)
    layers, parts = [one for one in rows_of(arguments) if one.problem.op == "moe"], set(arguments.parts)
    gemms = [(shape, gemm) for shape in layers for gemm in gemms_of(shape) if "grouped" in parts]
    tuned = layers if "moe" in parts else layers[: "liger" in parts]
    benchmark = Benchmark("experts", arguments, [*tuned, *(gemm for _, gemm in gemms)])
    say(f"Transformers {transformers.__version__} runs grouped_mm. `fewest steps` is the peer of `compare`.")
    benchmark.record["transformers"] = transformers.__version__
    for shape in layers if "moe" in parts else ():
        with benchmark.part(shape.name):
            race_layer(benchmark, shape)
    for shape, gemm in gemms:
        with benchmark.part(gemm.name):
            race_gemm(benchmark, shape, gemm)
    summarise(benchmark, "moe", "Transformers")
    summarise(benchmark, "grouped", "torch._grouped_mm")
    if "liger" in parts and optional("liger_kernel.ops.fused_moe"):
        with benchmark.part("Liger"):
            race_liger(benchmark, layers[0])
    benchmark.end()


if __name__ == "__main__":
    main()
