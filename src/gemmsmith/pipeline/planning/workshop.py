"""What the user's program builds a chain's kernels from."""

from __future__ import annotations

from gemmsmith.families.external import Workshop
from gemmsmith.pipeline.planning.step_settings import Forking
from gemmsmith.pipeline.planning.toolchain import Toolchain


def workshop(settings: Forking, toolchain: Toolchain) -> Workshop:
    order, problem = settings.external, settings.problem
    assert order and problem
    return Workshop(order, problem, toolchain.target, toolchain.families[order.family], settings.site.cache)
