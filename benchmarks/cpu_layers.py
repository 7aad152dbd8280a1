"""Linear layers alone, with packed weights: ours against PyTorch's oneDNN and MKL, and against ONNX Runtime.

python benchmarks/cpu_layers.py OUT [--dtypes f32,bf16] [--threads 8 1]

It tunes the layers of three models for a range of tokens, and then draws the counts that it times. Calls take turns on
copies of the weight that fill the last cache twice, as a model's layers do. Ratios are the peer's time over ours.
"""

from __future__ import annotations

import argparse
import math
import random
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median

import torch
from tabulate import tabulate
from torch import Tensor

import gemmsmith
from gemmsmith.peers.host import await_quiet
from gemmsmith.runtime.library import Library

LAYERS = {  # outputs and inputs
    "all-MiniLM-L6-v2": ((1152, 384), (384, 384), (1536, 384), (384, 1536)),
    "distilgpt2": ((2304, 768), (768, 768), (3072, 768), (768, 3072)),
    "SmolLM2-135M": ((960, 576), (576, 576), (3072, 576), (576, 1536)),
}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
BANDS = ((1, 1), (2, 8), (9, 64), (65, 400))  # a count of tokens is drawn from each
MOST_COPIES = 64
TURN_SECONDS = 0.004

Call = Callable[[], Tensor]


def ours(library: Library, x: Tensor, w: Tensor, bias: Tensor) -> Call:
    return partial(library.linear, x, library.pack(w), bias)


def onednn(x: Tensor, w: Tensor, bias: Tensor) -> Call:
    packed = torch.ops.mkldnn._reorder_linear_weight(w, len(x))
    return partial(torch.ops.mkldnn._linear_pointwise.default, x, packed, bias, "none", [], "")


def mkl(x: Tensor, w: Tensor, bias: Tensor) -> Call:
    packed = torch.ops.mkl._mkl_reorder_linear_weight(w, len(x))
    return partial(torch.ops.mkl._mkl_linear.default, x, packed, w, bias, len(x))


def onnx_runtime(x: Tensor, w: Tensor, bias: Tensor, copies: int) -> Call:
    """One graph holds all the copies, so that its cost for each run is shared by them."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    weights = [numpy_helper.from_array(w.roll(at, 0).numpy(), f"w{at}") for at in range(copies)]
    nodes = [helper.make_node("Gemm", ["x", f"w{at}", "bias"], [f"y{at}"], transB=1) for at in range(copies)]
    x_info, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        for name in ("x", *(one.output[0] for one in nodes))
    )
    graph = helper.make_graph(
        nodes, "layers", [x_info], results, [*weights, numpy_helper.from_array(bias.numpy(), "bias")]
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session, inputs = onnxruntime.InferenceSession(model.SerializeToString(), options), {"x": x.numpy()}
    return lambda: torch.from_numpy(session.run(None, inputs)[0])


def race(library: Library, m: int, k: int, n: int, dtype: torch.dtype, rounds: int) -> dict[str, float]:
    """Seconds of one layer, by side. Each side's result is checked first."""
    x, w, bias = (torch.randn(shape).to(dtype) for shape in ((n, k), (m, k), (m,)))
    copies = min(MOST_COPIES, math.ceil(2 * library.info.cache_bytes / w.nbytes))
    makers = {
        "ours": partial(ours, library),
        "PyTorch": lambda *operands: partial(torch.nn.functional.linear, *operands),
    }
    if (
        dtype is torch.float32
        or getattr(torch.ops.mkldnn, f"_is_mkldnn_{'bf' if dtype is torch.bfloat16 else 'fp'}16_supported")()
    ):
        makers["oneDNN"] = onednn
    if dtype is torch.float32 and torch.backends.mkl.is_available():
        makers["MKL"] = mkl
    sides = {name: [make(x, w.clone(), bias) for _ in range(copies)] for name, make in makers.items()}
    if dtype is torch.float32 and find_spec("onnxruntime") and find_spec("onnx"):
        sides["ONNX Runtime"] = [onnx_runtime(x, w, bias, copies)]
    seconds = checked_race(sides, x.double() @ w.double().T + bias, max(torch.finfo(dtype).eps, 1e-5), rounds)
    return {name: own * len(sides[name]) / copies for name, own in seconds.items()}


def checked_race(sides: dict[str, list[Call]], expected: Tensor, allowed: float, rounds: int) -> dict[str, float]:
    """Seconds of one call, by side. Each side's result is checked first."""
    for name, calls in sides.items():
        error = (calls[0]() - expected).norm() / expected.norm()
        assert error < allowed, f"{name} is wrong by {error:.2g}"
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name in random.sample(list(sides), len(sides)):
            await_quiet()
            turn(sides[name])  # wakes its threads
            samples[name].append(turn(sides[name]))
    return {name: median(own) for name, own in samples.items()}


def turn(calls: list[Call]) -> float:
    """Seconds of one call. The next turn goes on with the copy that has rested longest."""
    started, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < TURN_SECONDS:
        calls.append(calls.pop(0))
        calls[-1]()
        done += 1
    return seconds / done


def tune(out: Path, dtypes: list[str], layers: list[tuple[int, int]], budget: float) -> Library:
    rows = [f"linear,{m},1..{BANDS[-1][1]},{k},{dtype},1\n" for dtype in dtypes for m, k in layers]
    return tune_table(out, ["op,m,n,k,dtype,bias\n", *rows], budget)


def tune_table(out: Path, lines: list[str], budget: float) -> Library:
    out.mkdir(parents=True, exist_ok=True)
    (out / "layers.csv").write_text("".join(lines))
    command = [sys.executable, "-m", "gemmsmith", "tune", out / "layers.csv", out, "--arch", "host"]
    subprocess.run([*command, "--budget", str(budget)], check=True)
    return gemmsmith.load(out, "host")


def report(library: Library, layers: list[tuple[int, int]], dtype: str, rounds: int) -> None:
    rows = []
    for (m, k), n in ((layer, random.randint(*band)) for layer in layers for band in BANDS):
        seconds = race(library, m, k, n, DTYPES[dtype], rounds)
        own = seconds.pop("ours")
        ratios = {peer: theirs / own for peer, theirs in seconds.items()}
        rows.append({dtype: f"{m} x {k}", "tokens": n, "ours (us)": own * 1e6} | ratios)
    for title, summary in ("geomean", geometric_mean), ("least", min):
        rows.append({dtype: title} | {peer: summary(row[peer] for row in rows if "tokens" in row) for peer in ratios})
    print(tabulate(rows, "keys", "github", ".2f"), flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dtypes", default="f32,bf16", help=f"of {', '.join(DTYPES)}")
    parser.add_argument("--budget", type=float, default=60, help="seconds of timing for the search")
    parser.add_argument("--threads", type=int, nargs="+", help="to time on; tuning uses all of the CPU affinity")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--every", type=int, default=1, help="takes every so many of the layers")
    arguments = parser.parse_args()
    dtypes, layers = arguments.dtypes.split(","), [one for own in LAYERS.values() for one in own][:: arguments.every]
    library = tune(arguments.out, dtypes, layers, arguments.budget)
    for threads in arguments.threads or [library.info.compute_units]:
        torch.set_num_threads(threads)
        print(f"{library.info.name}, {library.info.isa}, {threads} threads, torch {torch.__version__}")
        for dtype in dtypes:
            report(library, layers, dtype, arguments.rounds)


if __name__ == "__main__":
    main()
