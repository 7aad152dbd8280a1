"""The lines in which aiter says that its tables lack a shape."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads import aiter
from gemmsmith.formats.workloads.logs.record import CUT_SHORT, Call
from gemmsmith.formats.workloads.words import field_name

MARKER = "shape is "

_CALL = re.compile(r"shape is (?:B: ?\d+, )?M: ?\d")
_PAIR = re.compile(r"(\w+)(?:: ?|=| is )'?([\w.]+)")


def call_in(line: str) -> Call | None:
    found = _CALL.search(line)
    return found and (1, fields, line[found.start() + len(MARKER) :])


def fields(text: str) -> dict[str, str]:
    keys, missed, table = text.partition("not found tuned")
    if not missed:
        raise InputError("aiter has tuned this shape already" if "tuned on" in text or "padded" in text else CUT_SHORT)
    names = {"b": "batch", "otype": "dest"}
    row = {names.get(name.lower()) or field_name(name): value for name, value in _PAIR.findall(keys)}
    table = table.partition(",")[0].rpartition("/")[2]
    if "qdtypew" not in row:  # the operator shows in the keys, where the table has a name of the user's own
        table += " a8w8" if "batch" in row else " blockscale" * ("a8w8" not in table)
    return aiter.call_fields(row, table)
