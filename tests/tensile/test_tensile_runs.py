"""Whole runs with --tensile, and their planning. Tensile's programs and its client are stand-ins here."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from statistics import geometric_mean

import pytest
import yaml
from support.commands import GEMMSMITH, ROOT, environment, gemmsmith, run, table
from support.tensile_double import Double, program

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Row, new_logic, read_logic, write_logic
from gemmsmith.formats.tensile.problem_keys import keys_of_problem
from gemmsmith.formats.tensile.solution_keys import geometry, identity
from gemmsmith.pipeline.planning.planner import make_plan
from gemmsmith.pipeline.planning.settings import read_settings

TREE = "library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full/aquavanjaram/gfx942/Equality"
NAME = "aquavanjaram_Cijk_Alik_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs"
CONFIG = """
GlobalParameters: {MinimumRequiredVersion: 4.33.0, PinClocks: true, MaxLDS: 65536}
BenchmarkProblems:
  - - {OperationType: GEMM, DataType: h, HighPrecisionAccumulate: true, Batched: true,
       TransposeA: true, TransposeB: false}
    - ForkParameters:
        - MatrixInstruction:
            - [16, 16, 16, 1, 1, 1, 1, 2, 2]
            - [16, 16, 16, 1, 1, 2, 2, 2, 2]
            - [16, 16, 16, 1, 1, 3, 3, 2, 2]
        - DepthU: [8, 32]
        - ScheduleIterAlg: [1, 3]
      BenchmarkFinalParameters:
        - ProblemSizes: [Exact: [512, 512, 1, 4096], Exact: [4096, 4096, 1, 512]]
LibraryLogic: {ScheduleName: aquavanjaram, ArchitectureName: gfx942}
"""


def users_logic(path, library_type="Equality"):
    """Two solutions, of which the file's one row has the smaller."""
    epilogue = {"bias": 1, "bias_types": (DataType.F32, DataType.BF16), "activation": True, "alpha_vector": 1}
    problem = keys_of_problem(ProblemType.of(DataType.BF16, trans_a=True, **epilogue), Dialect.LITE)
    tiles = ({"MatrixInstruction": [16, 16, 16, 1, 1, side, side, 2, 2], "DepthU": 32} for side in (1, 7))
    logic = new_logic(
        schedule="aquavanjaram",
        arch="gfx942",
        problem=problem | {"SupportUserArgs": True, "ActivationType": "hipblaslt_all"},
        solutions=[keys | geometry(keys) | {"StaggerU": 32} for keys in tiles],
        rows=[Row(Size(64, 64, 1, 64), 0, 12.5), Row(Size(8192, 8192, 1, 64), 1, 70.0)],
        provenance={},
        dialect=Dialect.LITE,
        library_type=library_type,
    )
    write_logic(path, logic)
    return logic


def served(logic):
    return {row.size[:4]: logic.solutions[row.position] for row in logic.rows}


def test_the_walk_through_as_written(tmp_path):
    double, page = Double(tmp_path / "tools", gpu=False), (ROOT / "docs/hipblaslt.md").read_text()
    before = served(users_logic(file := double.checkout / TREE / f"{NAME}.yaml"))
    shim = program(tmp_path / "bin/gemmsmith", f'#!/bin/sh\nexec {" ".join(GEMMSMITH)} "$@"\n').parent
    variables = double.environment | {"HIPBLASLT": double.checkout, "CLIENT": double.client}
    variables["PATH"] = f"{shim}{os.pathsep}{variables['PATH']}"
    shapes, build, tune, merge, library, retune = re.findall(r"```sh\n(.*?)```", page.split("\n## ")[1], re.DOTALL)

    def shell(*blocks):
        return run("sh", "-ec", "".join(blocks), cwd=tmp_path, **variables)

    said = shell(shapes, build)
    assert all(words in said for words in ("Stopped before timing", "--prebuilt-client"))
    assert not double.calls("client") and not (tmp_path / "out/final").exists()
    (first,) = double.calls("Tensile")
    assert {keys["StaggerU"] for keys in first["candidates"]} == {32}  # as the user's own solutions are scheduled

    said = shell(tune)
    assert "gemmsmith's own kernels" not in said + (tmp_path / "out/report.html").read_text()
    asked = [repr(keys) for call in double.calls("Tensile") for keys in call["candidates"]]
    assert len(double.calls("Tensile")) == 3 and len(set(asked)) == len(asked) < 300
    logic = read_logic(tmp_path / f"out/final/{NAME}.yaml")
    assert (logic.dialect, logic.library_type, logic.provenance["Timing"]) == (Dialect.LITE, "Equality", "measured")
    assert logic.provenance["Generator"].startswith("TensileLite 4.33.0")
    assert all("KernelFamily" not in keys and keys["LinearModel"]["slope"] > 0 for keys in logic.solutions)
    assert set(served(logic)) == {(4096, 128, 1, 4096), (12288, 16, 1, 4096)}
    speeds = table(tmp_path / "out" / NAME / "data/benchmark.csv")
    theirs = [name for name in speeds[0] if re.search(r"_S\d{9}", name)]  # the digest of a logic file's solution
    best = [max(float(row[name]) for name in theirs) for row in speeds]
    gain = geometric_mean(row.speed / speed for row, speed in zip(logic.rows, best, strict=True))
    assert len(theirs) == 2 and gain > 1.1
    assert f"{gain:.2f} times the speed of the fastest solution timed from your logic files" in said

    shell(merge, library, retune)
    assert (tmp_path / "built/library/TensileLibrary.yaml").exists()
    after = {size: identity(keys) for size, keys in served(read_logic(file)).items()}
    earlier = {size: identity(keys) for size, keys in (before | served(logic)).items()}
    assert after.pop((4096, 256, 1, 4096)) in earlier.values()
    assert after == earlier
    assert len(double.calls("Tensile")) == 3


def test_a_config_with_faults_and_a_kill_ends_in_logic_of_the_sound_winners(tmp_path):
    double = Double(tmp_path / "tools", "classic")
    (tmp_path / "config.yaml").write_text(CONFIG)
    words = ["tune", "config.yaml", "out", "--tensile", double.checkout, "--prebuilt-client", double.client]
    words += ["--config", "sweep_k=64,128"]
    faults = {"assembler": {"MacroTile0": 64, "ScheduleIterAlg": 1}, "wrong": {"MacroTile0": 96, "K": 67}}
    double.inject(**faults, hang={"K": 67})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    process = subprocess.Popen([*GEMMSMITH, *words], cwd=tmp_path, env=environment(**double.environment), **quiet)
    while not (double.root / "hanging").exists() and process.poll() is None:
        time.sleep(0.1)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    builds, timings = len(double.calls("Tensile")), len(double.calls("client"))
    (lost,) = tmp_path.glob("out/*/.state/rounds/0/timed-0.json")
    lost.unlink()

    double.inject(**faults)
    gemmsmith(*words, cwd=tmp_path, **double.environment)
    assert len(double.calls("Tensile")) == builds
    assert not {512, 4096} & {size[0] for call in double.calls("client")[timings:] for size in call["sizes"]}
    logic = read_logic(tmp_path / "out/final/aquavanjaram942_Cijk_Alik_Bljk_HHS_BH.yaml")
    assert (tmp_path / "out/3_LibraryLogic/aquavanjaram942_Cijk_Alik_Bljk_HHS_BH.yaml").exists()
    assert logic.dialect is Dialect.CLASSIC
    chosen = {size: (keys["MacroTile0"], keys["ScheduleIterAlg"]) for size, keys in served(logic).items()}
    assert chosen == {(512, 512, 1, 4096): (32, 3), (4096, 4096, 1, 512): (64, 3)}
    reasons = [row["reason"] for row in table(next(tmp_path.glob("out/*/rejected.csv")))]
    kinds = ("DepthU is too shallow", "Tensile dies on it", "at an edge size")
    assert [sum(kind in reason for reason in reasons) for kind in kinds] == [6, 1, 2]


class Planner:
    def __init__(self, folder, monkeypatch):
        self.folder, self.double = folder, Double(folder / "tools", gpu=False)
        for name, value in self.double.environment.items():
            monkeypatch.setenv(name, value)

    def __call__(self, text, name="sizes.csv", **config):
        (self.folder / name).write_text(text)
        given = {"tuning": str(self.folder / name), "outdir": str(self.folder / "out")}
        return make_plan(read_settings(given | {"tensile": str(self.double.checkout)} | config), 1)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    return Planner(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({}, "--arch gfx942"),
        ({"arch": "sm_90"}, "cannot be tuned for sm_90"),
        ({"arch": "gfx942", "timing": "modelled"}, "no times are modelled"),
        ({"arch": "gfx942", "families": "triton"}, "share no logic file"),
        ({"arch": "gfx942", "dialect": "classic"}, "the dialect lite"),
        ({"arch": "gfx942", "prebuilt_client": "/absent"}, "no program"),
        ({"arch": "gfx942", "tensile": str(ROOT / "docs")}, "no program named Tensile"),
        ({"arch": "gfx942", "tensile": None, "families": "tensile"}, "--tensile PATH"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job(plan, config, words):
    with pytest.raises(InputError, match=words):
        plan("m,n,k\n64,64,64\n", **config)


def test_a_config_names_only_what_tensile_does_not_get(plan):
    made, chains = plan(CONFIG, "config.yaml")
    assert made.outline.archs == ["gfx942"]
    assert [notice.rpartition(": ")[2] for notice in made.outline.notices] == ["PinClocks"]
    assert [chain.external.options["MaxLDS"] for chain in chains.values()] == [65536]


def test_a_grouped_config_is_refused_since_the_client_would_time_its_sizes_as_one_call(plan):
    with pytest.raises(InputError, match=r"problem 1: not supported with --tensile: grouped GEMM \(GroupedGemm\)"):
        plan(CONFIG.replace("Batched: true", "Batched: true, GroupedGemm: true"), "config.yaml")


def test_a_client_in_the_checkout_is_used_only_beside_a_device(plan):
    program(plan.double.checkout / "tensilelite/build/client/tensile_client", "#!/bin/sh\n")
    assert plan(CONFIG, "config.yaml")[0].settings.builds_only
    plan.double.plug(True)
    assert not plan(CONFIG, "config.yaml")[0].settings.builds_only


def test_rows_with_and_without_an_epilogue_share_a_file_and_the_rest_is_named(plan):
    rows = "m,n,k,trans_a,bias,activation,residual\n64,3..9,64,T,,,\n96,8,64,T,1,gelu,\n128,8,64,T,,,1\n"
    made, chains = plan(rows, arch="gfx942")
    assert [case.size[:2] for case in chains[NAME].counts] == [(64, 3), (64, 4), (64, 8), (64, 9), (96, 8)]
    assert any("NOT TUNED, 1 of 3 shapes: TensileLite has no" in notice for notice in made.outline.notices)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bare.csv", "M;N;K\r\n100;200;300\r\n"),
        ("typed.csv", "m,n,k,trans_a,dtype\n100,200,300,T,bf16\n7,7,7,N,f64\n"),
        ("sizes.yaml", yaml.safe_dump([{"Exact": [100, 200, 1, 300]}], default_flow_style=None)),
    ],
)
def test_retune_gives_sizes_the_files_problem(plan, name, text):
    users_logic(file := plan.folder / "mine.yaml")
    _, chains = plan(text, name, retune=str(file))
    assert [case.size for case in chains["aquavanjaram_mine"].counts] == [Size(100, 200, 1, 300, 100, 100, 300, 300)]


def test_retune_extends_a_folders_equality_file_and_no_file_without_a_table(plan):
    for kind in ("Equality", "FreeSize", "GridBased"):
        users_logic(plan.folder / "logic" / kind / f"{NAME}.yaml", kind)
    rows, folder = "m,n,k,trans_a\n64,64,64,T\n", plan.folder / "logic"
    order = plan(rows, retune=str(folder), arch="gfx942")[1][NAME].external
    assert (len(order.seeds), order.extended) == (3, str(folder / f"Equality/{NAME}.yaml"))
    assert plan(rows, retune=str(folder / f"FreeSize/{NAME}.yaml"))[1][NAME].external.extended == ""
    with pytest.raises(InputError, match="no logic file given is for Cijk_Ailk"):
        plan("m,n,k,trans_a\n64,64,64,N\n", retune=str(folder), arch="gfx942")
