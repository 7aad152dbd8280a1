"""Whom a library races, and what is then said of the result."""

import ctypes
import os
import random
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gemmsmith.cli.compare import _lines
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape, Size
from gemmsmith.devices.host import HostDevice
from gemmsmith.measure.copies import Copies
from gemmsmith.peers import compare, host, peer_for
from gemmsmith.peers.gpu import STEP_ROUNDINGS
from gemmsmith.peers.pytorch import TorchPeer

F32 = DataType.F32
PLAIN = ProblemType.of(F32, trans_a=True)
SHAPE = Shape(PLAIN, Case(Size(24, 5, 1, 16)))
LAYERS = [
    (Activation.NONE, False, True),
    (Activation.GELU_ERF, False, False),
    (Activation.RELU, False, True),
    (Activation.SWISH, True, False),
    (Activation.GELU, True, True),
]


def layer(dtype, activation, gated, residual, size=SHAPE.case.size):
    features = {"bias": 1, "bias_types": (dtype,), "activation": True, "more_activations": True, "gated": gated}
    problem = ProblemType.of(dtype, trans_a=True, batched=False, op="linear", **features)
    return Shape(problem, Case(size, residual, activation, dtype if residual else None))


@pytest.fixture(autouse=True)
def short_races(monkeypatch):
    monkeypatch.setattr(host, "ROUNDS", 3)
    monkeypatch.setattr(host, "TURN_SECONDS", 1e-4)
    monkeypatch.setattr(host, "LONGEST_WAIT", 0)


def raced(library, *shapes, **options):
    return compare.summary(library, list(compare.race(library, shapes, warm=True, **options))) | {"seed": None}


@pytest.mark.parametrize(
    ("arch", "source", "peer"),
    [
        *[("host", "pytorch", "pytorch"), ("host", "", "numpy"), ("host", "hipblaslt", "numpy")],
        *[("sm_90", "", "pytorch"), ("sm_90", "cublaslt", "cublaslt"), ("sm_90", "hipblaslt", "pytorch")],
        *[("gfx942", "", "hipblaslt"), ("gfx942", "rocblas", "rocblas"), ("gfx942", "pytorch", "pytorch")],
    ],
)
def test_the_peer_is_what_ran_the_shape_where_that_runs_on_the_device(arch, source, peer):
    pytest.importorskip("torch")
    assert peer_for(replace(SHAPE, source=source), architecture(arch)) == peer


def test_a_peer_of_another_device_is_refused():
    with pytest.raises(InputError, match="Name numpy or pytorch"):
        peer_for(SHAPE, architecture("host"), "cublaslt")


def test_shapes_recorded_from_pytorch_race_pytorch_unless_another_peer_is_named(library, monkeypatch):
    torch, calls, recorded = pytest.importorskip("torch"), [], replace(SHAPE, source="pytorch")
    matmul = torch.matmul
    monkeypatch.setattr(torch, "matmul", lambda *operands, out: calls.append(1) or matmul(*operands, out=out))
    result = raced(library(PLAIN), recorded, peer="numpy")
    assert (result["peer"][:5], calls, result["shapes"][0]["stood_in_for"]) == ("numpy", [], "PyTorch")
    result = raced(library(PLAIN), recorded)
    assert (result["peer"][:7], len(calls) > 3, result["shapes"][0]["stood_in_for"]) == ("PyTorch", True, None)


def test_a_log_of_hipblaslt_on_the_host_says_what_stood_in(library):
    said = "\n".join(_lines(raced(library(PLAIN), replace(SHAPE, source="hipblaslt"))))
    assert f"{host.peer_name()} stood in for hipBLASLt" in said
    assert "vendor" not in said


class TorchOnTheHost(TorchPeer):
    """The GPU's peer, on host memory."""

    def __init__(self, torch):
        self._torch, self._ordinal = torch, 0

    def _view(self, address, dtype, shape, strides):
        count = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        memory = (ctypes.c_char * (count * dtype.bytes)).from_address(address)
        return self._torch.frombuffer(memory, dtype=getattr(self._torch, dtype.numpy.name)).as_strided(shape, strides)


@pytest.mark.parametrize(("activation", "gated", "residual"), LAYERS)
def test_pytorchs_layer_in_bf16_passes_the_check_of_the_gpus_peers(monkeypatch, activation, gated, residual):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "cuda", SimpleNamespace(stream=nullcontext, ExternalStream=lambda *_: None))
    shape = layer(DataType.BF16, activation, gated, residual, Size(256, 33, 1, 1024))
    with closing(Copies(HostDevice(), shape.problem, shape.case, 0)) as copies:
        contenders = TorchOnTheHost(torch).contenders("pytorch", shape.problem, copies.calls)
        assert len(contenders) == 1 + gated
        for enqueue in contenders.values():
            copies.poison()
            assert copies.mismatch(STEP_ROUNDINGS)
            enqueue(copies.calls[0], 0)
            assert copies.mismatch(STEP_ROUNDINGS) is None


def test_other_work_on_the_cores_is_remarked(library, monkeypatch):
    monkeypatch.setattr(host, "TURN_SECONDS", 0.04)
    lib, cores = library(PLAIN), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as other:
        try:
            assert "The machine was busy" in raced(lib, SHAPE)["warnings"][0]
        finally:
            other.kill()
            os.sched_setaffinity(0, cores)


def test_a_difference_within_the_noise_is_a_tie():
    assert compare.tied([1.0, 1.001, 1.3], [1.2, 1.201, 1.202])
    assert compare.tied([1.0, 1.2, 0.8] * 4, [1.1, 1.3, 0.9] * 4)
    assert not compare.tied([1.0, 1.01, 1.02], [1.2, 1.21, 1.22])


def test_the_leading_figure_is_without_dependent_launch(library, monkeypatch):
    monkeypatch.setattr(
        host, "contest", lambda *_, **__: {"ours": [8e-6] * 3, "serial": [1e-5] * 3, "peer": [1.1e-5] * 3}
    )
    result = raced(library(PLAIN), SHAPE)
    assert (result["geomean"], result["geomean_serial"]) == pytest.approx((1.375, 1.1))
    first, second = (line for line in _lines(result) if line.startswith("Geomean"))
    assert first.endswith("does not follow another of ours: 1.100")
    assert "dependent launch" in second


def test_a_race_ends_with_its_seconds_and_names_what_it_did_not_reach(library, monkeypatch):
    lib, clock = library(PLAIN), [0.0]
    monkeypatch.setattr(host, "ROUNDS", 11)
    monkeypatch.setattr(host, "await_quiet", lambda: clock.append(0.5))
    monkeypatch.setattr(time, "monotonic", lambda: clock.append(1e-3) or sum(clock))
    notes = [row["note"] for row in raced(lib, *[SHAPE] * 5, seconds=9.5)["shapes"]]
    assert notes == ["", "", "", compare.UNREACHED, compare.UNREACHED]
    assert sum(clock) <= 9.5 + compare.GRACE
    assert [row["note"] for row in raced(lib, SHAPE, SHAPE, seconds=0.1)["shapes"]] == ["", compare.UNREACHED]


def test_counts_are_drawn_log_uniformly_from_a_range():
    tokens = Shape(PLAIN, Case(Size(24, 1 << 30, 1, 16)), 400, "qkv", first_n=1 << 14)
    shapes = compare.drawn(tokens, 400, random.Random(0))
    assert {(one.name, one.count, one.first_n) for one in shapes} == {("qkv", 1, 0)}
    quarters, _ = np.histogram(np.log2([one.case.size.n for one in shapes]), 4, (14, 30))
    assert (quarters.sum(), quarters.min() > 75) == (400, True)
    assert shapes != compare.drawn(tokens, 400, random.Random(1))
    few = replace(tokens, case=Case(Size(24, 3, 1, 16)), first_n=1)
    assert [one.case.size.n for one in compare.drawn(few, 8, random.Random(0))] == [1, 2, 3]
