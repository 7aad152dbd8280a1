"""The keys that a logic file gains for what Tensile cannot describe."""

import pytest

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import ProblemType
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.problem_keys import OURS, keys_of_problem, problem_from_keys, problem_name

NEW = [{}, {"op": "linear"}, {"op": "linear", "gated": True}, {"more_activations": True}, {"op": "toy_2"}]


@pytest.mark.parametrize("dialect", Dialect)
def test_operations_and_fusions_round_trip_under_names_of_their_own(dialect):
    problems = [ProblemType.of(DataType.BF16, trans_a=True, batched=False, **features) for features in NEW]
    assert [problem_from_keys(keys_of_problem(one, dialect), dialect) for one in problems] == problems
    assert not keys_of_problem(problems[0], dialect).keys() & OURS.keys()
    suffixes = [problem_name(one, dialect).removeprefix("Cij_Aki_Bkj_BBS_BH") for one in problems]
    assert suffixes == ["", "_Linear", "_Linear_Gated", "_MoreActivations", "_Toy_2"]


@pytest.mark.parametrize("name", ["../x", 3, True, ["linear"], "x" * 33])
def test_an_operation_that_cannot_be_part_of_a_file_name_is_refused(name):
    with pytest.raises(InputError, match="Operation is"):
        problem_name({"DataType": "s", "Operation": name})
