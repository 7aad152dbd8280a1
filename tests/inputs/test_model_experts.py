"""Mixtures of experts and quantised models, from their config.json."""

import json
from collections import Counter

import pytest

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.call_fields import fields_of
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.formats.workloads.workload import Reading, read_workload

SIZES = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 6, "num_attention_heads": 32}
SIZES |= {"vocab_size": 1000}
QWEN = SIZES | {"model_type": "qwen3_moe", "head_dim": 128, "mlp_only_layers": [0], "torch_dtype": "float16"}
DEEPSEEK = {"model_type": "deepseek_v3", "hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61}
DEEPSEEK |= {"num_attention_heads": 128, "vocab_size": 129280, "torch_dtype": "bfloat16"}
FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"}
QKV, GATE_UP = "q_proj+k_proj+v_proj", "gate_proj+up_proj"
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}
INT8 = {"num_bits": 8, "type": "int", "strategy": "channel"}


def compressed(*groups, **keys):
    groups = {f"group_{at}": {"targets": ["Linear"]} | group for at, group in enumerate(groups)}
    keys = {"format": "pack-quantized", "ignore": ["lm_head", "re:.*mlp.gate$"]} | keys
    return {"quant_method": "compressed-tensors", "config_groups": groups} | keys


@pytest.fixture
def shapes(tmp_path):
    def read(config, quantisation=None, **reading):
        (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": quantisation}))
        return read_workload(tmp_path / "config.json", T.F32, Reading(**reading))

    return read


def spelt(shapes, *names):
    rows = ((one.name, fields_of(one) | {"count": f"x{one.count}"}) for one in shapes)
    return [" ".join([name, *(fields[key] for key in names if key in fields)]) for name, fields in rows]


def test_one_device_of_deepseek_v3_in_fp8(shapes, tmp_path, caplog):
    found = shapes(DEEPSEEK, FP8, tensor_parallel=8)
    assert spelt(found, "m", "k", "experts", "top_k", "activation", "weights", "count") == [
        "q_a_proj+kv_a_proj_with_mqa 2112 7168 fp8_block x61",
        "q_b_proj 3072 1536 fp8_block x61",
        "kv_b_proj 4096 512 fp8_block x61",
        "o_proj 7168 2048 fp8_block x61",
        "gate_proj+up_proj 4608 7168 swiglu fp8_block x3",
        "down_proj 7168 2304 fp8_block x3",
        "experts 256 7168 256 8 swiglu fp8_block x58",
        "shared_experts.gate_proj+up_proj 512 7168 swiglu fp8_block x58",
        "shared_experts.down_proj 7168 256 fp8_block x58",
        "lm_head 16160 7168 x1",
    ]
    assert not caplog.text
    write_shapes(tmp_path / "shapes.csv", found)
    assert read_workload(tmp_path / "shapes.csv", T.F32) == found


@pytest.mark.parametrize(
    "keys",
    [
        {"model_type": "qwen3_moe", "decoder_sparse_step": 2, "mlp_only_layers": [3]},
        {"model_type": "qwen3_moe", "num_local_experts": 12, "attention_bias": True},
        {"model_type": "qwen3_moe", "num_experts": 0},
        {"model_type": "qwen2_moe"},
        {"model_type": "qwen2_moe", "qkv_bias": False, "mlp_only_layers": [0, 5]},
        {"model_type": "mixtral"},
        {"model_type": "olmoe"},
        {"model_type": "deepseek_v2", "num_experts_per_tok": 6, "q_lora_rank": None, "first_k_dense_replace": 1},
        {"model_type": "deepseek_v2", "num_experts_per_tok": 6, "q_lora_rank": None, "attention_bias": True},
        {"model_type": "deepseek_v3", "attention_bias": True},
    ],
    ids=lambda keys: keys["model_type"],
)
def test_a_config_gives_the_layers_that_transformers_builds_from_it(shapes, keys):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(**SIZES | keys)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    built, read = Counter(), Counter()
    for name, module in model.named_modules():
        if type(module) is torch.nn.Linear and not name.endswith("shared_expert_gate"):
            built[module.in_features, module.bias is not None] += module.out_features
        elif name.endswith(".experts"):
            built[*module.down_proj.shape, config.num_experts_per_tok] += 1
    for shape in shapes(SIZES | keys):
        problem, size = shape.problem, shape.case.size
        if problem.op == "moe":
            read[problem.experts, size.k, size.m, problem.top_k] += shape.count
        else:
            read[size.k, bool(problem.bias)] += shape.count * size.m
    assert read == built


@pytest.mark.parametrize(
    ("quantisation", "attention", "dense", "experts", "head"),
    [
        (GPTQ, "int4 128", "int4 128", "int4 128", ""),
        (GPTQ | {"group_size": -1, "lm_head": True}, *["int4 128"] * 4),
        (GPTQ | {"bits": 8, "group_size": -1}, "int8", "int8", "int8", ""),
        (
            GPTQ | {"dynamic": {"-:.*attn.*": {}, r"+:.*\.experts\..*": {"group_size": 32}}},
            "",
            "int4 128",
            "int4 32",
            "",
        ),
        (
            GPTQ | {"modules_in_block_to_quantize": [["mlp.gate_proj", "mlp.up_proj"], ["mlp.down_proj"]]},
            "",
            "int4 128",
            "",
            "",
        ),
        (AWQ | {"modules_to_not_convert": ["mlp.gate"]}, "int4 64", "int4 64", "int4 64", ""),
        (FP8 | {"modules_to_not_convert": ["experts"]}, "fp8_block", "fp8_block", "", ""),
        (FP8 | {"ignored_layers": ["model.layers.0.mlp"]}, "fp8_block", "", "fp8_block", ""),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}, "", "mxfp4", "mxfp4", ""),
        (compressed({"weights": INT4}, ignore=["re:.*self_attn"]), "", "int4 32", "int4 32", "int4 32"),
        (compressed({"weights": INT8}, {"weights": INT4, "targets": ["re:.*experts"]}), "int8", "int8", "int4 32", ""),
        (compressed({"weights": INT4 | {"type": "float"}}, format="mxfp4-pack-quantized"), *["mxfp4"] * 3, ""),
        (compressed(format="dense", kv_cache_scheme={"num_bits": 8}), "", "", "", ""),
    ],
)
def test_each_layer_has_the_format_that_its_checkpoint_gives_it(
    shapes, caplog, quantisation, attention, dense, experts, head
):
    formats = {QKV: attention, "o_proj": attention, GATE_UP: dense, "down_proj": dense, "experts": experts}
    found = shapes(QWEN, quantisation)
    assert spelt(found, "weights", "group_size") == [
        f"{name} {kind}".strip() for name, kind in (formats | {"lm_head": head}).items()
    ]
    assert {shape.problem.b for shape in found} == {T.F16} and not caplog.text


def test_layers_of_two_formats_and_blocks_that_would_straddle_are_not_joined(shapes):
    skipped = FP8 | {"modules_to_not_convert": ["model.layers.1.self_attn.k_proj"]}
    assert spelt(shapes(QWEN, skipped), "m", "weights", "count")[:4] == [
        *(f"{QKV} 5120 fp8_block x5", "q_proj 4096 fp8_block x1", "k_proj 512 x1", "v_proj 512 fp8_block x1")
    ]
    narrow = shapes(QWEN | {"head_dim": 64, "num_attention_heads": 16, "num_key_value_heads": 1}, FP8)
    assert spelt(narrow, "m", "count")[:2] == ["q_proj 1024 x6", "k_proj 64 x12"]


@pytest.mark.parametrize(
    ("config", "quantisation", "ranks", "cause"),
    [
        (QWEN, FP8, 4, "which does not divide one device's 192 inputs"),
        (QWEN, GPTQ | {"desc_act": True}, 1, "activation order cannot be experts"),
        (QWEN, GPTQ | {"dynamic": {".*experts.*down_proj": {"bits": 8}}}, 1, "not all of one format"),
        (QWEN | {"hidden_act": "relu"}, None, 1, "the experts' activation is relu"),
        (QWEN | {"model_type": "gpt_oss"}, {"quant_method": "mxfp4"}, 1, "biases and a clamped gate"),
    ],
)
def test_experts_that_no_kernel_computes_are_named_and_the_rest_is_read(
    shapes, caplog, config, quantisation, ranks, cause
):
    names = [shape.name for shape in shapes(config, quantisation, tensor_parallel=ranks)]
    assert names == [QKV, "o_proj", GATE_UP, "down_proj", "lm_head"]
    assert "config.json: NOT TUNED, experts (5 layers): " in caplog.text and cause in caplog.text


@pytest.mark.parametrize(
    ("quantisation", "cause"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "quant_method bitsandbytes"),
        (FP8 | {"weight_block_size": None}, "fp8 weights with no weight_block_size"),
        (FP8 | {"weight_block_size": [64, 64]}, r"fp8 blocks of \[64, 64\]"),
        (GPTQ | {"bits": 3}, "3-bit GPTQ"),
        (GPTQ | {"bits": 8}, "8-bit GPTQ weights in groups of 128"),
        (GPTQ | {"group_size": 16}, "int4 groups of 16"),
        (GPTQ | {"checkpoint_format": "marlin"}, "the format marlin"),
        (AWQ | {"version": "gemv"}, "the format gemv"),
        (compressed({"weights": INT8 | {"type": "float"}}), "8-bit float weights with the strategy channel"),
        (compressed({"weights": INT8 | {"symmetric": False}}), "with zero points"),
        (compressed({"weights": INT4 | {"type": "float", "group_size": 16}}), "NVFP4"),
        (compressed({"weights": INT4}, sparsity_config={"format": "sparse-24-bitmask"}), "sparse weights"),
        (compressed({"weights": INT4}, transform_config={"config_groups": {"u": {}}}), "rotated"),
    ],
)
def test_a_format_that_is_not_computed_is_named_and_a_type_asks_for_plain_weights(shapes, caplog, quantisation, cause):
    with pytest.raises(InputError, match=f"config.json: .*{cause}.*--dtype"):
        shapes(QWEN, quantisation)
    assert shapes(QWEN, quantisation, dtype=T.F16) == shapes(QWEN)
    assert "plain weights are tuned" in caplog.text


def test_a_type_is_that_of_x_and_other_arithmetic_than_the_checkpoints_is_said(shapes, caplog):
    both = compressed({"weights": INT8, "input_activations": {"num_bits": 8}}, format="int-quantized")
    first = shapes(QWEN, both, dtype=T.BF16)[0].problem
    assert (first.weights, first.b) == ("int8", T.BF16) and "x is not quantised" in caplog.text


@pytest.mark.parametrize(
    ("keys", "quantisation", "message"),
    [
        ({"num_experts_per_tok": 200}, None, "is 200, and there are 128 experts"),
        ({"mlp_only_layers": "0"}, None, "mlp_only_layers is '0'"),
        ({"num_hidden_layers": 10**9}, None, "limit is 1024"),
        ({}, "fp8", "quantization_config is 'fp8'"),
        ({}, GPTQ | {"bits": "four"}, "bits is 'four'"),
        ({}, FP8 | {"modules_to_not_convert": ["mlp.(gate"]}, r"'mlp.\(gate' are no regular expression"),
        ({}, FP8 | {"modules_to_not_convert": "lm_head"}, "a list of layers' names"),
    ],
)
def test_a_damaged_key_is_named(shapes, keys, quantisation, message):
    with pytest.raises(InputError, match=f"config.json: .*{message}"):
        shapes(QWEN | keys, quantisation)
