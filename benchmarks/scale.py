"""How the work grows: a large logic file, a large fork and a large run.

python benchmarks/scale.py yaml LOGIC_FILE      # its solutions are repeated until the file has 3 MB
python benchmarks/scale.py fork
python benchmarks/scale.py run [--share 0.1]    # 100 logic files, 1,000 sizes and 10,000 kernels
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.config import read_config
from gemmsmith.formats.tensile.logic import logic_text, parse_logic, read_logic

ROOT = Path(__file__).resolve().parents[1]
MEGABYTES = 3
TOUCH = """from pathlib import Path
for path in map(Path, snakemake.output):
    path.mkdir() if path.name == "library" else path.touch()
"""


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def yaml_speed(path: Path) -> None:
    logic = read_logic(path)
    copies = -(-MEGABYTES * 10**6 // len(yaml_io.dump(logic.data)))
    text = yaml_io.dump(logic.changed(Solutions=logic.item("Solutions") * copies).data)
    sides = {
        "PyYAML's C loader and dumper": lambda: yaml.dump(yaml.load(text, yaml.CSafeLoader), Dumper=yaml.CSafeDumper),
        "read, and written anew": lambda: yaml_io.dump(parse_logic(text).data),
        "read, changed and written in its layout": lambda: logic_text(parse_logic(text).with_models({}, {"A": 1})),
    }
    rounds = [[seconds(side) for side in sides.values()] for _ in range(3)]
    for name, times in zip(sides, zip(*rounds, strict=True), strict=True):
        print(f"{len(text) / 1e6:.1f} MB, {name}: {min(times):.2f} s")


def config_text(problems: list[dict], axes: dict[str, list], sizes: list[list[int]]) -> str:
    group = {
        "ForkParameters": [{name: values} for name, values in axes.items()],
        "BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": size} for size in sizes]}],
    }
    items = [[{"OperationType": "GEMM", "Batched": True, **problem}, group] for problem in problems]
    return yaml_io.dump({"BenchmarkProblems": items, "LibraryLogic": None})


def snakemake(folder: Path, name: str, *words: str, root: Path = ROOT) -> tuple[float, float]:
    """Runs the workflow on the folder's config, and gives and prints its seconds, by the clock and of CPU."""
    command = [sys.executable, "-m", "snakemake", "--snakefile", root / "Snakefile", "--cores", "all", "--quiet", "all"]
    command += [*words, "tuning=config.yaml", "sections=all"]
    started, process = time.perf_counter(), subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss >> 10} MiB in the largest process", flush=True)
    return wall, cpu


def rows(folder: Path, pattern: str) -> int:
    return sum(path.read_bytes().count(b"\n") - 1 for path in folder.glob(pattern))


def fork_speed(folder: Path, arch: str) -> None:
    """Every axis is an honoured parameter: those that are ignored multiply no work."""
    tiles = itertools.product(range(1, 11), range(1, 11), (1, 2), (1, 2))
    axes = {"MatrixInstruction": [[16, 16, 16, 1, 1, *tile] for tile in tiles], "DepthU": [16, 32, 64, 128, 256]}
    axes |= {"GlobalSplitU": [*range(1, 26)], "WorkGroupMapping": [*range(1, 11)], "PrefetchGlobalRead": [1, 2]}
    path = folder / "config.yaml"
    path.write_text(config_text([{"DataType": "h", "HighPrecisionAccumulate": True}], axes, [[64, 64, 1, 64]]))
    started, (group,) = time.perf_counter(), read_config(path).groups
    print(f"{group.combinations:,} combinations counted in {time.perf_counter() - started:.2f} s")
    snakemake(folder, "the workflow up to solutions.csv", "--until", "fork_solutions", "--config", f"arch={arch}")
    print(f"{rows(folder, '*/*/solutions.csv'):,} solutions and {rows(folder, '*/*/rejected.csv'):,} rejections")


def large_config(share: float) -> str:
    """Each logic file has 10 sizes and 100 solutions, and on a GPU each of those is a code object of its own."""
    choices = {"DataType": "hbs", "UseBias": (0, 1, 2)}
    choices |= dict.fromkeys(("TransposeA", "TransposeB", "UseBeta", "Activation"), (False, True))
    problems = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    random.Random(0).shuffle(problems)
    problems = [one | {"HighPrecisionAccumulate": one["DataType"] != "s"} for one in problems[: round(100 * share)]]
    layouts = itertools.product((1, 2, 4), (1, 2, 4), (1, 2), (1, 2))
    distinct = {(m * down, n * across, down * across): [m, n, down, across] for m, n, down, across in layouts}
    tiles = [[16, 16, 16, 1, 1, *layout] for layout in distinct.values()][:25]
    axes = {"MatrixInstruction": tiles, "DepthU": [16, 32], "GlobalSplitU": [1, 2]}
    return config_text(problems, axes, [[64 * step, 100, 1, 512] for step in range(1, 11)])


def run_speed(folder: Path, arch: str, share: float) -> None:
    """Snakemake's own part is the time of the same workflow, planning included, when each script only touches files."""
    (folder / "config.yaml").write_text(large_config(share))
    config = ("--config", f"arch={arch}", "sweep_m=1024", "sweep_n=1024")
    snakemake(folder, "a dry run, which plans and estimates", "--dry-run", *config)
    whole = snakemake(folder, "the run", *config)
    snakemake(folder, "a second run", *config)
    patterns = {"logic files": "final/*", "code objects": "*/lib/*", "jobs": "logs/*/*"}
    print(", ".join(f"{len(list(folder.glob(f'results/{pattern}'))):,} {name}" for name, pattern in patterns.items()))
    hollow = folder / "hollow"
    for part in ("workflow", "profiles", "envs"):
        shutil.copytree(ROOT / part, hollow / part)
    shutil.copy(ROOT / "Snakefile", hollow)
    for script in hollow.glob("workflow/scripts/*.py"):
        script.write_text(TOUCH)
    own = snakemake(folder, "with empty scripts", *config, "outdir=touched", root=hollow)
    print(f"Snakemake's part: {own[0] / whole[0]:.1%} by the clock, {own[1] / whole[1]:.1%} of the CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=("yaml", "fork", "run"))
    parser.add_argument("logic", type=Path, nargs="?")
    parser.add_argument("--share", type=float, default=1.0, help="of the run's logic files")
    parser.add_argument("--arch", default="gfx942", help="a GPU's (default: %(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.kind == "yaml":
            yaml_speed(options.logic)
        elif options.kind == "fork":
            fork_speed(Path(folder), options.arch)
        else:
            run_speed(Path(folder), options.arch, options.share)


if __name__ == "__main__":
    main()
