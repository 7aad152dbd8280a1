"""Finds and runs llvm-objdump, which decodes the instructions."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.errors import DeviceError, ToolchainError
from gemmsmith.devices.hip import rocm_wheel

VARIABLE = "GEMMSMITH_OBJDUMP"
OLDEST_LLVM, OLDEST_FOR_GFX950 = 19, 20
REMEDY = (
    "Install LLVM {0} or newer (`apt install llvm-22`, `conda install -c conda-forge llvm-tools`, or ROCm), "
    f"or set {VARIABLE} to its llvm-objdump."
)
LINE = re.compile(r"^\t(\S.*?)\s*// ([0-9A-F]+):", re.MULTILINE)


class Disassembler(NamedTuple):
    path: str
    version: int  # LLVM's major version; 0 if the program is no llvm-objdump that knows AMD GPUs

    def decode(self, file: Path, arch: str) -> dict[int, str]:
        """The text of each instruction by its address, in order."""
        command = [self.path, "--disassemble", "--disassemble-zeroes", f"--mcpu={arch}", str(file.absolute())]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise DeviceError(f"{self.path} cannot decode {file}: {done.stderr.strip()[:300]}")
        return {int(address, 16): text for text, address in LINE.findall(done.stdout)}


def find_disassembler(arch: str) -> Disassembler:
    """The one that GEMMSMITH_OBJDUMP names, or else the first on PATH or in ROCm that is new enough."""
    oldest, seen = OLDEST_FOR_GFX950 if arch == "gfx950" else OLDEST_LLVM, []
    for path in filter(None, map(shutil.which, _candidates())):
        seen.append(Disassembler(path, _version(path)))
        if seen[-1].version >= oldest:
            return seen[-1]
    if not seen:
        cause = f"{VARIABLE} names no program" if os.environ.get(VARIABLE) else "none was found"
    elif (best := max(seen, key=lambda each: each.version)).version:
        cause = f"{best.path} is from LLVM {best.version}, which is too old"
    else:
        cause = f"{best.path} is not one that knows AMD GPUs"
    raise ToolchainError(f"emulating {arch} needs llvm-objdump, and {cause}. {REMEDY.format(oldest)}")


def _candidates() -> list[str]:
    if chosen := os.environ.get(VARIABLE):
        return [chosen]
    versioned = {path.name for folder in os.get_exec_path() for path in Path(folder).glob("llvm-objdump-[0-9]*")}
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm/bin/llvm-objdump")
    wheel = (root / "lib/llvm/bin/llvm-objdump" for root in rocm_wheel())
    return [*sorted(versioned, reverse=True), "llvm-objdump", *map(str, (rocm, *wheel))]


@cache
def _version(path: str) -> int:
    text = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace", check=False).stdout
    found = re.search(r"LLVM version (\d+)", text)
    return int(found[1]) if found and "amdgcn" in text else 0
