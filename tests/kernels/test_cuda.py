"""The CUDA family with no GPU: its kernels compile, and its launches cover the work exactly once."""

import re
import struct
from collections import Counter
from dataclasses import replace

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st
from support.cuda_cases import GROUPED, LAYERS, LINEAR, TECHNIQUES

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.devices.cuda import laid_out
from gemmsmith.families import family, nominal_call
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.families.cuda.schedule import grouped_schedule, schedule
from gemmsmith.families.cuda.variant import cluster_of
from gemmsmith.measure.check import edge_cases
from gemmsmith.runtime.recording import OPERANDS, marked_call, record
from gemmsmith.search.cost import CostModel

CUDA, TARGET = family("cuda"), Target(architecture("sm_90"))
H100 = DeviceInfo("sm_90", "", 132, 50 << 20, 0)
PLAIN = ProblemType.of(DataType.BF16, trans_a=True)


@pytest.fixture
def kernel_of(kernel_cache):
    try:
        CUDA.build.toolchain(TARGET)
    except ToolchainError as error:
        pytest.skip(str(error))
    return lambda problem, technique: build(problem, TECHNIQUES.get(technique, technique), TARGET, kernel_cache)


def parameter_sizes(code):
    """From the cubin's attributes of number 0x17: each has a parameter's ordinal, offset and, in its top bits, size."""
    with code.path.open("rb") as file:
        info = ELFFile(file).get_section_by_name(f".nv.info.{code.symbol}").data()
    found = (struct.unpack("<HHI", one) for one in re.findall(rb"\x04\x17\x0c\0{5}(.{8})", info, re.DOTALL))
    return [word >> 18 for _, _, word in sorted(found)]


def launches(kernel, size):
    """Each launch's role, grid and cluster, and its tensor maps as (operand, shape, box)."""
    return [
        (one.code.role, one.grid, one.cluster, [(OPERANDS[h.operand], h.map.shape, h.map.box) for h in holes if h.map])
        for one, holes in record(kernel, marked_call(kernel.problem, size, Activation.NONE), H100)
    ]


@pytest.mark.parametrize(
    ("problem", "technique"),
    [(PLAIN, "plain"), (PLAIN, "staged"), (LINEAR["gated"], "staged_ping_pong"), (LINEAR["linear"], "swapped")],
    ids=["plain", "staged", "gated", "linear"],
)
def test_kernels_compile_within_the_devices_limits(kernel_of, problem, technique):
    kernel = kernel_of(problem, technique)
    code = kernel.code()
    assert code.path.read_bytes().startswith(b"\x7fELF")
    assert (code.spills, code.threads // 32 > kernel.solution.waves) == (0, True)
    assert 0 < code.registers * code.threads <= 65536
    assert kernel.solution.stages * 128 * (kernel.solution.tile_m + kernel.solution.tile_n) < code.shared <= 232448


def test_a_tile_of_152_tokens_is_loaded_in_halves_of_80_and_stored_in_boxes_of_16_and_8(kernel_of):
    weight, tokens, d = (4096, 4096, 1), (4096, 600, 1), (4096, 600, 1)
    maps = [("a", weight, (64, 128, 1)), ("b", tokens, (64, 80, 1)), ("d", d, (64, 16, 1)), ("d", d, (64, 8, 1))]
    tail = ("b", tokens, (64, 72, 1))
    assert launches(kernel_of(PLAIN, "staged"), Size(4096, 600, 1, 4096)) == [("gemm", 128, 2, [*maps, tail])]


@pytest.mark.parametrize(("m", "n", "lines"), [(128, 152, []), (120, 153, [120, 1]), (256, 72, [72]), (8, 225, [8, 1])])
def test_the_last_box_of_an_operand_ends_where_the_operand_does(kernel_of, m, n, lines):
    ((*_, maps),) = launches(kernel_of(PLAIN, "staged"), Size(m, n, 1, 64))
    assert [box[1] for *_, box in maps[4:]] == lines


def test_a_gated_weight_is_read_in_pairs_of_8_rows_and_the_result_is_half_as_tall(kernel_of):
    kernel = kernel_of(LINEAR["gated"], "staged_ping_pong")
    ((*_, maps),) = launches(kernel, Size(320, 50, 1, 256))
    assert (maps[0], maps[2]) == (("a", (256, 8, 2, 20), (64, 8, 2, 4)), ("d", (160, 50, 1), (32, 16, 1)))
    odd = nominal_call(kernel.problem, Size(328, 50, 1, 256))
    assert CUDA.launch.refusal(kernel.problem, kernel.solution, odd) == "the gate's rows are no multiple of 8"


def test_unaligned_operands_are_copied_first_and_an_unaligned_result_has_no_map(kernel_of):
    *copies, (_, grid, _, maps) = launches(kernel_of(PLAIN, "plain"), Size(165, 200, 1, 123))
    assert ([role for role, *_ in copies], grid) == (["repack", "repack"], 12)
    assert [name for name, *_ in maps] == ["workspace"] * 4


@given(
    st.sampled_from(list(TECHNIQUES.values())),
    st.sampled_from(({}, {"split_k": 3}, {"stream_k": 1}, {"stream_k": 2})),
    st.builds(Size, st.integers(1, 3000), st.integers(1, 1500), st.integers(1, 2), st.integers(1, 1500)),
)
def test_every_step_of_every_tile_belongs_to_one_unit_of_work(solution, division, size):
    """Units are read here as `Walk` of kernels/cuda/schedule.cuh reads them."""
    solution = replace(solution, **division)
    work, (along_m, along_n) = schedule(solution, nominal_call(PLAIN, size), 132), cluster_of(solution)
    done = Counter(range(work.whole * work.steps))
    for unit in range(work.units - work.whole):
        first = (work.whole + unit // work.slices * work.pool_tiles) * work.steps
        start = unit % work.slices * work.span
        done.update(range(first + start, first + min(start + work.span, work.pool_tiles * work.steps)))
    tiles = -(-size.m // (solution.tile_m * along_m)) * -(-size.n // (solution.tile_n * along_n)) * size.batch
    assert done == Counter(range(tiles * -(-size.k // solution.depth_u)))
    assert 0 < work.workers * along_m * along_n <= 132


def test_the_space_has_every_width_of_tokens_with_clusters_and_deep_pipelines():
    staged = [one for one in CUDA.space.candidates(PLAIN, TARGET) if one.option("StagedStore") and one.tile_m == 128]
    for cluster in ((1, 1), (2, 1), (1, 2)):
        assert {one.tile_n for one in staged if cluster_of(one) == cluster} == set(range(32, 257, 8))
    assert {width: max(one.stages for one in staged if one.tile_n == width) for width in (96, 176)} == {96: 7, 176: 5}


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("int4_wide_gated", ["gemm"]),
        ("fp8_across_blocks", ["quantise", "gemm"]),
        ("direct_int4_gated", ["gemm"]),
        ("direct_fp8", ["gemm"]),
        ("grouped", ["gemm"]),
        ("moe_fp8", ["order", "gemm", "down", "combine"]),
    ],
)
def test_layers_compile_and_take_few_launches(kernel_of, name, roles):
    kernel = kernel_of(*LAYERS[name])
    recorded = record(kernel, marked_call(kernel.problem, Size(256, 100, 1, 512), Activation.NONE), H100)
    assert [one.launch.code.role for one in recorded] == roles
    for launch, _ in recorded:
        assert 0 <= len(launch.arguments) - laid_out(parameter_sizes(launch.code))[1] < 8, launch.code.role
    assert all(code.spills == 0 and code.shared <= 232448 for code in kernel.objects)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layers_kernel_is_checked_at_edges_however_strict_its_predicates(name):
    problem, solution = LAYERS[name]
    assert CUDA.reject(problem, solution, TARGET) is None
    assert len({case.size for case in edge_cases(problem, solution)}) >= (5 if problem.batched else 6)


def test_direct_reads_take_a_workgroup_for_each_tile_and_no_map(kernel_of):
    kernel = kernel_of(*LAYERS["direct_int4_gated"])
    assert launches(kernel, Size(4112, 17, 1, 512)) == [("gemm", 129 * 2, 1, [])]
    ragged = nominal_call(LAYERS["direct_int4"][0], Size(64, 1, 1, 160))
    assert CUDA.launch.refusal(*LAYERS["direct_int4"], ragged) == "K must be a multiple of 128"
    assert "in TN" in CUDA.reject(ProblemType.of(DataType.BF16), kernel.solution, TARGET)


@given(st.lists(st.integers(0, 700), min_size=1, max_size=40).filter(any), st.integers(1, 600), st.integers(1, 4000))
def test_the_workspace_holds_the_pieces_of_any_groups(groups, m, k):
    """Pieces are counted here as `count_tiles` of kernels/cuda/groups.cuh counts them."""
    solution = replace(LAYERS["grouped"][1], stream_k=2)
    work = grouped_schedule(solution, nominal_call(GROUPED, Size(m, sum(groups), 1, k)), 132)
    last_wave = work.tiles_m * sum(-(-columns // solution.tile_n) for columns in groups) % work.workers
    span = -(-work.steps // min(work.workers // max(last_wave, 1), work.slices))
    assert last_wave * -(-work.steps // span) <= work.slots


@pytest.mark.parametrize("name", ["direct", "direct_int4", "direct_fp8"])
def test_the_model_reads_directly_for_one_token_and_not_for_many(name):
    problem = LAYERS[name][0]
    space = list(CUDA.space.candidates(problem, TARGET))
    model = CostModel(problem, space, TARGET.arch)
    favourites = [space[model.seconds(Case(Size(5120, n, 1, 3072))).argmin()] for n in (1, 200)]
    assert [one.option("DirectRead") for one in favourites] == [1, 0]
