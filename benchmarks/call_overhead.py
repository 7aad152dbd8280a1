"""The processor's time for one call, beside PyTorch's, on a layer so small that its arithmetic does not count.

python benchmarks/call_overhead.py [--arch host]

It builds a library of one kernel for each row. On a GPU the clock stops before the wait for the device. The sides take
turns, and each figure is the median of the turns.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch
from tabulate import tabulate
from torch.nn import functional

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.devices import detect_arch
from gemmsmith.devices.host import host_isa
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.runtime.library import Library

TURNS, CALLS = 41, 100
NEW_COUNTS = range(2, 2 + 4 * TURNS)
Side = Callable[[torch.Tensor], object]


def library_of(arch: str, dtype: DataType, folder: Path, split_k: int = 1) -> Library:
    problem = ProblemType.of(dtype, op="linear", trans_a=True, batched=False, bias=1, bias_types=(dtype,))
    target = Target(architecture(arch), host_isa() if arch == "host" else "")
    name = "cuda" if arch == "sm_90" else family_names(target.arch)[0]
    solution = replace(family(name).space.fallback(problem, target), split_k=split_k)
    kernel = build(problem, solution, target, folder / "cache")
    write_library(folder / str(split_k), [Table("", arch, problem, (kernel,), ({},), ())])
    return gemmsmith.load(folder / str(split_k))


def race(sides: Sequence[Side], turns: Sequence[Sequence[torch.Tensor]], wait: Callable[[], object]) -> list[float]:
    """Each side's microseconds for a call. A turn is a list of inputs."""
    times: list[list[float]] = [[] for _ in sides]
    for inputs in turns:
        for side, own in zip(sides, times, strict=True):
            wait()
            start = time.perf_counter()
            for x in inputs:
                side(x)
            own.append((time.perf_counter() - start) / len(inputs) * 1e6)
    return [median(own) for own in times]


def rows(arch: str, folder: Path) -> Iterator[list]:
    on_host = arch == "host"
    dtype, width, wait = (DataType.F32, 16, int) if on_host else (DataType.BF16, 512, torch.cuda.synchronize)

    def draw(*shape: int) -> torch.Tensor:
        return torch.randint(-1, 2, shape).to("cpu" if on_host else "cuda", getattr(torch, dtype.numpy.name))

    lib, w, bias, r = library_of(arch, dtype, folder), draw(width, width), draw(width), draw(1, 1, width)
    packed, turned, out = lib.pack(w), w.T, draw(1, 1, width)
    plain = lambda x: lib.linear(x, packed), lambda x: functional.linear(x, w)
    pairs: dict[str, tuple[Side, Side]] = {
        "linear": plain,
        "linear, bias": (lambda x: lib.linear(x, packed, bias), lambda x: functional.linear(x, w, bias)),
        "linear, residual": (lambda x: lib.linear(x, packed, residual=r), lambda x: functional.linear(x, w) + r),
        "matmul": (lambda x: lib.matmul(x, turned), lambda x: torch.matmul(x, turned)),
        "matmul, out": (lambda x: lib.matmul(x, turned, out), lambda x: torch.matmul(x, turned, out=out)),
    }
    if not on_host:
        split = library_of(arch, dtype, folder, split_k=2)
        pairs["linear, with a workspace"] = lambda x: split.linear(x, w), plain[1]
    inputs = [draw(1, 1, width) for _ in range(CALLS)]
    for name, (ours, theirs) in pairs.items():
        for x in inputs[:3]:
            torch.testing.assert_close(ours(x).clone(), theirs(x))
        yield [name, *race((ours, theirs), [inputs] * TURNS, wait)]
    yield ["linear, x of two dimensions", *race(plain, [[x[0] for x in inputs]] * TURNS, wait)]
    new = [draw(1, count, width) for count in NEW_COUNTS]
    yield ["linear, first at a count", *race(plain, [new[turn::TURNS] for turn in range(TURNS)], wait)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arch", help="by default the GPU's, or else the host")
    arch = parser.parse_args().arch or detect_arch()
    torch.set_num_threads(1)  # waking a second one is no part of the call
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        table = [[name, ours, theirs, theirs / ours] for name, ours, theirs in rows(arch, Path(folder))]
    print(f"{arch}, torch {torch.__version__}")
    print(tabulate(table, ("call", "ours, us", "PyTorch, us", "ratio"), "github", ".2f"))


if __name__ == "__main__":
    main()
