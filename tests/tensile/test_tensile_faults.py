"""Each fault of Tensile's generator and client costs only the candidates at fault. Both are stand-ins here."""

import json
import shutil
import time

import pytest
from support.tensile_double import Double, program

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import DeviceError, ToolchainError
from gemmsmith.core.measurement import Status
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.families.base import Target
from gemmsmith.families.external import Order, Workshop
from gemmsmith.families.tensile import bench, build, client, space
from gemmsmith.families.tensile.candidates import candidate, keys_of
from gemmsmith.families.tensile.installation import installation
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.problem_keys import keys_of_problem

PROBLEM = ProblemType.of(DataType.BF16, trans_a=True)
CASES = [Case(Size(1024, 512, 1, k)) for k in (512, 1024, 2048)]
INFO = DeviceInfo("gfx942", "a stand-in", 304, 0, 0)


def tile(along_m=2, **more):
    return candidate({"MatrixInstruction": [16, 16, 16, 1, 1, along_m, 2, 2, 2], "DepthU": 32} | more)


SIX = [tile(along_m) for along_m in range(1, 7)]
THIRD = {"MacroTile0": 96}


class Rig:
    def __init__(self, folder, monkeypatch, dialect="lite", options=None):
        self.double = Double(folder / "tools", dialect)
        for name, value in self.double.environment.items():
            monkeypatch.setenv(name, value)
        self.target = Target(architecture("gfx942"), program=str(self.double.checkout))
        order = Order("tensile", keys_of_problem(PROBLEM, Dialect(dialect)), options or {})
        self.shop, self.journal = Workshop(order, PROBLEM, self.target, {}, folder / "a cache"), folder / "journal"

    def build(self, solutions):
        return list(build.build(self.shop, solutions, 1, print).values())

    def bench(self):
        return bench.Bench(self.shop, self.double.client, INFO, self.journal, 0)

    def measure(self, kernels=None, **faults):
        """The pairs that have no time, by the solution's position and K."""
        kernels = kernels or self.build(SIX)
        self.double.inject(**faults)
        found = self.bench().measure(dict.fromkeys(CASES, kernels))
        assert len(found) == len(CASES) * len(kernels)
        return {(SIX.index(one.solution), one.case.size.k): one.status for one in found if not one.seconds}


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


def reasons(outcomes):
    return {at: one for at, one in enumerate(outcomes) if isinstance(one, str)}


@pytest.mark.parametrize("dialect", ["lite", "classic", "lite5"])
def test_rejections_duplicates_and_refusals_come_back_with_their_reasons(tmp_path, monkeypatch, dialect):
    rig = Rig(tmp_path, monkeypatch, dialect)
    rig.double.inject(refuse={"MacroTile0": 160})
    asked = [tile(DepthU=8), tile(VectorWidthA=1), tile(PrefetchGlobalRead=0), tile(VectorWidthA=-1), tile(5)]
    asked += [tile(GlobalSplitU=4), tile(3, ExpandPointerSwap=1)]
    assert reasons(rig.build(asked)) == {
        0: "Tensile rejects it: DepthU is too shallow",
        2: "Tensile rejects it: no prefetch",
        3: "Tensile derives the same solution from it as from another candidate",
        4: "Tensile's generator refuses it: too many registers",
    }
    described = build.described(rig.shop, asked)
    assert [(keys["MacroTile0"], keys["GlobalSplitU"]) for keys in described.values()] == [(64, 1), (64, 4), (96, 1)]
    assert len(rig.double.calls("Tensile")) == 1


def test_parameters_that_are_keyed_by_index_keep_their_numbers(rig):
    asked = tile(AssertSizeEqual={"3": 64})  # as a config's reader gives it
    assert keys_of(asked)["AssertSizeEqual"] == {3: 64}
    assert build.described(rig.shop, [asked])[asked]["AssertSizeEqual"] == {3: 64}


def test_classics_grid_keeps_to_what_its_generator_takes(tmp_path, monkeypatch):
    grid = list(map(keys_of, space.candidates(Rig(tmp_path, monkeypatch, "classic").shop)[0]))
    assert {(keys["MatrixInstruction"][5] % 2, keys["VectorWidth"]) for keys in grid} == {(0, 2), (1, 1)}
    assert {keys["1LDSBuffer"] for keys in grid} == {0}


def test_an_unknown_name_or_value_costs_one_more_start_and_only_its_candidates(rig):
    asked = [tile(1), tile(2, PersistentKernel=1), tile(3, StaggerU=3), tile(4, StaggerU=4), tile(5, StaggerU=3)]
    value = "Tensile has no value 3 for StaggerU"
    assert reasons(rig.build(asked)) == {1: "Tensile has no parameter PersistentKernel", 2: value, 4: value}
    assert [len(call["candidates"]) for call in rig.double.calls("Tensile")] == [5, 4, 2]


def test_a_batch_with_no_valid_candidate_is_not_halved_and_stops_no_other(rig):
    assert set(rig.build([tile(1, DepthU=8), tile(2, DepthU=8)])) == {"Tensile rejects it: DepthU is too shallow"}
    rig.double.inject(refuse={"DepthU": 64})
    assert all("too many registers" in why for why in rig.build([tile(1, DepthU=64), tile(2, DepthU=64)]))
    assert not reasons(rig.build(SIX))
    assert len(rig.double.calls("Tensile")) == 3


def test_a_batch_that_dies_is_halved_until_one_candidate_bears_the_blame(rig):
    rig.double.inject(assembler=THIRD)
    ((at, why),) = reasons(kernels := rig.build(SIX)).items()
    assert (at, "no such file or directory: 'kernel.o'" in why) == (2, True)
    starts = len(rig.double.calls("Tensile"))
    assert rig.build(SIX) == kernels
    assert len(rig.double.calls("Tensile")) == starts
    assert rig.measure([one for one in kernels if not isinstance(one, str)]) == {}


def test_a_toolchain_that_fails_on_everything_blames_no_candidate(rig):
    rig.double.inject(assembler={})
    with pytest.raises(ToolchainError, match="fails on any kernel"):
        rig.build(SIX)
    assert len(rig.double.calls("Tensile")) == 2
    rig.double.inject()
    assert not reasons(rig.build(SIX))


def test_a_damaged_batch_is_built_again(rig):
    (rig.build(SIX)[0].code().path / "library/TensileLibrary_gfx942.co").write_text("")
    assert rig.measure() == {}
    assert len(rig.double.calls("Tensile")) == 2


def test_a_users_text_stays_data(tmp_path, monkeypatch):
    text = "__import__('os').system('touch gone')"
    rig = Rig(tmp_path, monkeypatch, options={"DataInitTypeA": text, "ClientArgs": "; touch gone", "MaxLDS": 32768})
    rig.build([tile(GlobalSplitUAlgorithm=text)])
    (call,) = rig.double.calls("Tensile")
    assert call["words"][-2:] == ["--global-parameters", "CurrentISA=(9,4,2)"]
    assert "touch" not in " ".join(call["words"])
    assert call["options"].items() >= {"DataInitTypeA": text, "MaxLDS": 32768}.items()
    assert "ClientArgs" not in call["options"]
    assert call["candidates"] == [keys_of(tile(GlobalSplitUAlgorithm=text))]


def test_times_follow_their_solutions_in_one_start_and_are_never_taken_twice(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch, "lite5")  # which lists the solutions in another order
    kernels = rig.build([tile(ScheduleIterAlg=1), tile(4), tile(ScheduleIterAlg=3)])
    slow, _, fast = found = rig.bench().measure({CASES[0]: kernels})
    assert (slow.seconds - 4e-6) / (fast.seconds - 4e-6) == pytest.approx(1.1, 1e-3)
    assert rig.bench().measure({CASES[0]: kernels}) == found
    (call,) = rig.double.calls("client")
    assert call["settings"].items() >= {"use-gpu-timer": "True", "init-beta": "Zero", "a-strides": "-1,512,-1"}.items()
    assert min(int(call["settings"][name]) for name in ("num-warmups", "num-elements-to-validate")) > 0


def test_the_log_tells_a_wrong_result_from_a_failed_predicate(rig):
    found = rig.measure(wrong=THIRD | {"K": 512}, predicate={"MacroTile0": 32, "K": 1024})
    assert found == {(2, 512): Status.WRONG, (0, 1024): Status.REFUSED}


def test_a_crashed_client_keeps_the_rows_that_it_finished(rig):
    assert rig.measure(crash=THIRD | {"K": 1024}) == {(2, case.size.k): Status.CRASHED for case in CASES}
    first, *later = rig.double.calls("client")
    assert [size[3] for size in first["sizes"]] == [512, 1024, 2048]
    assert 512 not in {size[3] for call in later for size in call["sizes"]}


def test_a_crash_before_any_row_never_reads_an_older_table(rig):
    assert rig.measure(rig.build(SIX)[:1]) == {}
    assert rig.measure(crash={"MacroTile0": 64}) == {(1, case.size.k): Status.CRASHED for case in CASES}
    tables = [call["settings"]["results-file"] for call in rig.double.calls("client")]
    assert len(set(tables)) == len(tables)


def test_a_hung_client_is_stopped(rig, monkeypatch):
    def run(command, log, environment, silence, deadline):
        """A start that will hang gets little patience, and the others all that a busy machine needs."""
        settings = dict(line.split("=") for line in command[-1].read_text().splitlines())
        hangs = int(settings["solution-start-idx"]) + int(settings["num-solutions"]) > 2
        return original(command, log, environment, 1.5 if hangs else silence, deadline)

    original = client.run
    monkeypatch.setattr(client, "run", run)
    assert rig.measure(rig.build(SIX)[:3], hang=THIRD) == {(2, case.size.k): Status.HUNG for case in CASES}


def test_a_size_on_which_everything_dies_blames_no_solution(rig):
    assert rig.measure(oversized={"K": 1024}) == {(at, 1024): Status.REFUSED for at in range(6)}
    assert rig.measure() == {}


def test_a_client_that_cannot_start_blames_no_solution(rig):
    with pytest.raises(DeviceError, match="libamdhip64"):
        rig.measure(rig.build(SIX)[:2], dead=True)
    assert rig.measure() == {}


def test_solutions_that_share_a_column_are_timed_apart(rig):
    kernels = rig.build(SIX)[:2]
    assert rig.measure(kernels, namesakes=True) == {}
    assert len({one.seconds for one in rig.bench().measure({CASES[0]: kernels})}) == 2


def test_a_solution_that_is_wrong_at_an_edge_is_found(rig):
    kernels = rig.build(SIX)
    rig.double.inject(wrong=THIRD | {"K": 67})
    assert list(rig.bench().edge_faults(kernels)) == [SIX[2]]
    assert {call["settings"]["num-elements-to-validate"] for call in rig.double.calls("client")} == {"-1"}


def test_nothing_starts_after_the_deadline(rig):
    assert rig.bench().measure({CASES[0]: rig.build(SIX)}, deadline=time.monotonic()) == []


def test_tensile_finds_each_tool_that_validation_found(rig):
    (moved := rig.double.rocm / "llvm/bin").mkdir(parents=True)
    (rig.double.rocm / "bin/clang-offload-bundler").rename(moved / "clang-offload-bundler")
    build.toolchain(rig.target)
    assert shutil.which("clang-offload-bundler", path=installation(rig.target.program).environment["PATH"])


def test_validation_names_all_that_is_missing_at_once(rig):
    assert json.dumps(build.toolchain(rig.target)).count("6.3.0") == 2
    (rig.double.rocm / "bin/hipcc").unlink()
    program(rig.double.rocm / "bin/amdclang++", "#!/bin/sh\necho 'error: invalid target ID gfx942'; exit 1\n")
    program(rig.double.checkout / "tensilelite/Tensile/bin/Tensile", "import joblib_is_absent")
    with pytest.raises(ToolchainError) as raised:
        build.toolchain(rig.target)
    assert all(words in str(raised.value) for words in ("hipcc cannot be found", "joblib_is_absent", "invalid target"))
