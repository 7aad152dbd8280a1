"""select, merge and diff, on small logic files whose answers can be worked out by hand."""

import json
import re
from pathlib import Path

import pytest

from gemmsmith.cli.main import main
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Row, new_logic, provenance, read_logic, write_logic

ROWS = {(100, 100, 1, 100): (16, 500), (100, 1000, 1, 100): (32, 600), (1000, 1000, 1, 1000): (64, 700)}


@pytest.fixture
def logic(tmp_path):
    """Writes a file whose rows are `size: (tile, speed)`; a solution is named after its tile."""

    def write(name, rows, kind="Equality", timing=Timing.MEASURED, arch="gfx942", keys=(), **options):
        tiles = sorted({tile for tile, _ in rows.values()})
        solutions = [
            {"SolutionNameMin": f"t{tile}", "MacroTile0": tile, "MacroTile1": tile, "DepthU": 16}
            | {"WorkGroup": [16, 16, 1], "ThreadTile": [tile // 16] * 2}
            | dict(keys).get(tile, {})
            for tile in tiles
        ]
        lite = kind in ("Equality", "GridBased", "FreeSize", "Prediction")
        made = new_logic(
            schedule="s",
            arch=arch,
            problem={"OperationType": "GEMM", "DataType": "s", "Batched": True},
            solutions=solutions,
            rows=[Row(Size(*size), tiles.index(tile), speed) for size, (tile, speed) in rows.items()],
            provenance=provenance(timing, "a device"),
            dialect=Dialect.LITE if lite else Dialect.CLASSIC,
            library_type=kind,
            **options,
        )
        write_logic(tmp_path / name, made if lite else made.changed(Distance=kind))
        return tmp_path / name

    return write


@pytest.fixture
def say(capsys):
    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("kind", "query", "name", "match"),
    [
        ("Equality", (100, 1000, 100), "t32", "exact"),
        ("Equality", (100, 1001, 100), None, "none"),
        ("Euclidean", (500, 500, 500), "t16", "nearest"),
        ("Ratio", (500, 500, 500), "t64", "nearest"),
        ("Manhattan", (100, 600, 100), "t32", "nearest"),
        ("Manhattan", (100, 550, 100), "t32", "nearest"),  # a tie goes to the faster row
        ("JSD", (1000, 9000, 1000), "t32", "nearest"),
        ("GridBased", (101, 10, 10), "t64", "grid"),
        ("GridBased", (50, 101, 5000), "t32", "grid"),
        ("GridBased", (50, 60, 100, "--batch", 2), "t32", "grid"),  # the batch is multiplied into N
    ],
)
def test_select_follows_the_rule_of_the_library_type(logic, say, kind, query, name, match):
    answer = json.loads(say("select", logic("a.yaml", ROWS, kind), *query, "--json"))
    assert (answer["name"], answer["match"]) == (name, match)


def test_a_solutions_own_condition_vetoes_it(logic, say):
    path = logic("a.yaml", ROWS, "Euclidean", keys={16: {"AssertSummationElementMultiple": 4}})
    assert ["t16" in say("select", path, 100, 100, k) for k in (104, 101)] == [True, False]


def test_tile_aware_files_select_by_projected_speed(logic, say):
    ideals = {16: {"Ideals": {32: 900, 1024: 1000}}, 64: {"Ideals": {32: 500, 1024: 4000}}}
    path = logic("a.yaml", ROWS, keys=ideals, tile_selection=[0, 2])
    assert ["t64" in say("select", path, 8192, 8192, k) for k in (40, 900)] == [False, True]


def test_a_rule_that_is_not_known_is_refused(logic, say):
    assert "Prediction is not known" in say("select", logic("a.yaml", ROWS, "Prediction"), 1, 1, 1, status=2)


def winners(path):
    merged = read_logic(path)
    return {row.size[0]: (merged.solution_name(row.position), row.speed) for row in merged.rows}, len(merged.solutions)


A = {(1, 1, 1, 1): (16, 500), (2, 2, 1, 2): (32, 600)}
B = {(1, 1, 1, 1): (64, 550), (2, 2, 1, 2): (128, 590), (3, 3, 1, 3): (32, 700)}


def test_merge_keeps_the_faster_row_and_drops_unused_solutions(logic, say, tmp_path):
    say("merge", logic("a.yaml", A), logic("b.yaml", B), tmp_path / "c.yaml")
    assert winners(tmp_path / "c.yaml") == ({1: ("t64", 550), 2: ("t32", 600), 3: ("t32", 700)}, 2)


def test_a_modelled_speed_is_never_compared_with_a_measured_one(logic, say, tmp_path):
    files = logic("a.yaml", A), logic("b.yaml", B, timing=Timing.MODELLED)
    assert "timing measured against modelled" in say("merge", *files, tmp_path / "c.yaml", status=2)
    assert not (tmp_path / "c.yaml").exists()
    say("merge", *files, tmp_path / "c.yaml", "--prefer", "a")
    assert winners(tmp_path / "c.yaml") == ({1: ("t16", 500), 2: ("t32", 600), 3: ("t32", 700)}, 2)
    assert read_logic(tmp_path / "c.yaml").provenance["Timing"] == "measured+modelled"
    assert [row["ratio"] for row in json.loads(say("diff", *files, "--json"))["changed"]] == [None, None]


def test_files_of_two_architectures_do_not_merge(logic, say, tmp_path):
    files = logic("a.yaml", A), logic("b.yaml", B, arch="gfx90a")
    assert "gfx942 and gfx90a" in say("merge", *files, tmp_path / "c.yaml", status=2)


def test_diff_lists_sizes_and_parameters(logic, say):
    a, b = logic("a.yaml", A), logic("b.yaml", B)
    said = say("diff", a, b)
    assert "speed 500 -> 550 (1.100); MacroTile0 16 -> 64" in said
    assert "sizes: 0 only in A, 1 only in B, 2 changed" in said
    assert say("diff", a, a) == "no differences\n"


@pytest.fixture
def tree(logic, tmp_path):
    """A folder laid out as hipBLASLt's, with a config among the logic files."""
    logic("tree/gfx942/GridBased/x.yaml", ROWS, "GridBased")
    logic("tree/gfx942/Equality/x.yaml", {(100, 1000, 1, 100): (128, 900)})
    logic("tree/gfx942/Experimental/x.yaml", {(100, 100, 1, 100): (256, 900)})
    logic("tree/gfx942_80cu/Equality/x.yaml", {(100, 1000, 1, 100): (256, 300)}, compute_units=80)
    (tmp_path / "tree/config.yaml").write_text("GlobalParameters: {}\n")
    return tmp_path / "tree"


@pytest.mark.parametrize(
    ("query", "name", "folder"),
    [
        ((100, 1000, 100), "t128", "gfx942/Equality"),
        ((100, 100, 100), "t16", "gfx942/GridBased"),
        ((100, 1000, 100, "--compute-units", 80), "t256", "gfx942_80cu/Equality"),
        ((100, 999, 100, "--compute-units", 80), "t32", "gfx942/GridBased"),
    ],
)
def test_select_in_a_folder_goes_from_equality_to_the_grid(tree, say, query, name, folder):
    answer = json.loads(say("select", tree, *query, "--json"))
    assert (answer["name"], answer["file"]) == (name, str(tree / folder / "x.yaml"))


def test_select_asks_which_of_several_architectures_is_meant(tree, logic, say):
    logic("tree/y.yaml", {(1, 1, 1, 1): (64, 1)}, arch="gfx90a")
    assert "gfx90a, gfx942. Choose one with --arch" in say("select", tree, 1, 1, 1, status=2)
    assert "t64" in say("select", tree, 1, 1, 1, "--arch", "gfx90a")


def test_select_takes_the_only_problem_type_that_was_tuned_for_the_size(logic, say, tmp_path):
    logic("out/single.yaml", {(1, 1, 1, 1): (16, 1), (3, 3, 1, 3): (16, 1)})
    double = logic("out/double.yaml", {(2, 2, 1, 2): (32, 1), (3, 3, 1, 3): (32, 1)})
    double.write_text(re.sub(r"(DataType\w*): 0", r"\1: 1", double.read_text()))
    assert ["t32" in say("select", tmp_path / "out", n, n, n) for n in (1, 2)] == [False, True]
    assert all("--problem" in say("select", tmp_path / "out", n, n, n, status=2) for n in (3, 4))


def test_inspect_shows_the_results_of_an_output_folder(say):
    files = json.loads(say("inspect", Path(__file__).parents[1] / "released/run", "--json"))["files"]
    assert [(Path(facts["file"]).parent.name, facts["kind"]) for facts in files] == [("final", "logic")]


def test_inspect_lists_a_folder_and_names_what_it_cannot_read(tree, say):
    (tree / "cut.yaml").write_text("- {MinimumRequiredVersion: 4.33.0}\n- s\n")
    files = {facts["file"]: facts for facts in json.loads(say("inspect", tree, "--json"))["files"]}
    assert (len(files), files["gfx942/GridBased/x.yaml"]["sizes"]) == (6, 3)
    assert "cut short" in files["cut.yaml"]["error"]
    assert "cut.yaml" in say("select", tree, 1, 1, 1, status=2)


def test_folders_are_merged_and_compared_by_what_their_files_hold(logic, say, tmp_path):
    logic("a/Equality/x.yaml", A), logic("a/GridBased/x.yaml", ROWS, "GridBased")
    logic("b/renamed.yaml", B), logic("b/new.yaml", A, arch="gfx90a")
    a, b, c = (tmp_path / name for name in "abc")
    assert "files: 0 equal, 1 changed, 1 only in A, 1 only in B" in say("diff", a, b)
    assert "1 files in both, 1 only in A, 1 only in B" in say("merge", a, b, c)
    assert winners(c / "Equality/x.yaml") == ({1: ("t64", 550), 2: ("t32", 600), 3: ("t32", 700)}, 2)
    assert (c / "new.yaml").read_bytes() == (b / "new.yaml").read_bytes()
    assert "files: 1 equal, 1 changed, 0 only in A, 1 only in B" in say("diff", a, c)


def test_one_pair_that_cannot_be_merged_leaves_the_folder_as_it_was(logic, say, tmp_path):
    before = logic("a/1.yaml", A).read_bytes()
    logic("a/2.yaml", A, "GridBased"), logic("b/1.yaml", B), logic("b/2.yaml", B, "GridBased", Timing.MODELLED)
    assert "nothing was written" in say("merge", tmp_path / "a", tmp_path / "b", tmp_path / "a", status=2)
    assert (tmp_path / "a/1.yaml").read_bytes() == before


def test_merge_keeps_both_files_intervals_and_select_follows_them(logic, say, tmp_path):
    def ranged(name, tile, first, last):
        keys = {tile: {"KernelFamily": "triton", "Intervals": [[100, first, last, 1, 100]]}}
        return logic(name, {(100, 1000, 1, 100): (tile, tile)}, keys=keys)

    merged = tmp_path / "merged.yaml"
    said = say("merge", ranged("a.yaml", 16, 10, 20), ranged("b.yaml", 32, 1, 30), merged)
    picks = [json.loads(say("select", merged, 100, n, 100, "--json")) for n in (9, 10, 20, 21, 1000)]
    assert [pick["name"] for pick in picks] == ["t32", "t16", "t16", "t32", "t32"]
    assert [pick["match"] for pick in picks] == ["interval"] * 4 + ["exact"]
    assert "that of the first is kept" in said
