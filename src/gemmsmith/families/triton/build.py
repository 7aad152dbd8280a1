"""Compiling the Triton family's sources. Triton itself is loaded only when it is needed."""

from __future__ import annotations

import importlib
from pathlib import Path

from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.kernel import CodeObject
from gemmsmith.families.base import Source, Target, wheels

VERSION = "3.6.0"
COMPILER = "gemmsmith.families.triton.compiler"


def installed(target: Target) -> str:
    return wheels("triton", "triton")


def toolchain(target: Target) -> dict[str, str]:
    remedy = f"GPU kernels are built on Linux, after `pip install triton=={VERSION}`."
    try:
        version = importlib.import_module(COMPILER).triton.__version__
    except ImportError as error:
        raise ToolchainError(f"Triton cannot be loaded ({error}). {remedy}") from None
    if version != VERSION:
        raise ToolchainError(f"Triton is at version {version}, not {VERSION}. {remedy}")
    return {"triton": version}


def compile(source: Source, target: Target, folder: Path) -> CodeObject:
    return importlib.import_module(COMPILER).compile_source(source, target, folder)
