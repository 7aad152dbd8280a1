"""A shape CSV's operations, ranges of tokens and sources."""

import json

import pytest

from gemmsmith.cli.main import main
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape, Size
from gemmsmith.formats.hipblaslt.bench_command import read_commands
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.formats.workloads.workload import read_workload

BF16 = DataType.BF16
ACTIVATED = ("activation", "more_activations")
LAYERS = """op,m,n,k,activation,residual,bias,weights,group_size,experts,top_k,source
,128,1..512,64,swiglu,,,,,,,pytorch
gemm,128,8,64,geglu,1,1,,,,,PyTorch
Linear,128,8,64,gelu_erf,0,,bf16,,,,my notes
gemm,128,8,64,clamp,,,,,,,
linear,128,8,64,,,,int4,32,,,
moe,128,2..8,64,,,,,,16,4,
"""


def test_layers_are_read_and_written_back(read, tmp_path):
    swiglu, geglu, erf, clamp, int4, moe = shapes = read(LAYERS)
    features = {"trans_a": True, "batched": False, "op": "linear", "activation": True}
    problem = ProblemType.of(BF16, gated=True, more_activations=True, **features)
    case = Case(Size(128, 512, 1, 64, 64, 64, 64, 64), activation=Activation.SWISH)
    assert swiglu == Shape(problem, case, first_n=1, source="pytorch")
    assert geglu.problem == ProblemType.of(BF16, gated=True, bias=1, bias_types=(BF16,), **features)
    assert (geglu.case.reads_c, geglu.case.activation, geglu.source) == (True, Activation.GELU, "pytorch")
    assert (erf.problem, erf.source) == (ProblemType.of(BF16, more_activations=True, **features), "")
    assert clamp.problem == ProblemType.of(BF16, activation=True, more_activations=True)
    assert (int4.problem.features, moe.problem.features) == ({"linear", "int4"}, {"moe", "gated", *ACTIVATED})
    write_shapes(tmp_path / "again.csv", shapes)
    assert read_workload(tmp_path / "again.csv", DataType.F32) == shapes


def test_inspect_gives_the_columns_under_their_names(read, tmp_path, capsys):
    read(LAYERS)
    assert main(["inspect", str(tmp_path / "s.csv"), "--json"]) == 0
    swiglu, geglu, _, clamp, int4, moe = json.loads(capsys.readouterr().out)["problems"]
    assert swiglu.items() >= {"op": "linear", "n": "1..512", "activation": "swiglu", "residual": 0}.items()
    assert geglu.items() >= {"n": 8, "residual": 1, "epilogue": "bias bf16, geglu, residual"}.items()
    assert (clamp["op"], int4["weights"], int4["group_size"]) == ("gemm", "int4", 32)
    assert (moe["op"], moe["experts"], moe["top_k"]) == ("moe", 16, 4)


@pytest.mark.parametrize("cell", ["2..8192", "2 .. 8192", "2...8192", "2\u20268192", "2-8192", "2 to 8,192", "2:8192"])
def test_a_range_as_people_type_it(read, cell):
    (shape,) = read(f'm,n,k\n8,"{cell}",8\n')
    assert (shape.first_n, shape.case.size.n) == (2, 8192)


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("n", "9..8", "runs backwards"),
        ("n", "0..8", "n is 0"),
        ("n", "1:4:64", "column n"),
        ("n,trans_b", "1..8,T", "ldb changes with n"),
        ("n,op,trans_a", "8,linear,N", "other transposes"),
        ("n,residual,batch", "8,1,2", "the batch 2"),
        ("n,activation", "8,swiglu", "odd"),
        ("n,op,beta,activation", "8,linear,1,relu", "residual in place of beta"),
        ("n,op", "8,grouped", "grouped has 0 experts. Count"),
        ("n,op,experts,residual", "8,grouped,4,1", "grouped has no residual"),
        ("n,op,experts,top_k,beta", "8,moe,4,2,1", "moe adds nothing"),
        ("n,op,experts,top_k,trans_b", "8,moe,4,2,T", "an expert layer has other transposes"),
        ("n,op", "8,linear\n7,8,8,liner", r"csv:3: unknown operation 'liner'"),
    ],
)
def test_a_row_that_makes_no_sense_is_refused(read, columns, cells, message):
    with pytest.raises(InputError, match=message):
        read(f"m,k,{columns}\n7,8,{cells}\n")


def test_experts_and_groups_as_people_write_them(read, caplog):
    typed = "Op;M;N;K;num_experts;Experts per token;Weights;Group size\nMoE;128;4;256;8;2;FP8 block;128x128\n"
    plain = "op,m,n,k,experts,top_k,weights,group_size\nmoe,128,4,256,8,2,fp8_block,128\n"
    assert read(typed + "linear;8;4;256;-;n/a;INT8;-1\n") == read(plain + "linear,8,4,256,,,int8,\n")
    assert not caplog.text
    read(plain + ",64,4,256,8,2,,\nlinear,8,4,256,,,,128\n")
    assert "has experts and no op" in caplog.text and "has a group_size and no weights" in caplog.text


def test_aiters_own_gates_are_not_taken_for_ours_in_silence(read, caplog):
    rows = (f"4,256,128,8,2,ActivationType.{gate},torch.bfloat16\n" for gate in ("Swiglu", "Situv2"))
    (shape,) = read("token,model_dim,inter_dim,expert,topk,act_type,dtype\n" + "".join(rows))
    assert shape.problem.gated and "Swiglu clamps its gate" in caplog.text
    assert "csv:3: skipped this line: the experts' activation situv2 is not supported" in caplog.text


def test_columns_of_the_users_own_are_ignored_with_a_warning(read, caplog):
    assert read("m,n,k,op,weights,residual,experts\n8,8,8,qkv,16 MB,1e-7,many\n") == read("m,n,k\n8,8,8\n")
    assert all(f"{name!r} is ignored" in caplog.text for name in ("op", "weights", "residual", "experts"))


def test_hipblaslt_bench_is_not_given_what_it_cannot_run(read, tmp_path):
    read("m,n,k,activation\n8,8,8,swiglu\n")
    with pytest.raises(UnsupportedError, match="gated"):
        read_commands(tmp_path / "s.csv", BF16)


@pytest.mark.parametrize(
    ("features", "kind"),
    [
        ({}, "NN"),
        ({"op": "linear", "trans_a": True}, "TN"),
        ({"op": "linear", "weights": "int4"}, "int4 linear"),
        ({"op": "moe"}, "moe"),
    ],
)
def test_a_summary_tells_unnamed_rows_of_different_operations_apart(features, kind):
    assert ProblemType.of(DataType.BF16, **features).kind == kind
