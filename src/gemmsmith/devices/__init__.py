"""HIP, CUDA, the host and the emulator, behind the protocol in `base`."""

from __future__ import annotations

import importlib
import logging

from gemmsmith.core.arch import ARCHITECTURES, architecture
from gemmsmith.core.errors import NoDeviceError
from gemmsmith.devices.base import Device

log = logging.getLogger(__name__)


def open_device(arch: str, ordinal: int = 0) -> Device:
    """The device with this ordinal. Raises NoDeviceError if it is absent or has another architecture."""
    wanted = architecture(arch)
    device = _open(wanted.backend, ordinal)
    if device.info.arch != wanted.name:
        device.close()
        raise NoDeviceError(
            f"device {ordinal} is a {device.info.arch} ({device.info.name}), not a {wanted.name}. "
            "Name that architecture, or choose another device."
        )
    return device


def detect_arch(ordinal: int = 0) -> str:
    """The architecture of the GPU with this ordinal, or `host` if there is none that kernels are built for."""
    unknown = []
    for backend in ("hip", "cuda"):
        try:
            device = _open(backend, ordinal)
        except NoDeviceError:
            continue
        device.close()
        if device.info.arch in ARCHITECTURES:
            return device.info.arch
        unknown.append(device.info)
    for info in unknown:
        message = "WARNING: GPU %d, %s, is a %s, for which no kernels are built, so the CPU is used. The GPUs are %s."
        log.warning(message, ordinal, info.name, info.arch, ", ".join(name for name in ARCHITECTURES if name != "host"))
    return "host"


def _open(backend: str, ordinal: int) -> Device:
    return importlib.import_module(f"{__name__}.{backend}").connect(ordinal)
