"""What a machine offers: its software, its compilers and its devices."""

from __future__ import annotations

import importlib
import os
import platform
import shutil
from collections.abc import Iterator
from importlib import metadata
from itertools import count
from typing import NamedTuple

from gemmsmith import __version__
from gemmsmith.core.arch import ARCHITECTURES, DeviceInfo
from gemmsmith.core.errors import DeviceError, ToolchainError
from gemmsmith.devices.emulator.disassembler import find_disassembler
from gemmsmith.devices.hip import VISIBILITY_VARIABLES
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.families.isolation import usable_cores

OK, ABSENT, FAILED, SKIPPED = "ok", "absent", "FAILED", "skipped"
PACKAGES = ("snakemake", "numpy", "ml-dtypes", "pulp", "triton", "torch", "nvidia-cuda-nvrtc")
# A report shows these variables, and those that start with GEMMSMITH_. It shows no others.
VARIABLES = (*VISIBILITY_VARIABLES, "ROCM_PATH", "HSA_OVERRIDE_GFX_VERSION", "HSA_CU_MASK", "HSA_XNACK")


class Finding(NamedTuple):
    status: str
    subject: str
    detail: str


def system() -> Iterator[Finding]:
    yield Finding(OK, "gemmsmith", f"{__version__}, on Python {platform.python_version()}")
    yield Finding(OK, "system", f"{platform.platform()}, {usable_cores()} usable cores")
    yield Finding(OK, "packages", ", ".join(f"{name} {_installed(name)}" for name in PACKAGES))
    names = sorted(name for name in os.environ if name in VARIABLES or name.startswith("GEMMSMITH_"))
    yield Finding(OK, "environment", " ".join(f"{name}={os.environ[name]!r}" for name in names) or "nothing is set")


def _installed(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ABSENT


def tools(c_compiler: str) -> Iterator[Finding]:
    builders = {name: arch for arch in ARCHITECTURES.values() for name in family_names(arch)}
    for name, arch in builders.items():
        subject = f"{name} kernels"
        try:
            versions = family(name).build.toolchain(Target(arch, "portable", c_compiler))
            yield Finding(OK, subject, ", ".join(f"{tool} {version}" for tool, version in versions.items()))
        except ToolchainError as error:
            yield Finding(ABSENT, subject, str(error))
    try:
        yield Finding(OK, "emulator", "{} from LLVM {}".format(*find_disassembler("gfx942")))
    except ToolchainError as error:
        yield Finding(ABSENT, "emulator", str(error))
    bench = shutil.which("hipblaslt-bench")
    yield Finding(OK if bench else ABSENT, "hipblaslt-bench", bench or "only `quicktune --engine hipblaslt` needs it")


def devices() -> Iterator[tuple[Finding, int, DeviceInfo | None]]:
    """Each device with its ordinal, and for a runtime that has none, why."""
    for backend in ("hip", "cuda", "host"):
        for ordinal in range(1) if backend == "host" else count():
            try:
                device = importlib.import_module(f"gemmsmith.devices.{backend}").connect(ordinal)
            except DeviceError as error:
                if ordinal == 0:
                    yield Finding(ABSENT, backend.upper(), str(error)), ordinal, None
                break
            device.close()
            subject = backend if backend == "host" else f"{backend.upper()} {ordinal}"
            if device.info.arch in ARCHITECTURES:
                yield Finding(OK, subject, _describe(device.info)), ordinal, device.info
            else:
                yield Finding(ABSENT, subject, f"no kernels are built for {_describe(device.info)}"), ordinal, None


def _describe(info: DeviceInfo) -> str:
    units = f"{info.compute_units} {'threads' if info.arch == 'host' else 'compute units'}"
    if info.arch in ARCHITECTURES and info.compute_units < (full := ARCHITECTURES[info.arch].compute_units):
        units += f" (the largest {info.arch} has {full})"
    sizes = f"{info.cache_bytes >> 20} MiB last cache, {info.memory_bytes / 2**30:.0f} GiB"
    return ", ".join(filter(None, (info.isa or info.arch, info.name, units, sizes, info.driver)))
