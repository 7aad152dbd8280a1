"""Real kernels, launched wrongly: a solution's `group` picks the fault."""

import importlib

from gemmsmith.devices import detect_arch, open_device

LAST_STEP, LAST_ROW, BAD_ADDRESS = 101, 102, 103


def connect_faulty(arch=None):
    """For a worker process."""
    arch = arch or detect_arch()
    family = importlib.import_module(f"gemmsmith.families.{'host' if arch == 'host' else 'triton'}.launch")
    plan = family.launches

    def faulty(kernel, call, device):
        changes = {
            LAST_STEP: {"size": call.size._replace(k=call.size.k - kernel.solution.depth_u)},
            LAST_ROW: {"size": call.size._replace(m=call.size.m - 1)},
            BAD_ADDRESS: {"a": 4096},
        }
        return plan(kernel, call._replace(**changes.get(kernel.solution.group, {})), device)

    family.launches = faulty
    return open_device(arch)
