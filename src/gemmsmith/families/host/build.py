"""Compiling the host family's sources."""

from __future__ import annotations

import re
import shutil
import subprocess
from pathlib import Path

from gemmsmith.core.errors import CompileError, CompilerLost, ToolchainError
from gemmsmith.core.files import digest
from gemmsmith.core.isa import VECTOR_BYTES
from gemmsmith.core.kernel import CodeObject
from gemmsmith.families.base import Source, Target
from gemmsmith.families.host.space import isa_of

FLAGS = ("-std=gnu11", "-O2", "-fPIC", "-shared", "-pthread", "-ffp-contract=fast", "-falign-loops=32")
# By a source's VECTOR_BYTES. Later extensions are written as assembly, which older compilers pass on.
ISA_FLAGS = {0: (), 16: (), 32: ("-mavx2", "-mfma", "-mf16c"), 64: ("-mavx512f", "-mfma")}
SYMBOLS = {
    "gemm": "gemmsmith_kernel",
    "edge": "gemmsmith_kernel",
    "driver": "gemmsmith_launch",
    "gate_up": "gemmsmith_launch",
    "down": "gemmsmith_launch",
    "pool": "gemmsmith_threads",
}
DIAGNOSIS = re.compile(r"^\S+:\d+:\d+: error: .*", re.MULTILINE)  # only an error at a place is the source's fault
REMEDY = "Install gcc 8 or clang 8 or newer, or name one with --c-compiler."


PROBE = """#if defined(__clang__) ? __clang_major__ < 8 : __GNUC__ < 8
#error too old
#endif
#include <pthread.h>
__VERSION__
"""


def installed(target: Target) -> str:
    program = shutil.which(target.c_compiler)
    return program + subprocess.run([program, "--version"], capture_output=True, text=True).stdout if program else ""


def toolchain(target: Target) -> dict[str, str]:
    if not shutil.which(target.c_compiler):
        raise ToolchainError(f"the C compiler {target.c_compiler!r} was not found. {REMEDY}")
    flags = ISA_FLAGS[VECTOR_BYTES[isa_of(target)]]
    command = [target.c_compiler, *flags, "-E", "-P", "-x", "c", "-"]
    probe = subprocess.run(command, input=PROBE, capture_output=True, text=True, errors="replace")
    if probe.returncode or not probe.stdout.strip():
        cause = _first_error(probe.stderr)
        raise ToolchainError(f"the C compiler {target.c_compiler!r} cannot build the host kernels: {cause}. {REMEDY}")
    return {"cc": probe.stdout.strip().splitlines()[-1].strip('"'), "cflags": " ".join(FLAGS + flags)}


def compile(source: Source, target: Target, folder: Path) -> CodeObject:
    path = folder / Path(source.filename).with_suffix(".so")
    width = re.search(r"#define VECTOR_BYTES (\d+)", source.text)
    flags = ISA_FLAGS[int(width[1])] if width else ()
    command = [target.c_compiler, *FLAGS, *flags, "-x", "c", "-", "-o", str(path.absolute()), "-lm", "-ldl"]
    result = subprocess.run(command, input=source.text, capture_output=True, text=True, errors="replace")
    if result.returncode == 1 and (diagnosis := DIAGNOSIS.search(result.stderr)):
        raise CompileError(diagnosis[0])
    if "no such instruction" in result.stderr:
        remedy = "Install binutils 2.36 or newer, or set GEMMSMITH_ISA=avx512."
        raise CompileError(f"the assembler lacks {target.isa}'s instructions. {remedy}")
    if result.returncode:
        raise CompilerLost(f"the C compiler stopped with status {result.returncode}: {_first_error(result.stderr)}")
    return CodeObject(source.role, SYMBOLS[source.role], path, digest(path.read_bytes()))


def _first_error(output: str) -> str:
    lines = output.strip().splitlines() or ["it gave no message"]
    return next((line for line in lines if "error" in line), lines[-1])
