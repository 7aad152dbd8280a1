"""Llama 3.2 1B's linear layers with int4 and int8 weights, against PyTorch's bf16 and its own quantised kernels.

python benchmarks/cpu_quantised.py OUT [--weights int4,int8] [--group-size 128]

It tunes the layers for a range of tokens, and then times one token and counts that it draws. Each side takes turns on
copies of its weight that fill the last cache twice, as a model's layers do. Ratios are the peer's time over ours.
"""

from __future__ import annotations

import argparse
import math
import random
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import torch
from cpu_layers import checked_race, tune_table
from tabulate import tabulate
from torch import Tensor

from gemmsmith.measure.load import BUSY, Load
from gemmsmith.runtime.library import Library

LAYERS = {"q, o": (2048, 2048), "k, v": (512, 2048), "gate, up": (8192, 2048), "down": (2048, 8192)}
HEAD = {"head": (128256, 2048)}  # which sees only the last token
BANDS = ((1, 1), (2, 8), (9, 48), (49, 256))  # a count of tokens is drawn from each
ROWS_AT_ONCE = 2048  # of the float64 reference
BF16 = torch.bfloat16


class Weight(NamedTuple):
    codes: Tensor
    scales: Tensor  # [out, groups]
    zeros: Tensor | None

    @classmethod
    def drawn(cls, weights: str, m: int, k: int, group: int) -> Weight:
        scales = (0.002 + 0.004 * torch.rand(m, k // group if weights == "int4" else 1)).to(BF16)
        if weights == "int8":
            return cls(torch.randint(-128, 128, (m, k), dtype=torch.int8), scales, None)
        codes, zeros = (torch.randint(0, 16, shape, dtype=torch.uint8) for shape in ((m, k), scales.shape))
        return cls(codes, scales, zeros)

    def exact(self, first: int) -> Tensor:
        """Some rows, in float64."""
        rows = slice(first, first + ROWS_AT_ONCE)
        groups = self.codes[rows].double().unflatten(1, (self.scales.shape[1], -1))
        zeros = 0 if self.zeros is None else self.zeros[rows, :, None]
        return ((groups - zeros) * self.scales[rows, :, None]).flatten(1)


def sides_of(library: Library, w: Weight) -> dict[str, list[partial[Tensor]]]:
    """For each side, a function of x for each copy of its weight."""
    (m, k), aten = w.codes.shape, torch.ops.aten

    def copies(*parts: Tensor) -> list[list[Tensor]]:
        count = math.ceil(2 * library.info.cache_bytes / sum(part.nbytes for part in parts))
        return [[part.clone() for part in parts] for _ in range(count)]

    plain = torch.cat([w.exact(first).to(BF16) for first in range(0, m, ROWS_AT_ONCE)])
    if w.zeros is None:
        own = copies(w.codes, w.scales[:, 0])
        packed = [library.pack(*parts, weights="int8") for parts in own]
        theirs = [partial(aten._weight_int8pack_mm, mat2=a, scales=b) for a, b in copies(w.codes, w.scales[:, 0])]
    else:
        tables = torch.stack([w.scales, (8.0 - w.zeros) * w.scales], -1).transpose(0, 1).to(BF16).contiguous()
        own = copies(aten._convert_weight_to_int4pack_for_cpu(w.codes.int(), 1), tables)
        packed = [library.pack(*w, weights="int4") for _ in own]
        multiply = partial(aten._weight_int4pack_mm_for_cpu, qGroupSize=k // w.scales.shape[1])
        theirs = [partial(multiply, mat2=a, qScaleAndZeros=b) for a, b in own]
    return {
        "ours": [partial(library.linear, packed=one) for one in packed],
        "PyTorch bf16": [partial(torch.nn.functional.linear, weight=one) for (one,) in copies(plain)],
        "PyTorch quantised": theirs,
    }


def tune(out: Path, formats: list[str], group: int, budget: float) -> Library:
    sizes = [f"{m},1..{BANDS[-1][1]},{k}" for m, k in LAYERS.values()] + [f"{m},1,{k}" for m, k in HEAD.values()]
    rows = [f"linear,{size},bf16,{name},{group if name == 'int4' else ''}\n" for name in formats for size in sizes]
    return tune_table(out, ["op,m,n,k,dtype,weights,group_size\n", *rows], budget)


def report(library: Library, weights: str, group: int, counts: list[int], rounds: int) -> None:
    rows: dict[int, list[dict]] = {n: [] for n in counts}
    for layer, (m, k) in (LAYERS | HEAD).items():
        w = Weight.drawn(weights, m, k, group)
        sides = sides_of(library, w)
        for n in counts if layer in LAYERS else counts[:1]:
            x = torch.randn(n, k).to(BF16)
            expected = torch.cat([x.double() @ w.exact(first).T for first in range(0, m, ROWS_AT_ONCE)], 1)
            calls = {name: [partial(one, x) for one in own] for name, own in sides.items()}
            seconds = checked_race(calls, expected, torch.finfo(BF16).eps, rounds)
            own, nbytes = seconds.pop("ours"), sides["ours"][0].keywords["packed"].nbytes
            ratios = {peer: theirs / own for peer, theirs in seconds.items()}
            figures = {"tokens": n, "ours (us)": own * 1e6, "GB/s": nbytes / own / 1e9}
            rows[n].append({weights: f"{layer}: {m} x {k}"} | figures | ratios)
    for n, some in rows.items():
        some.append(
            {weights: "geomean", "tokens": n} | {peer: geometric_mean(row[peer] for row in some) for peer in ratios}
        )
    print(tabulate([row for some in rows.values() for row in some], "keys", "github", ".2f"), flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--weights", default="int4,int8", choices=("int4,int8", "int4", "int8"))
    parser.add_argument("--group-size", type=int, default=128, choices=(32, 64, 128))
    parser.add_argument("--budget", type=float, default=40, help="seconds of timing for the search")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    library = tune(arguments.out, arguments.weights.split(","), arguments.group_size, arguments.budget)
    counts = [random.randint(*band) for band in BANDS]
    print(f"{library.info.name}, {library.info.isa}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for weights in arguments.weights.split(","):
        load = Load()
        report(library, weights, arguments.group_size, counts, arguments.rounds)
        if load.share() > BUSY:
            print(f"Other work took {load.share():.0%} of the cores, so do not trust these times.")


if __name__ == "__main__":
    main()
