"""Runs Triton's compiler ahead of time, with no GPU, no ROCm and none of Triton's own cache."""

from __future__ import annotations

import importlib.util
import os
import re
import struct
import tempfile
from collections import namedtuple
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend

from gemmsmith.core.errors import CompileError, CompilerLost
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import CodeObject
from gemmsmith.families.base import Source, Target
from gemmsmith.families.triton import environment

REGISTER_COUNT, FRAME_SIZE = 0x2F, 0x11  # attributes in a cubin's .nv.info section
TENSOR_MEMORY_COLUMNS = 512  # of sm_100, which keeps its sums there


def compile_source(source: Source, target: Target, folder: Path) -> CodeObject:
    stages, metadata = lower(source, target)
    if metadata["shared"] > target.arch.lds_bytes:
        raise CompileError(f"needs {metadata['shared']} bytes of LDS, and there are {target.arch.lds_bytes}")
    if (columns := metadata.get("tmem_size") or 0) > TENSOR_MEMORY_COLUMNS:
        raise CompileError(f"needs {columns} columns of tensor memory, and there are {TENSOR_MEMORY_COLUMNS}")
    suffix = "hsaco" if "hsaco" in stages else "cubin"
    binary = stages[suffix]
    registers, spills = _amd_registers(stages["amdgcn"]) if suffix == "hsaco" else _nvidia_registers(binary)
    path = (folder / source.filename).with_suffix(f".{suffix}")
    path.write_bytes(binary)
    threads = metadata["num_warps"] * target.arch.wavefront
    return CodeObject(
        source.role, metadata["name"], path, digest(binary), threads, metadata["shared"], registers, spills
    )


def lower(source: Source, target: Target) -> tuple[dict[str, Any], dict[str, Any]]:
    """What each stage of the compiler made, by its name, and the compiler's metadata."""
    with tempfile.TemporaryDirectory() as scratch, environment.only():
        module = _load(source, Path(scratch))
        log = Path(scratch, "log")
        try:
            copy = str(module.OPTIONS.get("async_copy", 0))
            # With line information, the scratch folder's name would be in the code object.
            with _errors_to(log), environment.only(TRITON_DISABLE_LINE_INFO="1", TRITON_HIP_USE_ASYNC_COPY=copy):
                stages, metadata = _run_stages(module, target)
        except (triton.TritonError, RuntimeError) as error:
            if killed := re.search(r"`ptxas` (failed with error code (-\d+|1\d\d)|raised \w+)", str(error)):
                raise CompilerLost(killed[0]) from error
            reported = re.search(r"error: (.*)", log.read_text())
            raise CompileError(reported[1] if reported else _root_cause(error)) from error
    made = [(list(one["block_size"]), (0, 32, 64, 128)[one["swizzle"]]) for one in metadata["tensordesc_meta"] or ()]
    if made != [(box, swizzle) for _, _, box, swizzle in module.MAPS]:
        raise CompileError(f"the compiler chose TMA boxes that the launcher does not build: {made}")
    return stages, metadata


@contextmanager
def _errors_to(log: Path) -> Iterator[None]:
    """A failing pass prints the whole program, from native code."""
    with log.open("w") as file, os.fdopen(os.dup(2)) as terminal:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)


def _load(source: Source, folder: Path) -> ModuleType:
    """Triton reads a kernel's text from its file, so the source must be one."""
    path = folder / source.filename
    path.write_text(source.text)
    spec = importlib.util.spec_from_file_location("kernel", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _run_stages(module: ModuleType, target: Target) -> tuple[dict[str, Any], dict[str, Any]]:
    arch = target.arch
    gpu = GPUTarget(arch.backend, arch.name if arch.backend == "hip" else int(arch.name[3:]), arch.wavefront)
    backend, entry = make_backend(gpu), _entry(module)
    options = backend.parse_options(module.OPTIONS | {"sanitize_overflow": False})
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    code = entry.make_ir(gpu, options, backend.get_codegen_implementation(options), backend.get_module_map(), context)
    steps: dict[str, Any] = {}
    backend.add_stages(steps, options, entry.language)
    stages, metadata = {}, dict(vars(options))
    for name, step in steps.items():
        if name == "hsaco":
            code = stages["amdgcn"] = _amend(code, target)
        if name == "cubin":
            code = stages["ptx"] = _amend_ptx(code)
        stages[name] = code = step(code, metadata)
    return stages, metadata


def _amend(assembly: str, target: Target) -> str:
    """Sets the code object's version, and mends a fault of Triton 3.6.

    It exchanges the operands of every MFMA, but not the two types in the name of one that mixes 8-bit floats.
    """
    if triton.__version__.startswith("3.6."):
        assembly = re.sub(r"(v_mfma_\w+)_(fp8|bf8)_(fp8|bf8)", r"\1_\3_\2", assembly)
    return re.sub(r"(?<=\.amdhsa_code_object_version )\d+", str(target.code_object_version), assembly)


def _amend_ptx(ptx: str) -> str:
    """Mends a race on sm_90, where a product's first factor comes from registers, as converted or unpacked ones do.

    Triton leaves such products running at the end of a step, and the next step may overwrite those registers.
    """
    from_registers = re.search(r"wgmma\.mma_async\S* \{[^}]*\}, *\{", ptx)
    return re.sub(r"(?<=wgmma\.wait_group\.sync\.aligned )\d+", "0", ptx) if from_registers else ptx


def _entry(module: ModuleType) -> ASTSource:
    function = getattr(module, module.ENTRY)
    signature: dict[str, tuple[str, ...]] = {}
    if "maps" in function.arg_names:
        signature["maps"] = tuple(f"tensordesc<{_name(dtype)}{block}>" for dtype, block, *_ in module.MAPS)
    promises = {}
    for group, fields in module.SIGNATURE.items():
        types = ["*" * pointer + _name(dtype) for dtype, pointer, _ in fields.values()]
        signature[group] = namedtuple(group, fields)(*types)
        for index, (_, _, multiple) in enumerate(fields.values()):
            if multiple > 1:
                promises[function.arg_names.index(group), index] = [["tt.divisibility", multiple]]
    return ASTSource(function, signature, attrs=promises)


def _name(dtype: Any) -> str:
    return dtype.name.replace("int", "i")


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    lines = str(error).strip().splitlines() or [repr(error)]
    return next((line for line in lines if line.startswith("ptxas fatal")), lines[-1])


def _amd_registers(assembly: str) -> tuple[int, int]:
    counts = dict(re.findall(r"\.(vgpr_count|vgpr_spill_count|private_segment_fixed_size): +(\d+)", assembly))
    # Values that are parked in accumulation registers count as spilled, but never reach memory.
    return int(counts["vgpr_count"]), min(int(counts["vgpr_spill_count"]), int(counts["private_segment_fixed_size"]))


def _nvidia_registers(cubin: bytes) -> tuple[int, int]:
    """Registers, and 4-byte words of stack: these kernels have a stack only if they spill."""
    (table,), (size, count, names) = struct.unpack_from("<Q", cubin, 40), struct.unpack_from("<3H", cubin, 58)
    sections = [struct.unpack_from("<I20x2Q", cubin, table + index * size) for index in range(count)]
    start, length = next(at for name, *at in sections if cubin.startswith(b".nv.info\0", sections[names][1] + name))
    values, end = {}, start + length
    while start < end:
        form, attribute, length = struct.unpack_from("<BBH", cubin, start)
        start += 4 + (length if form == 4 else 0)
        values[attribute] = int.from_bytes(cubin[start - 4 : start], "little")
    return values[REGISTER_COUNT], values[FRAME_SIZE] // 4
