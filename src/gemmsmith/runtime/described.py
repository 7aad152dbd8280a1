"""`lib.run`: any operation on numpy arrays, worked out from its description alone."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.kernel import COUNTER_BYTES, Call
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.devices.base import Device
from gemmsmith.families import launcher
from gemmsmith.ops import operation
from gemmsmith.ops.base import Operand
from gemmsmith.runtime.catalogue import Catalogue

MARKED = Size(1_000_003, 1_000_033, 1_000_037, 1_000_039)  # where one shows in an operand's shape, that axis gives it
SETTINGS = ("alpha", "beta", "activation", "activation_arguments")


def run(catalogue: Catalogue, device: Device, op: str | ProblemType, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays = {name: np.asarray(value) for name, value in given.items() if name not in SETTINGS and value is not None}
    settings = {name: given[name] for name in SETTINGS if name in given}
    settings["activation"] = Activation.named(settings.get("activation"))
    settings.setdefault("activation_arguments", settings["activation"].default_arguments)
    problem, call = _match(catalogue, op, arrays, settings)
    operands = list(operation(problem.op).operands(problem, call))
    outputs = {one.name: np.zeros(_shape(one), one.dtype.numpy) for one in operands if one.written}
    if all(call.size[:3]):
        _execute(catalogue, device, problem, call, outputs | arrays, outputs)
    batched = any(array.ndim > 2 for array in arrays.values())
    return {name: array if batched or len(array) != 1 else array[0] for name, array in outputs.items()}


def _shape(operand: Operand) -> tuple[int, int, int]:
    """numpy's rows are an operand's columns."""
    return operand.shape[0], operand.shape[2], operand.shape[1]


def _match(
    catalogue: Catalogue, op: str | ProblemType, arrays: Mapping[str, np.ndarray], settings: Mapping[str, Any]
) -> tuple[ProblemType, Call]:
    problems = [problem for problem in catalogue.problems if op in (problem, problem.op)]
    if not problems:
        raise UnsupportedError(f"the library has no kernels for the operation {op}", "Tune it, and load the result.")
    calls = {problem: _call(problem, arrays, settings) for problem in problems}
    misfits = {problem: _misfit(problem, call, arrays) for problem, call in calls.items()}
    fitting = [problem for problem in problems if not misfits[problem]]
    if not fitting:
        raise InputError(f"the arrays fit no problem type of the library: {'; '.join(dict.fromkeys(misfits.values()))}")
    if len(fitting) > 1:
        raise InputError(
            f"the arrays fit {len(fitting)} problem types", "Pass one of lib.problems in place of the name."
        )
    return fitting[0], calls[fitting[0]]


def _call(problem: ProblemType, arrays: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> Call:
    extents: dict[int, int] = {}
    for one in operation(problem.op).operands(problem, Call.of(problem, MARKED)):
        if one.name in arrays:
            extents = dict(zip(_shape(one), (1, 1, 1, *arrays[one.name].shape)[-3:], strict=True)) | extents
    bias_types = (dtype for dtype in problem.bias_types if "bias" in arrays and dtype.numpy == arrays["bias"].dtype)
    call = Call.of(problem, Size(*(extents.get(mark, 1) for mark in MARKED[:4])))
    return call._replace(**settings, bias_type=next(bias_types, None), along_n=problem.bias == 2)


def _misfit(problem: ProblemType, call: Call, arrays: Mapping[str, np.ndarray]) -> str:
    if call.activation not in problem.activations or (call.beta and not problem.use_beta):
        return "it lacks the activation or beta"
    inputs = {one.name: one for one in operation(problem.op).operands(problem, call) if one.draw}
    if not {name for name, one in inputs.items() if not one.optional} <= arrays.keys() <= inputs.keys():
        return f"it takes {', '.join(inputs)}, not {', '.join(arrays) or 'nothing'}"
    for name, array in arrays.items():
        dtype, shape = inputs[name].dtype, _shape(inputs[name])
        if array.dtype != dtype.numpy or (1,) * (3 - array.ndim) + array.shape != shape:
            return f"{name} must be {dtype} {list(shape)}, not {array.dtype} {list(array.shape)}"
    return ""


def _execute(
    catalogue: Catalogue,
    device: Device,
    problem: ProblemType,
    call: Call,
    arrays: Mapping[str, np.ndarray],
    outputs: Mapping[str, np.ndarray],
) -> None:
    with ExitStack() as stack:

        def allocate(nbytes: int) -> int:
            address = device.allocate(max(nbytes, 1))
            stack.callback(device.free, address)
            return address

        call = call.at({name: allocate(array.nbytes) for name, array in arrays.items()})
        for name, array in arrays.items():
            device.upload(call.address(name), np.ascontiguousarray(array))
        kernel = catalogue.select(problem, call)
        call = call._replace(workspace=allocate(catalogue.workspace(kernel, call)), counters=allocate(COUNTER_BYTES))
        device.fill(call.counters, 0, COUNTER_BYTES)
        for launch in launcher(kernel.solution.family).launches(kernel, call, device):
            device.launch(launch)
        for name, array in outputs.items():
            array[...] = device.download(call.address(name), array.nbytes).view(array.dtype).reshape(array.shape)
