"""Writes the table and the log of Tensile's client, as its source says that it does. The speeds are made up."""

import json
import math
import os
import signal
import sys
import time
from pathlib import Path

HOME = Path(sys.argv[0]).parent
FAULTS = json.loads(path.read_text()) if (path := HOME / "faults.json").exists() else {}


def has(solution, fault, size):
    """A fault may name a K, which is the last extent."""
    keys = solution.get("info", {}) | {"K": size[-1]}
    return fault in FAULTS and all(keys.get(name) == value for name, value in FAULTS[fault].items())


def gflops(solution, size):
    mapping, (m, n, *_, k) = solution["sizeMapping"], size
    (tile_m, tile_n, _), depth = mapping["macroTile"], mapping["depthU"]
    split = max(1, mapping.get("globalSplitU") or solution.get("info", {}).get("GlobalSplitU", 1))
    waves = math.ceil(math.ceil(m / tile_m) * math.ceil(n / tile_n) * math.prod(size[2:-1]) * split / 304)
    step = 40 + depth * (tile_m * tile_n / 2000 + (tile_m + tile_n) / 40)
    step *= {1: 1.1}.get(solution.get("info", {}).get("ScheduleIterAlg"), 1)
    return 2 * math.prod(size) / (4000 + 1500 * (split > 1) + waves * math.ceil(k / depth / split) * step)


def read_library(path):
    if path.suffix == ".dat":
        import msgpack

        return msgpack.unpackb(path.read_bytes(), strict_map_key=False)
    if (text := path.read_text()).startswith("{"):
        return json.loads(text)
    import yaml

    return yaml.load(text, yaml.CSafeLoader)


def verdict(solution, size):
    if has(solution, "crash", size) or has(solution, "oversized", size):
        print("Memory access fault by GPU node-2", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    if has(solution, "hang", size):
        (HOME / "hanging").touch()
        time.sleep(300)
    refused = has(solution, "predicate", size)
    return "DID_NOT_SATISFY_ASSERTS" if refused else "FAILED" if has(solution, "wrong", size) else "PASSED"


def main():
    pairs = [line.split("=", 1) for line in Path(sys.argv[-1].removeprefix("--config-file=")).read_text().splitlines()]
    given, sizes = dict(pairs), [[*map(int, value.split(","))] for name, value in pairs if name == "problem-size"]
    assert all(Path(value).is_file() for name, value in pairs if name == "code-object")
    library = {one["index"]: one for one in read_library(Path(given["library-file"]))["solutions"]}
    first = int(given.get("solution-start-idx", min(library)))
    indices = range(first, first + int(given.get("num-solutions", len(library))))
    with (HOME / "client.jsonl").open("a") as log:
        print(json.dumps({"settings": given, "sizes": sizes, "indices": [*indices]}), file=log)
    if FAULTS.get("dead"):
        sys.exit("error while loading shared libraries: libamdhip64.so")
    names = {index: "one_name" if FAULTS.get("namesakes") else library[index]["name"] for index in indices}
    head, errors = (
        ["GFlops", *("Size" + letter for letter in "IJKL"[: len(sizes[0])]), *dict.fromkeys(names.values())],
        0,
    )
    with Path(given["results-file"]).open("w") as table:
        for run in range(int(given["num-benchmarks"])):
            for number, size in enumerate(sizes):
                cells = {}
                for index in indices:
                    said = verdict(library[index], size)
                    cells[names[index]] = f"{gflops(library[index], size):.6g}" if said == "PASSED" else -1
                    errors += said == "FAILED"
                    progress = f"{number}/{len(sizes) - 1},{index}/{indices[-1]}"
                    print(f'{run},{progress},Contraction,"({size[0]},{size[1]})",{names[index]},{said},1,1', flush=True)
                for row in [head] * (run + number == 0) + [[number, *size, *cells.values()]]:
                    print(*row, sep=", ", file=table, flush=True)
    sys.exit(min(errors, 255))


main()
