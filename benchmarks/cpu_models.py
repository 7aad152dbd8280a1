"""Models from the Hugging Face hub on the CPU, through `gemmsmith.optimize`, beside the same model as it came.

python benchmarks/cpu_models.py OUT [MODEL ...] [--dtypes float32,bfloat16]

Lengths are drawn after tuning, one from each band. Threads are left as PyTorch sets them. A language model computes
logits for the last token alone, as in generation, unless --all-logits is given. Ratios are PyTorch's time over ours.
"""

from __future__ import annotations

import argparse
import copy
import math
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import torch
import transformers
from tabulate import tabulate
from torch import Tensor, nn

import gemmsmith
from gemmsmith.measure.timing import Effort, interleave
from gemmsmith.peers.tensors.watches import WallWatch

MODELS = ("sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
BANDS = ((1, 1), (2, 8), (9, 24), (25, 64), (65, 160), (161, 400))
PROMPT_TOKENS, NEW_TOKENS = 16, 32
ERROR_SAMPLES = {1: 8, 6: 4, 48: 1}  # by length


def load(name: str, dtype: torch.dtype) -> nn.Module:
    generates = any(
        word in str(transformers.AutoConfig.from_pretrained(name).architectures) for word in ("Causal", "LMHead")
    )
    kind = transformers.AutoModelForCausalLM if generates else transformers.AutoModel
    return kind.from_pretrained(name, dtype=dtype).eval()


def forward(model: nn.Module, ids: Tensor, all_logits: bool = True) -> Tensor:
    return model(ids, **{"logits_to_keep": 1} if model.can_generate() and not all_logits else {})[0]


def errors(models: tuple[nn.Module, ...], exact: nn.Module, ids: Tensor) -> list[float]:
    expected = forward(exact, ids)
    return [float((forward(model, ids) - expected).norm() / expected.norm()) for model in models]


def race(plain: Callable[[], object], ours: Callable[[], object], seconds: float) -> tuple[float, float]:
    """PyTorch's seconds, and the median of the rounds' ratios."""
    timers = {"plain": WallWatch([plain]).run, "ours": WallWatch([ours]).run}
    rounds = min(101, max(3, round(seconds / sum(timer() for timer in timers.values()))))
    samples = interleave(timers, Effort(rounds, 0, math.inf, math.inf))
    return median(samples["plain"]), median(a / b for a, b in zip(samples["plain"], samples["ours"], strict=True))


def measure(name: str, dtype: torch.dtype, arguments: argparse.Namespace) -> list[float]:
    plain, ours = load(name, dtype), load(name, dtype)
    started = time.perf_counter()
    result = gemmsmith.optimize(ours, arguments.out / f"{Path(name).name}-{dtype}", **arguments.tokens)
    print(f"\n{name}, {dtype}: optimize took {time.perf_counter() - started:.0f} s and tuned {result.tuned} shapes.")
    print(f"Packed weights add {result.packed_bytes >> 20} MiB to {plain.get_memory_footprint() >> 20} MiB.")

    def ids(tokens: int) -> Tensor:
        return torch.randint(plain.config.vocab_size, (1, tokens))

    rows = []
    for tokens in (random.randint(*band) for band in BANDS):
        calls = (partial(forward, model, ids(tokens), arguments.all_logits) for model in (plain, ours))
        seconds, ratio = race(*calls, arguments.seconds)
        rows.append((tokens, seconds * 1e3, ratio))
    print(tabulate(rows, ("tokens", "PyTorch (ms)", "ratio"), "github", ".2f"))

    exact = copy.deepcopy(plain).double()
    for tokens, samples in ERROR_SAMPLES.items():
        theirs, own = zip(*(errors((plain, ours), exact, ids(tokens)) for _ in range(samples)), strict=True)
        ratios = [a / b for a, b in zip(own, theirs, strict=True)]
        figures = f"{geometric_mean(ratios):.2f} times that in geomean, and at most {max(ratios):.2f}"
        print(f"Error against float64, {samples} inputs of {tokens}: PyTorch's {median(theirs):.1e}; ours {figures}.")
    if plain.can_generate():
        options = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False, "pad_token_id": 0}
        prompt = ids(PROMPT_TOKENS)
        seconds, ratio = race(*(partial(model.generate, prompt, **options) for model in (plain, ours)), 0)
        print(f"generate: PyTorch {NEW_TOKENS / seconds:.1f} tokens a second, ours {NEW_TOKENS / seconds * ratio:.1f}.")
    print(f"Calls: {dict(result.calls)}", flush=True)
    return [row[2] for row in rows]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--dtypes", default="float32,bfloat16")
    parser.add_argument(
        "--tokens", type=lambda text: {"tokens": text}, default={}, help="in place of optimize's default"
    )
    parser.add_argument("--seconds", type=float, default=1.5, help="of timing for each length, if three rounds fit")
    parser.add_argument("--all-logits", action="store_true")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"torch {torch.__version__}, Transformers {transformers.__version__}, {torch.get_num_threads()} threads")
    for dtype in arguments.dtypes.split(","):
        ratios = [ratio for name in arguments.models for ratio in measure(name, getattr(torch, dtype), arguments)]
        print(f"\n{dtype}: {geometric_mean(ratios):.2f} in geomean, and at least {min(ratios):.2f}.", flush=True)


if __name__ == "__main__":
    main()
