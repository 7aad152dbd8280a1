"""The `Arguments` of kernels/cuda/arguments.cuh."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation
from gemmsmith.devices.base import Device
from gemmsmith.families.cuda.schedule import Schedule
from gemmsmith.families.cuda.variant import FORMATS, Variant

ARGUMENTS = struct.Struct("=7Q4qQ4i9I5I7f2H")
EVICT_NORMAL, EVICT_FIRST = 0x1000000000000000, 0x12F0000000000000


def packed_arguments(
    variant: Variant,
    call: Call,
    device: Device,
    work: Schedule,
    batches: Sequence[int] = (0, 0),
    tails: Sequence[int] = (0, 0),
    prefetch_steps: int = 0,
    by_boxes: bool = False,
) -> bytes:
    """Pairs are A's and B's. The call's workspace holds the sums of pieces."""
    (m, n, batch), ordered = call.size[:3], variant.as_rows_and_columns
    scale_a = call.address("a_scales") if variant.problem.weights == "int8" else call.scale_a
    curve, *shape = _curve(call.activation, *call.activation_arguments)
    return ARGUMENTS.pack(
        *(call.d, call.c, call.bias, *ordered(scale_a, call.scale_b), call.workspace, call.counters),
        *(call.size.ldd, call.size.ldc, call.stride_d, call.stride_c),
        EVICT_FIRST if 2 * m * n * batch > device.info.cache_bytes else EVICT_NORMAL,
        *ordered(m, n),
        *ordered(*batches),
        *work[:-1],
        prefetch_steps,
        by_boxes,
        FORMATS.index(call.bias_type) if call.bias and call.bias_type else 0,
        call.along_n != variant.swap,
        curve,
        *(call.alpha.real, call.beta.real, *shape),
        *ordered(*tails),
    )


def _curve(activation: Activation, p: float, q: float) -> tuple[float, ...]:
    """The kernel's `curve` and `shape`: see `Curve` in kernels/cuda/epilogue.cuh."""
    gelu = math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi)
    return {
        Activation.NONE: (0, 0, 0, 0, 0, 0),
        Activation.ABS: (1, 0, math.inf, -1, 0, 0),
        Activation.CLIPPEDRELU: (1, p, q, 0, 0, 0),
        Activation.LEAKYRELU: (1, 0, math.inf, p, 0, 0),
        Activation.RELU: (1, 0, math.inf, 0, 0, 0),
        Activation.GELU: (2, *gelu, 0.5, 0, 0),
        Activation.GELUSCALING: (2, *gelu, 0.5 * p, 0, 0),
        Activation.SIGMOID: (2, 0.5, 0, 0, 0.5, 0.5),
        Activation.TANH: (2, p, 0, 0, q, 0),
        Activation.SWISH: (2, 0.5 * p, 0, 0.5, 0, 0),
        Activation.CLAMP: (3, p, q, 0, 0, 0),
        Activation.GELU_ERF: (4, 0, 0, 0, 0, 0),
    }[activation]
