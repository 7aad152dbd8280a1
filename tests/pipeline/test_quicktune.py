"""`quicktune --engine hipblaslt`, against a stand-in that replays recorded output with other times in it."""

import json
import os
import sys

import pytest
from support.commands import gemmsmith, table

from gemmsmith.formats.hipblaslt.bench_command import Command
from gemmsmith.peers.hipblaslt_bench import can_swizzle

# M picks what happens. The recorded block has `us` in the middle of its columns.
BENCH = """
import json, os, pathlib, sys
words = sys.argv[1:]
with open(pathlib.Path(__file__).with_name("calls.jsonl"), "a") as calls:
    print(json.dumps(words), file=calls)
value = lambda flag: words[words.index(flag) + 1] if flag in words else None
m, searching = value("-m"), value("--requested_solution") not in (None, "1")
if m == "5" and "--aux_type" in words:
    sys.exit("unrecognised option '--aux_type'")
if "--scaleD" in words and value("--scaleD") != "1":
    sys.exit("Invalid value for --scaleD")
if m == "4" or (m == "3" and searching) or (m == "6" and not searching):
    sys.exit("NO solution found!")
times = {"11": 20.0, "22": 25.0 if m == "2" and not searching else 16.0}
indices = [value("--solution_index")] if "--solution_index" in words else list(times)[: 1 + searching]
header, row = pathlib.Path(os.environ["RECORDED"]).read_text().splitlines()[:2]
print("hipBLASLt git version: abc123")
for at, index in enumerate(indices + indices[1:]):
    cells = dict(zip(header[4:].split(","), row.strip().split(","))) | {"m": m, "us": str(times[index])}
    print("Winner: \\n" * (at == 2) + f"[{at}]:{','.join(cells)}\\n    {','.join(cells.values())}")
    print(f"    --Solution index: {index}\\n    --kernel name:    Cijk_{index}")
"""
LINE = "hipblaslt-bench -m {} -n {side} -k {side} --transA {trans} --transB N --a_type f16_r --b_type f16_r {more}\n"
OWN = "--scaleC --scaleD --algo_method index --solution_index 7 --iters 3 --rotating 1"
LOG = [
    *[LINE.format(1, side=64, trans="T", more=OWN)] * 3,
    LINE.format(2, side=65536, trans="N", more=""),
    LINE.format(3, side=1 << 20, trans="N", more=""),
    *(LINE.format(m, side=64, trans="N", more="--aux_type f16_r") for m in (4, 5, 6)),
    "an application's own output; touch pwned\n",
]


@pytest.fixture(scope="module")
def quicktune(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("quicktune")
    (folder / "hipblaslt-bench").write_text(f"#!{sys.executable} -S\n{BENCH}")
    (folder / "hipblaslt-bench").chmod(0o755)
    (folder / "app.log").write_text("".join(LOG))
    variables = {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "HIPBLASLT_TUNING_USER_MAX_WORKSPACE": 4096,
        "RECORDED": corpus / "logs/hipblaslt-bench-readme.stdout.txt",
    }

    def run(log="app.log", out="out", status=0):
        words = "quicktune", log, out, "--engine", "hipblaslt", "--swizzleA"
        return gemmsmith(*words, cwd=folder, status=status, **variables)

    return folder, run(), run


def calls(folder, m):
    made = map(json.loads, (folder / "calls.jsonl").read_text().splitlines())
    return [" ".join(words) for words in made if words[words.index("-m") + 1] == str(m)]


def test_each_problem_gets_its_status_and_the_saving_is_weighted(quicktune):
    folder, said, _ = quicktune
    rows = table(folder / "out/tuning_result.csv")
    columns = "m,n,k,lda,ldb,ldc,ldd,a_type,b_type,c_type,d_type,count,baseline_latency(us),baseline_solution_idx,"
    columns += "tuned_latency(us),tuned_solution_idx,baseline/tuned,status,transA,transB,batch_count"
    assert ",".join(rows[0]).startswith(columns)
    assert [list(row.values())[11:18] for row in rows] == [
        ["3", "20", "11", "16", "22", "125.0%", "SUCCESS"],
        ["1", "20", "11", "25", "22", "80.0%", "TUNING_FAILED"],
        ["1", "20", "11", "-1", "NO_SOLUTION", "", "TUNING_FAILED"],
        ["1", "-1", "NO_SOLUTION", "-1", "NO_SOLUTION", "", "BOTH_FAILED"],
        ["1", "20", "11", "16", "22", "125.0%", "SUCCESS"],
        ["1", "-1", "NO_SOLUTION", "16", "22", "", "BASELINE_FAILED"],
    ]
    assert "Time saved, weighted by count: 16.0 us of 120.0 us" in said
    assert "--swizzleA was left out" in said
    assert "1 kept the baseline" in said
    assert "FAILED" not in said
    assert not list(folder.rglob("pwned"))


def test_the_bench_is_given_the_documented_options(quicktune):
    folder = quicktune[0]
    baseline, search, *again = calls(folder, 1)
    tail = "--cold_iters 200 --iters 100 --rotating 512 --flush --print_kernel_info --workspace 4096"
    assert baseline.endswith(
        f"--b_type f16_r --scaleC 1 --scaleD 1 --algo_method heuristic --requested_solution 1 {tail}"
    )
    assert search.endswith(f"--requested_solution 128 --skip_slow_solution_ratio 0.8 --swizzleA {tail}")
    assert [("--solution_index 22" in call, "--swizzleA" in call) for call in again] == [(False,) * 2, (True,) * 2] * 3
    assert "--cold_iters 50 --iters 20" in calls(folder, 2)[1]
    assert "--cold_iters 10 --iters 2 " in calls(folder, 3)[1]
    assert "--swizzleA" not in calls(folder, 2)[1]
    assert ["--aux_type" in call for call in calls(folder, 5)[:3]] == [True, False, False]
    assert all("--aux_type" in call for call in calls(folder, 6))
    assert f"hipblaslt-bench {search}\n" in (folder / "out/tuning_reproduce_commands.log").read_text()


def test_the_override_file_holds_only_faster_winners(quicktune):
    version, *lines = (quicktune[0] / "out/tuning.txt").read_text().splitlines()
    entries = [dict(zip(*(line.strip().split(",") for line in lines[at : at + 2]), strict=True)) for at in (0, 2)]
    assert (version, len(lines)) == ("Git Version: abc123", 4)
    assert [(entry["m"], entry["solution_index"]) for entry in entries] == [("1", "22"), ("5", "22")]


def test_an_entry_has_the_cells_that_rocm_6_4_reads_by_position(quicktune):
    cells = (quicktune[0] / "out/tuning.txt").read_text().splitlines()[2].strip().split(",")
    assert len(cells) == 37
    assert all(cells)
    assert [cells[at] for at in (0, 1, 3, 4, 17, 19, 21, 34)] == ["N", "N", "1", "1", "f32_r", "f32_r", "f32_r", "22"]


@pytest.mark.parametrize(
    ("words", "able"), [("T N bf16_r", True), ("T N f8_fnuz_r", True), ("T T f16_r", False), ("T N f32_r", False)]
)
def test_only_what_the_bench_can_swizzle_is_swizzled(words, able):
    assert can_swizzle(Command(tuple(zip(("--transA", "--transB", "--a_type"), words.split(), strict=True)))) == able


def test_a_longer_log_times_only_its_new_problem(quicktune):
    folder, _, run = quicktune
    (folder / "calls.jsonl").unlink()
    (folder / "app.log").write_text("".join([*LOG, LINE.format(7, side=64, trans="N", more="")]))
    run()
    assert len(calls(folder, 7)) == len((folder / "calls.jsonl").read_text().splitlines()) == 8
    assert len(table(folder / "out/tuning_result.csv")) == 7


def test_with_no_tuned_time_the_status_is_1(quicktune):
    folder, _, run = quicktune
    (folder / "failing.log").write_text(LOG[4])
    assert "no problem got a tuned time" in run("failing.log", "failed", status=1)
    assert [row["status"] for row in table(folder / "failed/tuning_result.csv")] == ["TUNING_FAILED"]
