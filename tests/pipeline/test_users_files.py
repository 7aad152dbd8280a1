"""A run touches only what gemmsmith wrote, and leaves logic, library and report that agree."""

import shutil
import sys

import pytest
from support import tiny
from support.commands import SHORT_SWEEP, contents, gemmsmith, run
from support.released import V1

from gemmsmith import load

TN, NN = "host_Cijk_Alik_Bljk_SB_UserArgs", "host_Cijk_Ailk_Bljk_SB_UserArgs"
MINE = b"the user's own"


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(MINE)


def intact(folder, names):
    return [name for name in names if (folder / name).exists() and (folder / name).read_bytes() == MINE] == [*names]


def held(out):
    """The stems in final/, and the logic files in the library."""
    finals = sorted(path.relative_to(out / "final").with_suffix("").as_posix() for path in out.glob("final/**/*.yaml"))
    return finals, sorted(table.source.removesuffix(".yaml") for table in load(out).tables)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    words = tiny.tune(folder, "--arch", "host", "--all-sections")
    gemmsmith(*words, cwd=folder)
    return folder, words


@pytest.fixture
def again(tuned, tmp_path):
    """Runs the first command again, in a copy of its folder."""
    shutil.copytree(tuned[0], tmp_path, dirs_exist_ok=True)
    return lambda *more: gemmsmith(*tuned[1], *more, cwd=tmp_path)


def test_a_clash_is_refused_by_name(tmp_path):
    names = ("library/mine.a", "cache/mine.bin", "problems/1.txt", "workload.csv", "report.html")
    plant(tmp_path / "out", names)
    (tmp_path / "shapes.csv").write_text("m,n,k\n16,16,16\n")
    said = gemmsmith("quicktune", "shapes.csv", "out", "--arch", "host", "--budget", "1", cwd=tmp_path, status=2)
    assert "holds cache, library, problems, report.html, workload.csv, which gemmsmith did not write" in said
    assert intact(tmp_path / "out", names)


@pytest.mark.parametrize(
    ("name", "refused"),
    [
        (f"final/{TN}.yaml", True),
        (f"{TN}/lib/mine.so", True),
        ("2_BenchmarkData/Cijk_Alik_Bljk_SB_UserArgs_00.csv", True),
        ("3_LibraryLogic/Tensile_Cijk_Alik_Bljk_SB_UserArgs.yaml", True),
        ("plan.json", True),
        ("logs/report/report.log", True),
        ("final/mine.yaml", False),
        ("logs/gemms.log", False),
        ("problems/1.txt", False),
        (f"{TN}/data/journal.jsonl", False),
        (f"cache/0a/{'b' * 30}/entry.json", False),
    ],
)
def test_only_a_name_that_the_run_needs_clashes(tmp_path, name, refused):
    from gemmsmith.core.errors import InputError
    from gemmsmith.pipeline.planning.planner import make_plan
    from gemmsmith.pipeline.planning.settings import read_settings

    tiny.tune(tmp_path)
    plant(tmp_path / "out", [name])
    config = {"tuning": str(tmp_path / "tiny.yaml"), "outdir": str(tmp_path / "out"), "arch": "host", "sections": "all"}
    if refused:
        with pytest.raises(InputError, match=f"holds {name.split('/')[0]}"):
            make_plan(read_settings(config), 1)
    else:
        assert list(make_plan(read_settings(config), 1)[0].chains) == [TN]


@pytest.mark.parametrize("lost", [None, ".state/written.json", ".state"])
def test_all_that_a_run_leaves_is_known_as_its_own(again, tmp_path, lost):
    """A folder of gemmsmith 0.1.0 has no list either."""
    from gemmsmith.pipeline import ledger
    from gemmsmith.pipeline.tree import OutputTree

    out = tmp_path / "out"
    if lost:
        (out / lost).rename(tmp_path / "lost")
    ours, files = ledger.written(OutputTree(out)), [path.relative_to(out) for path in out.glob("[!.]*/**/*")]
    files = [path for path in files if (out / path).is_file() and path.as_posix() != "logs/snakemake.log"]
    files += [path.relative_to(out) for path in out.glob("*") if path.is_file()]
    assert len(files) > 30
    assert [path for path in files if not any(one.as_posix() in ours for one in (path, *path.parents))] == []


def test_another_input_replaces_the_results_and_nothing_else(again, tmp_path):
    out, names = tmp_path / "out", ("library/notes.txt", "final/notes.txt", "cache/mine.bin", "problems/1.txt")
    plant(out, names)
    journal = (out / TN / "data/journal.jsonl").read_bytes()
    (tmp_path / "tiny.yaml").write_text(tiny.CONFIG.replace("TransposeA: true", "TransposeA: false"))
    said = again("no_cache=true")
    assert held(out) == ([NN], [NN])
    assert not list(out.glob("?_*/*Alik*"))
    assert NN in (out / "report.html").read_text() and TN not in (out / "report.html").read_text()
    assert intact(out, names)
    assert (out / TN / "data/journal.jsonl").read_bytes() == journal
    assert "removed an earlier input's results from 2_BenchmarkData, 3_LibraryLogic, final" in said


@pytest.mark.parametrize("with_gradient", [False, True])
def test_a_loaded_library_outlives_the_files_that_the_next_run_removes(tmp_path, with_gradient):
    """In a new process, which has opened none of the code objects yet."""
    shutil.copytree(V1 / "host", tmp_path / "library")
    module = pytest.importorskip("torch" if with_gradient else "numpy").__name__
    program = f"""if True:
        import shutil, gemmsmith, {module} as arrays
        library = gemmsmith.load(".")
        shutil.rmtree("library")
        x = arrays.ones((24, 24), dtype=arrays.float32{", requires_grad=True" * with_gradient})
        print(library.matmul(x, x.T).tolist()[5][7])"""
    assert run(sys.executable, "-c", program, cwd=tmp_path).endswith("24.0\n")


@pytest.mark.parametrize("command", ["tune", "library"])
def test_the_command_that_the_error_names_repairs_a_code_object(again, tuned, tmp_path, command):
    out = tmp_path / "out"
    if command == "tune":
        again()  # the copy's input has another path
    before, path = contents(out / "library/code"), next(out.glob("library/code/driver*"))
    path.write_bytes(path.read_bytes()[:1000])
    assert f"`gemmsmith {command}`" in gemmsmith("verify", out, status=2)
    if command == "tune":
        again()
    else:
        gemmsmith("library", f"out/final/{TN}.yaml", "out", cwd=tmp_path)
        assert TN in gemmsmith("rerun", out, "none", "--stem", "none", status=2)
    assert contents(out / "library/code") == before
    assert held(out) == ([TN], [TN])
    assert TN in (out / "report.html").read_text()


def test_rerunning_one_logic_file_keeps_the_others(tuned, tmp_path):
    text, out = (tuned[0] / f"out/final/{TN}.yaml").read_text(), tmp_path / "out"
    for name in ("a/first", "b/second"):
        plant(tmp_path, [f"logic/{name}.yaml"])
        (tmp_path / f"logic/{name}.yaml").write_text(text)
    options = ("out", "--timing", "modelled", "--config", f"cache={tuned[0]}/out/cache", *SHORT_SWEEP)
    gemmsmith("summations", "logic", *options, cwd=tmp_path)
    before = contents(out / "final", "*/*")
    gemmsmith("summations", "logic/b/second.yaml", *options, "sweep_k=16,48,512", cwd=tmp_path)
    after = contents(out / "final", "*/*")
    assert held(out) == (["a/first", "b/second"], ["first", "second"])
    assert (after["first.yaml"] == before["first.yaml"], after["second.yaml"] == before["second.yaml"]) == (True, False)
    assert all(name in (out / "report.html").read_text() for name in ("a/first", "b/second"))
