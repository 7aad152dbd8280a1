"""Forking, against asking the family about every combination."""

import itertools
from functools import partial

import pytest

from gemmsmith.core.arch import architecture
from gemmsmith.families import family, family_names
from gemmsmith.families.base import Target
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile.config import read_config
from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.search.fork import fork

AXES = {
    "MatrixInstruction": [[16, 16, 4, 1, 1, 2, 2, 2, 2], [32, 32, 2, 1, 1, 3, 1, 1, 2]],
    "GlobalSplitU": [1, 2, 5],
    "DepthU": [24, 32, 512],
    "WorkGroupMapping": [-4, 0, 1, 2],
    "StreamK": [0, 3],
    "StaggerU": [0, 32],
}


@pytest.mark.parametrize("arch", ["gfx942", "host"])
def test_a_fork_holds_each_distinct_solution_once(tmp_path, arch):
    problem = {"OperationType": "GEMM", "DataType": "s"}
    forks = {"ForkParameters": [{name: values} for name, values in AXES.items()]}
    (tmp_path / "c.yaml").write_text(yaml_io.dump({"BenchmarkProblems": [[problem, forks]]}))
    (group,), target = read_config(tmp_path / "c.yaml").groups, Target(architecture(arch), "avx2")
    own = family(family_names(target.arch)[0])
    adopt, reject = (partial(rule, group.problem, target=target) for rule in (own.space.adopt, own.reject))
    each = {adopt(solution_from_keys(dict(zip(AXES, one, strict=True)))) for one in itertools.product(*AXES.values())}

    forked = fork(group.axes, adopt, reject)
    assert set(forked.solutions) == {one for one in each if not reject(one)} != set()
    assert dict(forked.rejected) == {one.name: reject(one) for one in each if reject(one)}
    for solution, keys in forked.solutions.items():
        assert adopt(solution_from_keys(keys)) == solution
        sources = [
            own.source.generate(group.problem, one, target)
            for one in (solution, solution.launched(min(solution.split_k, 2), 1))
        ]
        assert sources[0] == sources[1]
