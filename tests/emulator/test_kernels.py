"""The real gfx code objects, executed: every type, epilogue and technique, and faults that must not pass."""

import re
import struct
from dataclasses import replace

import pytest
from support.emulation import emulator
from support.linear import linear
from support.triton_cases import ANY_SIZE, GATED, PROBLEMS, TECHNIQUES, faults, solution, transposed

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.files import digest
from gemmsmith.core.problem import Case, Size
from gemmsmith.devices.emulator.disassembler import find_disassembler
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.families.triton import launch as launcher
from gemmsmith.families.triton.ordering import ordering_fault
from gemmsmith.measure.check import check, check_edges, edge_cases

BF16 = PROBLEMS["bf16"]
SMALL = solution(32, 32, 32, waves=2, instruction=16, **ANY_SIZE)
RAGGED = Case(Size(45, 37, 2, 75), reads_c=True)


@pytest.fixture(scope="module")
def kernel_of(kernel_cache):
    def kernel(arch, problem, chosen):
        target = Target(architecture(arch))
        problem = problem.encoded(target.arch.fnuz)
        assert not family("triton").unsupported(problem, target)
        assert not family("triton").reject(problem, chosen, target)
        return build(problem, chosen, target, kernel_cache)

    return kernel


@pytest.mark.parametrize(
    ("arch", "name"),
    [
        *(("gfx942", name) for name in PROBLEMS),
        *(("gfx90a", name) for name in ("bf16", "f64", "i8")),
        *(("gfx950", name) for name in ("f16", "f8 fused", "f8 by bf8", "i8")),
    ],
)
def test_every_type_and_epilogue(kernel_of, arch, name):
    device, kernel = emulator(arch), kernel_of(arch, PROBLEMS[name], SMALL)
    bias_type = next(iter(kernel.problem.bias_types), None)
    ragged = replace(RAGGED, size=RAGGED.size._replace(m=46, batch=1)) if kernel.problem.gated else RAGGED
    for activation in kernel.problem.activations:
        assert check(device, kernel, replace(ragged, activation=activation, bias_type=bias_type)) is None, activation
    assert not faults(device, kernel, 2, tiles=2)


@pytest.mark.parametrize(
    ("arch", "technique", "transposes"),
    [
        *(("gfx942", name, ("NN", "TN", "NT", "TT")[at % 4]) for at, name in enumerate(TECHNIQUES)),
        ("gfx90a", "stream-K", "TN"),
        ("gfx950", "split-K", "NT"),
    ],
)
def test_every_technique(kernel_of, arch, technique, transposes):
    kernel = kernel_of(arch, transposed(BF16, transposes), TECHNIQUES[technique])
    assert not faults(emulator(arch), kernel, 5, tiles=2)


@pytest.mark.parametrize(
    ("arch", "transposes", "wanted"),
    [
        ("gfx942", "NN", {"tile_m": 256, "tile_n": 256, "depth_u": 64}),
        ("gfx942", "NT", {"tile_m": 64, "tile_n": 64, "instruction": 32, "split_k": 3}),
        ("gfx942", "TN", {"tile_m": 64, "tile_n": 64, "WavesPerEU": 4}),
        ("gfx950", "TN", {"tile_m": 128, "tile_n": 96, "instruction": 32}),
        ("gfx950", "TN", {"tile_m": 256, "tile_n": 256, "depth_u": 64, "DirectToLds": 1}),
        ("gfx950", "NT", {"tile_m": 64, "tile_n": 64, "stages": 3, "split_k": 2, "DirectToLds": 1}),
    ],
    ids=str,
)
def test_the_spaces_variants_for_cdna_are_right_and_do_not_spill(kernel_of, arch, transposes, wanted):
    problem = transposed(BF16, transposes)
    space = family("triton").space.candidates(problem, Target(architecture(arch)))
    chosen = next(one for one in space if all(getattr(one, key, one.option(key)) == wanted[key] for key in wanted))
    kernel, device = kernel_of(arch, problem, chosen), emulator(arch)
    listing = "\n".join(find_disassembler(arch).decode(kernel.code().path, arch).values())
    assert kernel.code().spills == 0
    assert f"v_mfma_f32_{chosen.instruction}x{chosen.instruction}x" in listing
    assert bool(re.search(r"buffer_load_\w+ .* lds|global_load_lds", listing)) == ("DirectToLds" in wanted)
    ragged = Size(chosen.tile_m + 16, chosen.tile_n - 8, 1, 4 * chosen.depth_u + 8)
    assert check(device, kernel, Case(ragged, reads_c=True)) is None


@pytest.mark.parametrize(("units", "dies"), [(304, 8), (228, 6), (80, 4), (38, 1)])
def test_tiles_are_dealt_to_the_dies_that_the_device_has(kernel_of, monkeypatch, units, dies):
    kernel, device, pack, dealt = kernel_of("gfx942", BF16, TECHNIQUES["split-K"]), emulator(), launcher.pack, set()

    def spy(signature, values, *maps):
        dealt.add(values.get("work", {"dies": dies})["dies"])
        return pack(signature, values, *maps)

    monkeypatch.setattr(launcher, "pack", spy)
    device.info = replace(device.info, compute_units=units)
    assert check(device, kernel, Case(Size(64, 32, 1, 352))) is None
    assert dealt == {dies}


@pytest.mark.parametrize(
    "technique",
    [
        pytest.param(name, marks=() if name in ("sub-tiles", "split-K") else pytest.mark.slow)
        for name in TECHNIQUES
        if name != "GEMV along N"
    ],
)
def test_every_technique_gated(kernel_of, technique):
    assert not faults(emulator(), kernel_of("gfx942", GATED, TECHNIQUES[technique]), 5, tiles=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f64", "bf16", "f32"])
def test_the_fallback_serves_a_gated_layers_edges(kernel_of, name):
    problem = linear(PROBLEMS[name].dest, gated=True)
    kernel = kernel_of("gfx942", problem, family("triton").space.fallback(problem, Target(architecture("gfx942"))))
    assert {case.size.m for case in edge_cases(problem, kernel.solution)} > {2, kernel.solution.tile_m + 2}
    assert check_edges(emulator(), kernel) is None


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201"])
def test_sums_are_released_and_acquired_at_device_scope(kernel_of, arch):
    emulator()
    code = kernel_of(arch, transposed(BF16, "NT"), TECHNIQUES["split-K"]).code()
    lines = list(find_disassembler(arch).decode(code.path, arch).values())

    def without(*words):
        return "\n".join(line for line in lines if not any(word in line for word in words))

    assert ordering_fault(without(), arch) is None
    assert "not acquired" in ordering_fault(without("inv"), arch)
    assert "not released" in ordering_fault(
        without("wbl2") if arch[:5] in ("gfx94", "gfx95") else without("s_wait"), arch
    )
    assert "no atomic" in ordering_fault(without("atomic"), arch)


def test_a_changed_instruction_is_caught(kernel_of, tmp_path):
    """The opcode of each bf16 MFMA becomes that of its f16 twin."""
    device, kernel = emulator(), kernel_of("gfx942", BF16, SMALL)
    image, path = kernel.code().path.read_bytes(), tmp_path / "changed.hsaco"
    assert b"\xe1\xd3" in image
    path.write_bytes(image.replace(b"\xe1\xd3", b"\xcd\xd3"))
    changed = replace(kernel.code(), path=path, sha256=digest(path.read_bytes()))
    assert check(device, kernel, RAGGED) is None
    assert "D[" in check(device, replace(kernel, objects=(changed, *kernel.objects[1:])), RAGGED)


def m_and_n_swapped(launch):
    return launch._replace(
        arguments=struct.pack("2i", *struct.unpack_from("2i", launch.arguments)[::-1]) + launch.arguments[8:]
    )


@pytest.mark.parametrize(
    "spoil",
    [
        m_and_n_swapped,
        lambda launch: launch._replace(grid=launch.grid - 1),
        lambda launch: launch._replace(grid=3 * launch.grid),
    ],
    ids=["swapped arguments", "too small a grid", "too large a grid"],
)
def test_a_wrong_launch_is_caught(kernel_of, monkeypatch, spoil):
    device, kernel, plan = emulator(), kernel_of("gfx942", BF16, SMALL), launcher.launches
    monkeypatch.setattr(launcher, "launches", lambda *given: (*plan(*given)[:-1], spoil(plan(*given)[-1])))
    try:
        fault = check(device, kernel, RAGGED)
    except DeviceError as error:
        fault = str(error)
    assert fault
    assert not fault.startswith("refused")
