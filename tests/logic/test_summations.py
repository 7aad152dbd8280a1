"""Models for existing logic files: with our kernels standing in, from a client's CSV, and from a stand-in client."""

import shutil
import sys

import numpy as np
import pytest
from support.commands import gemmsmith, table
from support.tensile_double import Double, install_client

from gemmsmith.formats.own.library import read_library
from gemmsmith.formats.tensile.logic import read_logic, write_logic
from gemmsmith.pipeline.steps.tensile import prebuilt

SOURCE = "logic/tensilelite/gfx90a/run-c/aldebaran_Cijk_Ailk_Bljk_HHS_BH.yaml"
KS = (32, 256, 4096)

# Both stand-ins list the solutions backwards, and the builder renames them, as a real build may.
BUILDER = """
import pathlib, sys, yaml
(source,) = pathlib.Path(sys.argv[-3]).glob("*.yaml")
assert sys.argv[1] == "--architecture=gfx90a"
solutions = [
    {"name": f"built{at}", "libraryLogicIndex": at, "sizeMapping": {"macroTile": [s["MacroTile0"], s["MacroTile1"], 1]}}
    for at, s in enumerate(yaml.safe_load(source.read_text())[5])
]
(library := pathlib.Path(sys.argv[-2], "library")).mkdir()
(library / "TensileLibrary.yaml").write_text(yaml.safe_dump({"solutions": solutions[::-1]}))
"""
CLIENT = """
import pathlib, sys, yaml
settings = [line.split("=") for line in pathlib.Path(sys.argv[1].partition("=")[2]).read_text().splitlines()]
names = [s["name"] for s in yaml.safe_load(open(dict(settings)["library-file"]))["solutions"]]
with open(dict(settings)["results-file"], "w") as out:
    print("GFlops, SizeI, SizeJ, SizeK, SizeL", *names, sep=", ", file=out)
    for size in (value.split(",") for name, value in settings if name == "problem-size"):
        k = int(size[3])
        print(0, *size, *(1000 * k / (0.01 * (int(name[5:]) + 1) * k + 3) for name in names), sep=", ", file=out)
"""


@pytest.fixture
def source(corpus, tmp_path):
    """Three solutions of a real file."""
    logic = read_logic(corpus / SOURCE)
    logic = logic.changed(Solutions=logic.item("Solutions")[:3]).with_rows(r for r in logic.rows if r.position < 3)
    write_logic(tmp_path / "logic/Equality/a.yaml", logic)
    return logic


def models(path):
    return [keys.get("LinearModel") for keys in read_logic(path).solutions]


def client_csv(path, columns):
    rows = [[0, 8192, 4096, 1, k, *(speeds[row] for _, speeds in columns)] for row, k in enumerate(KS)]
    head = ["GFlops", "SizeI", "SizeJ", "SizeK", "SizeL", *(name for name, _ in columns)]
    path.write_text("".join(", ".join(map(str, row)) + "\n" for row in [head, *rows]))


def test_our_kernels_stand_in_and_only_models_and_provenance_change(source, corpus, tmp_path, kernel_cache):
    stored = source.item("Solutions")
    source = source.changed(Solutions=[*stored, stored[0] | {"DepthU": 4096, "SolutionNameMin": "too_deep"}])
    write_logic(tmp_path / "logic/GridBased/a.yaml", source)
    shutil.copy(corpus / "logic/classic/exact/vega10_Cijk_Ailk_Bjlk_HB.yaml", tmp_path / "logic")
    options = ("--arch", "gfx90a", "--timing", "modelled", "--config", f"cache={kernel_cache}")
    said = gemmsmith("summations", "logic", "out", *options, cwd=tmp_path)
    assert sorted(path.parent.name for path in tmp_path.glob("out/final/**/*.yaml")) == ["Equality", "GridBased"]
    final = tmp_path / "out/final/GridBased/a.yaml"
    assert final.read_bytes() == (tmp_path / "out/GridBased/a/final/GridBased/a.yaml").read_bytes()
    for text in (said, read_logic(final).comment):
        assert all(words in text for words in ("stood in", "--prebuilt-client", "--benchmark-csv", "MODELLED"))
    assert [bool(model) for model in models(final)] == [True, True, True, False]
    assert "not built" in table(tmp_path / "out/GridBased/a/data/models.csv")[3]["reason"]
    data = read_logic(final).data
    del data[0]["Provenance"]
    data[5] = [{name: value for name, value in keys.items() if name != "LinearModel"} for keys in data[5]]
    assert data == source.data

    gemmsmith("library", "logic/Equality", "lib", "--library-format", "msgpack", *options, cwd=tmp_path)
    (built,) = read_library(tmp_path / "lib").tables
    tiles = [(kernel.solution.tile_m, kernel.solution.tile_n) for kernel in built.kernels[:-1]]
    assert tiles == [(keys["MacroTile0"], keys["MacroTile1"]) for keys in stored]


def test_a_clients_csv_is_paired_by_name_and_failed_cells_are_left_out(source, tmp_path):
    speeds = [(9000, 50000, 90000), (8000, -1, 70000), (-1, -1, 99000)]
    client_csv(tmp_path / "times.csv", [(source.solution_name(at), speeds[at]) for at in (2, 0, 1)])
    said = gemmsmith("summations", "logic", "out", "--benchmark-csv", "times.csv", cwd=tmp_path)
    found = models(tmp_path / "out/final/Equality/a.yaml")
    for model, own in zip(found[:2], np.array(speeds[:2]), strict=True):
        ks = np.array(KS)[own > 0]
        assert [model["slope"], model["intercept"]] == pytest.approx(np.polyfit(ks, 1000 * ks / own[own > 0], 1), 1e-9)
    assert found[2] is None
    assert "its timings failed" in said
    assert read_logic(tmp_path / "out/final/Equality/a.yaml").provenance["Generator"] == "Tensile"


def test_an_ambiguous_name_is_an_error(source, tmp_path):
    client_csv(tmp_path / "times.csv", [(source.solution_name(0), (1, 2, 3)), (source.solution_name(0), (4, 5, 6))])
    said = gemmsmith("summations", "logic", "out", "--benchmark-csv", "times.csv", cwd=tmp_path, status=2)
    assert source.solution_name(0) in said
    assert not list(tmp_path.glob("out/final/**/*.yaml"))


def test_a_prebuilt_client_is_paired_through_the_master_library(source, tmp_path):
    for name, text in (("TensileCreateLibrary", BUILDER), ("client", CLIENT)):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{text}")
        (tmp_path / name).chmod(0o755)
    gemmsmith("summations", "logic", "out", "--prebuilt-client", "./client", cwd=tmp_path)
    found = [[model["slope"], model["intercept"]] for model in models(tmp_path / "out/final/Equality/a.yaml")]
    assert np.allclose(found, [[0.01, 3], [0.02, 3], [0.03, 3]])


def test_classic_tensile_is_given_a_file_name_that_it_picks_up(corpus, tmp_path):
    double = Double(tmp_path, "classic")
    logic = read_logic(corpus / "logic/classic/exact/vega10_Cijk_Ailk_Bjlk_HB.yaml")
    logic = logic.changed(ArchitectureName="gfx942", ScheduleName="aquavanjaram")
    client = install_client(double.checkout / "tensilelite/Tensile/bin")
    master = prebuilt.build_library(logic, client, tmp_path / "lib")
    assert len(prebuilt.built_names(master, logic)) == len(logic.solutions)
