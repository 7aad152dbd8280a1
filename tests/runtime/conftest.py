import sys
from dataclasses import replace

import pytest
from support.numpy_kernel import LAUNCHER, NumpyDevice, NumpyLauncher, numpy_kernel

import gemmsmith
from gemmsmith.core.files import digest
from gemmsmith.formats.own.library import Table, write_library


@pytest.fixture
def table(tmp_path):
    """Makes a table of numpy kernels: one for each mapping of options, and one that serves any size."""
    path = tmp_path / "kernel.so"
    path.write_bytes(b"code")

    def make(problem, options=(), rows=(), arch="host", **fields):
        kernels = [numpy_kernel(problem, **each) for each in (*options, {})]
        code = replace(kernels[0].code(), path=path, sha256=digest(b"code"))
        kernels = tuple(replace(kernel, arch=arch, objects=(code,)) for kernel in kernels)
        return Table("logic.yaml", arch, problem, kernels, ({},) * len(kernels), tuple(rows), **fields)

    return make


@pytest.fixture
def numpy_device(monkeypatch):
    device = NumpyDevice()
    monkeypatch.setitem(sys.modules, LAUNCHER, NumpyLauncher())
    monkeypatch.setattr("gemmsmith.runtime.library.open_device", lambda arch, ordinal: device)
    return device


@pytest.fixture
def library(tmp_path, table, numpy_device):
    """Loads a library of numpy kernels for these tables or problem types."""

    def make(*parts):
        write_library(tmp_path / "library", [part if isinstance(part, Table) else table(part) for part in parts])
        return gemmsmith.load(tmp_path)

    return make
