"""Compiling the Triton family's sources. Triton itself is loaded only when it is needed."""

from __future__ import annotations

import importlib
from pathlib import Path
from types import ModuleType

from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.kernel import CodeObject
from gemmsmith.families.base import Source, Target, wheels
from gemmsmith.families.private import private_compilers_first
from gemmsmith.families.triton import environment

VERSIONS = ("3.6", "3.7", "3.8")  # pyproject.toml admits the same


def installed(target: Target) -> str:
    with private_compilers_first():
        return wheels("triton", "triton")


def toolchain(target: Target) -> dict[str, str]:
    remedy = "GPU kernels are built on Linux. `scripts/install` adds a Triton of gemmsmith's own, and leaves PyTorch's."
    try:
        with private_compilers_first(), environment.only():
            version = importlib.import_module("triton").__version__
        if ".".join(version.split(".")[:2]) not in VERSIONS:
            raise ToolchainError(f"Triton is at version {version}, not {VERSIONS[0]} to {VERSIONS[-1]}. {remedy}")
        _compiler()
    except ImportError as error:
        raise ToolchainError(f"Triton cannot be loaded ({error}). {remedy}") from None
    return {"triton": version}


def compile(source: Source, target: Target, folder: Path) -> CodeObject:
    return _compiler().compile_source(source, target, folder)


def _compiler() -> ModuleType:
    with private_compilers_first(), environment.only():
        return importlib.import_module("gemmsmith.families.triton.compiler")
