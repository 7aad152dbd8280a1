"""NVIDIA's run-time compiler, from the newest PyPI wheel whose code this machine's driver loads."""

from __future__ import annotations

import ctypes
import importlib.metadata
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache

from gemmsmith.core.errors import CompileError, CompilerLost, ToolchainError
from gemmsmith.families.private import private_compilers_first

WHEELS = ((13, "nvidia-cuda-nvrtc"), (12, "nvidia-cuda-nvrtc-cu12"))  # by CUDA's major version
COMPILATION_ERROR = 6  # the only nvrtcResult that speaks of the source


def version() -> str:
    return _wheel().version


def compile_cubin(text: str, filename: str, options: Sequence[str]) -> tuple[bytes, str]:
    """The code object and the compiler's log."""
    library, program, major, minor = _library(), c_void_p(), c_int(), c_int()
    library.nvrtcVersion(byref(major), byref(minor))
    if (major.value, minor.value) >= (12, 9):  # a hit in its own cache has no log, and so no count of registers
        options = [*options, "--no-cache"]
    library.nvrtcCreateProgram(byref(program), text.encode(), filename.encode(), 0, None, None)

    def result(kind: str) -> bytes:
        size = c_size_t()
        getattr(library, f"nvrtcGet{kind}Size")(program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{kind}")(program, buffer)
        return buffer.raw

    try:
        words = (c_char_p * len(options))(*(option.encode() for option in options))
        failed = library.nvrtcCompileProgram(program, len(options), words)
        log = result("ProgramLog").rstrip(b"\0").decode()
        if failed == COMPILATION_ERROR:
            raise CompileError(f"NVRTC: {log.strip()[:2000]}")
        if failed:
            raise CompilerLost(f"NVRTC stopped with status {failed}: {log.strip()[:2000]}")
        return result("CUBIN"), log
    finally:
        library.nvrtcDestroyProgram(byref(program))


def _newest_loadable() -> int:
    """The major version of CUDA that the driver offers; with no driver, the newest."""
    version = c_int()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(byref(version))
    return version.value // 1000 or WHEELS[0][0]


def _wheel() -> importlib.metadata.Distribution:
    driver = _newest_loadable()
    for name in (name for major, name in WHEELS if major <= driver):
        with private_compilers_first(), suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.distribution(name)
    if driver < 13:
        cause = f"this driver offers CUDA {driver}, and loads no code of NVRTC 13, which needs driver 580"
        raise ToolchainError(f"{cause}. Run: pip install 'nvidia-cuda-nvrtc-cu12>=12.9'")
    raise ToolchainError("NVRTC is not installed. Run: pip install 'nvidia-cuda-nvrtc>=13,<14'")


@cache
def _library() -> ctypes.CDLL:
    files = {file.name.partition(".so")[0]: str(file.locate()) for file in _wheel().files or ()}
    ctypes.CDLL(files["libnvrtc-builtins"])  # NVRTC asks for it by name alone
    return ctypes.CDLL(files["libnvrtc"])
