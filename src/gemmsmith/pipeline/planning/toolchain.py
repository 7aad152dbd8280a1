"""The compilers of an architecture, and the fingerprint that says when they have changed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from gemmsmith.core.arch import Arch, DeviceInfo
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.devices import open_device
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.families.cache import KernelCache
from gemmsmith.pipeline.planning.settings import EXTERNAL, Settings


@dataclass(frozen=True)
class Toolchain:
    target: Target
    families: dict[str, dict[str, str]]  # the versions of each usable one's tools
    host: DeviceInfo | None  # the CPU that host kernels are built for

    def able(self, problem: ProblemType) -> list[str]:
        """Those that compute the problem. The first adopts Tensile's solutions, and gives the fallback."""
        return [name for name in self.families if not family(name).unsupported(problem, self.target)]

    def cache(self, folder: Path) -> KernelCache:
        return KernelCache(folder, self.target, self.families)


def wanted_families(arch: Arch, asked: list[str]) -> list[str]:
    names = asked if asked == [EXTERNAL] else [name for name in family_names(arch) if name in (asked or [name])]
    if not names:
        cause = f"none of the families {', '.join(asked)} builds for {arch.name}"
        raise InputError(cause, f"It has {', '.join(family_names(arch))}.")
    return names


def probe(arch: str, ordinal: int = 0) -> DeviceInfo:
    """Without its memory, which varies, and on which no result depends."""
    device = open_device(arch, ordinal)
    device.close()
    return replace(device.info, memory_bytes=0)


def tools_fingerprint(arch: Arch, settings: Settings) -> list[object]:
    """Compilers, templates and generators."""
    parts: list[object] = []
    target = Target(arch, c_compiler=settings.c_compiler, program=settings.tensile or "")
    for each in map(family, wanted_families(arch, settings.families)):
        files = [*Path(each.about.__file__).parent.glob("*.py")]
        files += resource("kernels", each.about.TEMPLATES).rglob("*.*") if each.about.TEMPLATES else ()
        parts += [each.name, each.build.installed(target)]
        parts += [digest(path.read_bytes()) for path in sorted(files)]
    return parts
