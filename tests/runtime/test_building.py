"""From logic files to products, on the real kernels of the host."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support.faulty_launches import BAD_ADDRESS, LAST_ROW, LAST_STEP, connect_faulty
from support.numpy_kernel import NumpyDevice

import gemmsmith
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Status, Timing
from gemmsmith.core.problem import Case, ProblemType, Shape, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices import open_device
from gemmsmith.families import family, nominal_call
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import read_library
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Row, find_logic_files, new_logic, provenance, read_logic, write_logic
from gemmsmith.formats.tensile.problem_keys import keys_of_problem
from gemmsmith.formats.tensile.solution_keys import keys_of_solution, solution_from_keys
from gemmsmith.measure.bench import Bench
from gemmsmith.pipeline.steps.assembly import assemble_library, time_selected
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.tables import Table, veto

PROBLEM = ProblemType.of(DataType.F32, trans_a=True, bias=1, bias_types=(DataType.F32,), activation=True)
TUNED = Size(48, 5, 1, 64)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, target = tmp_path_factory.mktemp("built"), Target(architecture("host"), open_device("host").info.isa)
    fallback = family("host").space.fallback(PROBLEM, target)
    winner, broken = fallback.with_options(BlockK=64), fallback.with_options(BlockK=32)
    logic = new_logic(
        schedule="host",
        arch="host",
        problem=keys_of_problem(PROBLEM, Dialect.LITE5),
        solutions=[keys_of_solution(PROBLEM, each, target.arch) for each in (broken, winner)],
        rows=[Row(TUNED, 1, 1.0), Row(Size(7, 7, 1, 7), 0, 1.0)],
        provenance=provenance(Timing.MEASURED, "this processor"),
    )
    write_logic(folder / "logic.yaml", logic)

    def kernel_for(arch, problem, solution):
        return None if solution == broken else build(problem, solution or fallback, target, folder / "cache")

    assemble_library([folder / "logic.yaml"], folder / "library", kernel_for, "msgpack", {"host": target})
    return folder, winner


def test_any_size_from_several_threads(built):
    lib = gemmsmith.load(built[0])

    def error(seed):
        random = np.random.default_rng(seed)
        m, n, k = random.integers(1, 150, 3)
        x, weight, bias = (random.standard_normal(shape, np.float32) for shape in ((m, k), (n, k), n))
        found = lib.matmul(x, weight.T, alpha=1 + seed % 2, bias=bias, activation="relu")
        return abs(found - np.maximum((1 + seed % 2) * x @ weight.T + bias, 0)).max()

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(error, range(60))) < 1e-4


def test_the_library_is_checked_and_timed_through_selection(built):
    folder, winner = built
    shapes = [Shape(PROBLEM, Case(size)) for size in (TUNED, Size(7, 7, 1, 7))]
    with Bench("host", folder / "journal.jsonl") as bench:
        results = time_selected(folder, shapes, bench, bench.info)
    assert [(shape, each.solution, each.seconds > 0) for shape, each in results] == [(s, winner, True) for s in shapes]


def test_patch_measures_and_outputs_agree(built):
    torch = pytest.importorskip("torch")
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 48)), torch.randn(5, 64)
    with torch.no_grad():
        expected, (verdict,) = model(x), gemmsmith.patch(model, gemmsmith.load(built[0])).verdicts
        torch.testing.assert_close(model(x), expected)
    assert verdict.tokens == 5
    assert verdict.replaced == (type(model[0]) is not torch.nn.Linear)
    assert not verdict.replaced or verdict.ours < verdict.vendor


@pytest.mark.parametrize("rule", ["GridBased", "Euclidean"])
def test_a_library_of_amds_logic_selects_by_its_rule(corpus, tmp_path, numpy_device, rule):
    paths = [path for path in find_logic_files(corpus / "logic") if "BiasSrc" not in path.name]  # no gradients
    paths.sort(key=lambda path: path.stat().st_size)
    path, logic = next(
        (path, logic)
        for path in paths
        if (logic := read_logic(path)).library_type == rule and len({row.position for row in logic.rows}) > 3
    )

    def kernel_for(arch, problem, solution):
        return Kernel(problem, replace(solution or Solution("", 1, 1, 1), family="host"), arch, ())

    assemble_library([path], tmp_path, kernel_for)
    catalogue = Catalogue(read_library(tmp_path), replace(NumpyDevice.info, arch=logic.arch))
    compared = 0
    for m, n, k in (64 * np.random.default_rng(0).integers(1, 100, (40, 3))).tolist():
        if not any(veto(keys, (m, n, 1, k)) for keys in logic.solutions):
            expected = solution_from_keys(logic.solutions[Table(logic).select(m, n, 1, k).position])
            found = catalogue.select(logic.problem, nominal_call(logic.problem, Size(m, n, 1, k))).solution
            assert replace(found, family="") == expected
            compared += 1
    assert compared > 10


def test_the_bench_catches_real_kernels_that_go_wrong(built, tmp_path):
    good = read_library(built[0]).kernels[0]
    kernels = [replace(good, solution=replace(good.solution, group=n)) for n in (LAST_STEP, LAST_ROW, BAD_ADDRESS, 1)]
    with Bench("host", tmp_path / "journal.jsonl", connect=partial(connect_faulty, "host")) as bench:
        step, row, address, right = bench.measure(Case(Size(101, 30, 1, 16384)), kernels)
    assert (step.status, row.status, address.status) == (Status.WRONG, Status.WRONG, Status.CRASHED)
    assert "is allowed" in step.detail
    assert "in rows 100," in row.detail
    assert right.seconds
