"""What experts.py and quantised.py share: tuning, counts drawn afterwards, checked races, and their figures."""

from __future__ import annotations

import argparse
import importlib
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import torch
from parts import say, surviving

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.hardware import hardware
from gemmsmith.core.measurement import noise_of
from gemmsmith.core.problem import Shape
from gemmsmith.core.weights import quantises_x
from gemmsmith.devices import detect_arch
from gemmsmith.formats.workloads.shapes import read_shapes, write_shapes
from gemmsmith.peers.tensors.contest import Calls, checked, timed
from gemmsmith.peers.tensors.layer import Layer, Turn

H100_BANDWIDTH, H100_BF16, H100_FP8 = 3.05e12, 720e12, 1350e12  # the most that any kernel was seen to reach


def parse(
    description: str, parts: Sequence[str], more: Callable[[argparse.ArgumentParser], object]
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", type=Path, help="a shape CSV; rows that name no type hold bf16")
    parser.add_argument("out", type=Path, help="is tuned, unless its library has these shapes")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="of the CSV's rows")
    parser.add_argument("--counts", type=int, default=6, help="of tokens, one from each equal part of the log scale")
    parser.add_argument("--most", type=int, default=4096, help="the largest count that may be drawn")
    parser.add_argument("--seed", type=int, help="of that draw (default: a new one)")
    parser.add_argument("--budget", type=float, help="seconds of device time for tuning")
    parser.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="for `gemmsmith tune`")
    parser.add_argument("--arch", help="default: this machine's GPU, or else the host")
    more(parser)
    return parser.parse_args()


def rows_of(arguments: argparse.Namespace) -> list[Shape]:
    return [one for one in read_shapes(arguments.shapes, DataType.BF16) if one.name in (arguments.only or [one.name])]


@cache
def optional(module: str) -> object | None:
    """A peer that runs on NVIDIA GPUs, or None, with the reason said once."""
    try:
        if not torch.cuda.is_available():
            raise RuntimeError("there is no GPU")
        return importlib.import_module(module)
    except Exception as error:
        say(f"{module} is left out: {error}")
        return None


class Benchmark:
    """Each case is written to OUT/<name>.json as it ends, and one that fails does not cost the others."""

    def __init__(self, name: str, arguments: argparse.Namespace, shapes: Sequence[Shape]):
        if not shapes:
            sys.exit("No row of the CSV is left for these parts and names.")
        self.arguments, self.path, self.cases = arguments, arguments.out / f"{name}.json", []
        self.arch = arguments.arch or detect_arch()
        self.record = {"torch": torch.__version__, "cases": self.cases, "failed": []}
        if not self._covered(shapes):
            self._tune(shapes)
        self.library, self.started = gemmsmith.load(arguments.out, self.arch), time.perf_counter()
        self.seed = random.randrange(10**6) if arguments.seed is None else arguments.seed
        self.record |= {"device": self.library.info.name, "seed": self.seed}
        say(f"{self.library.info.name}, torch {torch.__version__}, --seed {self.seed}. Times are microseconds.")

    def counts(self, shape: Shape) -> list[int]:
        first, parts = shape.first_n or shape.case.size.n, self.arguments.counts
        span = max(min(shape.case.size.n, self.arguments.most), first) + 1
        draw = random.Random(f"{self.seed} {shape.case.size.m} {shape.case.size.k}")
        return sorted({int(first * (span / first) ** ((part + draw.random()) / parts)) for part in range(parts)})

    @contextmanager
    def part(self, name: str):
        with surviving(name, self.record["failed"]):
            yield
        self.path.write_text(json.dumps(self.record))

    def race(self, layer: Layer, turns: Sequence[Turn], sides: dict, **facts: object) -> None:
        """A side that is wrong is not timed. Where its name starts with "ours", the case fails."""
        with self.part(" ".join(map(str, facts.values()))):
            notes: list[str] = []
            calls = checked(layer, turns, {name: partial(_refusing, side) for name, side in sides.items()}, notes)
            self.time(calls, notes, **facts, floor=1e6 * self._floor(layer, turns[0]))
            if lacking := [name for name in sides if name.startswith("ours") and name not in calls]:
                raise RuntimeError(f"{lacking[0]} was not timed")

    def time(self, calls: Calls, notes: list[str], **facts: object) -> None:
        samples = timed(self.library, calls, notes)
        times = {name: 1e6 * statistics.median(own) for name, own in samples.items()}
        noise = max(map(noise_of, samples.values()), default=0)
        self.cases.append(facts | {"us": times, "noise": noise, "notes": notes})
        said = [" ".join(str(value) for key, value in facts.items() if key != "floor").ljust(44)]
        said += [f"{name} {us:.1f}" for name, us in times.items()]
        if "floor" in facts and "ours" in times:
            said.append(f"{facts['floor'] / times['ours']:.0%} of the floor")
        say(" | ".join([*said, f"+-{noise:.1%}", *notes]))

    def figure(self, title: str, cases: Iterable[dict], theirs: str, ours: str = "ours") -> None:
        """Their time over ours. The floor counts as a peer, which gives our share of it."""
        times = [one["us"] | {"floor": one.get("floor")} for one in cases]
        if ratios := [one[theirs] / one[ours] for one in times if one.get(theirs) and ours in one]:
            found = {"geomean": statistics.geometric_mean(ratios), "least": min(ratios), "cases": len(ratios)}
            self.record.setdefault("figures", {})[f"{title}: {theirs} over {ours}"] = found
            figures = f"{found['geomean']:.3f} in geomean, at least {found['least']:.3f}"
            say(f"{title}: {theirs} over {ours}: {figures}, in {len(ratios)} of {len(times)} cases")

    def where(self, **facts: object) -> list[dict]:
        return [one for one in self.cases if facts.items() <= one.items()]

    def end(self) -> None:
        self.path.write_text(json.dumps(self.record))
        say(f"The races took {time.perf_counter() - self.started:.0f} s. Every figure is in {self.path}.")
        if self.record["failed"]:
            sys.exit(f"These failed: {', '.join(self.record['failed'])}")

    def _floor(self, layer: Layer, turn: Turn) -> float:
        """The longer of the arithmetic, and of moving x, the result and the weights that this routing uses."""
        problem, size, fp8 = layer.problem, layer.case.size._replace(n=len(turn.x)), quantises_x(layer.problem)
        row = hardware(architecture(self.arch), self.library.info)
        bandwidth, peak = row.bandwidth, row.peak(row.multiplied(problem))
        if "H100" in self.library.info.name:
            bandwidth, peak = H100_BANDWIDTH, H100_FP8 if fp8 else H100_BF16
        width = size.k if problem.op == "moe" else problem.rows(size.m)
        moved = layer.weight_traffic(turn) + turn.x.nbytes / (1 + fp8) + size.n * width * problem.dest.bytes
        return max(size.flops(problem) / peak, moved / bandwidth)

    def _covered(self, shapes: Sequence[Shape]) -> bool:
        try:
            library = gemmsmith.load(self.arguments.out, self.arch)
        except InputError:
            return False
        return all(library.tuned(shape.problem, shape.case.size) for shape in shapes)

    def _tune(self, shapes: Sequence[Shape]) -> None:
        arguments, started = self.arguments, time.perf_counter()
        arguments.out.mkdir(parents=True, exist_ok=True)
        write_shapes(table := self.path.with_suffix(".csv"), shapes)
        config = [f"arch={self.arch}", "race=false", *([f"budget={arguments.budget}"] if arguments.budget else [])]
        command = [
            sys.executable,
            "-m",
            "gemmsmith",
            "tune",
            table,
            arguments.out,
            "--config",
            *config,
            *arguments.config,
        ]
        if status := subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            sys.exit(status)
        self.record["tuning"] = {"shapes": len(shapes), "seconds": time.perf_counter() - started}
        say(f"Tuning {len(shapes)} shapes took {self.record['tuning']['seconds']:.0f} s, compiling included.")


def _refusing(side: Callable, turn: Turn) -> Callable:
    """Whatever another library raises is a refusal, which costs its own figure alone."""
    try:
        (call := side(turn))()
    except Exception as error:
        raise RuntimeError(f"{type(error).__name__}: {error}") from error
    return call
