"""Files in real tools' formats, against readings that a model made from those tools' sources and manuals."""

import json

from gemmsmith.cli.main import main
from gemmsmith.formats import yaml_io


def test_every_table_and_log_reads_as_expected(shared, capsys):
    expected = json.loads((shared / "inputs/expected.json").read_text())
    read = {name: facts for name, facts in expected.items() if "command" not in facts}
    assert len(read) >= 36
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
