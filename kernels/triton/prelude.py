# The start of every generated source. The generator's constants follow it, and then the other templates.

from collections import namedtuple

import triton
import triton.language as tl


def constant(value):
    return tl.constexpr(tuple(map(constant, value)) if isinstance(value, tuple) else value)


@triton.jit
def await_inputs():
    """Under a dependent launch, all before this overlaps the previous kernel, and the next may start after it."""
    if DEPENDENT:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()
