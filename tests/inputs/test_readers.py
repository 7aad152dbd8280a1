"""Files as people save them, files past a limit, and damaged ones: a result or a message, and never a crash."""

import json
import random

import pytest
from support.commands import ROOT, gemmsmith

from gemmsmith.cli.main import main
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.logic import Row, logic_text, new_logic, provenance

SHAPES = "name,m,n,k,trans_a,count\nup,3072,8,768,T,1200\ndown,768,8,3072,N,12\n"
TIMES = "GFlops, SizeI, SizeJ, SizeK, SizeL, one, two\n0, 64, 64, 1, 32, 1500.5, -1\n1, 64, 64, 1, 96, 20.25, 30\n"
LOG = (ROOT / "config/examples/gemms.log").read_text()
CONFIG = (ROOT / "config/examples/tensile.yaml").read_text()
LOGIC = logic_text(
    new_logic(
        schedule="s",
        arch="gfx942",
        problem={"OperationType": "GEMM", "DataType": "s", "Batched": True},
        solutions=[{"MacroTile0": 64, "MacroTile1": 64, "DepthU": 16, "WorkGroup": [16, 16, 1]}],
        rows=[Row(Size(8, 8, 1, 8), 0, 5.0)],
        provenance=provenance(Timing.MEASURED, "a device"),
    )
)
SAMPLES = {"shapes.csv": SHAPES, "times.csv": TIMES, "a.log": LOG, "config.yaml": CONFIG, "logic.yaml": LOGIC}
SAVED = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last line end": str.rstrip,
}
SAVED_TABLES = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "a title": lambda text: "Results of March,,\n,,\n" + text,
    "capitals": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "spare columns": lambda text: text.replace("\n", ",,\n"),
}


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(name, text):
        (tmp_path / name).write_bytes(text.encode())
        status, (out, error) = main(["inspect", str(tmp_path / name), "--json"]), capsys.readouterr()
        assert status == 0 or (status == 2 and name in error), error
        return error if status else json.loads(out)

    return run


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_as_people_save_it_reads_as_the_clean_one(inspect, name):
    clean = inspect(name, SAMPLES[name])
    assert "kind" in dict(clean)
    for how, save in (SAVED | (SAVED_TABLES if name.endswith(".csv") else {})).items():
        assert inspect(name, save(SAMPLES[name])) == clean, how


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_result_or_a_message_that_names_it(inspect, name):
    draw, refused = random.Random(name), 0
    scraps = [*"[]{}:,-#&*!|>'\"\n\t\0 ", "-1", "0", "1e999", "9" * 30, "null", "é", "<<", "- - ", "[[]]", "true", ""]
    for _ in range(150):
        text = SAMPLES[name]
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(text))
            text = text[:at] + draw.choice(scraps) + text[at + draw.choice((0, 1, 1, 4, 30)) :]
        refused += isinstance(inspect(name, text), str)
    assert refused < 150


LAUGHS = "".join(f"- &a{at} [{', '.join([f'*a{at - 1}'] * 10)}]\n" for at in range(1, 12))
MANY = f"- DepthU: {[*range(1, 1001)]}\n        - WorkGroupMapping: {[*range(1, 1001)]}\n        - GlobalSplitU: [1, 2]"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("logic.yaml", f"{LOGIC}- {'[' * 5000}{']' * 5000}\n", "nested more than 64 deep"),
        ("logic.yaml", f"{LOGIC}- &a0 [1]\n{LAUGHS}", "aliases included"),
        ("config.yaml", CONFIG + "#" * (8 << 20), "limit of 8 MiB"),
        ("config.yaml", CONFIG.replace("[[128, 128, 384], 0,", "[[1, 1, 9999], [1, 1, 9999],"), "100,000 sizes"),
        ("config.yaml", CONFIG + "X: !!python/object/apply:os.getpid []\n", "tag"),
        ("shapes.csv", SHAPES.replace("3072", str(2**31), 1), "shapes.csv:2: m is 2147483648"),
    ],
    ids=["depth", "aliases", "bytes", "sizes", "tag", "extent"],
)
def test_input_past_a_limit_is_refused(inspect, name, text, message):
    assert message in inspect(name, text)


def test_a_huge_fork_is_counted_and_not_run(inspect, tmp_path):
    assert inspect("c.yaml", CONFIG.replace("- DepthU: [16, 32]", MANY))["groups"][0]["combinations"] == 4_000_000
    assert "limit of 2,000,000" in gemmsmith("tune", "c.yaml", "out", "--arch", "gfx942", cwd=tmp_path, status=2)


def test_what_amds_own_configs_have_and_tensile_passes_over(inspect):
    problem = "{OperationType: GEMM, DataType: s, UseBias: 1, BiasTypeList: [S, B], SparseA: false}"
    facts = inspect("c.yaml", f"BenchmarkProblems:\n- - {problem}\n")
    assert (facts["groups"][0]["sizes"], "BiasTypeList" in facts["ignored"]) == (4, True)
