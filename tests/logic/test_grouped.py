"""TensileLite's GroupedGemm, from a config to logic."""

from dataclasses import replace

import pytest
import yaml
from support.commands import SHORT_SWEEP, gemmsmith

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import ProblemType
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import read_logic
from gemmsmith.formats.tensile.problem_keys import keys_of_problem, problem_from_keys, problem_name, serves

PLAIN = ProblemType.of(DataType.F16)
GROUPED = replace(PLAIN, op="grouped")


@pytest.mark.parametrize("dialect", Dialect)
def test_only_a_problem_that_counts_no_experts_is_spelt_as_tensilelites(dialect):
    problems = [GROUPED, replace(GROUPED, experts=8)]
    assert [problem_from_keys(keys_of_problem(one, dialect), dialect) for one in problems] == problems
    suffixes = [problem_name(one, dialect).removeprefix("Cijk_Ailk_Bljk_HHS_BH") for one in problems]
    assert suffixes == ["_Grouped" if dialect is Dialect.CLASSIC else "_GG", "_Grouped_Experts8"]


def test_a_grouped_problem_is_no_other_operation():
    assert serves(GROUPED, GROUPED) and not serves(GROUPED, PLAIN) and not serves(PLAIN, GROUPED)
    with pytest.raises(InputError, match="GroupedGemm is set, and Operation is linear"):
        problem_from_keys({"DataType": "h", "GroupedGemm": True, "Operation": "linear"}, Dialect.LITE)


def test_a_real_config_runs_to_final_logic(tmp_path, corpus, kernel_cache):
    """The first of its four problems, at one depth."""
    config = yaml.safe_load((corpus / "configs/tensilelite/grouped_gemm.yaml").read_text())
    del config["BenchmarkProblems"][1:]
    next(axis for axis in config["BenchmarkProblems"][0][1]["ForkParameters"] if "DepthU" in axis)["DepthU"] = [32]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    options = ("--arch", "gfx942", "--timing", "modelled", "--config", f"cache={kernel_cache}", *SHORT_SWEEP)
    assert "whose batch counts its groups" in gemmsmith("tune", tmp_path / "config.yaml", tmp_path / "out", *options)
    (logic,) = map(read_logic, tmp_path.glob("out/final/*_GG_*.yaml"))
    assert (logic.problem.op, logic.problem.experts, logic.problem.bias) == ("grouped", 0, 1)
    assert logic.item("ProblemType")["GroupedGemm"] and "Operation" not in logic.item("ProblemType")
    assert {row.size[:4] for row in logic.rows} == {(129, 129, 1, 129), (127, 127, 4, 127)}
    assert {logic.solutions[row.position]["MacroTile0"] for row in logic.rows} == {128}
    assert logic.solutions[0]["LinearModel"]["max"] > 0
