"""space.json."""

from dataclasses import replace

from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.pipeline.steps.space import Space, read_space, write_space
from gemmsmith.pipeline.store import read_record
from gemmsmith.search.fork import Forked

AXES = [
    [{"MatrixInstruction": [16, 16, 4, 1, 1, tiles, 1, 1, 1]} for tiles in (1, 2)],
    [{"GlobalSplitU": split} for split in (1, 2, 4)],
]
MEMBERS = Forked(AXES, {0: 5, 1: 0, 2: 3})
KEYS = [AXES[0][1] | AXES[1][2], AXES[0][0] | AXES[1][0], AXES[0][1] | AXES[1][1]]
SOLUTIONS = list(map(solution_from_keys, KEYS))
SPACE = Space(SOLUTIONS, ["b.py", "a.py", "b.py"], [MEMBERS], SOLUTIONS[1], [2, "sparse"], [("MT1x1", "too small")])


def test_solutions_that_differ_at_launch_share_a_record(tmp_path):
    write_space(path := tmp_path / "space.json", SPACE)
    assert len(read_record(path, dict)["solutions"]) == 2
    assert read_space(path) == SPACE
    assert read_space(path).given == dict(zip(SOLUTIONS, KEYS, strict=True))


def test_a_solution_of_two_groups_has_the_keys_of_the_first():
    given = replace(SPACE, groups=[Forked([[{"DepthU": 32}]], {1: 0}), MEMBERS]).given
    assert [given.get(one) for one in SOLUTIONS] == [KEYS[0], {"DepthU": 32}, KEYS[2]]
    assert replace(SOLUTIONS[0], tile_m=1) not in given
    assert replace(SPACE, groups=[]).given.get(SOLUTIONS[0]) is None
