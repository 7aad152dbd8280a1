"""What ONEDNN_VERBOSE=1 prints when a matmul or an inner product is executed."""

from __future__ import annotations

import math
import re
from types import MappingProxyType

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.workloads.logs.record import CUT_SHORT, Call, by_position
from gemmsmith.formats.workloads.logs.row_major import Matrix, product_fields

MARKER = "_verbose,"

_CALL = re.compile(r"(?:onednn|dnnl)_verbose,(?:v\d,)?(?:[\d.]+,)?(?:primitive,)?exec,[^,]*,(?=matmul,|inner_product,)")
_PARTS = ("kind", "implementation", "propagation", "memory", "attributes", "auxiliary", "problem")
_MEMORY = re.compile(r"(?<!\S)(src|wei|bia|dst)[:_](\w+):[^:\s]*:[^:\s]*:(\w*)(?::(\d+(?:x\d+)+))?")
_NAMED_SIZE = re.compile(r"([a-z]+)(\d{1,18})")
_DIMS = re.compile(r"\d{1,18}(?:x\d{1,18}){1,11}")
_POST_OPS = re.compile(r"post[-_]ops:'?([^\s']*)")
_ACTIVATIONS = MappingProxyType(
    {
        **{name: name for name in ("relu", "gelu", "gelu_tanh", "gelu_erf", "swish", "tanh", "abs")},
        **{"logistic": "sigmoid", "clip": "clamp", "clip_v2": "clamp"},
    }
)


def call_in(line: str) -> Call | None:
    found = _CALL.search(line)
    return found and (1, fields, line[found.end() :].rpartition(",")[0])  # without the time


def fields(text: str) -> dict[str, str]:
    parts = by_position(_PARTS, text.split(","))
    if parts["propagation"].startswith("backward"):
        raise UnsupportedError("gradient problems are not supported")
    memory = {found[0]: found[1:] for found in _MEMORY.findall(parts["memory"])}
    if not {"src", "wei", "dst"} <= memory.keys():
        raise InputError(CUT_SHORT)
    x_dims, w_dims = _dims(parts["problem"])
    x = _matrix(x_dims, memory["src"])
    if parts["kind"] == "inner_product":  # its weight is [oc, ic]
        w = _matrix(w_dims[::-1], memory["wei"]).transposed
    else:
        w = _matrix(w_dims, memory["wei"], packed_transposed=True)
    d = _matrix([*map(max, x_dims[:-2], w_dims[:-2]), x_dims[-2], w_dims[-1]], memory["dst"])
    trans_d, ldd = d.stored()
    named = product_fields(x, w) if trans_d == "N" else product_fields(w.transposed, x.transposed) | {"biasaxis": "n"}
    named |= {"dest": d.dtype, "ldc": str(ldd), "ldd": str(ldd), "source": "onednn"}
    if memory.get("bia", ("undef",))[0] != "undef":
        named["bias"] = memory["bia"][0]
    if not memory["wei"][1].islower():
        named["remark"] = "a packed weight is read as the w of x @ w.T"
    return named | _attributes(parts["attributes"])


def _dims(problem: str) -> tuple[list[int], list[int]]:
    """Of X and W. Inner products, and the matmuls of old releases, name their sizes: mb38ic320oc1280, m38n1280k320."""
    shapes = problem.split(":")[:2]
    if len(shapes) == 2 and all(map(_DIMS.fullmatch, shapes)) and shapes[0].count("x") == shapes[1].count("x"):
        x, w = ([int(size) for size in shape.split("x")] for shape in shapes)
        return x, w
    size = {name: int(value) for name, value in _NAMED_SIZE.findall(problem)}
    if {"mb", "ic", "oc"} <= size.keys():
        k = math.prod(size.get(name, 1) for name in ("ic", "id", "ih", "iw"))
        return [size["mb"], k], [k, size["oc"]]
    if {"m", "n", "k"} <= size.keys():
        batch = [size["b"]] if "b" in size else []
        return [*batch, size["m"], size["k"]], [*batch, size["k"], size["n"]]
    raise InputError(f"the problem {problem[:40]!r} cannot be read")


def _matrix(dims: list[int], memory: tuple[str, str, str], packed_transposed: bool = False) -> Matrix:
    """A tag lists the dimensions from the slowest to the fastest, and one with capitals is packed in blocks."""
    dtype, tag, padded = memory
    order = [ord(letter) - ord("a") for letter in tag]
    if sorted(order) != list(range(len(dims))):
        order = list(range(len(dims)))
        order[-2:] = order[:-3:-1] if packed_transposed else order[-2:]
    strides = [math.prod(dims[axis] for axis in order[order.index(at) + 1 :]) for at in range(len(dims))]
    if padded.count("x") + 1 == len(dims) and _DIMS.fullmatch(padded):
        strides = [int(stride) for stride in padded.split("x")]
    return Matrix(dims, strides, dtype)


def _attributes(text: str) -> dict[str, str]:
    named: dict[str, str] = {}
    found, left_out = _POST_OPS.search(text), []
    for step in filter(None, re.split(r"[+;]", found[1] if found else "")):
        name, _, argument = step.removeprefix("eltwise_").partition(":")
        if name == "sum" and not named:
            named["beta"] = "1"
        elif name in _ACTIVATIONS and "activation" not in named:
            leaky = name == "relu" and argument.partition(":")[0] not in ("", "0")
            named["activation"] = "leakyrelu" if leaky else _ACTIVATIONS[name]
        else:
            left_out.append(name[:40])
    if scales := re.search(r"attr-o?scales?:(\S*)", text):
        named["scale"] = "vector" if re.search(r"(?:^|wei:|src0?:)[1-9]", scales[1]) else "scalar"
    if mode := re.search(r"attr-fpmath:(tf32|bf16|f16)", text):
        named["computetype"] = "xf32_r" if mode[1] == "tf32" else f"f32_{mode[1]}_r"
    left_out += ["zero points"] * ("zero-points" in text)
    return named | ({"remark": f"a call is read without its {', '.join(left_out)}"} if left_out else {})
