"""Behaves as Tensile and TensileCreateLibrary were seen to, down to what each fault costs. It writes no kernel."""

import json
import math
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import yaml

HOME = Path(globals()["ROOT"])
FAULTS = json.loads((HOME / "faults.json").read_text())
CLASSIC = FAULTS["dialect"] == "classic"
DEFAULTS = {"DepthU": 16, "GlobalSplitU": 1, "WorkGroupMapping": 8, "VectorWidthA": -1, "PrefetchGlobalRead": 1}
UNKNOWN, LISTED = "ClusterLocalRead" if CLASSIC else "PersistentKernel", {"StaggerU": (0, 2, 4, 8, 16, 32, 64)}


def has(keys, fault):
    return fault in FAULTS and all(keys.get(name) == value for name, value in FAULTS[fault].items())


def record(**facts):
    with (HOME / f"{Path(sys.argv[0]).name}.jsonl").open("a") as log:
        print(json.dumps({"words": sys.argv[1:], **facts}), file=log)


def derived(candidate):
    keys = DEFAULTS | candidate
    m, n, k, blocks, _, along_m, along_n, waves_m, waves_n = keys["MatrixInstruction"]
    return keys | {
        **{"MatrixInstruction": [m, n, k, blocks], "MIWaveTile": [along_m, along_n], "MIWaveGroup": [waves_m, waves_n]},
        **{"MacroTile0": m * along_m * waves_m, "MacroTile1": n * along_n * waves_n},
        **{"NumThreads": 64 * waves_m * waves_n, "VectorWidthA": abs(keys["VectorWidthA"]), "ExpandPointerSwap": 0},
    }


def name_of(keys):
    def spelt(value):
        return "_".join(map(spelt, value)) if isinstance(value, list) else str(value).replace("-", "n")

    tokens = (re.sub("[^A-Z]", "", name) + spelt(keys[name]) for name in sorted(keys) if name != "ProblemType")
    return f"Cijk_MT{keys['MacroTile0']}x{keys['MacroTile1']}x{keys['DepthU']}_" + "_".join(tokens)


def write_library(folder, solutions):
    if any(has(keys, "assembler") for keys in solutions):
        print("clang++: error: no such file or directory: 'kernel.o'")
        sys.exit("subprocess.CalledProcessError: Command '['amdclang++']' returned non-zero exit status 1.")
    records = [
        {"index": index, "name": name_of(keys), "libraryLogicIndex": keys.get("SolutionIndex", -1), "info": keys}
        | {"sizeMapping": {"macroTile": [keys["MacroTile0"], keys["MacroTile1"], 1], "depthU": keys["DepthU"]}}
        for index, keys in enumerate(solutions)
    ]
    folder.mkdir(parents=True)
    (folder / "TensileLibrary.yaml").write_text(json.dumps({"solutions": records}))
    (folder / "TensileLibrary_gfx942.co").write_text("no code")


def valid_solutions(candidates):
    for name, value in (pair for candidate in candidates for pair in candidate.items()):
        if name == UNKNOWN or value not in LISTED.get(name, [value]):
            print(
                "Tensile::FATAL: Invalid parameter", f"name: {name}" if name == UNKNOWN else f"value: {name} = {value}"
            )
            sys.exit(255)
    solutions = []
    for keys in map(derived, candidates[::-1] if FAULTS["dialect"] == "lite5" else candidates):
        if keys["DepthU"] < keys["MatrixInstruction"][2] or keys["PrefetchGlobalRead"] == 0:
            print("\nreject:", "no prefetch" if keys["PrefetchGlobalRead"] == 0 else "DepthU is too shallow")
            print(textwrap.fill(f"rejecting solution {name_of(keys)}", 4000))
        elif keys not in solutions:
            solutions.append(keys)
    return solutions


def generate(config_path, out, _, client, *rest):
    config = yaml.load(Path(config_path).read_text(), yaml.CSafeLoader)
    ((problem, group),) = config["BenchmarkProblems"]
    (candidates,) = group["ForkParameters"][0]["Groups"]
    record(candidates=candidates, options=config["GlobalParameters"])
    if not (solutions := valid_solutions(candidates)):
        print("Tensile::FATAL: Your parameters resulted in 0 valid solutions.")
        sys.exit(255)
    if len(kept := [keys for keys in solutions if not has(keys, "refuse")]) < len(solutions):
        print("Generating asm kernel error: too many registers")
    step = Path(out, "1_BenchmarkProblems/Cijk_00")
    write_library(library := step / "00_Final/source/library", kept)
    if not kept:
        sys.exit("RuntimeError: No valid solutions found")
    print(f"# Actual Solutions: {len(kept)} / {len(solutions)} after KernelWriter")
    (step / "Data").mkdir()
    head = [{"MinimumRequiredVersion": "4.33.0"}, {"ProblemSizes": []}]
    (step / "Data/00_Final.yaml").write_text(json.dumps(head + [keys | {"ProblemType": problem} for keys in kept]))
    settings = {"library-file": library / "TensileLibrary.yaml", "code-object": library / "TensileLibrary_gfx942.co"}
    settings |= {"results-file": step / "Data/00_Final.csv", "problem-size": "256,256,1,256", "init-beta": "Two"}
    settings |= {f"{name}-strides": "-1,256,-1" for name in "abcd"} | {"num-benchmarks": 1}
    (ini := library.with_name("ClientParameters.ini")).write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    subprocess.run([client, "--config-file", ini], check=True)
    settings["results-file"].read_bytes()


def create_library(logic, out, *rest):
    """It lists the solutions backwards, as a real build may, and builds those that its validator rejects."""
    files = [path for path in Path(logic).glob("*.yaml") if not CLASSIC or "aquavanjaram942" in path.name]
    solutions = [keys for path in files for keys in yaml.load(path.read_text(), yaml.CSafeLoader)[5]]
    record(solutions=len(solutions))
    for keys in solutions:
        if math.log2(keys["DepthU"]) % 1:
            print(f"\nreject: DepthU is odd\n!! Warning: not expected. SolutionIndex: {keys['SolutionIndex']} (or ...)")
    if solutions:
        write_library(Path(out, "library"), solutions[::-1])


if "--version" in sys.argv:
    print("Tensile 4.33.0")
elif sys.argv[0].endswith("Library"):
    create_library(*(word for word in sys.argv[1:] if not word.startswith("--")))
else:
    generate(*sys.argv[1:])
