import json

import pytest

from gemmsmith.cli.main import main
from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.call_fields import fields_of
from gemmsmith.formats.workloads.projections import spans_of
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.formats.workloads.workload import Reading, read_workload
from gemmsmith.pipeline.planning.inputs import input_files, read_inputs
from gemmsmith.pipeline.planning.settings import read_settings

QWEN3 = {
    **{"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "torch_dtype": "bfloat16", "vocab_size": 151936},
    **{"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "hidden_act": "silu"},
    **{"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128},
}


@pytest.fixture
def read(tmp_path):
    def shapes(config, **reading):
        (tmp_path / "config.json").write_text(config if isinstance(config, str) else json.dumps(config, indent=2))
        return read_workload(tmp_path / "config.json", T.F32, Reading(**reading))

    return shapes


def rows(shapes):
    return [
        tuple(fields_of(shape).get(name, "") for name in ("m", "n", "k", "activation", "residual")) for shape in shapes
    ]


def test_a_decoders_shapes_survive_a_csv(read, tmp_path):
    shapes = read(QWEN3)
    assert rows(shapes) == [
        ("6144", "1..8192", "4096", "", ""),
        ("4096", "1..8192", "4096", "", "1"),
        ("24576", "1..8192", "4096", "swiglu", ""),
        ("4096", "1..8192", "12288", "", "1"),
        ("151936", "1..256", "4096", "", ""),
    ]
    assert [(shape.count, shape.problem.a) for shape in shapes] == [(36, T.BF16)] * 4 + [(1, T.BF16)]
    write_shapes(tmp_path / "shapes.csv", shapes)
    assert read_workload(tmp_path / "shapes.csv", T.F32) == shapes


@pytest.mark.parametrize(("ranks", "qkv"), [(4, 1024 + 2 * 256), (16, 256 + 2 * 128)])
def test_devices_share_the_heads_and_hold_at_least_one_of_keys_and_values(read, ranks, qkv):
    shapes = read(QWEN3, tokens="7", tensor_parallel=ranks)
    sizes = [
        (qkv, 4096),
        (4096, 4096 // ranks),
        (24576 // ranks, 4096),
        (4096, 12288 // ranks),
        (151936 // ranks, 4096),
    ]
    assert [(one.case.size.m, one.case.size.k) for one in shapes] == sizes
    assert {(one.case.size.n, one.first_n, one.case.reads_c) for one in shapes} == {(7, 0, False)}


def test_a_text_config_takes_its_classs_defaults(read):
    text = {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    shapes = read({"model_type": "gemma3", "text_config": text, "torch_dtype": "bfloat16"}, dtype=T.F16)
    assert [(m, k, activation) for m, _, k, activation, _ in rows(shapes)] == [
        *(("4096", "2560", ""), ("2560", "2048", ""), ("20480", "2560", "geglu")),
        *(("2560", "10240", ""), ("262208", "2560", "")),
    ]
    assert {shape.problem.a for shape in shapes} == {T.F16}


@pytest.mark.parametrize(
    ("config", "reading", "message"),
    [
        (QWEN3 | {"model_type": "mamba"}, {}, "'mamba' is unknown.*gemmsmith.record"),
        (QWEN3 | {"num_experts": 128}, {}, "counts experts, and Transformers' qwen3 has none"),
        (QWEN3 | {"quantization_config": {"bits": 4}}, {}, "no quant_method.*--dtype"),
        (QWEN3 | {"hidden_size": None}, {}, "hidden_size is missing"),
        (QWEN3 | {"hidden_size": [1]}, {}, "hidden_size is"),
        (QWEN3, {"tensor_parallel": 3}, "32 attention heads cannot be divided between 3"),
        (json.dumps(QWEN3)[:-9], {}, "config.json:1: the JSON is damaged"),
        ("// mine\n" + json.dumps(QWEN3), {}, "config.json:1: the JSON is damaged"),
    ],
)
def test_what_cannot_be_read_is_named(read, config, reading, message):
    with pytest.raises(InputError, match=message):
        read(config, **reading)


def test_tokens_as_people_give_them():
    assert spans_of("1..8192") == spans_of("1 - 8192") == spans_of(range(1, 8193)) == [(1, 8192)]
    assert spans_of([512, "1..64", 16]) == spans_of("512, 1..64") == [(1, 64), (512, 512)]
    for wrong in (0, "0..8", "8..1", "1..8,192..x", "1,000", 1.5, None, [], "", range(0)):
        with pytest.raises(InputError, match="tokens"):
            spans_of(wrong)


def test_tune_and_inspect_take_a_config_or_a_models_folder(tmp_path, capsys):
    (tmp_path / "config.json").write_text(json.dumps(QWEN3))
    (tmp_path / "model.safetensors").write_bytes(b"\0\xff")
    config = {"tuning": str(tmp_path), "tokens": [1, "16..64"], "tensor_parallel": 2, "dtype": "f16"}
    settings = read_settings(config)
    chains = read_inputs(settings, ["gfx942"], input_files(settings)).chains.values()
    gated = [shape for chain in chains for shape in chain.shapes if shape.problem.gated]
    assert [(one.case.size.m, one.first_n, one.case.size.n, one.problem.a) for one in gated] == [
        (12288, 0, 1, T.F16),
        (12288, 16, 64, T.F16),
    ]
    assert main(["inspect", str(tmp_path / "config.json"), "--json", "--tokens", "1..9", "--tensor-parallel", "2"]) == 0
    first = json.loads(capsys.readouterr().out)["problems"][0]
    assert (first["m"], first["n"], first["a_type"]) == (3072, "1..9", "bf16")

    (tmp_path / "shapes.csv").write_text("m,n,k\n8,8,8\n")
    with pytest.raises(InputError, match="give n as a range"):
        read_inputs(settings, ["gfx942"], [tmp_path / "shapes.csv"])
