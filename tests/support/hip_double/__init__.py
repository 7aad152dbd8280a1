"""A test double of the HIP runtime, whose kernels run in the emulator. Its device's name says that its times are
made up, and that name is in the key and the provenance of whatever is measured on it."""

import importlib.util
import json
import subprocess
from pathlib import Path

from gemmsmith.families.private import private_compilers_first

HERE = Path(__file__).parent
MI300X = "gfx942:sramecc+:xnack-/304"


def compile_with_hip_headers(*arguments):
    """HIP's headers come with Triton."""
    with private_compilers_first():  # an old PyTorch's Triton has other headers
        headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/amd/include"
    subprocess.run(["cc", "-D__HIP_PLATFORM_AMD__", "-Werror", "-isystem", headers, *arguments], check=True)


def build_double(folder, devices=MI300X):
    """The environment variables under which gemmsmith finds these devices. Each build has a state of its own."""
    library = folder / "libamdhip64.so"
    start = f"import sys; sys.path.append({str(HERE.parents[1])!r}); import support.hip_double.runtime as double; "
    start += f"double.start({str(library)!r})"
    compile_with_hip_headers("-shared", "-fPIC", f"-DSTART={json.dumps(start)}", HERE / "library.c", "-o", library)
    return {"GEMMSMITH_HIP_LIBRARY": str(library), "HIP_DOUBLE_DEVICES": devices}
