"""The host's kernels in a user's process: its threads, its processor, and values at the ends of each type."""

import os
import sys

import numpy as np
import pytest
from support.commands import run
from support.host_calls import compiler, library_of, native
from support.linear import linear

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import NoDeviceError
from gemmsmith.core.isa import needed_for, runs
from gemmsmith.core.problem import Activation
from gemmsmith.devices.host import best_isa
from gemmsmith.ops.activations import activate

THREADS = """
import os, signal
import numpy as np
import gemmsmith

lib, w, x = gemmsmith.load("."), np.ones((1024, 512), "f"), np.ones((40, 512), "f")

def started_by_a_call():
    before = len(os.listdir("/proc/self/task"))
    assert (lib.linear(x, lib.pack(w)) == 512).all()
    return len(os.listdir("/proc/self/task")) - before

import torch
torch.set_num_threads(1)
assert started_by_a_call() == 0
torch.set_num_threads(2)
torch.ones(1 << 20).sum()
assert started_by_a_call() == 0
if not os.fork():  # PyTorch's threads are gone, and a parallel region would wait for them for ever
    signal.alarm(30)
    os._exit(10 + started_by_a_call())
print(os.waitstatus_to_exitcode(os.wait()[1]) - 10, "started in the child")
"""


def test_calls_run_on_pytorchs_threads_and_on_their_own_after_a_fork(tmp_path, kernel_cache):
    pytest.importorskip("torch")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")
    library_of(tmp_path, native(kernel_cache, best_isa()), best_isa(), linear(T.F32))
    assert "1 started in the child" in run(sys.executable, "-c", THREADS, cwd=tmp_path)


def test_a_library_for_a_wider_processor_is_refused_by_name(tmp_path, kernel_cache, monkeypatch):
    monkeypatch.setenv("GEMMSMITH_ISA", "portable")
    if not runs(best_isa(), "avx2"):
        pytest.skip("this processor has no wider set")
    with pytest.raises(NoDeviceError, match=f"use {needed_for(T.BF16, best_isa())}, and this processor has portable"):
        library_of(tmp_path, compiler(kernel_cache, best_isa()), best_isa(), linear(T.BF16))


def test_a_type_asks_only_for_the_extensions_that_it_uses():
    assert [needed_for(dtype, "amx") for dtype in (T.F32, T.F16, T.BF16, T.I8)] == ["avx512", "avx512", "amx", "amx"]
    assert [needed_for(dtype, "avx512_vnni") for dtype in (T.BF16, T.I8)] == ["avx512", "avx512_vnni"]
    assert needed_for(T.I8, "avx512") == "avx2"
    assert not runs("amx", "a set of a later version")


@pytest.mark.parametrize("dtype", [T.BF16, pytest.param(T.F16, marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("isa", [best_isa(), pytest.param("portable", marks=pytest.mark.slow)])
def test_every_16_bit_value_is_read_and_rounded_as_numpy_does(tmp_path, kernel_cache, isa, dtype):
    library = library_of(tmp_path, native(kernel_cache, isa), isa, linear(dtype))
    w = np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy)[:, None]
    x = np.array([[1], [1.5], [0.3], [-7], [1000]], dtype.numpy)
    with np.errstate(all="ignore"):
        exact = x.astype("f") * w.astype("f").T
        expected = exact.astype(dtype.numpy).astype("f")
        flushed = np.minimum(np.abs(exact), np.abs(w.astype("f").T)) < np.finfo("f").tiny  # as bf16's instructions do
    for weight, tokens in (library.pack(w), 5), (w, 5), (w, 2):
        found = library.linear(x[:tokens], weight).astype("f")
        np.testing.assert_array_equal(found[~flushed[:tokens]], expected[:tokens][~flushed[:tokens]])


@pytest.mark.parametrize("name", ["sigmoid", "swish", "gelu", "gelu_erf", "tanh"])
def test_activations_are_right_from_the_least_number_to_the_largest(tmp_path, kernel_cache, name):
    library = library_of(tmp_path, native(kernel_cache, best_isa()), best_isa(), linear(T.F32))
    sizes = np.concatenate([np.geomspace(1e-30, 3e38, 500), np.linspace(0, 12, 2000)])
    values = np.array([*sizes, *-sizes, np.nan], "f")
    found = library.linear(np.ones((1, 1), "f"), library.pack(values[:, None]), activation=name)[0]
    expected = activate(values.astype(float), Activation.named(name), 1, 1)
    assert np.isnan(found[-1])
    assert np.all(
        np.abs(found - expected)[:-1]
        <= 3e-7 * np.maximum(np.abs(expected), np.abs(values).clip(max=1))[:-1] + 1e-7 * (name == "sigmoid")
    )


@pytest.mark.parametrize("dtype", [T.BF16, pytest.param(T.I8, marks=pytest.mark.slow)], ids=str)
def test_tokens_too_long_to_prepare_at_once_and_a_weight_that_lies_by_columns(tmp_path, kernel_cache, dtype):
    problem = linear(dtype, T.I32 if dtype is T.I8 else None)
    library, random = (
        library_of(tmp_path, native(kernel_cache, best_isa()), best_isa(), problem),
        np.random.default_rng(0),
    )
    x, w = (random.integers(-1, 2, shape).astype("f") for shape in ((100, 90_001), (90_001, 70)))
    found = library.linear(x.astype(dtype.numpy), library.pack(w.astype(dtype.numpy).T))
    np.testing.assert_array_equal(found, (x @ w).astype(problem.dest.numpy))
