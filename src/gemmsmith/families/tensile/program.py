"""Running one of Tensile's programs, with its output in a file."""

from __future__ import annotations

import math
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

LOOK_SECONDS = 0.5
_FAILURE = re.compile(r"FATAL|[Ee]rror|ERROR|Exception|what\(\)|\bfault")


class Ending(NamedTuple):
    status: int | None  # None: it was stopped, at the deadline or for its silence
    output: str

    @property
    def cause(self) -> str:
        """The lines that best say why it failed: the first and the last that speak of an error, or else its last."""
        lines = [" ".join(line.split()) for line in self.output.splitlines() if line.strip()]
        failures = [line for line in lines if _FAILURE.search(line) and not line.startswith(("+", "raise ", "File "))]
        telling = dict.fromkeys(line[:200] for line in (failures[:1] + failures[-1:] or lines[-1:]))
        how = "it stopped answering" if self.status is None else f"status {self.status}"
        return f"{' ... '.join(telling)} ({how})".strip()


def run(
    command: Sequence[Path | str],
    log: Path,
    environment: Mapping[str, str] | None = None,
    silence: float = math.inf,
    deadline: float = math.inf,
) -> Ending:
    """Runs in the log's folder, with no input to ask on. It is stopped after `silence` seconds with no output."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=log.parent, env=environment
        )
    try:
        written, heard = 0, time.monotonic()
        while (status := process.poll()) is None and time.monotonic() < min(deadline, heard + silence):
            with suppress(subprocess.TimeoutExpired):
                process.wait(LOOK_SECONDS)
            if (size := log.stat().st_size) > written:
                written, heard = size, time.monotonic()
    finally:
        if process.poll() is None:
            _kill(process)
    return Ending(status, log.read_text(errors="replace"))


def _kill(process: subprocess.Popen[bytes]) -> None:
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    process.kill()
    process.wait()
