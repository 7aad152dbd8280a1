"""One row of published figures for each architecture, and the roofline that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import MappingProxyType

from gemmsmith.core.arch import Arch, DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.isa import VECTOR_BYTES, runs
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.core.weights import quantises_x

MIB = 1 << 20


@dataclass(frozen=True)
class Hardware:
    """Rates are operations for each compute unit and clock, on dense matrices, by the fastest unit for the type."""

    part: str
    gigahertz: float
    half: int  # f16 and bf16
    int8: int
    fp8: int
    xf32: int
    f32: int
    f64: int
    bandwidth: float  # bytes a second, to memory
    cache: int  # bytes of L2 that one compute unit can reach
    registers: int  # 32-bit vector registers in a compute unit
    units: int = 0

    def rate(self, dtype: DataType) -> int:
        if dtype.is_fp8 or dtype.is_integer:
            return self.fp8 if dtype.is_fp8 else self.int8
        by_precision = {24: self.f32, 53: self.f64}
        return self.xf32 if dtype is DataType.XF32 else by_precision.get(dtype.precision, self.half)

    def multiplied(self, problem: ProblemType) -> DataType:
        """The type whose rate bounds the problem."""
        return max(problem.mac_a, DataType.F8, key=self.rate) if quantises_x(problem) else problem.mac_a

    def peak(self, dtype: DataType) -> float:
        """Operations a second of the whole device."""
        return self.rate(dtype) * self.gigahertz * 1e9 * self.units


# docs/search.md gives each row's source.
GPUS = MappingProxyType(
    {
        "gfx90a": Hardware("MI250X, one die", 1.7, 1024, 1024, 1024, 256, 256, 256, 1.6e12, 8 * MIB, 131072),
        "gfx942": Hardware("MI300X", 2.1, 2048, 4096, 4096, 1024, 256, 256, 5.3e12, 4 * MIB, 131072),
        "gfx950": Hardware("MI355X", 2.4, 4096, 8192, 8192, 256, 256, 128, 8e12, 4 * MIB, 131072),
        "gfx1100": Hardware("RX 7900 XTX", 2.5, 512, 512, 512, 256, 256, 4, 0.96e12, 6 * MIB, 98304),
        "gfx1151": Hardware("Radeon 8060S", 2.9, 512, 512, 512, 256, 256, 4, 0.256e12, 2 * MIB, 98304),
        "gfx1201": Hardware("RX 9070 XT", 2.97, 1024, 2048, 2048, 256, 256, 4, 0.64e12, 8 * MIB, 98304),
        "sm_80": Hardware("A100 SXM 80 GB", 1.41, 2048, 4096, 2048, 1024, 128, 128, 2.039e12, 40 * MIB, 65536),
        "sm_86": Hardware("RTX 3090", 1.7, 512, 2048, 512, 256, 256, 4, 0.936e12, 6 * MIB, 65536),
        "sm_89": Hardware("RTX 4090", 2.52, 512, 2048, 1024, 256, 256, 4, 1.008e12, 72 * MIB, 65536),
        "sm_90": Hardware("H100 SXM", 1.83, 4096, 8192, 8192, 2048, 256, 256, 3.35e12, 50 * MIB, 65536),
        "sm_100": Hardware("B200", 1.86, 8192, 16384, 16384, 4096, 256, 128, 8e12, 126 * MIB, 65536),
        "sm_120": Hardware("RTX 5090", 2.41, 512, 2048, 1024, 256, 256, 4, 1.792e12, 96 * MIB, 65536),
    }
)
H200_BANDWIDTH = 4.8e12
CORE_BANDWIDTH, SOCKET_BANDWIDTH = 30e9, 150e9


def hardware(arch: Arch, info: DeviceInfo | None = None) -> Hardware:
    """The architecture's row, with the compute units of the device at hand."""
    units = (info.compute_units if info else arch.compute_units) or 1
    if arch.backend == "host":
        return _processor((info and info.isa) or "avx2", units)
    row = replace(GPUS[arch.name], units=units)
    return replace(row, part="H200", bandwidth=H200_BANDWIDTH) if info and "H200" in info.name else row


def _processor(isa: str, threads: int) -> Hardware:
    f32 = VECTOR_BYTES[isa]  # two units, each a multiply and an add on a lane for every four bytes
    half = 1024 if isa == "amx" else f32 * (2 if runs(isa, "avx512_bf16") else 1)
    int8 = 2048 if isa == "amx" else f32 * (4 if runs(isa, "avx512_vnni") else 2)
    bandwidth = min(threads * CORE_BANDWIDTH, SOCKET_BANDWIDTH)
    return Hardware("a nominal CPU", 4.0, half, int8, f32, f32, f32, f32 // 2, bandwidth, MIB, 0, threads)


def floor_seconds(problem: ProblemType, size: Size, arch: Arch, info: DeviceInfo | None = None) -> float:
    """The roofline: the longer of the arithmetic at the peak rate and the least traffic at the peak bandwidth."""
    row = hardware(arch, info)
    return max(size.flops(problem) / row.peak(row.multiplied(problem)), size.traffic(problem) / row.bandwidth)
