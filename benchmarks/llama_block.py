"""Records a decoder block of Llama 3 8B's sizes, tunes its GEMMs, patches it, and times it beside the original.

python benchmarks/llama_block.py OUT [--budget SECONDS] [--library DIR] [--device cpu --shrink 8]
"""

from __future__ import annotations

import argparse
import copy
import json
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from tabulate import tabulate
from torch import Tensor, nn
from torch.nn import functional

import gemmsmith
from gemmsmith.measure.timing import Effort, interleave
from gemmsmith.torch.timing import GraphWatch, WallWatch

HIDDEN, INTERMEDIATE, HEAD, SHARED_HEADS = 4096, 14336, 128, 4
TOKENS = (1, 16, 2048)
EFFORT = Effort(rounds=41, cutoff=float("inf"), noise=0.003)


class Block(nn.Module):
    """Attention is causal over the tokens given, with no cache of earlier ones."""

    def __init__(self, hidden: int, intermediate: int):
        super().__init__()
        linear = partial(nn.Linear, bias=False)
        self.attention_norm, self.mlp_norm = nn.RMSNorm(hidden, 1e-5), nn.RMSNorm(hidden, 1e-5)
        self.q, self.o = linear(hidden, hidden), linear(hidden, hidden)
        self.k, self.v = linear(hidden, hidden // SHARED_HEADS), linear(hidden, hidden // SHARED_HEADS)
        self.gate, self.up = linear(hidden, intermediate), linear(hidden, intermediate)
        self.down = linear(intermediate, hidden)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        h = self.attention_norm(x)
        q, k, v = (layer(h).unflatten(2, (-1, HEAD)).transpose(1, 2) for layer in (self.q, self.k, self.v))
        q, k = (each * cos + each.roll(HEAD // 2, -1) * sin for each in (q, k))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.o(attended.transpose(1, 2).flatten(2))
        h = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


def inputs_for(block: Block, tokens: int) -> tuple[Tensor, ...]:
    weight = block.q.weight
    angles = torch.outer(torch.arange(tokens), 500_000 ** -(torch.arange(0, HEAD, 2) / HEAD))
    cos, sin = angles.cos().repeat(1, 2), torch.cat([-angles.sin(), angles.sin()], 1)
    return tuple(each.to(weight) for each in (torch.randn(1, tokens, weight.shape[1]), cos, sin))


def twin_of(block: Block) -> Block:
    return copy.deepcopy(block, {id(parameter): parameter for parameter in block.parameters()})


def errors(blocks: dict[str, Block], inputs: tuple[Tensor, ...]) -> dict[str, float]:
    """What each block adds to its input, against the same weights in float64, as a share of the norm."""
    wide = [each.double() for each in inputs]
    expected = copy.deepcopy(blocks["vendor"]).double()(*wide)
    scale = (expected - wide[0]).norm()
    return {f"{name}_error": float((blocks[name](*inputs) - expected).norm() / scale) for name in ("vendor", "patched")}


def race(blocks: dict[str, Block], inputs: tuple[Tensor, ...], watch: type) -> dict[str, float]:
    """`control` is a second unpatched block: its ratio shows the noise."""
    calls = 2 if inputs[0].shape[1] > 256 else 10
    timers = {name: watch([partial(block, *inputs)] * calls).run for name, block in blocks.items()}
    for warm_up in timers.values():
        warm_up()
    us = {name: 1e6 * statistics.median(samples) / calls for name, samples in interleave(timers, EFFORT).items()}
    ratios = {"ratio": us["vendor"] / us["patched"], "control": us["vendor"] / us["control"]}
    return {"vendor_us": us["vendor"], "patched_us": us["patched"], **ratios}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", default="30", help="seconds of device time for tuning")
    parser.add_argument("--library", type=Path, help="use this one in place of tuning")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the block's widths")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    on_gpu, shapes = arguments.device != "cpu", arguments.out / "shapes.csv"
    with torch.device(arguments.device):
        block = Block(HIDDEN // arguments.shrink, INTERMEDIATE // arguments.shrink)
    block.to(torch.bfloat16 if on_gpu else torch.float32)
    inputs = {tokens: inputs_for(block, tokens) for tokens in TOKENS}

    with gemmsmith.record(shapes):
        for each in inputs.values():
            block(*each)
    folder = arguments.library or arguments.out / "tuned"
    if not arguments.library:
        options = ["--budget", arguments.budget, "--arch", "auto" if on_gpu else "host"]
        subprocess.run([sys.executable, "-m", "gemmsmith", "tune", shapes, folder, *options], check=True)
    library = gemmsmith.load(folder)
    blocks = {"vendor": block, "patched": twin_of(block), "control": twin_of(block)}
    patched = gemmsmith.patch(blocks["patched"], library)
    print(patched, flush=True)

    rows = []
    for tokens, each in inputs.items():
        replaced = sum(verdict.replaced for verdict in patched.verdicts if verdict.tokens == tokens)
        common = {"tokens": tokens, "replaced": replaced} | errors(blocks, each)
        for mode, watch in [("eager", WallWatch), ("graph", GraphWatch)][: 1 + on_gpu]:
            rows.append(common | {"mode": mode} | race(blocks, each, watch))
    print(f"{library.info.name}, torch {torch.__version__}", tabulate(rows, "keys", floatfmt=".4g"), sep="\n")
    layers = [verdict._asdict() for verdict in patched.verdicts]
    (arguments.out / "llama_block.json").write_text(json.dumps({"cases": rows, "layers": layers}, indent=1))
    if any(row["patched_error"] > 2 * row["vendor_error"] for row in rows):
        sys.exit("the patched block is less accurate than the original")


if __name__ == "__main__":
    main()
