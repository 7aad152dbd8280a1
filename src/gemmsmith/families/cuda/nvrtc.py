"""NVIDIA's run-time compiler, from its PyPI wheel."""

from __future__ import annotations

import ctypes
import importlib.metadata
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache

from gemmsmith.core.errors import CompileError, CompilerLost, ToolchainError

WHEEL = "nvidia-cuda-nvrtc"
COMPILATION_ERROR = 6  # the only nvrtcResult that speaks of the source


def version() -> str:
    return _wheel().version


def compile_cubin(text: str, filename: str, options: Sequence[str]) -> tuple[bytes, str]:
    """The code object and the compiler's log."""
    library, program = _library(), c_void_p()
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


def _wheel() -> importlib.metadata.Distribution:
    try:
        return importlib.metadata.distribution(WHEEL)
    except importlib.metadata.PackageNotFoundError:
        raise ToolchainError(f"NVRTC is not installed. Run: pip install '{WHEEL}>=13,<14'") from None


@cache
def _library() -> ctypes.CDLL:
    files = {file.name.partition(".so")[0]: str(file.locate()) for file in _wheel().files or ()}
    ctypes.CDLL(files["libnvrtc-builtins"])  # NVRTC asks for it by name alone
    return ctypes.CDLL(files["libnvrtc"])
