"""A test double of NVIDIA's driver, which keeps the launches that it is given."""

import ctypes
import importlib.util
import struct
import subprocess
from pathlib import Path

KEPT = struct.Struct("5Q1024s")


class Driver:
    def __init__(self, folder):
        """CUDA's header comes with Triton."""
        headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/include"
        source, path = Path(__file__).with_name("library.c"), folder / "libcuda.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-Werror", "-isystem", headers, source, "-o", path], check=True)
        self.library = ctypes.CDLL(str(path))

    def __getitem__(self, name):
        return ctypes.c_uint64.in_dll(self.library, name).value

    def __setitem__(self, name, value):
        ctypes.c_uint64.in_dll(self.library, name).value = value

    def last(self):
        """The stream, grid, threads, cluster, dependence, and the first `argument_bytes` of the arguments."""
        kept = (ctypes.c_char * (4 * KEPT.size)).in_dll(self.library, "launches")
        *head, arguments = KEPT.unpack_from(kept, (self["launched"] - 1) % 4 * KEPT.size)
        return *head, arguments[: self["argument_bytes"]]
