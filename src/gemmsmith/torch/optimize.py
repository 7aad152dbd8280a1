"""Finds a model's GEMMs, tunes those that a folder lacks, and patches the model."""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.core.measurement import noise_of
from gemmsmith.formats.workloads.projections import DEFAULT_TOKENS, Span, spans_of, spelt
from gemmsmith.measure.timing import Effort, interleave
from gemmsmith.torch.contest import covers
from gemmsmith.torch.discovery.model import discover
from gemmsmith.torch.discovery.trial import Run, evaluating, example_run, text_model, text_run
from gemmsmith.torch.judging import AnyRunner, AnySite, Judge, Judged, install_all, require_readable
from gemmsmith.torch.patch import layers_of
from gemmsmith.torch.runner import OUTCOMES
from gemmsmith.torch.sites import Site, release_all, restore
from gemmsmith.torch.summary import Gain, Optimized
from gemmsmith.torch.tuning import arch_of, library_for, require_computable
from gemmsmith.torch.verdicts import FOLDER

SMALLEST = 8  # inputs or outputs of a layer that is worth a kernel of its own
WHOLE_TOKENS = (1, 16, 128, 512)  # at which the whole model is timed
WHOLE_SECONDS = 3  # after which no further count is begun
WHOLE_EFFORT = Effort(rounds=5, cutoff=math.inf, noise=math.inf)


def optimize(
    model: nn.Module,
    out: str | PathLike,
    tokens: Any = DEFAULT_TOKENS,
    budget: float | None = None,
    *,
    example: Any = None,
    pack: bool = True,
    config: Mapping[str, Any] | None = None,
) -> Optimized:
    """Changes the model in place. `out` keeps the kernels and the verdicts, so a second call tunes and times nothing.

    tokens: the rows of a layer's input, sequences times their length: a range such as "1..8192", a count, or a list.
    budget: seconds of device time for tuning.
    example: an input of a model that takes no token ids: a tensor, a tuple of arguments, or a mapping of keywords.
    pack: on the host, keep a second copy of each weight, laid out for the kernels. False holds one, and is slower.
    config: more config keys for `gemmsmith tune`.
    """
    if not isinstance(model, nn.Module):
        raise InputError(
            f"the model is a {type(model).__name__}", "Pass a torch.nn.Module, such as a pipeline's .model."
        )
    model = model._modules.get("_orig_mod", model)  # within what torch.compile returns
    out, spans = Path(out).expanduser().absolute(), spans_of(tokens)
    if out.exists() and not out.is_dir():
        raise InputError("the output folder is a file", "Give a folder.", out)
    restore(model.modules())
    singles, skipped = layers_of(model, pack, example)
    arch, singles, refused = _tunable(singles)
    skipped |= refused
    if not singles:
        return Optimized((), skipped, tokens=spans)
    linear = {name: site for name, site in singles.items() if isinstance(site, Site)}
    fused, unfused = discover(model, linear, example, out / FOLDER) if linear else ([], {})
    sites = [*fused, *(site for name, site in singles.items() if name not in linear)]
    devices = list(dict.fromkeys(site.device for site in sites))
    settings = ({} if budget is None else {"budget": budget}) | dict(config or {})
    judged: list[tuple[AnySite, AnyRunner]] = []
    tuned = 0
    for device in devices:
        library, added = library_for(out, [site.use for site in sites], spans, arch, device.index or 0, settings, _say)
        judge, own = Judge(library, out, say=_say), [site for site in sites if site.device == device]
        more, refused = judge.sites(own, lambda site: _judged_spans(site, spans))
        judged, skipped, tuned = judged + more, skipped | refused, tuned + added
    key = digest(repr([spans, example is None, *((site.names, runner.verdicts) for site, runner in judged)]))
    gains = judge.store.get(f"whole model {key[:12]}", lambda: _whole_gains(model, judged, spans, example))
    for _, runner in judged:
        runner.calls.update(dict.fromkeys(OUTCOMES, 0))
    measured = tuple(Gain(*gain) for gain in gains)
    return Optimized(judged, skipped, install_all(model, judged), judge.caution(), spans, unfused, measured, tuned)


def _say(text: str) -> None:
    print(f"gemmsmith: {text}", file=sys.stderr, flush=True)


def _tunable(singles: Mapping[str, AnySite]) -> tuple[str, dict[str, AnySite], dict[str, str]]:
    """The architecture that holds most of the weights, its layers, and the reason for each of the others."""
    arch_for, computable = cache(arch_of), cache(require_computable)
    archs, refused, weights = {}, {}, Counter[str]()
    for name, site in singles.items():
        try:
            if "lora_" in name:
                raise InputError("it is an adapter's; merge that into the model first")
            if min(site.projection.m, site.projection.k) < SMALLEST:
                raise InputError(f"it has fewer than {SMALLEST} inputs or outputs, too few to gain")
            computable(site.projection, arch := arch_for(site.device))
            require_readable(site, arch)
        except InputError as error:
            refused[name] = error.cause
        else:
            archs[name] = arch
            weights[arch] += site.projection.m * site.projection.k
    arch = max(weights, key=weights.__getitem__, default="")
    refused |= {name: f"it is on {own}, and most weights are on {arch}" for name, own in archs.items() if own != arch}
    return arch, {name: site for name, site in singles.items() if name not in refused}, refused


def _judged_spans(site: AnySite, spans: Sequence[Span]) -> list[Span]:
    """A head is tuned for the few tokens of generation, and gets a verdict for all the others too."""
    return spans_of(spelt([*(spans if site.head else ()), *site.use.spans(spans)]))


def _whole_gains(model: nn.Module, judged: Judged, spans: Sequence[Span], example: Any) -> list[Gain]:
    """Forward passes with and without the patches, in turns. These are new samples, so no verdict's luck is in them."""
    language = text_model(model)
    if not any(runner.gains for _, runner in judged) or (example is None and language is None):
        return []
    if example is None:
        longest = getattr(language.config.get_text_config(), "max_position_embeddings", None) or math.inf
        counts = [count for count in WHOLE_TOKENS if covers(spans, (count, count))] or [spans[0][0]]
        runs = {count: text_run(language, 1, count) for count in counts if count <= longest - 2}
    else:
        runs = {0: example_run(model, example)}
    _say("timing the whole model")
    gains, deadline = [], time.monotonic() + WHOLE_SECONDS
    with evaluating(model):
        for count, run in runs.items():
            try:
                gains.append(_whole_gain(model, judged, run, count))
            except Exception:  # the model does not take this input, which says nothing against the patches
                break
            if time.monotonic() > deadline:
                break
    return gains


def _whole_gain(model: nn.Module, judged: Judged, run: Run, count: int) -> Gain:
    gpus = {site.device for site, _ in judged if site.device.type == "cuda"}

    def seconds(patches: Judged) -> float:
        changed = install_all(model, patches)
        try:
            started = time.perf_counter()
            run()
            for device in gpus:
                torch.cuda.synchronize(device)
            return time.perf_counter() - started
        finally:
            release_all(changed)

    timers = {"plain": lambda: seconds(()), "patched": lambda: seconds(judged)}
    for warm_up in timers.values():
        warm_up()
    samples = interleave(timers, WHOLE_EFFORT)
    ratios = [plain / patched for plain, patched in zip(samples["plain"], samples["patched"], strict=True)]
    return Gain(count, statistics.median(ratios), noise_of(ratios))
