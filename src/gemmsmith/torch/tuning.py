"""Adds to an output folder the projections that its library lacks."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import GemmsmithError, InputError, NoDeviceError
from gemmsmith.core.problem import Shape
from gemmsmith.devices import detect_arch
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.formats.own.library import FILE_NAMES
from gemmsmith.formats.workloads.projections import Span, Use, shapes_of
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.runtime.library import Library, load
from gemmsmith.torch.contest import covers, tuned_spans
from gemmsmith.torch.verdicts import FOLDER

# Settings of the folder's last run that the next keeps, so that what is tuned already stays as it is.
_KEPT = (
    "families",
    "tolerance",
    "max_kernels",
    "search",
    "seed",
    "cache",
    "c_compiler",
    "library_format",
    "code_object_version",
    "sweep_m",
    "sweep_n",
    "sweep_k",
    "client_lock",
)
_ANOTHER = "Give optimize another folder."


def arch_of(device: torch.device) -> str:
    if device.type == "cpu":
        return "host"
    if device.type != "cuda" or (arch := detect_arch(device.index)) == "host":
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        raise InputError(f"it is on {device} ({name}), for which no kernels are built")
    return arch


def require_computable(projection: Any, arch: str) -> None:
    target = Target(architecture(arch))
    reasons = [family(name).unsupported(projection.call(1)[0], target) for name in family_names(target.arch)]
    if all(reasons):
        raise InputError(f"no kernel takes {reasons[0]}")


def library_for(
    out: Path,
    uses: Sequence[Use],
    tokens: Sequence[Span],
    arch: str,
    ordinal: int,
    config: Mapping[str, Any],
    say: Callable[[str], None],
) -> tuple[Library, int]:
    """The library, and how many shapes were tuned for it just now. Nothing is started where it lacks none."""
    library, lacking = _lacking(out, uses, tokens, arch, ordinal)
    if library and not lacking:
        return library, 0
    (out / FOLDER).mkdir(parents=True, exist_ok=True)
    with FileLock(out / FOLDER / ".lock"):  # the processes of one job may all start here at once
        library, lacking = _lacking(out, uses, tokens, arch, ordinal)
        if lacking:
            shapes, kept = _earlier(OutputTree(out), arch, library is not None)
            together = {(one.problem, one.case, one.first_n): one for one in (*lacking, *shapes)}
            write_shapes(out / FOLDER / "shapes.csv", together.values())
            say(f"tuning {len(lacking)} shapes for {arch} in {out}, which is done once and takes minutes")
            device = {} if arch == "host" else {"device": ordinal}
            _tune(out, {**kept, "arch": arch, "race": False, **device, **config})
        return load(out, arch, ordinal), len(lacking)


def _lacking(
    out: Path, uses: Sequence[Use], tokens: Sequence[Span], arch: str, ordinal: int
) -> tuple[Library | None, list[Shape]]:
    if not any((place / name).exists() for place in (out, OutputTree(out).library) for name in FILE_NAMES.values()):
        return None, shapes_of(uses, tokens)
    try:
        library = load(out, arch, ordinal)
    except (InputError, NoDeviceError):
        if not OutputTree(out).plan.exists():
            raise
        return None, shapes_of(uses, tokens)  # it is damaged, or for another processor, and a run builds it again
    tuned = {projection: tuned_spans(library, projection) for projection in {use.projection for use in uses}}
    wanted = [use for use in uses if not all(covers(tuned[use.projection], span) for span in use.spans(tokens))]
    return library, shapes_of(wanted, tokens)


def _earlier(tree: OutputTree, arch: str, has_library: bool) -> tuple[list[Shape], dict[str, Any]]:
    """The shapes and settings of the folder's last run. A run builds its library from its own input alone."""
    from gemmsmith.pipeline.planning.chain import Chain  # a start that tunes nothing does without these
    from gemmsmith.pipeline.planning.plan import read_plan
    from gemmsmith.pipeline.store import read_record

    if not tree.plan.exists():
        if has_library:
            raise InputError(
                "the library lacks some of the model's shapes, and is no run's output", _ANOTHER, tree.root
            )
        return [], {}
    plan = read_plan(tree)
    settings, lost = plan.settings, "which tuning the model's shapes here would replace"
    if plan.outline.archs != [arch]:
        raise InputError(f"the folder holds results for {', '.join(plan.outline.archs)}, {lost}", _ANOTHER, tree.root)
    chains = [read_record(tree.chain(stem).definition, Chain) for stem in plan.chains]
    if settings.logic or any(chain.groups for chain in chains):
        raise InputError(f"the folder holds results for Tensile's files, {lost}", _ANOTHER, tree.root)
    kept = {key: value for key in _KEPT if (value := getattr(settings, key)) not in (None, [])}
    return [shape for chain in chains for shape in chain.shapes], kept


def _tune(out: Path, config: Mapping[str, Any]) -> None:
    """Its progress goes to this process's stderr, by a pipe where that is no terminal, as in a notebook."""
    command = [sys.executable, "-m", "gemmsmith", "tune", str(out / FOLDER / "shapes.csv"), str(out), "--config"]
    command += [f"{key}={str(value) if isinstance(value, Path) else value!r}" for key, value in config.items()]
    shown = sys.stderr.fileno() if sys.stderr.isatty() else subprocess.PIPE
    environment = os.environ | {"GEMMSMITH_PARENT": str(os.getpid())}
    options: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": shown, "errors": "replace", "env": environment}
    with subprocess.Popen(command, **options) as process:
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr, flush=True)
    if process.returncode:
        cause = f"tuning stopped with the status {process.returncode}, for the reason above, and the model is unchanged"
        if process.returncode == InputError.exit_status:
            raise InputError(cause, "", out)
        raise GemmsmithError(f"{out}: {cause}. Another call goes on from where this one stopped.")
