"""The float64 result of an expert layer."""

from __future__ import annotations

import numpy as np

from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import ProblemType
from gemmsmith.ops.activations import activated
from gemmsmith.ops.base import Inputs
from gemmsmith.ops.draws import rounding_of_sum
from gemmsmith.ops.expected import Expected, stored, widen
from gemmsmith.ops.gemm.reference import EPILOGUE_ROUNDINGS
from gemmsmith.ops.weights import distinct_rows

SPREAD = 4  # errors of random signs, each below its bound, sum to less than this times the root of the bounds' squares


def expect(problem: ProblemType, call: Call, inputs: Inputs) -> dict[str, Expected]:
    (m, _, _, k), grid = call.size[:4], inputs.grid("d")
    ids, shares = (inputs.values[name][0][:, grid.columns] for name in ("ids", "shares"))
    slots, tokens = np.nonzero((ids >= 0) & (ids < call.experts))
    used, which = np.unique(ids[slots, tokens].astype(np.int64), return_inverse=True)
    values, errors = np.zeros((2, len(grid.columns), len(grid.rows)))
    if len(used):
        x = widen(inputs.read("b", grid._replace(rows=np.arange(k))))[0]
        first, first_places = distinct_rows(problem, inputs, "a", used[:, None], np.arange(2 * m))
        sums = (first @ x)[first_places[which], tokens[:, None]]
        sum_error = rounding_of_sum(k) * _size(first) * _size(x)
        inner, inner_error = _gated(problem, call, sums[:, :m], sums[:, m:], sum_error)
        second, second_places = distinct_rows(problem, inputs, "down", used[:, None], grid.rows)
        for expert, places in enumerate(second_places):
            own, down = which == expert, second[places].T
            result = inner[own] @ down
            error = SPREAD * np.sqrt(inner_error[own] ** 2 @ down**2) + rounding_of_sum(m) * _size(down) * _size(inner)
            error += _rounding(problem, result)
            share = widen(shares[slots[own], tokens[own]])[:, None]
            np.add.at(values, tokens[own], share * result)
            np.add.at(errors, tokens[own], np.abs(share) * error)
    return {"d": stored("D", grid, values.T[None], errors.T[None], problem.dest)}


def _gated(
    problem: ProblemType, call: Call, gate: np.ndarray, up: np.ndarray, error: float
) -> tuple[np.ndarray, np.ndarray]:
    gate, gate_error = activated(problem, call, gate, np.full(gate.shape, error))
    return gate * up, np.abs(gate) * error + gate_error * (np.abs(up) + error) + _rounding(problem, gate * up)


def _rounding(problem: ProblemType, values: np.ndarray) -> np.ndarray:
    """To D's type, which may flush what f16 holds only as a subnormal number."""
    relative = problem.dest.roundoff + EPILOGUE_ROUNDINGS * problem.scalar.roundoff
    return relative * np.abs(values) + 2.0**-14 * (problem.dest.numpy == np.float16) * (np.abs(values) < 2.0**-14)


def _size(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.size else 0.0
