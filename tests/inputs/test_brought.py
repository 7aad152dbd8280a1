"""Files in real tools' formats, against readings that a model made from those tools' sources and manuals."""

import json
import os
import shutil

import pytest
from support.commands import gemmsmith, table

from gemmsmith.cli.main import main
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.logic import read_logic


def test_every_table_and_log_reads_as_expected(shared, capsys):
    expected = json.loads((shared / "inputs/expected.json").read_text())
    read = {name: facts for name, facts in expected.items() if "command" not in facts}
    assert len(read) >= 36
    assert len(expected) - len(read) == 3, "each file that needs a command has a test below"
    for name, facts in read.items():
        status, (out, error) = main(["inspect", str(shared / "inputs" / name), "--json"]), capsys.readouterr()
        if "error" in facts:
            assert (status, facts["error"] in error.partition(name)[2]) == (2, True), name
        else:
            assert status == 0, error
            problems = zip(json.loads(out)["problems"], facts["problems"], strict=True)
            assert [{key: got[key] for key in wanted} for got, wanted in problems] == facts["problems"], name


def test_classic_logic_in_mapping_form_stays_classic(shared, tmp_path, capsys):
    path = shared / "inputs/logic-mapping-a.yaml"
    assert main(["update", "--logic_path", str(path), "--output_path", str(tmp_path)]) == 0
    before, after = yaml_io.load(path), yaml_io.load(tmp_path / path.name)
    assert (after["MinimumRequiredVersion"], after["Library"]) == ("4.44.0", before["Library"])
    assert not {"UseBias", "DataTypeA", "ActivationType"} & set(after["ProblemType"])
    capsys.readouterr()
    assert main(["inspect", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["dialect"] == "classic"


def test_the_clients_frequency_power_and_temperature_are_no_solutions(shared, tmp_path):
    logic, times = (shared / f"inputs/winner-columns-a.{end}" for end in ("logic.yaml", "csv"))
    assert len(read_client_csv(times).names) == 2
    gemmsmith("summations", logic, tmp_path, "--benchmark-csv", times)
    models = [keys["LinearModel"] for keys in read_logic(tmp_path / "final" / logic.name).solutions]
    assert [each[name] for each in models for name in ("slope", "intercept")] == pytest.approx([0.05, 2, 0.04, 4], 0.01)


def test_a_bench_that_always_fails_leaves_its_table_and_the_status_1(shared, tmp_path):
    shutil.copyfile(shared / "inputs/bench-always-fails-a.sh", tmp_path / "hipblaslt-bench")
    (tmp_path / "hipblaslt-bench").chmod(0o755)
    words = "quicktune", shared / "inputs/bench-torn-a.log", tmp_path / "out", "--engine", "hipblaslt"
    gemmsmith(*words, status=1, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert {row["status"] for row in table(tmp_path / "out/tuning_result.csv")} == {"BOTH_FAILED"}
