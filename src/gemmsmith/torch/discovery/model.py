"""All the GEMMs of a model, fused wherever the model bears it."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from gemmsmith.core.files import digest
from gemmsmith.torch.discovery.activations import activated_site
from gemmsmith.torch.discovery.trial import (
    evaluating,
    example_run,
    mismatch,
    sites_from,
    text_model,
    text_run,
    try_fusions,
)
from gemmsmith.torch.fp8 import standing_in
from gemmsmith.torch.sites import Site
from gemmsmith.torch.tensors import torch_type
from gemmsmith.torch.verdicts import Store

NO_EXAMPLE = "layers that share an input, and residuals, are found by running the model: pass example=its_input"


def discover(
    model: nn.Module, singles: Mapping[str, Site], example: Any = None, folder: Path | None = None
) -> tuple[list[Site], dict[str, str]]:
    """The sites in the model's order, and why a block is not fused. A trial's findings are kept in `folder`."""
    with standing_in(model):
        return _discover(model, singles, example, folder)


def _discover(
    model: nn.Module, singles: Mapping[str, Site], example: Any, folder: Path | None
) -> tuple[list[Site], dict[str, str]]:
    owners = Counter(id(each) for module in model.modules() for each in module._parameters.values())
    fused, unfused = _activated(model, singles, owners)
    used = {name for site in fused for name in site.names}
    rest = {name: site for name, site in singles.items() if name not in used and not site.head}
    language = text_model(model)

    def trial() -> dict[str, Any]:
        run = text_run(language, 2, 5) if example is None else example_run(model, example)
        return try_fusions(model, run, rest, {site.block for site in fused}, owners)

    if example is None and language is None:
        unfused[""] = NO_EXAMPLE
    elif rest:
        try:
            found = Store(folder, "trials", {"torch": str(torch.__version__)}).get(_print(model, rest, example), trial)
        except Exception as error:  # the model's own, whatever it is
            if example is not None:
                raise
            unfused[""] = f"it did not run on token ids alone ({type(error).__name__}), and {NO_EXAMPLE}"
        else:
            fused += sites_from(found["fusions"], rest)
            unfused |= found["refused"]
    by_name = dict(singles) | {name: site for site in fused for name in site.names}
    return [site for name, site in by_name.items() if name == site.names[0]], unfused


def _activated(
    model: nn.Module, singles: Mapping[str, Site], owners: Counter[int]
) -> tuple[list[Site], dict[str, str]]:
    """Blocks of one class were all seen to take the same steps, so the first one's result stands for the others'."""
    sites, refused, faults = [], {}, {}
    with evaluating(model):
        for name, block in model.named_modules():
            if not (site := activated_site(name, block, singles, owners)):
                continue
            if (kind := (type(block), site.projection, site.device, len(site.passed))) not in faults:
                x = torch.randn(1, 3, site.projection.k, generator=torch.Generator().manual_seed(0), device="cpu")
                faults[kind] = mismatch(model, [site], (x.to(site.device, torch_type(site.projection.dtype)),), {})
            if faults[kind]:
                refused[name] = faults[kind]
            else:
                sites.append(site)
    return sites, refused


def _print(model: nn.Module, layers: Mapping[str, Site], example: Any) -> str:
    """Of what decides a trial: the modules, the files that hold their code, their configs, and the input's form."""
    modules = [(name, type(module).__module__, type(module).__qualname__) for name, module in model.named_modules()]
    files = [getattr(sys.modules.get(name), "__file__", None) for name in sorted({home for _, home, _ in modules})]
    code = [digest(Path(file).read_bytes()) for file in files if file and os.access(file, os.R_OK)]
    configs = {id(config): config for module in model.modules() if (config := vars(module).get("config")) is not None}
    settings = [
        ({k: v for k, v in config.to_dict().items() if k != "_name_or_path"}, config._attn_implementation)
        for config in configs.values()
        if hasattr(config, "_attn_implementation")
    ]
    shapes = [(name, site.projection, site.device.type) for name, site in layers.items()]
    return digest(repr((modules, code, settings, shapes, tree_map_only(torch.Tensor, torch.Tensor.dim, example))))
