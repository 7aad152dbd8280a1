"""Optimizes a whole Transformers model with random weights, and times it beside the same model unpatched.

python benchmarks/model.py OUT [--budget SECONDS] [--layers N] [--compile] [--config config.json] [--device cpu]

The default sizes are Qwen3 8B's; `--config benchmarks/qwen3-30b-a3b/config.json` is a mixture of experts, which takes
61 GB. OUT may hold the results of `gemmsmith tune config.json OUT`, which leave nothing to tune. The figures go to
OUT/model.json too. Ratios are the unpatched model's time over the patched one's.
"""

from __future__ import annotations

import argparse
import copy
import json
import math
import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import torch
import transformers
from parts import say, surviving
from torch import Tensor, nn

import gemmsmith
from gemmsmith.core.measurement import noise_of
from gemmsmith.formats.workloads.projections import spans_of
from gemmsmith.measure.timing import Effort, interleave
from gemmsmith.peers.tensors.watches import GraphWatch, WallWatch
from gemmsmith.torch.experts.sites import is_experts

QWEN3_8B = Path(__file__).parent / "qwen3-8b" / "config.json"
COUNTS = (1, 24, 100, 700, 3000)
ERROR_COUNTS = (24, 700)
ERROR_OF_A_FLIP = 0.02  # is always allowed a mixture, where one rounding may send a token to another expert


def build(arguments: argparse.Namespace) -> nn.Module:
    keys = json.loads(arguments.config.read_text())
    config = transformers.AutoConfig.for_model(
        **keys | ({"num_hidden_layers": arguments.layers} if arguments.layers else {})
    )
    dtype = getattr(torch, arguments.dtype) if arguments.dtype else config.dtype or torch.float32
    options = {"experts_implementation": arguments.experts} if arguments.experts else {}
    torch.manual_seed(0)
    with torch.device(arguments.device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, **options).eval()
    if not getattr(config, "layer_types", None) and not getattr(config, "sliding_window", None):
        # Such a model takes no masks by kind. It builds none for an attention of another name.
        transformers.AttentionInterface.register("unmasked", transformers.AttentionInterface()["sdpa"])
        model.config._attn_implementation = "unmasked"
    return model


def widened(model: nn.Module, wide: torch.dtype) -> nn.Module:
    """A twin that holds each module's weights in a wider type only while it runs, so that it fits beside the model."""
    twin = copy.deepcopy(model, {id(each): nn.Parameter(each.data, False) for each in model.parameters()})
    twin.config._experts_implementation = "eager"  # the others lack some types

    def hold(pairs: list[tuple[Tensor, Tensor]], dtype: torch.dtype | None, *_: object) -> None:
        for parameter, data in pairs:
            parameter.data = data.to(dtype or data.dtype)

    for module in twin.modules():
        pairs = [(each, each.data) for each in module.parameters(recurse=False)]
        module.register_forward_pre_hook(partial(hold, pairs, wide))
        module.register_forward_hook(partial(hold, pairs, None))
    return twin


def twin_of(model: nn.Module) -> nn.Module:
    """It shares the weights."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def step(model: Callable, ids: Tensor, masks: dict | None = None) -> Tensor:
    """As generation calls it: logits for the last token alone."""
    return model(input_ids=ids, attention_mask=masks, use_cache=False, logits_to_keep=1).logits


def masks_for(model: nn.Module) -> dict | None:
    """Building a mask waits for the GPU, which no graph can hold. With none, attention is causal by its own flag."""
    kinds = set(getattr(model.config, "layer_types", None) or ())
    return {"full_attention": None} if kinds == {"full_attention"} else None


class Benchmark:
    def __init__(self, arguments: argparse.Namespace):
        self.arguments, self.on_gpu = arguments, arguments.device != "cpu"
        self.started = time.perf_counter()
        self.patched = build(arguments)
        self.plain, self.masks = twin_of(self.patched), masks_for(self.patched)
        self.record: dict = {"cases": [], "failed": []}
        self.routed = any(map(is_experts, self.plain.modules()))

    def ids(self, tokens: int) -> Tensor:
        generator = torch.Generator().manual_seed(tokens)
        return torch.randint(self.plain.config.vocab_size, (1, tokens), generator=generator).to(self.arguments.device)

    @contextmanager
    def part(self, name: str):
        with surviving(name, self.record["failed"]):
            yield
        self.record.setdefault("ended_at", {})[name] = round(time.perf_counter() - self.started, 1)
        (self.arguments.out / "model.json").write_text(json.dumps(self.record))

    def optimize(self) -> None:
        arguments = self.arguments
        call = partial(gemmsmith.optimize, self.patched, arguments.out, arguments.tokens, arguments.budget)
        step(self.plain, self.ids(24))  # so that the vendor's workspace is not counted as ours
        before, started = self.memory(), time.perf_counter()
        self.result = first = call()
        say(f"{first}\nThe first start took {time.perf_counter() - started:.1f} s, and tuned {first.tuned} shapes.")
        if self.on_gpu:
            peak, after = torch.cuda.max_memory_allocated(), self.memory()
            self.record["extra_memory"] = extra = {name: after[name] / before[name] - 1 for name in before}
            shares = ", ".join(f"{name} {share:+.2%}" for name, share in extra.items())
            say(f"Memory: {shares}; at the peak of optimize, allocated {peak / before['allocated'] - 1:+.2%}.")
        first.undo()
        started = time.perf_counter()
        self.result = call()
        self.record["verdicts"] = {site.label: runner.verdicts for site, runner in self.result.sites}
        self.record["second_start"] = seconds = time.perf_counter() - started
        say(f"The second start took {seconds:.2f} s. The same verdicts: {self.result.verdicts == first.verdicts}.")

    def memory(self) -> dict[str, int]:
        if not self.on_gpu:
            return {}
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        free, total = torch.cuda.mem_get_info()
        return {"allocated": torch.cuda.memory_allocated(), "in use on the device": total - free}

    def race(self, mode: str, models: tuple[Callable, Callable], tokens: int, drawn: bool) -> None:
        ids, before = self.ids(tokens), self.result.calls
        calls = [partial(step, model, ids, self.masks if mode == "graph" else None) for model in models]
        calls[0](), calls[1]()
        served = self.result.calls - before
        watches = [(GraphWatch if mode == "graph" else WallWatch)([call]) for call in calls]
        try:
            once = sum(watch.run() for watch in watches) * (2 if mode == "graph" else 1)
            rounds = max(5, min(41, round(self.arguments.seconds / once)))
            samples = interleave(dict(enumerate(watch.run for watch in watches)), Effort(rounds, 0, math.inf, math.inf))
        finally:
            for watch in watches:
                watch.close()
        ratios = [plain / patched for plain, patched in zip(samples[0], samples[1], strict=True)]
        case = {"mode": mode, "tokens": tokens, "drawn": drawn, "ratio": statistics.median(ratios)}
        case |= {"noise": noise_of(ratios), "plain_ms": 1e3 * statistics.median(samples[0]), "calls": dict(served)}
        self.record["cases"].append(case)
        figures = f"{case['plain_ms']:9.2f} ms  {case['ratio']:.3f} +-{case['noise']:.3f}"
        say(f"{mode:8} {tokens:5} tokens{' (drawn)' if drawn else '':8} {figures}  {case['calls']}")

    def races(self, mode: str, models: tuple[Callable, Callable], counts: list[int], drawn: list[int]) -> None:
        for tokens in (*counts, *drawn):
            with self.part(f"{mode} at {tokens} tokens"):
                self.race(mode, models, tokens, tokens not in counts)
        for title, wanted in (("the fixed counts", False), ("the drawn counts", True)):
            ratios = [one["ratio"] for one in self.record["cases"] if (one["mode"], one["drawn"]) == (mode, wanted)]
            if ratios:
                say(f"{mode}, {title}: {statistics.geometric_mean(ratios):.3f} in geomean, at least {min(ratios):.3f}")

    def errors(self, counts: list[int]) -> None:
        """Of the last hidden states, against the same weights in a wider type, as a share of the norm."""
        wide = torch.float32 if self.on_gpu else torch.float64
        exact = widened(self.plain.base_model, wide)
        for tokens in counts:
            expected, *found = (
                model(input_ids=self.ids(tokens), use_cache=False).last_hidden_state
                for model in (exact, self.plain.base_model, self.patched.base_model)
            )
            plain, patched = (float((each - expected).norm() / expected.norm()) for each in found)
            self.record.setdefault("errors", []).append({"tokens": tokens, "plain": plain, "patched": patched})
            say(f"Error against {wide} at {tokens} tokens: unpatched {plain:.3e}, patched {patched:.3e}")
            if not patched <= max(2 * plain, ERROR_OF_A_FLIP * self.routed):
                raise RuntimeError("the patched model is less exact than twice the unpatched one's error allows")

    def routing(self, counts: list[int]) -> None:
        """A random router need not spread its tokens evenly, and an expert layer's time follows those that it uses."""
        used: list[int] = []
        with ExitStack() as hooks:
            for layer in filter(is_experts, self.plain.modules()):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, args: used.append(len(args[1].unique()))))
            for tokens in counts:
                used.clear()
                step(self.plain, self.ids(tokens))
                self.record.setdefault("experts_used", {})[tokens] = round(statistics.mean(used), 1)
        say(f"Experts that a layer uses on average, by the count of tokens: {self.record['experts_used']}")

    def kernels(self, tokens: int) -> None:
        """Where a step's time goes on the device."""
        for name, model in ("unpatched", self.plain), ("patched", self.patched):
            with torch.profiler.profile() as profile:
                step(model, self.ids(tokens), self.masks).sum().item()
            kind = torch.autograd.DeviceType.CUDA if self.on_gpu else torch.autograd.DeviceType.CPU
            events = (one for one in profile.key_averages() if one.device_type == kind)
            rows = [(one.self_device_time_total or one.self_cpu_time_total, one.count, one.key) for one in events]
            self.record.setdefault("kernels", {})[f"{name} at {tokens} tokens"] = sorted(rows, reverse=True)

    def compiled(self, counts: list[int]) -> None:
        """Each decoder layer is compiled, and all share one graph: the whole model would take minutes."""
        models, started = (twin_of(self.plain), self.patched), time.perf_counter()
        torch._dynamo.config.recompile_limit = 32
        for model in models:
            layers = next(each for each in model.base_model.children() if isinstance(each, nn.ModuleList))
            for layer in layers:
                layer.compile(fullgraph=True, dynamic=True)
            step(model, self.ids(counts[-1]))
        say(f"Compiling took {time.perf_counter() - started:.0f} s.")
        self.races("compiled", models, sorted(counts, reverse=True), [])
        say(f"Graphs compiled for both models together: {torch._dynamo.utils.counters['stats']['unique_graphs']}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--config", type=Path, default=QWEN3_8B, help="the config.json of a causal language model")
    parser.add_argument("--layers", type=int, help="in place of the config's")
    parser.add_argument("--dtype", choices=("bfloat16", "float16", "float32"), help="in place of the config's")
    parser.add_argument("--experts", help="Transformers' implementation of experts (default: its own choice)")
    parser.add_argument("--tokens", default="1..8192", help="what is tuned")
    parser.add_argument("--budget", type=float, help="seconds of device time for tuning")
    parser.add_argument("--drawn", type=int, default=5, help="how many more counts are drawn after tuning")
    parser.add_argument("--seconds", type=float, default=0.6, help="of timing for each case, if five rounds fit")
    parser.add_argument("--compile", action="store_true", help="time it under torch.compile too")
    parser.add_argument("--kernels", action="store_true", help="write each kernel's microseconds to model.json")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    benchmark, last = Benchmark(arguments), spans_of(arguments.tokens)[-1][1]
    say(f"torch {torch.__version__}, Transformers {transformers.__version__}")
    with benchmark.part("optimize"):
        benchmark.optimize()
    if not hasattr(benchmark, "result"):
        sys.exit(1)

    counts = [count for count in COUNTS if count <= last]
    drawn = sorted({round(min(last, 4096) ** random.random()) for _ in range(arguments.drawn)} - set(counts))
    for mode in ("graph", "eager") if benchmark.on_gpu else ("eager",):
        benchmark.races(mode, (benchmark.plain, benchmark.patched), counts, drawn)
    with benchmark.part("errors"):
        benchmark.errors([count for count in ERROR_COUNTS if count <= last])
    if benchmark.routed:
        with benchmark.part("routing"):
            say(f"The unpatched experts run {benchmark.plain.config._experts_implementation}.")
            benchmark.routing(counts)
    for tokens in counts if arguments.kernels else ():
        with benchmark.part("kernels"):
            benchmark.kernels(tokens)
    if arguments.compile:
        with benchmark.part("compiling"):
            benchmark.compiled(counts)
    say(f"Calls: {dict(benchmark.result.calls)}")
    if benchmark.record["failed"]:
        sys.exit(f"These parts failed: {', '.join(benchmark.record['failed'])}")


if __name__ == "__main__":
    main()
