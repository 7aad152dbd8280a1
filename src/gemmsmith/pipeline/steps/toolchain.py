"""validate_toolchain: the compilers of an architecture."""

from __future__ import annotations

import logging
from dataclasses import replace

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import ToolchainError
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.pipeline.planning.step_settings import Validating
from gemmsmith.pipeline.planning.toolchain import Toolchain, probe, wanted_families
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import write_record

log = logging.getLogger(__name__)


def validate_toolchain(step: Step[Validating]) -> None:
    """A family beyond the first is left out if its compiler is missing, unless it was asked for by name."""
    settings, arch = step.settings, architecture(step.settings.arch)
    host = (settings.host or probe(arch.name)) if arch.backend == "host" else None
    target = Target(arch, host.isa if host else "", settings.c_compiler, settings.code_object_version or 5)
    target, versions = replace(target, program=settings.tensile or ""), {}
    for position, name in enumerate(wanted_families(arch, settings.families)):
        try:
            versions[name] = family(name).build.toolchain(target)
        except ToolchainError as error:
            if position == 0 or settings.families:
                raise
            log.warning("the %s kernels are left out: %s", name, error)
    write_record(step.output.toolchain, Toolchain(target, versions, host))
