"""What the user says of a file: --order, --tokens and --tensor-parallel, in the commands and in the config."""

import pytest

from gemmsmith.cli.main import main
from gemmsmith.core.errors import InputError
from gemmsmith.pipeline.planning.inputs import input_files, read_inputs
from gemmsmith.pipeline.planning.settings import read_settings

TABLE = "M,N,K\n16,256,128\n"


@pytest.fixture
def planned(tmp_path):
    def plan(name, text, **config):
        (tmp_path / name).write_text(text)
        settings = read_settings({"tuning": str(tmp_path / name), **config})
        inputs = read_inputs(settings, ["gfx942"], input_files(settings))
        return [shape for chain in inputs.chains.values() for shape in chain.shapes], " ".join(inputs.notices)

    return plan


@pytest.mark.parametrize(
    ("order", "size", "words"),
    [
        ("auto", (16, 256, 1, 128), "NN bf16, which is x[256, 128] @ w[128, 16]. If M counts tokens"),
        ("torch", (256, 16, 1, 128), "TN bf16, which is x[16, 128] @ w[256, 128].T."),
    ],
)
def test_the_plan_follows_the_order_and_says_how_it_read_the_first_row(planned, order, size, words):
    (shape,), said = planned("s.csv", TABLE, order=order)
    assert (shape.case.size[:4], words in said) == (size, True)


@pytest.mark.parametrize("command", [["tune"], ["quicktune"], ["quicktune", "--engine", "hipblaslt"]], ids=" ".join)
def test_the_commands_hand_the_order_to_the_workflow(command, tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr(f"gemmsmith.cli.{command[0]}.run_workflow", lambda _, out, config: given.update(config) or 1)
    main([*command, "s.csv", "out", "--order", "Torch"])
    assert given["order"] == "torch"


@pytest.mark.parametrize(
    ("name", "text", "config", "cause"),
    [
        ("s.csv", TABLE, {"tokens": "1..64"}, "for a model's config.json"),
        ("a.log", "hipblaslt-bench -m 4 -n 5 -k 6\n", {"order": "torch"}, "for a table"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(planned, name, text, config, cause):
    with pytest.raises(InputError, match=cause):
        planned(name, text, **config)
