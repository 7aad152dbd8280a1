"""Changing a YAML text in place, judged by PyYAML."""

import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmsmith.formats import yaml_io
from gemmsmith.formats.yaml_edit import edited

NAMES = st.sampled_from(["A", "B", "DepthU", "no", "two words", 32])
SCALARS = st.one_of(st.integers(), st.booleans(), st.none(), st.sampled_from(["", "yes", "a: b", "#", "1e5", 0.5]))
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8)
FILES = st.lists(st.dictionaries(NAMES, VALUES, min_size=1), min_size=1, max_size=3)


def with_first(text, **changes):
    old = yaml_io.loads(text)
    return edited(text, old, [old[0] | changes, *old[1:]])


def test_comments_and_spelling_survive_a_change():
    text = "- B: 0x10  # hex\n  # of C\n  C: [1,   2]\n  D: 1\n- {A: True}\n"
    expected = "- B: 0x10  # hex\n  # of C\n  C: [1,   2]\n  D: 2\n  E:\n    slope: 0.5\n- {A: True}\n"
    assert with_first(text, D=2, E={"slope": 0.5}) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- A: 1\n  B: 2\n  A: 3\n", "- A: 1\n  B: 2\n  A: 9\n"),
        ("- &first\n  A: 1\n- *first\n", None),
        ("- <<: {A: 1}\n  B: 2\n", None),
    ],
)
def test_repeats_aliases_and_merges_are_edited_rightly_or_not_at_all(text, expected):
    assert with_first(text, A=9) == expected


@settings(max_examples=300)
@given(FILES, st.dictionaries(NAMES, VALUES), st.sets(NAMES, max_size=2), st.sampled_from([False, None]))
def test_an_edited_text_holds_the_new_data(old, changes, removed, flow):
    text, new = yaml.safe_dump(old, default_flow_style=flow, sort_keys=False), copy.deepcopy(old)
    assert yaml_io.loads(text) == old
    new[-1] = {key: value for key, value in (new[-1] | changes).items() if key not in removed}
    result = edited(text, old, new)
    assert result is None or yaml.safe_load(result) == new
