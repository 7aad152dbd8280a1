"""The table of architectures that kernels are built for."""

from __future__ import annotations

from dataclasses import dataclass
from types import MappingProxyType

from gemmsmith.core.errors import InputError


@dataclass(frozen=True)
class Arch:
    name: str
    codename: str  # the first part of a logic file's name
    backend: str  # "hip", "cuda" or "host"
    compute_units: int  # of the full-size part; 0 on the host, where it is the thread count
    wavefront: int
    lds_bytes: int  # the most that one workgroup may use
    fnuz: bool = False  # 8-bit floats use the fnuz encodings, not OCP's
    dies: int = 1  # chiplets with an L2 of their own, which take workgroups in turn
    die_units: tuple[int, ...] = ()  # the compute units on one die, in the parts that are sold

    def dies_of(self, compute_units: int) -> int:
        """The dies of a smaller part or a partition: the MI300A's 228 units lie on six."""
        return next((compute_units // one for one in self.die_units if compute_units % one == 0), self.dies)


ARCHITECTURES = MappingProxyType(
    {
        arch.name: arch
        for arch in (
            Arch("gfx90a", "aldebaran", "hip", 110, 64, 65536),
            Arch("gfx942", "aquavanjaram", "hip", 304, 64, 65536, fnuz=True, dies=8, die_units=(38, 20)),
            Arch("gfx950", "gfx950", "hip", 256, 64, 163840, dies=8, die_units=(32,)),
            Arch("gfx1100", "navi31", "hip", 96, 32, 65536),
            Arch("gfx1151", "gfx1151", "hip", 40, 32, 65536),
            Arch("gfx1201", "gfx1201", "hip", 64, 32, 65536),
            Arch("sm_80", "sm_80", "cuda", 108, 32, 166912),
            Arch("sm_86", "sm_86", "cuda", 82, 32, 101376),
            Arch("sm_89", "sm_89", "cuda", 128, 32, 101376),
            Arch("sm_90", "sm_90", "cuda", 132, 32, 232448),
            Arch("sm_100", "sm_100", "cuda", 148, 32, 232448),
            Arch("sm_120", "sm_120", "cuda", 170, 32, 101376),
            Arch("host", "host", "host", 0, 1, 0),
        )
    }
)


def bare_name(name: str) -> str:
    """An architecture's name without features: `gfx942:sramecc+:xnack-` gives `gfx942`."""
    return name.strip().lower().partition(":")[0]


def architecture(name: str) -> Arch:
    try:
        return ARCHITECTURES[bare_name(name)]
    except KeyError:
        raise InputError(f"unknown architecture {name!r}", f"Use one of {', '.join(ARCHITECTURES)}.") from None


@dataclass(frozen=True)
class DeviceInfo:
    """What identifies a device in a result's key."""

    arch: str
    name: str
    compute_units: int  # threads, on the host
    cache_bytes: int  # the last cache
    memory_bytes: int
    driver: str = ""
    isa: str = ""  # on the host: "avx512", "avx2" or "portable"
