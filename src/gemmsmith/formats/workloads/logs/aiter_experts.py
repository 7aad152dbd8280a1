"""The line in which aiter's fused MoE says that it has no tuned kernel for a layer."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads import aiter
from gemmsmith.formats.workloads.logs.record import CUT_SHORT, Call, by_position

MARKER = "[fused_moe] using "

_CALL = re.compile(r" default for \((?:'gfx\w+', )?([^)]*\)?)")
_KEYS = "cunum token modeldim interdim expert topk acttype dtype qdtypea qdtypew qtype useg1u1"
_ENUM = re.compile(r"<([\w.]+): \d+>")


def call_in(line: str) -> Call | None:
    found = _CALL.search(line)
    return found and (1, fields, found[1])


def fields(text: str) -> dict[str, str]:
    if not text.endswith(")"):
        raise InputError(CUT_SHORT)
    values = _ENUM.sub(r"\1", text[:-1]).replace("'", "").split(",")
    return aiter.call_fields(by_position(_KEYS.split(), values), "")
