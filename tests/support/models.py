"""Tiny Transformers models, and folders whose library holds a family's plainest kernel for their shapes."""

import copy

import torch
import transformers

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.devices.host import host_isa
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import Table, write_library
from gemmsmith.formats.tensile.intervals import Interval, Intervals
from gemmsmith.formats.workloads.projections import shapes_of, spans_of
from gemmsmith.torch.discovery.model import discover
from gemmsmith.torch.sites import single_sites
from gemmsmith.torch.verdicts import ADDING, OURS

TOKENS = "1..40"
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 120}
DECODER = {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 32, "pad_token_id": 0}
OWN = {
    "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
    "distilbert": {"hidden_dim": 96},
    **{name: {"intermediate_size": 96} for name in ("bert", "roberta")},
}


def tiny(kind, **keys):
    """With biases that are not zero, and weights large enough for an activation to matter."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | OWN.get(kind, DECODER) | keys)
    maker = transformers.AutoModelForMaskedLM if "bert" in kind else transformers.AutoModelForCausalLM
    model = maker.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if "norm" not in name.lower() and "ln_" not in name:
            torch.nn.init.normal_(parameter, std=0.1)
    return model


def ids(*shape, device="cpu"):
    return torch.randint(3, SIZES["vocab_size"], shape, generator=torch.Generator().manual_seed(1)).to(device)


def shapes_in(model, example=None, tokens=TOKENS, pack=True):
    sites, _ = discover(model, single_sites(model, pack)[0], example)
    return shapes_of([site.use for site in sites], spans_of(tokens))


def write_folder(out, shapes, cache, arch="host"):
    target = Target(architecture(arch), host_isa() if arch == "host" else "")
    space, tables = family(family_names(target.arch)[0]).space, []
    for problem in dict.fromkeys(shape.problem for shape in shapes):
        kernel = build(problem, space.fallback(problem, target), target, cache)
        sizes = [(shape.case.size, shape.first_n) for shape in shapes if shape.problem == problem]
        intervals = Intervals(Interval(size.m, 1, size.k, first, size.n, 0) for size, first in sizes)
        tables.append(Table("", arch, problem, (kernel,), tuple(intervals.stored_in([{}])), ()))
    write_library(out / "library", tables)
    return out


def optimize(model, out, cache, monkeypatch, fastest=(ADDING, OURS), example=None, arch="host", **options):
    """On real kernels with a rigged clock. Gives a copy of the original, and the result."""
    original = copy.deepcopy(model)
    write_folder(out, shapes_in(model, example, **options), cache, arch)
    rig(monkeypatch, *fastest)
    return original, gemmsmith.optimize(model, out, TOKENS, example=example, **options)


def rig(monkeypatch, *fastest):
    """In place of the clock: these ways win, in this order, and the others lose. Gives the list of races run."""
    races = []

    def race(timers, effort):
        races.append(list(timers))
        seconds = {"pytorch": 1.0} | {way: 0.5 + place / 10 for place, way in enumerate(fastest)}
        return {way: [seconds.get(way, 2.0)] for way in timers}

    monkeypatch.setattr("gemmsmith.torch.contest.Timer", lambda *_: None)
    monkeypatch.setattr("gemmsmith.torch.contest.interleave", race)
    monkeypatch.setattr("gemmsmith.torch.optimize._whole_gains", lambda *_: [])
    return races
