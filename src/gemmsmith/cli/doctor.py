"""`gemmsmith doctor`: checks the tools and the devices, and writes a file to attach to a bug report."""

from __future__ import annotations

import argparse
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.errors import GemmsmithError, InputError, ToolchainError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Size
from gemmsmith.families.base import Target
from gemmsmith.measure.bench import Bench
from gemmsmith.tools import doctor, self_test
from gemmsmith.tools.doctor import FAILED, SKIPPED, Finding
from gemmsmith.tools.verify import choose_venue

SECONDS = 55
GPU_SIDE, HOST_SIDE = 4096, 512


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("gemmsmith-doctor.txt"), help="default: %(default)s")
    parser.add_argument("-d", "--device", type=int, default=0, help="the number of the GPU to test (default: 0)")
    parser.add_argument("--size", type=int, help=f"M, N and K of the timed GEMM (default: {GPU_SIDE} on a GPU)")
    parser.add_argument("--c-compiler", default="cc", help="for host kernels (default: cc)")
    parser.add_argument("--no-self-test", action="store_true", help="only list the tools and the devices")


def run(arguments: argparse.Namespace) -> int:
    if arguments.size is not None and not (0 < arguments.size <= 16384 and arguments.size % 16 == 0):
        raise InputError(f"--size is {arguments.size}", "It must be a multiple of 16, up to 16384.")
    started, lines, failures = time.monotonic(), [], 0
    for title, findings in _sections(arguments, started + SECONDS):
        print(title)
        lines.append(title)
        for finding in _guarded(findings):
            failures += finding.status == FAILED
            lines.append(f"  {finding.status:7} {finding.subject}: {finding.detail}")
            print(lines[-1], flush=True)
            write_atomically(arguments.output, "\n".join(lines) + "\n")  # a driver may take the process down
    verdict = f"{failures or 'No'} check{'s' * (failures != 1)} failed, in {time.monotonic() - started:.0f} s."
    write_atomically(arguments.output, "\n".join([*lines, verdict]) + "\n")
    print(f"{verdict} To report a bug, attach {arguments.output}")
    return int(failures > 0)


def _guarded(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Whatever goes wrong belongs in the report."""
    try:
        yield from findings
    except ToolchainError as error:
        yield Finding(SKIPPED, "a tool is missing", str(error))
    except GemmsmithError as error:
        yield Finding(FAILED, "stopped", str(error))
    except Exception:
        yield Finding(FAILED, "a fault in gemmsmith", traceback.format_exc())


def _sections(arguments: argparse.Namespace, deadline: float) -> Iterator[tuple[str, Iterable[Finding]]]:
    yield "System", doctor.system()
    yield "Tools", doctor.tools(arguments.c_compiler)
    found = list(doctor.devices())
    yield "Devices", [finding for finding, _, _ in found]
    if arguments.no_self_test:
        return
    chosen = [info for _, ordinal, info in found if info and (info.arch == "host" or ordinal == arguments.device)]
    if len(chosen) == 1 and arguments.device:
        raise InputError(f"there is no GPU {arguments.device} that kernels are built for", "See the list above.")
    for info in chosen:
        yield f"Self-test on the {info.name}", _self_test(info.arch, info, arguments, deadline)
    if len(chosen) == 1:
        yield "Self-test of gfx942 code in the emulator", _self_test("gfx942", None, arguments, deadline)


def _self_test(arch: str, info: DeviceInfo | None, arguments: argparse.Namespace, deadline: float) -> Iterator[Finding]:
    if time.monotonic() > deadline:
        yield Finding(SKIPPED, "all", "the minute is over")
        return
    target, ordinal = Target(architecture(arch), info.isa if info else "", arguments.c_compiler), arguments.device
    side = arguments.size or (HOST_SIDE if arch == "host" or not info else GPU_SIDE)
    size, venue, right = Size(side, side, 1, side), choose_venue(arch, ordinal, emulate=not info), []
    with tempfile.TemporaryDirectory() as folder:
        trials = self_test.choose_trials(target, size, info)
        for finding, kernel in self_test.build_and_check(trials, target, venue, Path(folder)):
            right += [kernel] if kernel else []
            yield finding
        if info:
            with Bench(arch, Path(folder, "journal.jsonl"), connect=venue.connect) as bench:
                yield from self_test.time_kernels(right, size, target, bench, deadline)
