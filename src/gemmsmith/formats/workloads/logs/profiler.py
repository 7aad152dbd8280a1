"""A Chrome trace of PyTorch's profiler. It is one JSON document of any size, read an event at a time."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.text import stream_chunks
from gemmsmith.formats.workloads.logs.record import Call
from gemmsmith.formats.workloads.logs.row_major import Matrix, product_fields

MAX_EVENT = 16 << 20  # characters

_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')
_GAP = re.compile(r"[\s,]*")
_ARGUMENTS = ("Input Dims", "Input Strides", "Input type", "Concrete Inputs")
_ADDING = ("addmm", "addmv", "baddbmm", "_addmm_activation")  # their first argument is added
_OPERATORS = frozenset(
    f"aten::{name}{end}" for name in ("mm", "bmm", "mv", "_int_mm", "_scaled_mm", *_ADDING) for end in ("", "_")
)
_SCALAR_TYPES = MappingProxyType(  # c10::ScalarType
    {"5": "f16", "6": "f32", "15": "bf16", "23": "bf8", "24": "f8", "25": "bf8_fnuz", "26": "f8_fnuz"}
)
_THREADS_KEPT = 1000


class _Event(NamedTuple):
    line: int
    name: str
    start: float
    end: float
    call: Call


def is_trace(path: Path) -> bool:
    head = next(stream_chunks(path), "")
    return head.lstrip().startswith("{") and bool(_EVENTS.search(head))


def calls(path: Path) -> Iterator[tuple[int, Call]]:
    """An operator may run another, which is no second call. Under autocast it runs itself, in the types that count."""
    latest: dict[str, _Event] = {}
    for line, event in _events(path):
        if event is None:
            yield line, (1, _broken, "")
        elif event.get("cat") in ("cpu_op", "Operator") and str(event.get("name")) in _OPERATORS:
            thread, new = f"{event.get('pid')} {event.get('tid')}", _event(line, event)
            old = latest.pop(thread, None)
            if old and old.start <= new.start < old.end:
                new = old._replace(call=new.call) if new.name == old.name else old
            elif old:
                yield old.line, old.call
            latest[thread] = new
            if len(latest) > _THREADS_KEPT:
                old = latest.pop(next(iter(latest)))
                yield old.line, old.call
    yield from ((event.line, event.call) for event in latest.values())


def fields(text: str) -> dict[str, str]:
    name, dims, strides, types, scalars = json.loads(text)
    if not dims:
        raise InputError("the trace has no shapes, since record_shapes was off", "Profile with record_shapes=True.")
    if not strides:
        raise InputError("the trace has no Input Strides, so the transposes are unknown", "Use gemmsmith.record.")
    try:
        return _call_fields(name.removeprefix("aten::").rstrip("_"), dims, strides, types, scalars or [])
    except (TypeError, LookupError, AttributeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"the arguments of {name} are not as PyTorch records them") from None


def _call_fields(name: str, dims: Any, strides: Any, types: Any, scalars: Any) -> dict[str, str]:
    types = [dtype if "complex" in dtype else dtype.removeprefix("c10::") for dtype in types]
    types = ["i8" if dtype == "signed char" else dtype for dtype in types]
    at = int(name in _ADDING)
    x, w = (Matrix(dims[one], strides[one], types[one]) for one in (at, at + 1))
    if len(w.dims) == 1:
        w = Matrix([w.dims[0], 1], [1, w.dims[0]], w.dtype)
    named = product_fields(x, w) | {"source": "pytorch"}
    given = {place: str(value) for place, value in enumerate(scalars) if value != ""}
    if name in _ADDING:
        beta = given.get(3, "1")
        is_bias = beta in ("1", "1.", "1.0") and name != "addmv" and dims[0] == [w.dims[-1]]
        named |= {"bias": types[0]} if is_bias else {"beta": str(abs(complex(beta.replace("i", "j"))))}
    if name == "_addmm_activation":
        named["activation"] = "gelu" if given.get(5) == "True" else "relu"
    if name == "_scaled_mm":
        counts = [math.prod(dims[2]), math.prod(dims[3])]
        if "e8m0" in types[2] or counts[0] not in (1, x.dims[0]) or counts[1] not in (1, w.dims[1]):
            raise UnsupportedError("block scaling is not supported")
        named |= {"scale": "scalar" if counts == [1, 1] else "vector", "bias": types[4]}
        named["dest"] = _SCALAR_TYPES.get(given.get(6, ""), x.dtype)
    return named


def _broken(text: str) -> dict[str, str]:
    raise InputError("the trace is cut short or damaged here, and the rest is not read")


def _event(line: int, event: dict[str, Any]) -> _Event:
    arguments = event["args"] if isinstance(event.get("args"), dict) else {}
    start, length = (value if isinstance(value, int | float) else 0 for value in (event.get("ts"), event.get("dur")))
    text = json.dumps([event["name"], *map(arguments.get, _ARGUMENTS)])
    return _Event(line, event["name"], start, start + length, (1, fields, text))


def _events(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each event with its line, and None where the list breaks off."""
    chunks, decode = stream_chunks(path), json.JSONDecoder(strict=False).raw_decode
    text = next(chunks)
    at = next(_EVENTS.finditer(text)).end()
    line, counted = 1, 0
    while True:
        at = next(_GAP.finditer(text, at)).end()
        line, counted = line + text.count("\n", counted, at), at
        if text.startswith("]", at):
            return
        try:
            event, at = decode(text, at)
        except (ValueError, RecursionError):
            more = next(chunks, "")
            if not more or len(text) - at > MAX_EVENT:
                yield line, None
                return
            text, at, counted = text[at:] + more, 0, 0
        else:
            if isinstance(event, dict):
                yield line, event
