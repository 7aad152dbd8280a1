"""`grouped_matmul` and `moe`, for one kind of array. What routes the tokens is never read here, only by kernels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.core.weights import group_of
from gemmsmith.ops.grouped import most_groups
from gemmsmith.ops.moe.description import FLOATS, ID_TYPES
from gemmsmith.runtime.caller import Caller
from gemmsmith.runtime.layer import named_activation, result_type
from gemmsmith.runtime.matching import Match, held, rounds
from gemmsmith.runtime.packing import Packed
from gemmsmith.runtime.quantised import Quantised
from gemmsmith.runtime.quantised_layer import plain_view
from gemmsmith.runtime.strides import NeedsCopy, Strided

PLAIN = ("", 0)  # a format of weights, and the size of its groups
COPIED = "{} does not lie as the library's kernels read it, so every call copies it. {}"


class Grouped(Caller):
    FIELDS: Mapping[str, str] = {"x": "b", "w": "a", "w_scales": "a_scales", "offsets": "offsets", "out": "d"}

    def __call__(self, x: Any, w: Any, offsets: Any, out: Any = None) -> Any:
        parts, kind = _parts("w", w)
        given = {"x": x, **parts, "offsets": _converted(self, offsets, "int64", DataType.I32)}
        return self.compute(given if out is None else given | {"out": out}, 1, 0, (isinstance(w, Packed), kind))

    def match(self, operands: Mapping[str, Strided], choices: tuple) -> Match:
        (packed, kind), x, offsets = choices, operands["x"], operands["offsets"]
        w = _weight("w", operands, kind)
        w = w if packed or kind[0] else w.turned()
        if len(x.shape) != 2 or x.shape[1] != w.shape[2]:
            remedy = "Pass x as [rows, in], and w as [groups, in, out] or packed from [groups, out, in]."
            raise InputError(f"x has the shape {x.shape}, and w has {w.shape[2]} inputs", remedy)
        (groups, m, k), n = w.shape, x.shape[0]
        if (offsets.shape, offsets.dtype) != ((groups,), DataType.I32):
            remedy = f"Pass {groups} integers of 32 bits: the row after each group's last."
            raise InputError(f"offsets is {offsets.dtype} {offsets.shape}", remedy)
        dest = operands["out"].dtype if "out" in operands else result_type(x.dtype)
        out, ldb, ldd = _rows(operands, (n, m), dest, ("offsets",))
        found = [one for one in _problems(self, "grouped", x, w, kind) if one.dest is dest and not one.trans_b]
        if not found:
            raise _lacking(self, f"op=grouped m={m} n={max(n, 1)} k={k} experts={groups}", x.dtype, kind)
        if not (fitting := [one for one in found if (w if one.trans_a else w.turned()).contiguous]):
            remedy = f"Tune it with trans_a={'NT'[not found[0].trans_a]}, or pack it from [groups, out, in]."
            raise NeedsCopy("w", operands["w"].shape, found[0].trans_a != packed, COPIED.format("w", remedy))
        problem = _best(self, fitting, Size(m, n, 1, k), groups, 0)
        call = Call.of(problem, Size(m, n, 1, k, ldd, ldd, 0, ldb))._replace(experts=groups)
        return Match(problem, call, True, self.FIELDS, out)


class Moe(Caller):
    FIELDS: Mapping[str, str] = {
        **{"x": "b", "gate_up": "a", "gate_up_scales": "a_scales", "down": "down", "down_scales": "down_scales"},
        **{"expert_ids": "ids", "expert_weights": "shares", "out": "d"},
    }

    def __call__(
        self, x: Any, gate_up: Any, down: Any, ids: Any, shares: Any, activation: str = "swiglu", out: Any = None
    ) -> Any:
        (first, kind), (second, other) = _parts("gate_up", gate_up), _parts("down", down)
        if kind != other:
            raise InputError("gate_up and down differ in their format or the size of its groups", "Pack them alike.")
        if not named_activation(activation)[1]:
            raise InputError(f"the activation {activation!r} has no gate", "Pass swiglu or geglu.")
        shares = _converted(self, shares, "float64", DataType.F32)
        given = {"x": x, **first, **second, "expert_ids": ids, "expert_weights": shares}
        return self.compute(given if out is None else given | {"out": out}, 1, 0, (activation, kind))

    def match(self, operands: Mapping[str, Strided], choices: tuple) -> Match:
        (activation, kind), (x, ids, shares) = choices, (operands[one] for one in ("x", "expert_ids", "expert_weights"))
        gate_up, down = (_weight(name, operands, kind) for name in ("gate_up", "down"))
        experts, k, m = down.shape
        if gate_up.shape != (experts, 2 * m, k) or x.shape[-1:] != (k,) or not m:
            cause = f"x has the shape {x.shape}, gate_up {gate_up.shape} and down {down.shape}"
            raise InputError(cause, "Pass [tokens, hidden], [experts, 2 * inner, hidden] and [experts, hidden, inner].")
        if not ids.shape or ids.shape != shares.shape or ids.shape[:-1] != x.shape[:-1] or not ids.shape[-1]:
            cause = f"expert_ids has the shape {ids.shape}, and expert_weights {shares.shape}"
            raise InputError(cause, f"For an x of the shape {x.shape}, pass both as [tokens, top_k].")
        if ids.dtype not in ID_TYPES or shares.dtype not in FLOATS:
            cause = f"expert_ids holds {ids.dtype}, and expert_weights {shares.dtype}"
            raise InputError(cause, "Pass int32 or int64, and floats.")
        for name, weight in (("gate_up", gate_up), ("down", down)):
            if weight.dtype is not x.dtype:
                raise InputError(f"x holds {x.dtype}, and {name} {weight.dtype}", "Give them one type.")
            if not weight.contiguous:
                raise NeedsCopy(name, weight.shape, False, COPIED.format(name, "Pack it once with lib.pack."))
        out, ldb, ldd = _rows(operands, x.shape, x.dtype, ("expert_ids", "expert_weights"))
        n, top_k = math.prod(x.shape[:-1]), ids.shape[-1]
        if not (found := _problems(self, "moe", x, gate_up, kind)):
            raise _lacking(self, f"op=moe m={m} n={max(n, 1)} k={k} experts={experts} top_k={top_k}", x.dtype, kind)
        problem = _best(self, found, Size(m, n, 1, k), experts, top_k)
        call = Call.of(problem, Size(m, n, 1, k, ldd, ldd, k, ldb))._replace(
            experts=experts,
            top_k=top_k,
            activation=named_activation(activation)[0],
            types=(("ids", ids.dtype), ("shares", shares.dtype)),
        )
        return Match(problem, call, True, self.FIELDS, out)


def _parts(name: str, w: Any) -> tuple[dict[str, Any], tuple[str, int]]:
    """A weight's arrays by name, and its format."""
    if isinstance(w, Quantised):
        return {name: w.codes, f"{name}_scales": w.scales}, (w.weights, w.group_size)
    return {name: w.weight if isinstance(w, Packed) else w}, PLAIN


def _converted(caller: Caller, array: Any, native: str, dtype: DataType) -> Any:
    """A copy in this type of an array that holds a type which no kernel reads."""
    if not str(getattr(array, "dtype", "")).endswith(native):
        return array
    copy = caller.arrays.maker(Strided.packed(tuple(array.shape), dtype))()
    copy[...] = array
    return copy


def _weight(name: str, operands: Mapping[str, Strided], kind: tuple[str, int]) -> Strided:
    w = operands[name]
    if len(w.shape) != 3 or not w.shape[0]:
        raise InputError(f"{name} has the shape {w.shape}", "Pass three axes, the first of which counts the experts.")
    return plain_view(name, w, operands[f"{name}_scales"], kind, operands["x"].dtype) if kind[0] else w


def _rows(
    operands: Mapping[str, Strided], shape: tuple[int, ...], dest: DataType, dense: Iterable[str]
) -> tuple[Strided, int, int]:
    """The result, and the elements between the rows of x and between its own. `dense` operands have no padding."""
    out = operands.get("out") or Strided.packed(shape, dest)
    if (out.shape, out.dtype) != (shape, dest):
        raise InputError(f"out is {out.dtype} {out.shape}", f"Pass {dest} of the shape {shape}.")
    lying = {"x": operands["x"].pitch, "out": out.pitch} | {name: operands[name].contiguous for name in dense}
    for name in (name for name in lying if not lying[name]):
        raise NeedsCopy(name, operands[name].shape)
    return out, lying["x"], lying["out"]


def _problems(caller: Caller, op: str, x: Strided, w: Strided, kind: tuple[str, int]) -> list[ProblemType]:
    """Kernels take up to as many experts as they were tuned for."""
    own = (one for one in caller.catalogue.problems if (one.op, one.a, one.b) == (op, w.dtype, x.dtype))
    return [one for one in own if (one.weights, group_of(one)) == kind and w.shape[0] <= most_groups(one)]


def _best(caller: Caller, problems: Iterable[ProblemType], size: Size, experts: int, top_k: int) -> ProblemType:
    def distance(one: ProblemType) -> tuple:
        other = one.experts != experts, one.top_k != top_k
        return rounds(one), *other, not caller.catalogue.tuned(one, size), len(one.features)

    return min(problems, key=distance)


def _lacking(caller: Caller, row: str, dtype: DataType, kind: tuple[str, int]) -> UnsupportedError:
    row += f" dtype={dtype}" + f" weights={kind[0]}" * bool(kind[0]) + f" group_size={kind[1]}" * (kind[0] == "int4")
    return UnsupportedError(
        f"the library has no kernels for this call; it holds {held(caller.catalogue.problems)}",
        f"Add a row with {row} to your shape CSV, where n may be a range such as 1..8192, and run `gemmsmith tune` "
        "again.",
    )
