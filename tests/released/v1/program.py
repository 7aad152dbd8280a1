"""A program written against the release of format version 1. Its argument is a host library."""

import pickle
import sys

import numpy as np
import torch

import gemmsmith
from gemmsmith.core.errors import GemmsmithError, InputError, NoDeviceError, UnsupportedError

lib = gemmsmith.load(sys.argv[1], arch="host", device=0)
random = np.random.default_rng(0)
x, w, bias, c = (random.standard_normal(shape, "f") for shape in ((8, 64), (96, 64), (96,), (8, 96)))
out = np.empty_like(c)
assert lib.matmul(x, w.T, out, c, 2, 3, bias, "relu") is out
np.testing.assert_allclose(out, np.maximum(2 * x @ w.T + 3 * c + bias, 0), atol=1e-4)
leaky = lib.matmul(a=x, b=w.T, activation="leakyrelu", activation_arguments=(0.5, 0), out_dtype="f32", scale_a=2)
np.testing.assert_allclose(leaky, np.maximum(2 * x @ w.T, x @ w.T), atol=1e-4)
np.testing.assert_allclose(pickle.loads(pickle.dumps(lib)).matmul(x, w.T), x @ w.T, atol=1e-4)

try:
    lib.matmul(x.astype("d"), w.T.astype("d"))
except UnsupportedError as error:
    assert isinstance(error, InputError) and isinstance(error, ValueError) and error.cause and error.remedy
else:
    sys.exit("f64 was not refused")
assert issubclass(NoDeviceError, GemmsmithError)

model = torch.nn.Sequential(torch.nn.Linear(64, 96), torch.nn.ReLU(), torch.nn.Linear(96, 64))
with torch.no_grad():
    with gemmsmith.record(None) as recording:
        expected = model(torch.from_numpy(x))
    assert [(one.case.size.m, one.case.size.n, one.count) for one in recording.shapes] == [(96, 8, 1), (64, 8, 1)]
    patched = gemmsmith.patch(model, lib, tokens=[8])
    assert [(one.layer, one.tokens) for one in patched.verdicts] == [("0", 8), ("2", 8)]
    assert all(one.ours > 0 and one.vendor > 0 for one in patched.verdicts)
    assert set(patched.replaced) == {one.layer for one in patched.verdicts if one.replaced}
    assert patched.skipped == {} and str(patched)
    torch.testing.assert_close(model(torch.from_numpy(x)), expected)
    patched.undo()
assert type(model[0]) is torch.nn.Linear
print("done")
