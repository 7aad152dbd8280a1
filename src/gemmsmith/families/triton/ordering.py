"""Checks on compiled gfx code that no run can make: the memory ordering around an exchange of sums."""

from __future__ import annotations

import re
from types import MappingProxyType
from typing import NamedTuple

from gemmsmith.core.kernel import CodeObject, Kernel


class Ordering(NamedTuple):
    """Patterns of the instructions that device scope takes on one architecture."""

    drain: str  # each wavefront waits for its stores, before the barrier
    release: str  # between the barrier and the counter's atomic
    acquire: str  # after the atomic


_WAIT = r"s_waitcnt[^\n]* vmcnt\(0\)"
_SEVERAL_L2S = Ordering(_WAIT, rf"buffer_wbl2 sc1.*{_WAIT}", rf"{_WAIT}.*buffer_inv sc1")
_RDNA3 = Ordering(r"s_waitcnt_vscnt null, 0x0", "", rf"{_WAIT}.*buffer_gl1_inv")
ORDERINGS = MappingProxyType(
    {
        "gfx90a": Ordering(_WAIT, "", rf"{_WAIT}.*buffer_wbinvl1"),
        "gfx942": _SEVERAL_L2S,
        "gfx950": _SEVERAL_L2S,
        "gfx1100": _RDNA3,
        "gfx1151": _RDNA3,
        "gfx1201": Ordering(r"s_wait_storecnt\w* 0x0", "", r"s_wait_loadcnt\w* 0x0.*global_inv scope:SCOPE_DEV"),
    }
)
_ARRIVAL = re.compile(r"^(?:global|buffer)_atomic_add", re.MULTILINE)
_STORE = re.compile(r"^(?:global|buffer)_store", re.MULTILINE)
_READ_OR_BARRIER = re.compile(r"^(?:(?:global|buffer)_load|s_barrier)", re.MULTILINE)


def exchanging(kernel: Kernel) -> list[CodeObject]:
    """The kernel's code objects whose workgroups exchange sums."""
    solution = kernel.solution
    shares = {"gemm": solution.split_k > 1 or solution.stream_k, "down": solution.option("SecondSplit") > 1}
    return [code for code in kernel.objects if shares.get(code.role)]


def ordering_fault(listing: str, arch: str) -> str | None:
    """What the code of a split-K or stream-K kernel lacks around a counter's atomic, or None."""
    ordering, arrivals = ORDERINGS[arch], [found.start() for found in _ARRIVAL.finditer(listing)]
    if not arrivals:
        return "its workgroups share tiles, and no atomic counts them in"
    for at in arrivals:
        since_store, until_read = _STORE.split(listing[:at])[-1], _READ_OR_BARRIER.split(listing[at:], 1)[0]
        if not re.search(f"{ordering.drain}.*s_barrier.*{ordering.release}", since_store, re.DOTALL):
            return "its sums are not released at device scope before the counter is raised"
        if not re.search(ordering.acquire, until_read, re.DOTALL):
            return "the other workgroups' sums are not acquired at device scope after the counter is read"
    return None
