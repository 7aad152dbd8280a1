"""Real logic files: read, written and updated."""

import gzip
import json
import shutil

import pytest
import yaml
from support.commands import gemmsmith, times_of

from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import find_logic_files, read_logic, write_logic
from gemmsmith.pipeline.steps.tensile.analyse import Analysis, analyse

SMALL = "logic/tensilelite/gfx90a/run-c/aldebaran_Cijk_Ailk_Bljk_HHS_BH.yaml"


@pytest.fixture(scope="module")
def expected(corpus):
    return json.loads((corpus / "expected.json").read_text())["logic"]


def by_pyyaml(path):
    content = path.read_bytes()
    return yaml.load(gzip.decompress(content) if path.suffix == ".gz" else content, yaml.CSafeLoader)


def test_every_file_has_the_expected_counts(corpus, expected):
    assert {corpus / name for name in expected} == set(find_logic_files(corpus / "logic"))
    for name, facts in expected.items():
        logic = read_logic(corpus / name)
        found = logic.arch, logic.compute_units, len(logic.solutions), len(logic.item("ExactLogic") or ())
        assert found == (facts["arch"], facts["cu_count"], facts["solutions"], facts["exact_sizes"]), name
        assert (logic.dialect is Dialect.CLASSIC) == (facts["dialect"] == "classic"), name


def test_read_then_written_a_file_holds_equal_data(corpus, expected, tmp_path):
    for name in expected:
        logic, original = read_logic(corpus / name), by_pyyaml(corpus / name)
        write_logic(tmp_path / "kept.yaml", logic)
        assert read_logic(tmp_path / "kept.yaml").data == logic.data == original, name
        if len(logic.solutions) < 60:  # PyYAML is slow
            assert yaml.load(yaml_io.dump(logic.data), yaml.CSafeLoader) == original, name


def test_update_keeps_what_a_file_says_and_changes_nothing_the_second_time(corpus, expected, tmp_path):
    gemmsmith("update", "--logic_path", corpus / "logic", "--output_path", tmp_path / "logic")
    for name in expected:
        old, new = read_logic(corpus / name), read_logic(tmp_path / name)
        assert (new.dialect, new.rows, new.problem_name) == (old.dialect, old.rows, old.problem_name), name
        assert new.item("MinimumRequiredVersion")[0] == old.item("MinimumRequiredVersion")[0], name
        assert all(b.keys() >= a.keys() for a, b in zip(old.item("Solutions"), new.item("Solutions"), strict=True))
    before = times_of(tmp_path, "**/*.yaml*")
    assert f"0 updated, {len(expected)} already current" in gemmsmith("update", "--logic_path", tmp_path)
    assert times_of(tmp_path, "**/*.yaml*") == before


def test_update_fills_defaults_and_names_a_bad_file_and_goes_on(corpus, tmp_path):
    data = by_pyyaml(corpus / SMALL)
    data[4]["DataType"] = "h"
    data[5][0]["MyOwnKey"] = 7
    del data[5][0]["StaggerU"]
    (tmp_path / "b.yaml").write_text(yaml.safe_dump(data))
    (tmp_path / "a.yaml").write_text("- {MinimumRequiredVersion: 4.33.0}\n- [")
    said = gemmsmith("update", "--logic_path", tmp_path, status=2)
    assert "a.yaml:" in said
    assert "1 updated, 0 already current, 1 failed" in said
    data = by_pyyaml(tmp_path / "b.yaml")
    assert (data[4]["DataType"], data[5][0]["MyOwnKey"], data[5][0]["StaggerU"]) == (4, 7, 32)


def test_a_dry_update_writes_nothing(corpus, tmp_path):
    shutil.copy(corpus / SMALL, tmp_path / "a.yaml")
    assert "1 to update" in gemmsmith("update", "--logic_path", tmp_path, "--dry-run")
    assert (tmp_path / "a.yaml").read_bytes() == (corpus / SMALL).read_bytes()


@pytest.mark.parametrize(
    ("run", "pattern"),
    [("run-a", "classic/run-a/*"), ("run-b", "classic/run-b/*"), ("run-c", "tensilelite/gfx90a/run-c/*")],
)
def test_winners_of_real_runs_have_the_speeds_of_amds_logic(corpus, run, pattern):
    (ours,) = analyse(corpus / "results" / run, Analysis()).values()
    theirs = read_logic(next((corpus / "logic").glob(pattern)))
    assert {row.size[:4]: row.speed for row in ours.rows} == {row.size[:4]: row.speed for row in theirs.rows}
