"""With a real TensileLite or Tensile, which GEMMSMITH_TENSILELITE or GEMMSMITH_TENSILE names, and its ROCm.

Only the client is a stand-in, so no GPU is needed and every time is made up. Each test takes minutes.
"""

import os
import re

import pytest
import yaml
from support.commands import gemmsmith, run, table
from support.tensile_double import install_client

from gemmsmith.families.tensile.installation import installation
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import read_logic, write_logic

CONFIG = """
GlobalParameters: {MinimumRequiredVersion: 4.33.0}
BenchmarkProblems:
  - - {OperationType: GEMM, DataType: h, DestDataType: h, ComputeDataType: s, HighPrecisionAccumulate: true,
       TransposeA: true, TransposeB: false, UseBeta: true, Batched: true}
    - ForkParameters:
        - KernelLanguage: [Assembly]
        - MatrixInstruction:
            - [16, 16, 16, 1, 1, 1, 1, 2, 2]
            - [16, 16, 16, 1, 1, 2, 1, 2, 2]
            - [16, 16, 16, 1, 1, 2, 2, 2, 2]
            - [32, 32, 8, 1, 1, 1, 1, 4, 1]
        - DepthU: [8, 32, 64]
        - ScheduleIterAlg: [1, 3]
        - GlobalSplitU: [1, 2, 4]
        - WorkGroupMapping: [1, 4, 8]
        - GlobalSplitUAlgorithm: [MultipleBuffer]
      BenchmarkFinalParameters:
        - ProblemSizes: [Exact: [4096, 4096, 1, 512], Exact: [512, 64, 1, 8192], Exact: [1024, 1024, 1, 1024]]
LibraryLogic: {ScheduleName: aquavanjaram, ArchitectureName: gfx942, LibraryType: Equality}
"""
TYPES = "--transA N --transB N --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --compute_type f32_r"
LOG = f"hipblaslt-bench -m 1280 -n 8 -k 5120 {TYPES}\nhipblaslt-bench -m 768 -n 512 -k 1024 {TYPES}\n"
RETUNED = {
    Dialect.LITE: "tensilelite/gfx942/GridBased/aquavanjaram_Cijk_Ailk_Bljk_F8H_HHS_BH_Bias_HAS_SAB_SAV_UserArgs.yaml",
    Dialect.CLASSIC: "classic/tile-aware/aldebaran_Cijk_Alik_Bjlk_SB.yaml",
}


@pytest.fixture(params=["GEMMSMITH_TENSILELITE", "GEMMSMITH_TENSILE"])
def checkout(request):
    if not os.environ.get(request.param):
        pytest.skip(f"{request.param} names no checkout")
    return os.environ[request.param]


@pytest.fixture
def tuned(checkout, tmp_path, kernel_cache):
    def final_logic(*words):
        words += ("out", "--tensile", checkout, "--prebuilt-client", install_client(tmp_path))
        gemmsmith(*words, "--config", "sweep_k=64,1024", f"cache={kernel_cache}", cwd=tmp_path, timeout=None)
        (path,) = tmp_path.glob("out/final/*.yaml")
        return path

    return final_logic


def assert_accepted(checkout, path, out):
    """TensileCreateLibrary derives each solution anew, and may build one that it rejects: so its output is read too."""
    tensile, logic = installation(checkout), read_logic(path)
    words = [f"--architecture={logic.arch}", "--code-object-version=default", "--library-format=yaml"]
    words += ["--merge-files", "--jobs=1"]
    words += ["--ignore-asm-cap-cache"] * (tensile.dialect is Dialect.CLASSIC)
    words += ["--global-parameters", "PrintSolutionRejectionReason=True"]
    said = run(
        tensile.library_builder, path.parent, out, "HIP", *words, cwd=out.parent, timeout=None, **tensile.environment
    )
    built = yaml.load((out / "library/TensileLibrary.yaml").read_text(), yaml.CSafeLoader)["solutions"]
    assert len(built) == len(logic.solutions) > 0
    assert any(one.stat().st_size for one in out.glob("library/*.co"))
    assert re.findall(r"^reject: .*", said, re.MULTILINE) == []


def test_a_config_of_216_candidates(checkout, tuned, tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    path = tuned("tune", "config.yaml")
    chain = tmp_path / "out" / path.stem
    timed = [name for name in table(chain / "data/benchmark.csv")[0] if name.endswith("_tensile")]
    reasons = [row["reason"] for row in table(chain / "rejected.csv")]
    assert len(timed) >= 100 and len(timed) + len(reasons) == 216
    assert not any("no reason" in reason or "dies" in reason for reason in reasons)
    assert len(read_logic(path).rows) == 3
    assert_accepted(checkout, path, tmp_path / "built")

    spoilt = read_logic(path).with_solution_keys({0: {"GlobalSplitU": 1, "WorkGroupMapping": 8, "LdsPadA": 1 << 16}})
    write_logic(control := tmp_path / "spoilt" / path.name, spoilt)
    with pytest.raises(AssertionError):
        assert_accepted(checkout, control, tmp_path / "control")


def test_a_log(checkout, tuned, tmp_path):
    (tmp_path / "gemms.log").write_text(LOG)
    path = tuned("tune", "--arch", "gfx942", "gemms.log")
    assert len(read_logic(path).rows) == 2
    assert_accepted(checkout, path, tmp_path / "built")


def test_retune(checkout, tuned, corpus, tmp_path):
    source = corpus / "logic" / RETUNED.get(installation(checkout).dialect, RETUNED[Dialect.LITE])
    (tmp_path / "sizes.csv").write_text("m,n,k\n4000,96,2048\n640,640,640\n")
    path = tuned("retune", source, "sizes.csv")
    before, after = read_logic(source), read_logic(path)
    assert (source.name, after.solutions, after.rows[:-2]) == (path.name, before.solutions, before.rows)
    assert_accepted(checkout, path, tmp_path / "built")
