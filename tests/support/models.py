"""Tiny Transformers models, and `optimize` on the plainest kernels with a rigged clock."""

import copy

import torch
import transformers
from support.folders import write_folder

import gemmsmith
from gemmsmith.formats.workloads.projections import shapes_of, spans_of
from gemmsmith.torch.discovery.model import discover
from gemmsmith.torch.patch import layers_of
from gemmsmith.torch.sites import Site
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
    layers = layers_of(model, pack, example)[0]
    sites, _ = discover(model, {name: site for name, site in layers.items() if isinstance(site, Site)}, example)
    sites += [site for site in layers.values() if not isinstance(site, Site)]
    return shapes_of([site.use for site in sites], spans_of(tokens))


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
