"""Shape tables of other tools: what could change the problem is understood, or named in a message."""

import zipfile
from dataclasses import replace

import pytest

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.shapes import write_shapes
from gemmsmith.formats.workloads.workload import open_workload, read_workload

COMMAND = "hipblaslt-bench -m 64 -n 8 -k 32 --transA T -r bf16_r"
EXPERTS = "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_w,q_type,use_g1u1\n"


@pytest.mark.parametrize(
    ("text", "problems"),
    [
        ("m,n,k,L,tA,tB,in_dtype\n64,8,32,3,True,False,fp16\n", ["64 8 32 3 TN f16 f16 x1"]),
        ("m,n,k,layout,out_type\n64,8,32,nt,f32\n", ["64 8 32 1 NT bf16 f32 x1"]),
        ("m,n,k,compute_type,dtype\n64,8,32,tf32,f32\n", ["64 8 32 1 NN xf32 f32 x1"]),
        ("# m,n,k\n64,8,32\n# k,n,m\n32,8,64\n", ["64 8 32 1 NN bf16 bf16 x2"]),
        ('# m, n in "BLAS order\nn;m;k\n# a 5" note\n8;64;32\n', ["64 8 32 1 NN bf16 bf16 x1"]),
        ("m,n,k\n64,8,32\n\ufeffk,m,n,count\n32,64,8,4\n", ["64 8 32 1 NN bf16 bf16 x5"]),
        ('m,n,k,note\n64,8,32,"two\nlines"\n', ["64 8 32 1 NN bf16 bf16 x1"]),
        ("**M** | **N** | **K** | dtype\n:-- | --: | :-: | ---\n64 | 8 | 32 | `f16`\n", ["64 8 32 1 NN f16 f16 x1"]),
        (f'Command;Calls\n"./{COMMAND}";7\n', ["64 8 32 1 TN bf16 bf16 x7"]),
        (f"m,n,k,run,count\n8,64,32,{COMMAND},7\n", ["64 8 32 1 TN bf16 bf16 x7"]),
        (
            "cu_num,M,N,K,q_dtype_w\n80,8,64,32,torch.int8\n304,8,64,32,torch.int8\n",
            ["64 8 32 1 TN i8 bf16 x1 scale=vector"],
        ),
        (
            "M,N,K,dtype,outdtype,scaleAB\n8,64,32,torch.float8_e4m3fnuz,torch.float16,True\n",
            ["64 8 32 1 TN f8_fnuz f16 x1 scale=vector"],
        ),
        (
            "cu_num,M,N,K,kernelName\n304,8,256,128,a8w8_blockscale_1x128x128\n",
            ["256 8 128 1 TN bf16 bf16 x1 op=linear weights=fp8_block"],
        ),
        (
            EXPERTS + "4,256,128,8,2,ActivationType.Silu,torch.bfloat16,torch.float8_e4m3fn,QuantType.per_1x128,1\n",
            ["128 4 256 1 TN bf16 bf16 x1 op=moe activation=swiglu experts=8 top_k=2 weights=fp8_block"],
        ),
    ],
)
def test_a_table_is_understood_with_no_warning(spelt, caplog, text, problems):
    assert spelt(text) == problems
    assert not caplog.records


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("m,n,k,layout\n64,8,32,rcr\n", "'layout' is ignored, though it may change"),
        ("m,n,k,A,B\n64,8,32,f16:row,f16:column\n", "'B' is ignored"),
        ("m,n,k,batch,B\n64,8,32,1,4\n", "'B' is ignored"),
        ("m,n,k,format\n64,8,32,fp16\n", "'format' is ignored"),
        ("name,m,n,k\n#1 qkv,9,9,9\nup,64,8,32\n", "s.csv:2: skipped this line as a comment"),
        ("m,n,k\n# n,m,k\n64,8,32\n", "s.csv:2: skipped this line as a comment"),
        ("9,9,9\nm,n,k\n64,8,32\n", "s.csv:1: skipped the numbers above the header"),
    ],
)
def test_what_is_not_understood_is_named(spelt, caplog, text, warning):
    assert spelt(text) == ["64 8 32 1 NN bf16 bf16 x1"]
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('m,n,k,name\n1,2,3,"a\n4,5,6,"b\n7,8,9,c\n', "csv:2: a quote is not closed"),
        ("m,n,k,bias,bias_type\n1,2,3,1,bf17\n", "unknown data type 'bf17'"),
        ("m,n,k,input_type\n1,2,3,mxfp4\n", "not supported"),
        ("m,n,k\n1..8,2,3\n", "--order torch"),
        (f"m,n,k,command\n1,2,3,{COMMAND}\n", "other sizes"),
        ("cu_num,M,N,K,kernelName\n256,1,512,4096,f4gemm_bf16_per1x32Fp4\n", "block scaling"),
    ],
)
def test_what_would_give_another_problem_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_torch_order_counts_tokens_in_m(spelt):
    assert spelt("M,N,K\n1..8,64,32\n", order="torch") == ["64 1..8 32 1 TN bf16 bf16 x1"]
    assert spelt("8,64,32\n", order="torch") == ["64 8 32 1 TN bf16 bf16 x1"]
    assert spelt("M,N,K,trans_a,lda\n8,64,32,T,16\n", order="torch") == ["64 8 32 1 NT bf16 bf16 x1 ldb=16"]


def test_aiters_untuned_table_is_known_by_its_name(spelt):
    text, name = "B,M,N,K\n2,8,64,32\n", "a8w8_untuned_batched_gemm.csv"
    assert spelt(text, name) == ["64 8 32 2 TN i8 bf16 x1 scale=vector"]
    assert spelt(text, name, order="blas") == ["8 64 32 2 NN bf16 bf16 x1"]


def test_the_first_row_is_said_in_words(read, tmp_path):
    read("M,N,K,us\n8,64,32,1.5\n")
    assert open_workload(tmp_path / "s.csv", DataType.F16).understood == (
        f"{tmp_path}/s.csv:2: the first row is read in blas order as m=8 n=64 k=32 NN f16, which is "
        "x[64, 32] @ w[32, 8]. If M counts tokens, give --order torch. Ignored columns: 'us'."
    )


def test_a_name_that_starts_like_a_comment_is_written_back(read, tmp_path):
    shapes = [replace(shape, name="#1 qkv") for shape in read("m,n,k\n64,8,32\n")]
    write_shapes(tmp_path / "again.csv", shapes)
    assert read_workload(tmp_path / "again.csv", DataType.F32) == shapes


@pytest.mark.parametrize("name", ["shapes.xlsx", "shapes", "gemms.log", "config.yaml"])
def test_a_file_that_is_no_text_gets_one_message(tmp_path, capsys, name):
    from gemmsmith.cli.main import main

    with zipfile.ZipFile(tmp_path / "book", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr(zipfile.ZipInfo("xl/workbook.xml"), "<workbook/>")
    for content in ((tmp_path / "book").read_bytes(), "m,n,k\r\n1,2,3\r\n".encode("utf-16")):
        (tmp_path / name).write_bytes(content)
        assert main(["inspect", str(tmp_path / name)]) == 2
        assert "not UTF-8 text. Save it as UTF-8; in a spreadsheet" in capsys.readouterr().err


@pytest.mark.parametrize("key", ["q_dtype_w\n8,256,128,torch.float8_e4m3fn", "cu_num,kernelName\n8,256,128,80,a8w8_bs"])
def test_aiters_table_of_block_scales_is_known_by_its_name(read, key):
    (shape,) = read(f"M,N,K,{key}\n", "a8w8_blockscale_tuned_gemm_mxfp4_model.csv")
    assert shape.problem.weights == "fp8_block"
