"""What the speeds of a logic file mean, and whether those of two files may be compared."""

from __future__ import annotations

from typing import Any

from gemmsmith.core.arch import ARCHITECTURES
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.logic import Logic, Row


def incomparable(a: Logic, b: Logic) -> str | None:
    """Why the two files' speeds say nothing of each other, or None."""
    first, second = speed_basis(a), speed_basis(b)
    if "Sources" in a.speed_provenance or "Sources" in b.speed_provenance:
        return "one file is a merge of unlike sources"
    if all(str(each["generator"]).startswith("gemmsmith ") for each in (first, second)):
        del first["generator"]  # our versions time alike
    if None in (first["unit"], second["unit"]):
        del first["unit"]
    return "; ".join(f"{key} {first[key]} against {second[key]}" for key in first if first[key] != second[key]) or None


def speed_basis(logic: Logic) -> dict[str, Any]:
    """What a file's speeds mean. Tensile's files do not state their unit; none above 100 suggests shares of peak."""
    origin, top = logic.speed_provenance, max((row.speed for row in logic.rows), default=0)
    unit = "GFLOPS" if origin or top > 100 else "percent"
    return {
        "generator": origin.get("Generator", "Tensile"),
        "timing": {"imported": "measured"}.get(timing := str(origin.get("Timing", "imported")), timing),
        "device": origin.get("Device") or logic.arch,
        "compute units": compute_units(logic),
        "unit": (unit + " per compute unit" * (logic.item("PerfMetric") == "CUEfficiency")) if top > 0 else None,
    }


def best_rows(logic: Logic) -> dict[Size, Row]:
    """The faster row of each size, keyed with its leading dimensions filled in."""
    keys, best = logic.problem_keys, dict[Size, Row]()
    for row in logic.rows:
        m, n, batch, k, *given = row.size
        packed = m, m, k if keys["TransposeA"] else m, n if keys["TransposeB"] else k
        size = Size(m, n, batch, k, *map(max, given, packed))
        if size not in best or row.speed > best[size].speed:
            best[size] = row
    return best


def compute_units(logic: Logic) -> int | None:
    return logic.compute_units or (ARCHITECTURES[logic.arch].compute_units if logic.arch in ARCHITECTURES else None)
