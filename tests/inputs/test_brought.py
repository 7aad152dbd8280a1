"""Files in real tools' formats, against readings that a model made from those tools' sources and manuals."""

import json

from gemmsmith.cli.main import main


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
