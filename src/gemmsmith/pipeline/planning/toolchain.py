"""validate_toolchain: the compilers of an architecture, and the fingerprint that says when they have changed."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

from gemmsmith import __version__
from gemmsmith.core.arch import Arch, DeviceInfo, architecture
from gemmsmith.core.errors import InputError, ToolchainError
from gemmsmith.core.files import digest
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.devices import open_device
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.families.cache import KernelCache
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.store import read_record, write_record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Toolchain:
    target: Target
    versions: dict[str, dict[str, str]]  # of each usable family's tools
    host: DeviceInfo | None  # the CPU that host kernels are built for

    def families(self, problem: ProblemType) -> list[str]:
        """Those that compute the problem. The first adopts Tensile's solutions, and gives the fallback."""
        return [name for name in self.versions if not family(name).unsupported(problem, self.target)]

    def cache(self, plan: Plan) -> KernelCache:
        return KernelCache(plan.cache, self.target, self.versions)


def wanted_families(arch: Arch, settings: Settings) -> list[str]:
    names = [name for name in family_names(arch) if name in (settings.families or [name])]
    if not names:
        cause = f"none of the families {', '.join(settings.families)} builds for {arch.name}"
        raise InputError(cause, f"It has {', '.join(family_names(arch))}.")
    return names


def validate_toolchain(plan: Plan, arch_name: str) -> None:
    """A family beyond the first is left out if its compiler is missing, unless it was asked for by name."""
    settings, arch = plan.settings, architecture(arch_name)
    host = next(iter(plan.machines[arch_name].devices or [probe(arch_name)])) if arch.backend == "host" else None
    target = Target(arch, host.isa if host else "", settings.c_compiler, settings.code_object_version or 5)
    versions = {}
    for position, name in enumerate(wanted_families(arch, settings)):
        try:
            versions[name] = family(name).build.toolchain(target)
        except ToolchainError as error:
            if position == 0 or settings.families:
                raise
            log.warning("the %s kernels are left out: %s", name, error)
    write_record(plan.tree.toolchain(arch_name), gemmsmith=__version__, target=target, families=versions, host=host)


def read_toolchain(path: Path) -> Toolchain:
    record = read_record(path)
    target = Target(**record["target"] | {"arch": Arch(**record["target"]["arch"])})
    return Toolchain(target, record["families"], record["host"] and DeviceInfo(**record["host"]))


def probe(arch: str, ordinal: int = 0) -> DeviceInfo:
    device = open_device(arch, ordinal)
    device.close()
    return device.info


def tools_fingerprint(arch: Arch, settings: Settings) -> list[object]:
    """Compilers, templates and generators."""
    parts: list[object] = [arch.backend == "hip" and settings.code_object_version]
    for each in map(family, wanted_families(arch, settings)):
        files = [*Path(each.about.__file__).parent.glob("*.py")]
        files += resource("kernels", each.about.TEMPLATES).glob("*.*") if each.about.TEMPLATES else ()
        parts += [each.name, each.build.installed(Target(arch, c_compiler=settings.c_compiler))]
        parts += [digest(path.read_bytes()) for path in sorted(files)]
    return parts
