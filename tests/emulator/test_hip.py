"""The HIP binding: against HIP's headers, the real runtime with no device, and the test double."""

import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.commands import run
from support.emulation import assemble, emulator
from support.hip_double import MI300X, build_double, compile_with_hip_headers

from gemmsmith.core.errors import DeviceError, NoDeviceError
from gemmsmith.devices import detect_arch, gpu, hip, open_device
from gemmsmith.devices.base import Launch

CONSTANTS = {
    "sizeof(hipDeviceProp_t)": hip.PROPERTIES_BYTES,
    "offsetof(hipDeviceProp_t, gcnArchName)": hip.ARCH_NAME_OFFSET,
    "offsetof(hipDeviceProp_t, name)": 0,
    "hipDeviceAttributeL2CacheSize": hip.L2_CACHE_SIZE,
    "hipDeviceAttributeMultiprocessorCount": hip.MULTIPROCESSOR_COUNT,
    "hipDeviceAttributeWarpSize": hip.WARP_SIZE,
    "HIP_LAUNCH_PARAM_BUFFER_POINTER": hip.BUFFER_POINTER,
    "HIP_LAUNCH_PARAM_BUFFER_SIZE": hip.BUFFER_SIZE,
    "HIP_LAUNCH_PARAM_END": hip.END,
    "hipStreamCaptureModeRelaxed": gpu.CAPTURE_RELAXED,
    "hipStreamNonBlocking": gpu.NON_BLOCKING,
    "hipSuccess | hipStreamDefault | hipEventDefault | hipStreamCaptureStatusNone": 0,
}
CALLED = sorted(set(re.findall(r"[\".](hip[A-Z]\w+)", Path(hip.__file__).read_text())))
FOUR_GPUS = "gfx942:sramecc+:xnack-/304 gfx942:sramecc+:xnack-/38 gfx90a:xnack+/104 gfx1100/48"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(devices=MI300X, **variables):
        emulator()
        for name in hip.VISIBILITY_VARIABLES:
            monkeypatch.delenv(name, raising=False)
        for name, value in (build_double(tmp_path, devices) | variables).items():
            monkeypatch.setenv(name, value)

    return install


def test_constants_and_functions_are_those_of_hips_header(tmp_path):
    lines = ["#include <hip/hip_runtime_api.h>", "#include <stddef.h>", "#include <stdio.h>", "int main(void) {"]
    lines += [f'printf("%zu ", (size_t)({expression}));' for expression in CONSTANTS]
    lines += [f"(void)sizeof(&{name});" for name in CALLED]
    (tmp_path / "facts.c").write_text("\n".join([*lines, "}"]))
    compile_with_hip_headers(tmp_path / "facts.c", "-o", tmp_path / "facts")
    printed = subprocess.run([tmp_path / "facts"], capture_output=True, check=True).stdout.split()
    assert dict(zip(CONSTANTS, map(int, printed), strict=True)) == CONSTANTS
    assert set(CALLED) > set(hip.SYMBOLS.values())


def test_a_runtime_that_does_not_load_is_not_called_absent(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").write_text("no library")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr(hip, "LIBRARY_NAMES", ("libamdhip64.so",))
    monkeypatch.setattr(hip.ctypes, "CDLL", partial(refuse_other_runtimes, hip.ctypes.CDLL, tmp_path))
    with pytest.raises(NoDeviceError, match=r"libamdhip64.so does not load: .*too short"):
        hip.connect()


def test_a_rocm_that_pip_installed_is_found(tmp_path):
    emulator()
    (folder := tmp_path / "_rocm_sdk_core/lib").mkdir(parents=True)
    variables = build_double(tmp_path)
    (folder / "libamdhip64.so.7").symlink_to(variables.pop(hip.LIBRARY_VARIABLE))
    script = "from gemmsmith.devices import detect_arch; print(detect_arch())"
    assert run(sys.executable, "-c", script, cwd=tmp_path, **variables) == "gfx942\n"


def test_a_gpu_that_is_not_in_the_table_is_named_before_the_cpu_takes_its_place(install, caplog):
    install("gfx1030/40")
    if detect_arch() != "host":
        pytest.skip("this machine has an NVIDIA GPU")
    assert "is a gfx1030, for which no kernels are built, so the CPU is used" in caplog.text


def refuse_other_runtimes(load, folder, name, mode):
    """Other tests leave their doubles loaded in this process."""
    return load(name if name.startswith(str(folder)) else str(folder / "absent"), mode)


def test_the_real_runtime_has_every_function_and_says_that_there_is_no_device(tmp_path):
    library = os.environ.get("GEMMSMITH_TEST_HIP")
    if not library or hip.KERNEL_DRIVER.exists():
        pytest.skip("needs no AMD GPU, and GEMMSMITH_TEST_HIP set to libamdhip64.so of conda-forge's hip-runtime-amd")
    script = f"""
import ctypes, json
from gemmsmith.core.errors import NoDeviceError
from gemmsmith.devices import open_device
try:
    open_device("gfx942")
except NoDeviceError as error:
    print(json.dumps([str(error), [name for name in {CALLED} if not hasattr(ctypes.CDLL({library!r}), name)]]))
"""
    folder = Path(library).parent  # its libstdc++ is newer than the system's
    environment = os.environ | {"ROCM_PATH": str(folder.parent), "LD_LIBRARY_PATH": str(folder)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
    message, missing = json.loads(done.stdout)
    assert "no AMD GPU 0" in message
    assert "no ROCm-capable device is detected (HIP error 100)" in message
    assert missing == []


def test_each_gpu_is_described_with_its_own_compute_units(install):
    install(FOUR_GPUS)
    infos = [hip.connect(ordinal).info for ordinal in range(4)]
    described = [(info.arch, info.compute_units, info.cache_bytes >> 20) for info in infos]
    assert described == [("gfx942", 304, 256), ("gfx942", 38, 256), ("gfx90a", 104, 4), ("gfx1100", 96, 96)]
    assert infos[0].driver == "HIP 7.1.25424"
    assert [detect_arch(ordinal) for ordinal in (0, 2)] == ["gfx942", "gfx90a"]
    assert open_device("GFX942:xnack-", 1).info == infos[1]
    with pytest.raises(NoDeviceError, match=r"device 2 is a gfx90a .* not a gfx942"):
        open_device("gfx942", 2)
    with pytest.raises(NoDeviceError, match="no AMD GPU 4: HIP sees 4, numbered from 0"):
        hip.connect(4)


@pytest.mark.parametrize("variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"])
def test_ordinals_count_the_visible_devices(install, variable):
    install(FOUR_GPUS, **{variable: "2,1"})
    assert [hip.connect(ordinal).info.compute_units for ordinal in (0, 1)] == [104, 38]
    with pytest.raises(NoDeviceError, match=f"HIP sees 2.* limited by {variable}='2,1'"):
        hip.connect(2)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"HIP_VISIBLE_DEVICES": "-1"}, r"HIP error 100\). What it sees is limited by HIP_VISIBLE_DEVICES='-1'"),
        ({"HIP_DOUBLE_VERSION": "50731921"}, "HIP 5.7, and 6.0 or newer is needed"),
        ({"GEMMSMITH_HIP_LIBRARY": "absent.so"}, "GEMMSMITH_HIP_LIBRARY names no HIP runtime that loads"),
    ],
)
def test_an_unusable_runtime_is_explained(install, variables, message):
    install(**variables)
    with pytest.raises(NoDeviceError, match=message):
        open_device("gfx942")


def counting(device, folder, arch="gfx942"):
    """A launch that adds 64 to a counter, and a function that reads it."""
    code = assemble("v_mov_b32 v1, 0 \n v_mov_b32 v2, 1 \n global_atomic_add v1, v2, s[4:5]", folder, arch)
    address = device.zeros(4)
    return Launch(code, np.uint64(address).tobytes()), lambda: int(device.download(address, 4).view(np.uint32)[0])


def test_two_gpus_keep_their_own_modules_and_memory(install, tmp_path):
    install(FOUR_GPUS)
    first, second = hip.connect(0), hip.connect(1)
    (once, read_first), (twice, read_second) = counting(first, tmp_path), counting(second, tmp_path)
    second.launch(twice)
    first.launch(once)
    second.launch(twice)
    assert (read_first(), read_second()) == (64, 128)
    with pytest.raises(DeviceError, match="hipModuleLoadData failed: hipErrorNoBinaryForGpu"):
        hip.connect(2).launch(once)


def test_a_stopwatch_replays_its_graph_between_two_events(install, tmp_path):
    install()
    device = open_device("gfx942")
    launch, read = counting(device, tmp_path)
    watch = device.stopwatch([launch, launch._replace(grid=3)])
    assert read() == 0
    assert [watch.run(), watch.run()] == pytest.approx([0.014] * 2)  # the double counts 5 ms, and 1 a workgroup
    assert read() == 2 * 4 * 64
    watch.close()
    device.close()


def test_errors_name_the_call_and_are_not_left_for_the_next_user(install, tmp_path):
    install()
    device = open_device("gfx942")
    with pytest.raises(DeviceError, match=r"hipMalloc failed: hipErrorOutOfMemory \(HIP error 2\)"):
        device.allocate(1 << 40)
    assert device._library.hipGetLastError() == 0
    launch, _ = counting(device, tmp_path)
    with pytest.raises(DeviceError, match=r"2\^32 threads"):
        device.launch(launch._replace(grid=1 << 26))
    device.launch(launch._replace(arguments=bytes(8)))
    with pytest.raises(DeviceError, match="hipDeviceSynchronize failed: hipErrorIllegalAddress"):
        device.synchronize()
