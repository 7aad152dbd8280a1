"""Each kind of log: what its lines mean, and that a line cut anywhere is never another problem."""

import json

import pytest

from gemmsmith.core.errors import InputError
from gemmsmith.formats import text as text_files

HIPBLASLT = (
    "hipblaslt-bench --api_method c -m 640 -n 80 -k 320 --lda 320 --ldb 320 --ldc 640 --ldd 640  --stride_a 0 "
    "--alpha 1.0 --beta 0.0 --transA T --transB N --batch_count 1 --a_type bf16_r --b_type bf16_r --c_type bf16_r "
    "--d_type bf16_r --compute_type f32_r --algo_method index --solution_index 12 --activation_type none"
)
ROCBLAS = (
    "./rocblas-bench -f gemm_strided_batched -r f64_r --transposeA N --transposeB T -m 640 -n 80 -k 320 --alpha 1 "
    "--lda 640 --stride_a 9 --ldb 80 --stride_b 9 --beta 1 --ldc 640 --stride_c 9 --batch_count 2"
)
ROCBLAS_TRACE = "rocblas_dgemm_strided_batched,N,T,640,80,320,1,0xab,640,9,0xcd,80,9,1,0xef,640,9,2,atomics_allowed"
RESULT = "transA,transB,M,N,K,beta,batch_count,rocblas-Gflops,us\nN,T,640,80,320,1,2,5,5"
MKL = "MKL_VERBOSE DGEMM(t,n,640,80,320,0x7ffe,0x5629,320,0x5629,400,0x7ffe,0x5629,640) 1.2ms CNR:OFF"
AITER = "[aiter] shape is M:80, N:640, K:320, q_dtype_w:torch.int8, not found tuned config in a8w8_tuned_gemm.csv"
EXPERTS = (
    "[aiter] [fused_moe] using 2stage default for ('gfx950', 256, 16, 512, 256, 8, 2, <ActivationType.Silu: 0>, "
    "'torch.bfloat16', 'torch.bfloat16', 'torch.int4', 'QuantType.per_1x32', True, False) "
)
TUNABLE = "GemmTunableOp_Half_TN"
PLAIN = "640 80 320 1 TN bf16 bf16 x1"


def trace(name="cublasLtMatmul", compute="transa=OP_T", types=("16BF",) * 4, more="", beta="0"):
    sizes = ((320, 640), (320, 80), (640, 80), (640, 80))
    matrices = " ".join(
        f"{letter}=0X7F2A {letter}desc=[type=R_{dtype} rows={rows} cols={columns} ld={rows}{more}]"
        for letter, dtype, (rows, columns) in zip("ABCD", types, sizes, strict=True)
    )
    return f"[2026-03-09][x][31][Trace][{name}] {matrices} computeDesc=[{compute}] beta={beta} stream=0X0"


def onednn(memory, problem, attributes="", kind="matmul", head="onednn_verbose,v1,primitive"):
    return f"{head},exec,cpu,{kind},jit,undef,{memory},{attributes},,{problem},0.3"


def tags(src="ab:", wei="ba:", dst="ab:", dtype="bf16"):
    return f"src:{dtype}::blocked:{src}:f0 wei:{dtype}::blocked:{wei}:f0 dst:{dtype}::blocked:{dst}:f0"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("hipblaslt-bench --api_method cpp -m 4 -n 5 -k 6 --transB T | grep -m 1 us", "4 5 6 1 NT f16 f16 x1"),
        ("hipblaslt-bench --api_method c --stride_a 0 -r bf16_r -m 4 -n 5 -k 6", "4 5 6 1 NN bf16 bf16 x1"),
        ("hipblaslt-bench --api_method c -m 4 -n 5 -k 6 --lda 8 --transA T", "4 5 6 1 TN f16 f16 x1 lda=8"),
        ("hipblaslt-bench -m 4 -n 5 -k 6 --a_type f8_r --b_type f8_r", "4 5 6 1 NN f8 f16 x1"),
        ("#7 1.5 rocblas-bench -f gemm --transposeA T --transposeB N -m 4 -n 5 -k 6", "4 5 6 1 TN f32 f32 x1"),
        ("hipblaslt-bench \\\n -m 4 -n 5 \\ \n -k 6 # --transA T", "4 5 6 1 NN f16 f16 x1"),
        ("- {rocblas_function: rocblas_sgemm, M: 4, N: 5, K: 6, math_mode: 1} # M: 9", "4 5 6 1 NN xf32 f32 x1"),
        ("- 'function': matmul\n  M: 4\n  # N: 9\n  N: 5 # tokens\n  K: 6", "4 5 6 1 NN f16 f16 x1"),
        (json.dumps([{"function": "matmul", "M": 4, "N": 5, "K": 6}] * 2), "4 5 6 1 NN f16 f16 x2"),
        (f"{ROCBLAS}\n{RESULT}\n{ROCBLAS_TRACE}", "640 80 320 2 NT f64 f64 x1 beta=1"),
        (ROCBLAS.replace("--batch_count", "--batch"), "640 80 320 2 NT f64 f64 x1 beta=1"),
        ("${bench} -f gemm -r d \\\n -m 4 -n 5 -k 6", "4 5 6 1 NN f64 f64 x1"),
        ('"$BENCH" -m 4 -n 5 -k 6 --transA T', "4 5 6 1 TN f16 f16 x1"),
        ("- {function: gemm, M: 4, N: 5, K: 6}", "4 5 6 1 NN f32 f32 x1"),
        (
            "function,a_type,transA,transB,M,N,K,beta,rocblas-Gflops\ngemm,f32_c,N,T,4,5,6,(0: 1), 19.5",
            "4 5 6 1 NT c32 c32 x1 beta=1",
        ),
        (EXPERTS, "256 16 512 1 TN bf16 bf16 x1 op=moe activation=swiglu experts=8 top_k=2 weights=int4 group_size=32"),
        (ROCBLAS_TRACE, "640 80 320 2 NT f64 f64 x1 beta=1"),
        ("rocblas_zgemm,C,N,4,5,6,(1,0),0xab,6,0xab,6,(0,2),0xab,4", "4 5 6 1 CN c64 c64 x1 beta=1"),
        (
            "rocblas_gemm_batched_ex,T,N,4,5,6,1,0xab,f16_r,8,0xab,f16_r,6,0,0xab,f32_r,4,0xab,f32_r,4,3,f32_r,0,0,none",
            "4 5 6 3 TN f16 f32 x1 lda=8",
        ),
        (
            trace("cublasLtSSSMatmul", "computeType=COMPUTE_32F_FAST_TF32 transa=OP_T", ("32F",) * 4),
            "640 80 320 1 TN xf32 f32 x1",
        ),
        (
            trace(compute="transa=OP_T epilogue=EPILOGUE_GELU_AUX_BIAS", beta="1"),
            f"{PLAIN} beta=1 bias=bf16 use_e=1 aux_type=bf16 activation=gelu",
        ),
        (
            trace(
                compute="transa=OP_T aScalePointer=0x7f dScalePointer=0x7f",
                types=("8F_E4M3", "8F_E4M3", "16F", "8F_E4M3"),
            ),
            "640 80 320 1 TN f8 f8 x1 scale=scalar scaleD=1",
        ),
        (
            trace(
                "rocblaslt_matmul", "transA=OP_T epilogue=EPILOGUE_CLAMP_BIAS_EXT biasType=R_32F", more=" batch_count=3"
            ),
            "640 80 320 3 TN bf16 bf16 x1 bias=f32 activation=clamp",
        ),
        (trace("rocblaslt_matmul", "transA=OP_T") + "\n" + HIPBLASLT, PLAIN),
        (MKL, "640 80 320 1 TN f64 f64 x1 ldb=400"),
        ("MKL_VERBOSE GEMM_BF16BF16F32(N,N,4,5,6,0x1,0x1,4,0x1,6,0x1,0x1,4) 1us", "4 5 6 1 NN bf16 f32 x1"),
        (onednn(tags("ab:600x1"), "80x320:320x640", "attr-post-ops:sum:0.5"), f"{PLAIN} ldb=600 beta=1"),
        (onednn(tags("abcd:", "abcd:", "abcd:"), "2x3x5x6:1x3x6x4"), "4 5 6 6 NN bf16 bf16 x1"),
        (onednn(tags("ba:", "ba:", "ba:"), "5x6:6x4"), "5 4 6 1 NN bf16 bf16 x1"),
        (onednn(tags(wei="BA16a64b2a:"), "80x320:320x640"), PLAIN),
        (
            onednn(
                "src_f32::blocked:ab:f0 wei_f32::blocked:ab:f0 bia_f32::blocked:a:f0 dst_f32::blocked:ab:f0",
                "mb80ic320oc640",
                "attr-post-ops:eltwise_gelu_erf",
                "inner_product",
                "dnnl_verbose,1693533460193.3",
            ),
            "640 80 320 1 TN f32 f32 x1 bias=f32 activation=gelu_erf",
        ),
        (AITER, "640 80 320 1 TN i8 bf16 x1 scale=vector"),
        (
            "shape is M:8, N:256, K:128, not found tuned config in x.csv",
            "256 8 128 1 TN bf16 bf16 x1 op=linear weights=fp8_block",
        ),
        ("shape is B:2, M:5, N:4, K:6 dtype is bf16, not found tuned config in CKGEMM", "4 5 6 2 TN bf16 bf16 x1"),
        (f"{TUNABLE},tn_4_5_6,BLAS_PARAMS: - {{ function: matmul, beta: 1.0000 }}", "4 5 6 1 TN f16 f16 x1 beta=1"),
        (f'"{TUNABLE}";"tn_4_5_6";"BLAS_PARAMS: - {{ beta: 0";" activation: None";" }}"', "4 5 6 1 TN f16 f16 x1"),
        (
            "GemmAndBiasTunableOp_Half_TN,tn_4_5_6,Default,0.1,BLAS_PARAMS: - { activation: GELU, bias_type: f16_r }",
            "4 5 6 1 TN f16 f16 x1 bias=f16 activation=gelu",
        ),
        (
            f"no entry: {TUNABLE},tn_4_5_6\nfinding fastest for {TUNABLE}(tn_4_5_6)\n{TUNABLE}(tn_4_5_6) -> x,1",
            "4 5 6 1 TN f16 f16 x1",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_line_is_read(spelt, line, problem):
    assert spelt(line + "\n", "a.log") == [problem]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (trace(compute="epilogue=EPILOGUE_DGELU"), "gradient"),
        (trace(more=" order=ORDER_COL32"), "ORDER_COL32 is not supported"),
        (trace(types=("4F_E2M1",) * 4), "R_4F_E2M1 is not supported"),
        (trace().replace("[Trace]", "[Api]"), "no GEMM was found"),
        ("MKL_VERBOSE SGEMM_BATCH(T,N,0x7ffe,0x7ffe) 1us", "prints addresses"),
        (onednn(tags(dtype="u8"), "5x6:6x4"), "unsigned"),
        (onednn(tags(), "5x6:6x4").replace("exec", "create:cache_miss"), "no GEMM was found"),
        ("shape is M:8, N:256, K:128, not found tuned config in a4w4_blockscale_tuned_gemm.csv", "block scaling"),
        ("Tests:\n- function: gemm\n  matrix_size: *sizes", "test matrix"),
        ("if [ ! -f ./rocblas-bench ]; then", "no GEMM was found"),
        ("$bench -f gemm -m $m -n 5 -k 6", r"m is '\$m'"),
        ("hipblaslt-bench -m 4 -n 5 -k 6 \\", "cut short"),
    ],
    ids=lambda value: value[:24],
)
def test_a_line_is_refused_by_name(read, line, cause):
    with pytest.raises(InputError, match=cause):
        read(line + "\n", "a.log")


@pytest.mark.parametrize(
    "line",
    [
        HIPBLASLT,
        HIPBLASLT.replace(" --stride_a", "--lde 640 --stride_a"),
        ROCBLAS,
        ROCBLAS_TRACE,
        trace(beta="1"),
        MKL,
        AITER,
        EXPERTS,
        onednn(tags(), "80x320:320x640"),
    ],
    ids=lambda value: value[:16],
)
def test_a_last_line_cut_anywhere_is_no_other_problem(spelt, line):
    whole = spelt(line + "\n", "a.log")[0].replace(" x1", "")
    for end in range(len(line)):
        found = spelt(f"{line}\n{line[:end]}", "a.log")
        assert [one.replace(" x1", "").replace(" x2", "") for one in found] == [whole], line[:end]


def test_a_logged_command_cut_within_a_file_is_reported(spelt, caplog):
    torn = [HIPBLASLT.partition("20 --lda")[0], HIPBLASLT.partition("_index")[0], ROCBLAS.partition(" --ldc")[0]]
    assert spelt("\n".join([*torn, HIPBLASLT, ""]), "a.log") == [PLAIN]
    assert "a.log:1: skipped this line and 2 more: the line is cut short" in caplog.text


def test_a_variable_that_may_hold_options_is_named(read, caplog):
    read("hipblaslt-bench -m 4 -n 5 -k 6 ${TYPES} -i $ITERS > $OUT\n", "a.sh")
    assert "without the options that ${TYPES} may hold" in caplog.text


def event(name, start, dims, strides, dtype="float", scalars=()):
    arguments = {"Input Dims": dims, "Input Strides": strides, "Input type": [dtype] * len(dims)}
    return {"args": arguments | {"Concrete Inputs": scalars}, "cat": "cpu_op", "dur": 8, "name": name, "ts": start}


def test_a_profiler_trace_on_one_line_is_read_in_pieces(spelt, monkeypatch, caplog):
    monkeypatch.setattr(text_files, "MAX_LINE", 100)
    product = [[2, 5, 6], [2, 6, 4]], [[30, 6, 1], [24, 4, 1]]
    events = [
        event("aten::bmm", 0, *product),
        event("aten::bmm", 1, *product, "c10::BFloat16"),  # as under autocast
        event("aten::addmm_", 2, [[5, 4], [5, 6], [6, 4]], [[4, 1], [6, 1], [4, 1]]),
        event("aten::addmm", 10, [[4], [5, 6], [6, 4]], [[1], [1, 9], [1, 6]], scalars=["", "", "", "0.5"]),
    ]
    text = json.dumps({"traceEvents": events})
    problems = ["4 5 6 2 NN bf16 bf16 x1", "4 5 6 1 TT f32 f32 x1 ldb=9 beta=1"]
    assert (spelt(text, "t.json"), caplog.text) == (problems, "")
    assert spelt(text[:-20], "t.json") == problems[:1]
    assert "cut short" in caplog.text


@pytest.mark.parametrize(("dims", "cause"), [(None, "record_shapes was off"), ([[5, 6], [6, 4]], "transposes")])
def test_a_trace_that_lacks_shapes_says_so(read, dims, cause):
    call = {"cat": "cpu_op", "name": "aten::mm", "args": {"Input Dims": dims}}
    with pytest.raises(InputError, match=cause):
        read(json.dumps({"traceEvents": [call]}), "t.json")
