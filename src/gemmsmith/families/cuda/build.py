"""Compiling the CUDA family's sources."""

from __future__ import annotations

import re
from pathlib import Path

from gemmsmith.core.errors import CompileError, ToolchainError
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import CodeObject
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cuda import nvrtc

OPTIONS = ("--gpu-architecture=sm_90a", "--std=c++17", "--ptxas-options=-v", "--diag-suppress=177,549")


def installed(target: Target) -> str:
    try:
        return nvrtc.version()
    except ToolchainError:
        return ""


def toolchain(target: Target) -> dict[str, str]:
    return {"nvrtc": nvrtc.version()}


def compile(source: Source, target: Target, folder: Path) -> CodeObject:
    image, log = nvrtc.compile_cubin(source.text, source.filename, OPTIONS)

    def figure(pattern: str, text: str) -> int:
        return int(found[1]) if (found := re.search(pattern, text)) else 0

    threads, registers = figure(r"#define THREADS (\d+)", source.text), figure(r"Used (\d+) registers", log)
    if figure(r"#define CONSUMER_REGISTERS (\d+)", source.text) and registers < 65536 // threads // 8 * 8:
        raise CompileError("the kernel is launched with fewer registers than its warps would wait for")
    if "serialized" in log:
        raise CompileError("the compiler serialised the matrix instructions")
    path = folder / Path(source.filename).with_suffix(".cubin")
    path.write_bytes(image)
    shared, spills = figure(r"#define SHARED_BYTES (\d+)", source.text), figure(r"(\d+) bytes spill stores", log) // 4
    return CodeObject(source.role, source.role, path, digest(image), threads, shared, registers, spills)
