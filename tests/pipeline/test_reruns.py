"""The example config on gfx942, with no GPU: what a run leaves, and what each change makes it do again."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support.commands import ROOT, contents, gemmsmith, jobs, snakemake, table, times_of
from support.emulation import emulator

from gemmsmith.devices.emulator.disassembler import find_disassembler
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.logic import read_logic

TN, NN = "aquavanjaram_Cijk_Alik_Bljk_SB", "aquavanjaram_Cijk_Ailk_Bljk_SB"
CONFIG = ("--config", "arch=gfx942", "tuning=config.yaml", "timing=modelled")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a user's folder")
    shutil.copy(ROOT / "config/examples/tensile.yaml", folder / "config.yaml")
    (folder / "audit").mkdir()
    path = os.pathsep.join([str(ROOT / "tests/support/file_audit"), *sys.path[1:]])
    said = snakemake(*CONFIG, cwd=folder, cold=True, PYTHONPATH=path, FILE_AUDIT=folder / "audit")
    (folder / "first.log").write_text(said)
    shutil.copy(folder / "results/logs/snakemake.log", folder / "first-jobs.log")
    return folder


def jobs_run(folder, *words):
    snakemake(*words, *CONFIG, cwd=folder)
    return jobs((folder / "results/logs/snakemake.log").read_text())


def test_each_stage_leaves_its_files(folder):
    out = folder / "results"
    for stem in (NN, TN):
        names = ["solutions.csv", "rejected.csv", "data/benchmark.csv", "data/summations.csv", "data/models.csv"]
        for name in [*names, f"logic/{stem}.yaml", f"final/{stem}.yaml"]:
            assert (out / stem / name).stat().st_size, name
        assert len(list(out.glob(f"{stem}/lib/*.hsaco"))) == len(list(out.glob(f"{stem}/source/*.py"))) > 1
    assert contents(out / "3_LibraryLogic").keys() == {f"Tensile_{stem.partition('_')[2]}.yaml" for stem in (NN, TN)}
    assert len(list(out.glob("2_BenchmarkData/*_00.csv"))) == 2
    assert [row["status"] for row in table(out / "4_LibraryClient/results.csv")] == ["ok"] * 5


def test_a_step_touches_only_the_files_that_its_rule_declares(folder):
    """Besides those, it may use the cache, and the locks and the token that keep two runs apart."""
    out, rules = (folder / "results").resolve(), set()
    for path in folder.glob("audit/*.json"):
        job = {name: set(map(Path, paths)) for name, paths in json.loads(path.read_text()).items()}
        own = job["own"] | {out / "cache", out / ".state/token", *out.glob(".state/*.lock")}
        for touched, allowed in ((job["read"], own | job["input"]), (job["changed"], own)):
            within = {one for one in touched if one.is_relative_to(out) and one.suffix != ".tmp"}
            assert within, path.name
            assert not {one for one in within if not allowed & {one, *one.parents}}, path.name
        rules.add(path.name.partition(".")[0])
    assert rules == {rule for rule, _ in jobs((folder / "first-jobs.log").read_text())} - {"all"}


def test_code_objects_hold_matrix_instructions(folder):
    emulator()
    for path in folder.glob(f"results/{NN}/lib/gemm_*.hsaco"):
        assert "v_mfma_f32" in "\n".join(find_disassembler("gfx942").decode(path, "gfx942").values())


def test_modelled_times_are_labelled_wherever_they_stand(folder):
    out = folder / "results"
    patterns = ["final/*", "*/data/*.csv", "2_BenchmarkData/*", "report.html", "summary.txt", "library/*.yaml"]
    for path in [folder / "first.log", *(path for pattern in patterns for path in out.glob(pattern))]:
        assert "modelled" in path.read_text().lower(), path
    assert json.loads(gemmsmith("inspect", out / f"final/{NN}.yaml", "--json"))["timing"] == "modelled"


def test_rows_hold_the_winners_and_models_equal_polyfit(folder):
    chain = folder / "results" / TN
    logic = read_logic(chain / f"final/{TN}.yaml")
    times, sweep = read_client_csv(chain / "data/benchmark.csv"), read_client_csv(chain / "data/summations.csv")
    assert [row.size[:4] for row in logic.rows] == [(side, side, 1, 256) for side in (128, 256, 384)]
    assert [row.speed for row in logic.rows] == pytest.approx(np.nanmax(times.speeds, axis=1), rel=1e-5)
    ks = np.array([size.k for size in sweep.sizes])
    assert ks.tolist() == [32, 64, 96, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]
    assert {size[:3] for size in sweep.sizes} == {(8192, 4096, 1)}
    for keys in logic.solutions:
        slope, intercept = np.polyfit(ks, 1000 * ks / sweep.speeds[:, sweep.names.index(keys["SolutionNameMin"])], 1)
        wanted = {"slope": slope, "intercept": intercept, "max": sweep.speeds.max()}
        assert keys["LinearModel"] == pytest.approx(wanted, rel=1e-9)


def test_a_second_run_does_nothing(folder):
    assert "Nothing to be done" in snakemake(*CONFIG, cwd=folder)


def test_a_deleted_logic_file_reruns_only_its_chain(folder):
    before, name = contents(folder / "results/final"), f"results/final/{NN}.yaml"
    (folder / name).unlink()
    assert jobs_run(folder, name) == {("write_logic", NN)}
    (folder / name).unlink()
    assert {stem for _, stem in jobs_run(folder)} == {NN, ""}
    assert contents(folder / "results/final") == before


def test_verify_runs_every_kernel_in_the_emulator_and_records_it(folder):
    emulator()
    said = gemmsmith("verify", folder / "results")
    assert "gfx942: run in the emulator" in said
    assert "device-scope release and acquire are in their code" in said
    for stem in (NN, TN):
        verified = read_logic(folder / f"results/final/{stem}.yaml").provenance["Verified"]
        assert (verified["How"], verified["Passed"]) == ("in the emulator", verified["Kernels"])
    assert "Nothing to be done" in snakemake(*CONFIG, cwd=folder)


def test_an_edited_problem_reruns_alone_and_compiles_nothing(folder):
    config, compiled = folder / "config.yaml", times_of(folder, "results/cache/**/*.hsaco")
    config.write_text(config.read_text().replace("[256, 256, 1, 256]", "[320, 256, 1, 256]"))
    ran = jobs_run(folder)
    assert {stem for _, stem in ran} == {NN, ""}
    assert not {rule for rule, _ in ran} & {"fork_solutions", "generate_kernels", "compile_kernels"}
    assert times_of(folder, "results/cache/**/*.hsaco") == compiled != {}
    assert read_logic(folder / f"results/final/{NN}.yaml").rows[0].size[:4] == (320, 256, 1, 256)


def test_damaged_code_objects_are_built_again(folder):
    out = folder / "results"
    before, name = contents(out / "library/code"), min(path.name for path in out.glob(f"{NN}/lib/*.hsaco"))
    for path in [*out.glob(f"cache/**/{name}"), out / NN / "lib" / name]:
        path.write_bytes(path.read_bytes()[:1000])
    shutil.rmtree(out / "library")
    snakemake("--forcerun", "run_summations", *CONFIG, cwd=folder)
    assert contents(out / "library/code") == before


def test_the_workflow_passes_its_linter(tmp_path):
    assert "Congratulations" in snakemake("--lint", cwd=tmp_path)


def test_another_snakefile_imports_the_workflow(folder, tmp_path):
    config = {"arch": "gfx942", "timing": "modelled", "outdir": "mine", "cache": str(folder / "results/cache")}
    config["tuning"] = str(folder / "config.yaml")
    module = f"module tuner:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {config!r}\n"
    (tmp_path / "Snakefile").write_text(f"{module}\nuse rule * from tuner as gemm_*\n")
    snakemake("gemm_all", "--snakefile", "Snakefile", cwd=tmp_path)
    assert contents(tmp_path / "mine/final") == contents(folder / "results/final")


@pytest.mark.parametrize(("words", "limit"), [((), "None"), (("--max-jobs-per-timespan", "5/1s"), "5")])
def test_only_a_users_own_rate_limit_reaches_the_scheduler(tmp_path, words, limit):
    """Snakemake's default one makes its time grow with the square of the jobs."""
    probe = "    print('limit:', getattr(workflow.scheduler.job_rate_limiter, 'max_jobs', None))\n"
    (tmp_path / "Snakefile").write_text(f"include: {str(ROOT / 'Snakefile')!r}\nonstart:\n{probe}")
    config = ("--config", "arch=host", "timing=modelled", f"tuning={ROOT}/config/examples/tensile.yaml")
    said = snakemake("results/toolchain/host.json", "--snakefile", "Snakefile", *words, *config, cwd=tmp_path)
    assert f"limit: {limit}\n" in said
