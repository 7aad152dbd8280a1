"""On PYTHONPATH, it makes the host's solutions that EDGE_FAULT names drop their last row at K = 1."""

import os
import sys

if sys.orig_argv[-3:-2] and sys.orig_argv[-3].endswith(".worker"):
    from gemmsmith.families.host import launch

    plan = launch.launches

    def faulty(kernel, call, device):
        wrong = call.size.k == 1 and kernel.solution.name in os.environ["EDGE_FAULT"].split()
        return plan(kernel, call._replace(size=call.size._replace(m=call.size.m - wrong)), device)

    launch.launches = faulty
