"""How long `gemmsmith inspect` takes over logs of a million lines, and in how much memory.

python benchmarks/log_speed.py [--lines N]
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tabulate import tabulate


def hipblaslt(n: int, line: int) -> str:
    return (
        f"[rank{line % 8}]: hipblaslt-bench --api_method c -m 5120 -n {n} -k 3200 --lda 5120 --ldb 3200 --ldc 5120 "
        "--ldd 5120  --stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0  --alpha 1.000000 --beta 0.000000 "
        "--transA N --transB N --batch_count 1  --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r "
        "--scale_type f32_r --bias_type f32_r   --compute_type f32_r "
    )


def rocblas(n: int, line: int) -> str:
    """Each line has another workspace address, so no two are equal."""
    return (
        f"./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 64 -n {n} -k 3136 --alpha 1 --a_type f32_r "
        "--lda 3136 --b_type f32_r --ldb 3136 --beta 1 --c_type f32_r --ldc 64 --d_type f32_r --ldd 64 "
        f"--compute_type f32_r --algo 0 --solution_index 0 --flags 0 --workspace_size {0x7FFC00000000 + 8 * line:#x}"
    )


def profile(n: int, line: int) -> str:
    return (
        f"- {{ function: matmul, M: 4096, N: {n}, K: 4096, lda: 4096, ldb: 4096, ldc: 4096, ldd: 4096, alpha: 1.0, "
        "beta: 0.0, transA: T, transB: N, batch_count: 1, a_type: bf16_r, b_type: bf16_r, c_type: bf16_r, "
        f"d_type: bf16_r, compute_type: c_f32_r, activation_type: none, call_count: {1 + line % 97} }}"
    )


def tunableop(n: int, line: int) -> str:
    return f"GemmTunableOp_BFloat16_TN,tn_4096_{n}_4096_ld_4096_4096_4096,Gemm_Hipblaslt_{line},0.{line:06}"


def cublaslt(n: int, line: int, name: str = "cublasLtTSTMatmul", transpose: str = "transa") -> str:
    """Here and below, each line has other addresses and times."""
    sizes = zip("ABCD", ((768, 2304), (768, n), (2304, n), (2304, n)), strict=True)
    matrices = " ".join(
        f"{letter}={0x7F2A00000000 + 256 * line:#X} {letter}desc=[type=R_16BF rows={rows} cols={columns} ld={rows}]"
        for letter, (rows, columns) in sizes
    )
    compute = f"computeDesc=[computeType=COMPUTE_32F scaleType=R_32F {transpose}=OP_T]"
    return f"[2026-03-09 10:41:{line % 60:02}][Lt][3114][Trace][{name}] {matrices} {compute} beta=0 stream=0X0"


def hipblaslt_trace(n: int, line: int) -> str:
    return cublaslt(n, line, "rocblaslt_matmul", "transA")


def rocblas_trace(n: int, line: int) -> str:
    at = hex(0x7E20100000 + 256 * line)
    return f"rocblas_sgemm,T,N,1488,{n},744,1,{at},744,{at},744,0,{at},1488,atomics_allowed"


def aiter(n: int, line: int) -> str:
    keys = f"M:{n}, N:2688, K:1344 dtype='torch.bfloat16' otype='torch.bfloat16' bias=False, scaleAB=False"
    return f"[{line}] [aiter] shape is {keys}, not found tuned config in bf16_tuned_gemm.csv, will use default config!"


def mkl(n: int, line: int) -> str:
    at = hex(0x5601000C0 + 64 * line)
    return f"MKL_VERBOSE SGEMM(T,N,1280,{n},320,{at},{at},320,{at},320,{at},{at},1280) {line}us CNR:OFF Dyn:1 NThr:8"


def onednn(n: int, line: int) -> str:
    memory = "src:bf16::blocked:ab::f0 wei:bf16::blocked:ba::f0 dst:bf16::blocked:ab::f0"
    return f"onednn_verbose,v1,primitive,exec,cpu,matmul,brg_matmul:avx2,undef,{memory},,,{n}x448:448x1792,0.{line}"


def profiler(n: int, line: int) -> str:
    """An event a line."""
    operands = {"Input type": ["float"] * 2, "Input Strides": [[320, 1], [1, 320]], "Input Dims": [[n, 320], [320, 64]]}
    event = {"cat": "cpu_op", "name": "aten::mm", "tid": 1, "ts": 10 * line, "dur": 5, "args": operands}
    return ("," if line else '{"traceEvents": [') + json.dumps(event)


KINDS = (hipblaslt, rocblas, profile, tunableop, cublaslt, hipblaslt_trace, rocblas_trace, aiter, mkl, onednn, profiler)


def write_log(path: Path, write: Callable[[int, int], str], distinct: int, lines: int) -> None:
    choose = random.Random(0).randrange
    with path.open("w") as file:
        file.writelines(write(1 + choose(distinct), line) + "\n" for line in range(lines))
        file.write("]}" * (write is profiler))


def measure(write: Callable[[int, int], str], distinct: int, lines: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "gemms.log")
        write_log(log, write, distinct, lines)
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "gemmsmith", "inspect", log], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"the {write.__name__} log was not read")
        wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        return [write.__name__, distinct, log.stat().st_size >> 20, wall, cpu, usage.ru_maxrss >> 10]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    lines = parser.parse_args().lines
    cases = [(write, 1000) for write in KINDS] + [(hipblaslt, 100_000)]
    rows = [measure(write, distinct, lines) for write, distinct in cases]
    print(tabulate(rows, ["log", "distinct GEMMs", "MiB", "wall s", "CPU s", "peak MiB"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
