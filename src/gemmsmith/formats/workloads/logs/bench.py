"""Command lines of hipblaslt-bench, rocblas-bench and hipblas-bench, as the libraries log them or people type them."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.workloads.call_fields import SIZE_FIELDS
from gemmsmith.formats.workloads.logs.record import CUT_SHORT
from gemmsmith.formats.workloads.words import OFF, field_name

ROCBLAS_GEMM = re.compile(r"(?:rocblas_)?([sdhcz]?)gemm(_strided)?(_batched)?(_ex3?)?(?:_64)?")

_PROGRAM = re.compile(r"(?:hipblaslt|rocblas|hipblas)-bench(?:\.exe)?\s")
_OPTION = re.compile(r"(?<!\S)(--?[A-Za-z]\w*)(?:(?:=|\s+(?!--?[A-Za-z]))[\"']?([^\s\"';|&]*))?")
_VARIABLE_PROGRAM = re.compile(r'"?\$\{?(\w{0,40}bench\w{0,40})\}?"?(?=\s)', re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{?[\w@*]{1,40}\}?")
_SHELL = re.compile(r" #|[|;>&]")
_TUNING_TAIL = " --algo_method --solution_index --activation_type"


def command_in(line: str) -> tuple[int, str] | None:
    """Where a command starts in a line, and its text."""
    found = _PROGRAM.search(line, max(line.find("-bench") - len("hipblaslt"), 0))
    if not found:
        return None
    text = line[found.start() :]
    if not (" -m" in text or "\t-m" in text or " --sizem" in text or " -f " in text or " --api_method" in text):
        return None
    if text[0] == "r" and (cut := text.rfind(" --workspace_size 0x")) >= 0 and text.count(" ", cut) <= 3:
        text = text[:cut]  # an address, which would make every line a new one
    return found.start(), text


def with_program_named(line: str) -> str:
    """A script may hold the bench's path in a variable. Its options then tell which bench it is."""
    if not (found := _VARIABLE_PROGRAM.search(line)):
        return line
    of_lt = "lt" in found[1].lower() or " --transA" in line or "matmul" in line
    program = "hipblaslt-bench" if of_lt else "rocblas-bench" if " -f " in line or " --function" in line else found[0]
    return line[: found.start()] + program + line[found.end() :]


def command_options(command: str) -> list[tuple[str, str]]:
    """Each option of a command line as it is spelt, with its value or an empty one."""
    return _OPTION.findall(_SHELL.split(command, maxsplit=1)[0])


def command_fields(command: str) -> dict[str, str]:
    """An option without a value reads as 1."""
    if command.count("-bench ") > 1:
        raise InputError("two commands run into each other", "Give each process its own log file.")
    options, library = command_options(command), command.partition("-")[0]
    fields = {field_name(name): value or "1" for name, value in options}
    if "$" in command and (variable := _VARIABLE.search(_OPTION.sub("", _SHELL.split(command, maxsplit=1)[0]))):
        fields["remark"] = f"a command is read without the options that {variable[0]} may hold"
    if "computetypegemm" in fields:  # hipblas-bench's name for it
        fields["computetype"] = fields["computetypegemm"]
    spelt = " ".join(name for name, _ in options)
    if options and not options[-1][1] and field_name(options[-1][0]) in (*SIZE_FIELDS, "beta", "transa", "transb"):
        raise InputError(CUT_SHORT)
    if _hipblaslt_cut(fields, spelt) if library == "hipblaslt" else _rocblas_cut(fields, spelt):
        raise InputError(CUT_SHORT)
    if library == "hipblaslt" or "_ex" in fields.get("function", ""):
        precision = fields.get("dtype", "f16_r" if library == "hipblaslt" else "f32_r")
        fields = dict.fromkeys(("atype", "btype", "dest"), precision) | fields
    return with_defaults(fields, library)


def is_start_of(command: str, earlier: str) -> bool:
    """Whether a command that ends a file, with no line end, stops short of options that the logged one above has."""
    own, whole = (" ".join(name for name, _ in command_options(text)) for text in (command, earlier))
    if " --ldc" not in whole or " --alpha" not in whole or not whole.startswith(own):
        return False
    lacking = ("--ldc", "--batch_count", "--compute_type", "--activation_type none")
    return any(option in earlier and option.split()[0] not in own for option in lacking)


def with_defaults(fields: dict[str, str], library: str) -> dict[str, str]:
    """Fills in what each bench assumes, and refuses functions that are no GEMM."""
    function = fields.get("function", "matmul" if library == "hipblaslt" else "gemm")
    gemm = ROCBLAS_GEMM.fullmatch(function)
    if not (function == "matmul" if library == "hipblaslt" else gemm):
        raise UnsupportedError(f"the function {function[:40]} is not a GEMM")
    fields["source"] = library
    if any(fields.get(name, "").lower() not in OFF for name in ("swizzlea", "swizzleb")):
        fields["remark"] = "a swizzled operand is read as a plain one"
    if gemm and not gemm[4]:  # D is C
        fields["ldd"] = fields.get("ldc", "")
    return fields if "atype" in fields else {"dtype": (gemm[1] or "f32_r") if gemm else "f16_r"} | fields


def _hipblaslt_cut(fields: dict[str, str], spelt: str) -> bool:
    """The library logs its options in one order, and always the compute type. A person may leave out any."""
    head, spelt = "--api_method -m -n -k --lda --ldb --ldc --ldd --stride_a", re.sub(r" --(?:lde|ld?$)", "", spelt)
    if "apimethod" not in fields or not head.startswith(spelt[: len(head)]):
        return False
    tail = spelt.partition("--compute_type")[2]
    unfinished = _TUNING_TAIL.startswith(tail) and not tail.endswith(("_index", "_type")) and bool(tail)
    return unfinished or not fields.get("computetype", "").endswith(("_r", "_c"))


def _rocblas_cut(fields: dict[str, str], spelt: str) -> bool:
    """Whether the options run as the library logs them as far as lda, and end before its last one that matters."""
    function, spelt = fields.get("function", ""), spelt.replace(" --alphai", "").replace(" --betai", "")
    spelt = re.sub(r" --batch\b", " --batch_count", spelt)  # as old releases spell it
    if "_ex" in function:
        order = "--a_type --lda --stride_a --b_type --ldb --stride_b --beta --c_type --ldc --stride_c --d_type --ldd"
        order += " --stride_d --batch_count --compute_type"
    else:
        order = "--lda --stride_a --ldb --stride_b --beta --ldc --stride_c --batch_count"
    order = order if "_strided" in function else re.sub(r" --stride_.", "", order)
    order = order if "_batched" in function else order.replace(" --batch_count", "")
    rest = spelt.partition("--transposeA --transposeB -m -n -k --alpha ")[2]
    return bool(rest) and rest != order and order.startswith(rest)
