"""Which candidate each of Tensile's solutions and rejections came from.

Tensile resolves -1, overrides some values, drops duplicates in silence, and from release 5 on keeps no order. So each
of its answers goes to the candidate that it contradicts least. Times are paired with its solutions, not with our
candidates, so a wrong guess here can misplace a reason but never a time.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gemmsmith.core.solution import spelt
from gemmsmith.families.external import Keys
from gemmsmith.formats.tensile.solution_keys import geometry

DERIVED = 0.01  # how much a -1 disagrees with any value: a candidate that names the value itself comes first
_REJECTION = re.compile(r"^reject: (.*?)^rejecting solution\s+([^\n]*)|^rejecting solution\s+([^\n]*)", re.M | re.S)
_COUNTS = re.compile(r"Actual Solutions: (\d+) / (\d+) after KernelWriter")
_REFUSAL = re.compile(r"(?:Generating asm kernel error|overflowed resources)[^\n]*")


class Rejection(NamedTuple):
    name: str  # Tensile's full name of the solution, which holds every parameter
    reason: str


def rejections(output: str) -> list[Rejection]:
    found = []
    for reasons, name, unexplained in _REJECTION.findall(output):
        first = reasons.partition("\nreject: ")[0]
        found.append(Rejection(name or unexplained, " ".join(first.split())[:300] or "no reason was given"))
    return found


def generator_refusals(output: str) -> str:
    """What the kernel writer said of the kernels that it dropped, which it does not name. Empty if it dropped none."""
    counts = _COUNTS.search(output)
    if counts and counts[1] == counts[2]:
        return ""
    said = list(dict.fromkeys(line.rpartition("error: ")[2][:120] for line in _REFUSAL.findall(output)))
    return "; ".join(said[:3]) or "no reason was given"


def outcomes(candidates: Sequence[Keys], solutions: Sequence[Keys], output: str) -> list[int | str]:
    """For each candidate, the position of its solution, or why it has none."""
    wanted = [keys | geometry(keys) for keys in candidates]
    by_tile = defaultdict(list)
    for at, keys in enumerate(wanted):
        by_tile[_tile(keys)].append(at)
    varying = {tile: _varying([wanted[at] for at in members]) for tile, members in by_tile.items()}

    def disagreement(at: int, position: int) -> float:
        asked, got = wanted[at], solutions[position]
        differing = (name for name in varying[_tile(asked)] if name in got and got[name] != asked.get(name, -1))
        return sum(DERIVED if asked.get(name, -1) == -1 else 1 for name in differing)

    pairs = [(at, position) for position, keys in enumerate(solutions) for at in by_tile.get(_tile(keys), ())]
    found: dict[int, int | str] = dict(_assign(pairs, disagreement))
    left, rejected = [at for at in range(len(wanted)) if at not in found], rejections(output)
    tokens = {at: _tokens(wanted[at]) for at in left}
    named = _assign(
        ((at, number) for at in left for number in range(len(rejected))),
        lambda at, number: sum(not any(form in rejected[number].name + "_" for form in forms) for forms in tokens[at]),
    )
    found |= {at: f"Tensile rejects it: {rejected[number].reason}" for at, number in named.items()}
    twins = {at for at, position in pairs if at not in found and disagreement(at, position) < 1}
    refusals = generator_refusals(output)
    same = "Tensile derives the same solution from it as from another candidate"
    refused = f"Tensile's generator refuses it: {refusals}" if refusals else same
    return [found.get(at, same if at in twins else refused) for at in range(len(wanted))]


def _tile(keys: Keys) -> tuple[Any, Any]:
    return keys.get("MacroTile0"), keys.get("MacroTile1")


def _varying(members: Sequence[Keys]) -> list[str]:
    names = {name for keys in members for name in keys}
    return [name for name in names if any(keys.get(name) != members[0].get(name) for keys in members)]


def _assign(pairs: Iterable[tuple[int, int]], cost: Callable[[int, int], float]) -> dict[int, int]:
    """Each left to one right, the cheapest pairs first, and in order where they tie."""
    assigned: dict[int, int] = {}
    taken = set()
    for _, left, right in sorted((cost(*pair), *pair) for pair in pairs):
        if left not in assigned and right not in taken:
            assigned[left] = right
            taken.add(right)
    return assigned


def _tokens(keys: Keys) -> list[set[str]]:
    """For each parameter, the ways in which a name or a printed dict may hold it. Classic keeps a name's digits."""
    tile = f"_MT{keys['MacroTile0']}x{keys['MacroTile1']}x"
    tokens = [{tile}, {f"{tile}{keys.get('DepthU')}_"}, {"_MI{}x{}x".format(*keys.get("MatrixInstruction") or "--")}]
    for name, value in keys.items():
        shorts = re.sub("[^A-Z]", "", name), re.sub("[^A-Z0-9]", "", name)
        tokens.append({f"'{name}': {value!r}", *(f"_{short}{spelt(value)}_" for short in shorts)})
    return tokens
