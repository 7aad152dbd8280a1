"""Targets that are only compiled for, and that a kernel depends on its source alone."""

import re
import sys

import pytest
from support.commands import run
from support.triton_cases import PROBLEMS, RACED, solution

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.families.triton import environment
from gemmsmith.families.triton.compiler import lower
from gemmsmith.search.cost import CostModel

BUILD = """
import pathlib, sys
from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
chosen, target = Solution("triton", 64, 64, 32), Target(architecture("gfx950"))
print(build(ProblemType.of(DataType.F16), chosen, target, pathlib.Path(sys.argv[1])).code().sha256)
"""


@pytest.mark.parametrize(
    ("arch", "dtype"),
    [("gfx1151", T.BF16), ("sm_86", T.BF16), ("sm_89", T.F8), ("sm_100", T.BF16), ("sm_120", T.F8)],
)
def test_the_models_favourite_compiles_and_fits(kernel_cache, arch, dtype):
    target, problem = Target(architecture(arch)), ProblemType.of(dtype, trans_a=True)
    space = list(family("triton").space.candidates(problem, target))
    chosen = space[CostModel(problem, space, target.arch).seconds(Case(Size(512, 512, 1, 512))).argmin()]
    code = build(problem, chosen, target, kernel_cache).code()
    image = code.path.read_bytes()
    assert arch.encode() in image or image[48] == int(arch[3:])  # an older cubin has it only in the ELF header's flags
    assert 0 < code.shared <= target.arch.lds_bytes
    assert code.registers


@pytest.mark.parametrize("pair", [RACED, (PROBLEMS["f8 by f16"], solution(128, 128, 64, 8, 3))], ids=["int8", "f8"])
def test_no_product_from_registers_runs_on_while_the_next_step_converts_its_factor(pair):
    target = Target(architecture("sm_90"))
    ptx = lower(family("triton").source.generate(*pair, target)[0], target)[0]["ptx"]
    assert set(re.findall(r"wgmma.wait_group.sync.aligned (\d+)", ptx)) == {"0"}


def test_the_users_triton_variables_change_no_kernel(tmp_path):
    meddling = {"AMDGCN_USE_BUFFER_OPS": 0, "TRITON_HIP_USE_ASYNC_COPY": 1, "TRITON_INTERPRET": 1, "TRITON_DEBUG": 1}
    plain = run(sys.executable, "-c", BUILD, tmp_path / "plain")
    assert run(sys.executable, "-c", BUILD, tmp_path / "meddled", DISABLE_LLVM_OPT=1, **meddling) == plain


def test_every_variable_of_tritons_compiler_is_hidden():
    knobs = pytest.importorskip("triton.knobs")
    groups = knobs.amd, knobs.nvidia, knobs.language, knobs.compilation, knobs.runtime
    names = [knob.key for group in groups for knob in group.knob_descriptors.values()]
    assert len(names) > 20
    assert [name for name in names if not environment.TRITONS.fullmatch(name)] == []
