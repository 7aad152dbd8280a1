"""Takes a folder of Tensile's files through gemmsmith with no GPU: what builds, and what runs to final logic.

python benchmarks/corpus.py logic FOLDER      # how many solutions of each gfx90a, gfx942 and gfx950 file build
python benchmarks/corpus.py configs FOLDER    # each config through `gemmsmith tune`, with modelled times
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import CompileError
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build_all
from gemmsmith.formats.tensile.logic import find_logic_files, read_logic
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.pipeline.planning.toolchain import Toolchain
from gemmsmith.pipeline.steps.fork import adopt

RDNA = {"wmma": "gfx1100", "gfx12": "gfx1201"}  # by a word in the file's name


def logic(folder: Path, scratch: Path) -> Iterator[list[object]]:
    yield ["file", "solutions", "built", "spilling", "not built"]
    for path in find_logic_files(folder):
        if (file := read_logic(path)).arch not in ("gfx90a", "gfx942", "gfx950"):
            continue
        target = Target(architecture(file.arch))
        adopted = [adopt(file, keys, Toolchain(target, {"triton": {}}, None)) for keys in file.solutions]
        built = build_all([(file.problem, one) for one in adopted if not isinstance(one, str)], target, scratch)
        outcomes = [one if isinstance(one, str) else built[file.problem, one] for one in adopted]
        kernels = [one for one in outcomes if not isinstance(one, str | CompileError)]
        reasons = Counter(str(one) for one in outcomes if isinstance(one, str | CompileError))
        failed = "; ".join(f"{count}: {reason}" for reason, count in reasons.items())
        yield [
            path.relative_to(folder),
            len(adopted),
            len(kernels),
            sum(one.code().spills > 0 for one in kernels),
            failed,
        ]


def configs(folder: Path, scratch: Path) -> Iterator[list[object]]:
    yield ["config", "arch", "exit status", "logic files", "seconds", "error"]
    for number, path in enumerate(sorted(folder.rglob("*.yaml"), key=lambda path: path.stat().st_size)):
        if kind_of(path) != "config":
            continue
        arch = next((arch for word, arch in RDNA.items() if word in path.name), "gfx942")
        sizes = [other for other in path.parent.glob("*.yaml") if kind_of(other) == "sizes"][:1]
        out, started = scratch / str(number), time.monotonic()
        command = [sys.executable, "-m", "gemmsmith", "tune", path, *sizes, out, "--arch", arch, "--all-sections"]
        done = subprocess.run([*command, "--config", f"cache={scratch / 'cache'}"], capture_output=True, text=True)
        error = done.stderr.strip().rpartition("\n")[2].rpartition(".yaml")[2] if done.returncode else ""
        finals = len(list(out.glob("final/*.yaml")))
        yield [path.relative_to(folder), arch, done.returncode, finals, round(time.monotonic() - started), error]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=("logic", "configs"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the results, which a second run takes up")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for row in (logic if options.kind == "logic" else configs)(options.folder, options.keep or Path(scratch)):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
