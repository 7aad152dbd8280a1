"""Writes a Triton kernel's source: a header of constants, then the templates."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import Any

from gemmsmith.core.arch import Arch
from gemmsmith.core.datatype import DataType
from gemmsmith.core.files import digest
from gemmsmith.core.problem import Activation, ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS, group_of, quantises_x
from gemmsmith.families.base import Source, Target
from gemmsmith.families.triton import quantiser
from gemmsmith.families.triton.variant import (
    ALIGNMENT,
    REPACK_BYTES,
    Box,
    Signature,
    Variant,
    power_of_two,
    real,
    repack_signature,
)
from gemmsmith.ops.grouped import most_groups

TEMPLATES = ("tiles", "epilogue", "exchange", "gemm")
HELPER_THREADS = 256
NATIVE_FP8 = ("gfx942", "gfx950", "sm_89", "sm_90", "sm_100", "sm_120")


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    variant = Variant(problem, solution, target.arch.fnuz)
    sizes = {real(dtype).bytes for dtype in variant.stored} if solution.option("Repack") else set()
    helpers = [repack_source(size, target) for size in sorted(sizes)]
    for given in (False, True)[: 1 + target.arch.fnuz] if quantises_x(problem) else ():
        signature, constants = quantiser.signature(variant, given), quantiser.constants(variant, given)
        helpers.append(helper_source("quantise", quantiser.ROLES[given], signature, constants, target))
    return gemm_source(variant, target), *helpers


def gemm_source(variant: Variant, target: Target, role: str = "gemm") -> Source:
    solution, arch = variant.solution, target.arch
    options = {"num_warps": solution.waves, "num_stages": solution.stages}
    if arch.backend == "hip":
        options |= {"matrix_instr_nonkdim": solution.instruction, "waves_per_eu": solution.option("WavesPerEU")}
        options["kpack"] = max(solution.option("KPack"), 1)
        options |= {"async_copy": 1} if solution.option("DirectToLds") else {}
    constants = _tile_constants(variant, arch) | _epilogue_constants(variant, arch) | _sharing_constants(variant, arch)
    header = _header("gemm", variant.signature, variant.boxes, options, constants | _weight_constants(variant, arch))
    header += (
        'Matrix = namedtuple("Matrix", SIGNATURE["d"])\nArguments = namedtuple("Arguments", ["maps", *SIGNATURE])\n'
    )
    shape = f"MT{solution.tile_m}x{solution.tile_n}x{solution.depth_u}_W{solution.waves}_PGR{solution.stages - 1}"
    filename = f"{role}_{shape}_{variant.schedule}_{digest(header)[:10]}.py"
    templates = (*TEMPLATES, *["groups"] * variant.grouped, *["weights"] * bool(variant.problem.weights))
    return Source("triton", role, filename, "\n\n".join([header, *map(_template, templates)]))


def repack_source(itemsize: int, target: Target) -> Source:
    constants = {"BLOCK": REPACK_BYTES // itemsize, "VECTOR": ALIGNMENT // itemsize}
    return helper_source("repack", f"repack{itemsize}", repack_signature(itemsize), constants, target)


def helper_source(entry: str, role: str, signature: Signature, constants: Mapping[str, Any], target: Target) -> Source:
    """A kernel that is one template, named as its entry point is."""
    options = {"num_warps": HELPER_THREADS // target.arch.wavefront}
    header = _header(entry, signature, {}, options, {**constants, "DEPENDENT": target.arch.name == "sm_90"})
    return Source("triton", role, f"{role}_{digest(header)[:10]}.py", f"{header}\n\n{_template(entry)}")


def rounded_to(problem: ProblemType, arch: Arch) -> tuple[DataType, DataType]:
    codes = DataType.F8.encoded(arch.fnuz)
    return (codes, codes) if quantises_x(problem) else (real(problem.mac_a), real(problem.mac_b))


def multiplied(problem: ProblemType, arch: Arch) -> tuple[DataType, DataType]:
    """The types that the matrix instruction takes. Where it has no such pair, one that holds both exactly."""
    a, b = (DataType.F32 if mac is DataType.XF32 else mac for mac in rounded_to(problem, arch))
    if a.is_fp8 and b.is_fp8:
        has_fp8 = arch.name in NATIVE_FP8 or (arch.name == "gfx1201" and a is b)
        native = has_fp8 and (a, b) == (a.encoded(arch.fnuz), b.encoded(arch.fnuz))
        return (a, b) if native else (DataType.F16, DataType.F16)
    common = max(a, b, key=lambda dtype: dtype.bytes) if a is b or a.bytes != b.bytes else DataType.F32
    return common, common


@cache
def _template(name: str) -> str:
    return resource("kernels", "triton", f"{name}.py").read_text()


def _tile_constants(variant: Variant, arch: Arch) -> dict[str, Any]:
    problem, sides = variant.problem, variant.sides
    has_xf32 = arch.backend == "cuda" or arch.name == "gfx942"
    return {
        "TILE": variant.tile,
        "HEIGHT": variant.height,
        "GATED": int(problem.gated),
        "DEPTH": variant.solution.depth_u,
        "SIDES": sides,
        "STARTS": tuple((0, *accumulate(side[:-1])) for side in sides),
        "CUTS": tuple(map(len, sides)),
        "SUB_TILES": len(sides[0]) * len(sides[1]),
        "SWAP": variant.swap,
        "GEMV": variant.gemv,
        "GEMV_STAGES": variant.solution.stages if variant.gemv else None,
        "K_MAJOR": variant.k_major,
        "CONJUGATE": (problem.conj_a and variant.parts == 2, problem.conj_b and variant.parts == 2),
        "PARTS": variant.parts,
        "MAC": rounded_to(problem, arch),
        "MULTIPLIED": multiplied(problem, arch),
        "SUM": variant.sum_type,
        "PRECISION": "tf32" if problem.mac_a is DataType.XF32 and has_xf32 else "ieee",
        "LONGEST_LINE": variant.longest_line,
        "LONGEST_HALF": variant.longest_half,
        "TMA": variant.tma,
        "GROUPED": variant.grouped * max(power_of_two(most_groups(problem)), 2),
        "GATHERED": variant.gathered,
        "WEIGHTS": problem.weights,
    }


def _weight_constants(variant: Variant, arch: Arch) -> dict[str, Any]:
    if not (problem := variant.problem).weights:
        return {}
    return {
        "PER_BYTE": variant.per_element,
        "GROUP": group_of(problem),
        "BLOCK_ROWS": FORMATS[problem.weights].block_rows,
        "PROMOTED": variant.promoted,
        "X_SCALES": quantises_x(problem),
        "STAGES": variant.solution.stages,
        "PTX": arch.backend == "cuda",
        "CONVERTS_E4M3": arch.name in NATIVE_FP8 and not arch.fnuz,
    }


def _epilogue_constants(variant: Variant, arch: Arch) -> dict[str, Any]:
    problem = variant.problem
    exact = problem.scalar is DataType.F64 or (problem.scalar.is_integer and problem.dest.bytes > 1)
    return {
        "SCALAR": real(problem.scalar),
        "USE_BETA": problem.use_beta,
        "SCALE_AB": problem.scale_ab,
        "SCALE_CD": problem.scale_cd,
        "ALPHA_VECTOR": int(problem.alpha_vector),
        "BIAS": int(problem.bias),
        "BIAS_TYPES": problem.bias_types,
        "AUX": problem.aux is not None,
        "AMAX": problem.amax,
        "ACTIVATION": problem.activation,
        "MORE_ACTIVATIONS": problem.more_activations,
        "LINEAR": problem.op == "linear",
        "ACTIVATED": DataType.F64 if exact else DataType.F32,
        "APPROXIMATE_TANH": arch.backend == "cuda" and problem.dest.bytes < 4 and not exact,
        **{function.name: function.value for function in Activation if function},
        "SLICE": variant.slice,
        "TMA_STORE": "d" in variant.boxes,
    }


def _sharing_constants(variant: Variant, arch: Arch) -> dict[str, Any]:
    pitch, columns = map(sum, variant.sides)
    rows, threads = power_of_two(pitch), variant.solution.waves * arch.wavefront
    words = variant.parts * variant.sum_type.bytes // 4
    registers = 32 if pitch * columns * words >= 128 * threads else 16  # for each slot that is read at once
    chunk = min(max(registers * threads // (rows * words), 1), variant.sides[1][0])
    drain = "s_wait_storecnt 0" if arch.name == "gfx1201" else "s_waitcnt vmcnt(0)"
    drain = "s_waitcnt_vscnt null, 0" if arch.name.startswith("gfx11") else drain
    return {
        "SCHEDULE": variant.schedule,
        "FLATTEN": arch.backend == "cuda",
        "CHIPLETS": arch.dies > 1,
        "DEPENDENT": arch.name == "sm_90",
        "PITCH": pitch,
        "SLOT_SLICE": max(variant.slice // 2, 32) if variant.solution.option("EpilogueSlices") else variant.slice,
        "CHUNK": (rows, chunk),
        "GATHER": 8 if rows * chunk * words <= 8 * threads else 4,
        "DRAIN_STORES": drain if arch.backend == "hip" else "",
    }


def _header(
    entry: str, signature: Signature, boxes: Mapping[str, Box], options: Mapping[str, int], constants: Mapping[str, Any]
) -> str:
    lines = [
        _template("prelude"),
        "",
        f"ENTRY = {entry!r}",
        f"OPTIONS = {dict(options)!r}",
        "MAPS = [  # type, block, box, swizzle",
    ]
    for box in boxes.values():
        block = [box.entries, box.lines, box.width]
        lines.append(f"    {_literal((box.dtype, block, list(box.transfer[::-1]), box.swizzle))},")
    lines += ["]", "SIGNATURE = {  # type, is a pointer, is a multiple of"]
    for group, fields in signature.items():
        lines += [
            f"    {group!r}: {{",
            *(f"        {name!r}: {_literal(one)}," for name, one in fields.items()),
            "    },",
        ]
    lines += ["}", *(f"{name} = constant({_literal(value)})" for name, value in constants.items())]
    return "\n".join(lines) + "\n"


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if not isinstance(value, DataType):
        return repr(value)
    special = {
        DataType.BF16: "bfloat16",
        DataType.F8: "float8e4nv",
        DataType.BF8: "float8e5",
        DataType.F8_FNUZ: "float8e4b8",
        DataType.BF8_FNUZ: "float8e5b16",
    }
    return f"tl.{special.get(value, value.numpy.name)}"
