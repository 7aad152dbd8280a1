"""`gemmsmith tune`: Tensile's flags and sections, and what stops a run before it starts."""

import shutil
import struct

import pytest
from support import tiny
from support.commands import ROOT, SHORT_SWEEP, contents, gemmsmith, table, times_of

from gemmsmith.cli.tune import NO_EFFECT
from gemmsmith.formats.own.library import read_library
from gemmsmith.formats.tensile.logic import read_logic

EXAMPLE = ROOT / "config/examples/tensile.yaml"
ALTERNATE = """
ProblemType: {OperationType: GEMM, DataType: h, HighPrecisionAccumulate: true, Batched: true, TileAwareSelection: true}
ForkParameters:
  - MatrixInstruction: [[16, 16, 16, 1, 1, 1, 1, 2, 2], [16, 16, 16, 1, 1, 2, 2, 2, 2]]
  - DepthU: [32, 1024]
  - StaggerU: [0, 32]
LibraryLogic: {ScheduleName: mine}
LibraryClient:
"""


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--arch", "gfx9999"], 2, "gfx942"),
        (["--arch", "host", "--c-compiler", "no-such-cc"], 1, "'no-such-cc' was not found. Install gcc"),
        (["--arch", "gfx942", "--timing", "measured"], 1, "timing=measured needs a gfx942 device"),
        (["--prebuilt-client", "client"], 2, "would change whose kernels are timed"),
        (["--global-parameters", "Device"], 2, "is not Name=Value"),
        (["--global-parameters", "Device=__import__('os').getpid()"], 2, "Device"),
        (["--config", "budgett=3"], 2, "Did you mean 'budget'?"),
        (["--budget", "-1"], 2, "budget is -1"),
        (["--alternate-format"], 2, "not in the alternate format"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, words, status, message):
    assert message in gemmsmith("tune", EXAMPLE, tmp_path, *words, status=status, HIP_VISIBLE_DEVICES="")
    assert not (tmp_path / "final").exists()


def test_a_misspelt_parameter_gets_the_nearest_name_with_its_line(tmp_path):
    (tmp_path / "c.yaml").write_text(EXAMPLE.read_text().replace("DepthU: [16", "DeptU: [16"))
    said = gemmsmith("tune", "c.yaml", "out", "--arch", "gfx942", cwd=tmp_path, status=2)
    assert "c.yaml:11:" in said
    assert "Did you mean DepthU?" in said


def test_a_dry_run_estimates_and_writes_nothing(tmp_path):
    said = gemmsmith("tune", EXAMPLE, "out", "--arch", "host", "--dry-run", cwd=tmp_path)
    assert "Wall time: about" in said
    assert not any(tmp_path.iterdir())


def test_the_alternate_format_with_every_flag(tmp_path):
    out = tmp_path / 'it\'s {out} $HOME; "x"'
    (tmp_path / "base.yaml").write_text(ALTERNATE)
    (tmp_path / "sizes.yaml").write_text("- Exact: [512, 512, 1, 512]\n- Exact: [40, 40, 1, 64, 48, 48, 48, 48]\n")
    idle = ["-p", "0", "--runtime-language", "HIP", "--short-names", "--no-merge-files", "--cxx-compiler", "hipcc"]
    idle += ["--assembler", "as", "--offload-bundler", "bundler", "--asm-cache", "cache.yaml"]
    flags = ["--alternate-format", "-d", "0", "--arch", "gfx90a:xnack-", "--code-object-version", "V4"]
    flags += ["--library-format", "msgpack", "--client-lock", "lock", "--timing", "modelled"]
    flags += ["--global-parameters", "CSVExportWinner=True", "KeepBuildTmp=True"]
    said = gemmsmith("tune", "base.yaml", "sizes.yaml", out, *idle, *flags, cwd=tmp_path)
    for name in [*NO_EFFECT, "KeepBuildTmp"]:
        assert said.count(f"{name} has no effect") == 1
    assert said.count("StaggerU") == 1

    (path,) = out.glob("3_LibraryLogic/mine_*.yaml")
    logic = read_logic(path)
    assert [row.size for row in logic.rows] == [(512, 512, 1, 512, *[512] * 4), (40, 40, 1, 64, *[48] * 4)]
    chosen = [logic.solutions[at] for at in logic.item("TileSelectionIndices")]
    assert sorted(keys["MacroTile0"] for keys in chosen) == [32, 64]
    assert all(keys["Ideals"][32] > 0 and keys["KernelNameMin"] for keys in chosen)
    assert "WinnerName" in table(next(out.glob("2_BenchmarkData/*_00_CSVWinner.csv")))[0]
    assert len([row for row in table(next(out.glob("*/rejected.csv"))) if "1024" in row["name"]]) == 2
    assert (out / "library/TensileLibrary.dat").exists()
    abi_version = struct.unpack_from("B", read_library(out).kernels[0].code().path.read_bytes(), 8)
    assert abi_version == (2,)  # the ELF header's number for code object version 4


def test_sections_run_one_at_a_time(tmp_path, kernel_cache):
    problems = EXAMPLE.read_text().partition("  - - { OperationType: GEMM, DataType: s, TransposeA: false")[0]
    options = ("out", "--arch", "host", "--config", f"cache={kernel_cache}", *SHORT_SWEEP)
    folders = []
    for text in (problems, "LibraryLogic: {ArchitectureName: host}\n", "LibraryClient:\n"):
        (tmp_path / "c.yaml").write_text(text)
        gemmsmith("tune", "c.yaml", *options, cwd=tmp_path)
        folders.append(sorted(path.name[0] for path in tmp_path.glob("out/?_*")))
    assert folders == [["2"], ["2", "3"], ["2", "3", "4"]]
    checked = table(tmp_path / "out/4_LibraryClient/results.csv")
    assert [(row["M"], row["status"], row["timing"]) for row in checked] == [
        (side, "ok", "measured") for side in ("128", "256", "384")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["config", "flag"])
def test_forced_logic_is_selected_again_from_the_same_benchmarks(tmp_path, kernel_cache, place):
    flag = ["--global-parameters", "ForceRedoLibraryLogic=True"] * (place == "flag")
    words = tiny.tune(tmp_path, "--arch", "gfx942", "--timing", "modelled", *flag, config=[f"cache={kernel_cache}"])
    if place == "config":
        (tmp_path / "tiny.yaml").write_text(tiny.CONFIG.replace("{Rotating", "{ForceRedoLibraryLogic: True, Rotating"))
    states = []
    for _ in range(2):
        gemmsmith(*words, cwd=tmp_path)
        times = [times_of(tmp_path, f"out/{name}") for name in ("*/logic/*.yaml", "logs/run_benchmarks/*")]
        states.append([*times, contents(tmp_path / "out/final")])
    assert all(states[0])
    assert [first == second for first, second in zip(*states, strict=True)] == [False, True, True]


def test_tensiles_own_results_are_analysed_with_no_toolchain(tmp_path, corpus):
    shutil.copytree(corpus / "results/run-a", tmp_path / "out/2_BenchmarkData")
    (tmp_path / "c.yaml").write_text("LibraryLogic: {ScheduleName: vega20, ArchitectureName: gfx906}\n")
    gemmsmith("tune", "c.yaml", "out", "--c-compiler", "absent", cwd=tmp_path)
    assert not (tmp_path / "out/toolchain").exists()
    name = "vega20_Cijk_Ailk_Bljk_SB.yaml"
    ours, theirs = read_logic(tmp_path / "out/3_LibraryLogic" / name), read_logic(corpus / "logic/classic/run-a" / name)
    assert (ours.arch, len(ours.rows), ours.provenance["Timing"]) == ("gfx906", len(theirs.rows), "imported")


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("classic/sgemm_exact_dict", "gfx942"),
        pytest.param("classic/hgemm_wmma", "gfx1100", marks=pytest.mark.slow),
        ("tensilelite/xfp32", "gfx942"),
    ],
)
def test_real_configs_run_to_final_logic(tmp_path, corpus, kernel_cache, name, arch):
    options = ("--arch", arch, "--timing", "modelled", "--all-sections", "--config", f"cache={kernel_cache}")
    gemmsmith("tune", corpus / f"configs/{name}.yaml", tmp_path, *options)
    files = [read_logic(path) for path in tmp_path.glob("final/*.yaml")]
    assert {logic.arch for logic in files} == {arch}
    assert all(logic.rows and logic.solutions[0]["LinearModel"]["max"] > 0 for logic in files)
