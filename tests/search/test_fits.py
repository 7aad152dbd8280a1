import math

import numpy as np
import pytest

from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.search.fits import SWEEP_K, fit_line, linear_models
from gemmsmith.search.tile_aware import tile_aware, tile_aware_cases


def test_fits_of_a_real_csv_equal_polyfit(corpus):
    table = read_client_csv(corpus / "results/run-b/Cijk_Ailk_Bjlk_HBH_00.csv")
    rows = list({size.k: row for row, size in enumerate(table.sizes)}.values())
    ks = np.array([table.sizes[row].k for row in rows])
    assert len(set(ks)) > 2
    sweeps = {column: dict(zip(ks, speeds, strict=True)) for column, speeds in enumerate(table.speeds[rows].T)}
    models = linear_models(sweeps)
    assert len(models) == len(table.names)
    for column, model in models.items():
        slope, intercept = np.polyfit(ks, 1000 * ks / table.speeds[rows, column], 1)
        assert model.as_keys() == pytest.approx(
            {"slope": slope, "intercept": intercept, "max": table.speeds[rows].max()}, rel=1e-9
        )


def test_failed_cells_stay_out_of_a_fit():
    speeds = [1000 * k / (0.02 * k + 3) for k in SWEEP_K]
    speeds[:4] = -1, 0, math.nan, math.inf
    fit = fit_line(SWEEP_K, speeds)
    assert (fit.slope, fit.intercept, fit.points) == pytest.approx((0.02, 3, 7), rel=1e-9)
    assert fit.worst < 1e-9


def test_a_fit_reports_how_it_misses():
    fit = fit_line([1, 2, 3], [1000 / 1, 2000 / 4, 3000 / 1])
    assert (fit.slope, fit.intercept, fit.worst) == pytest.approx((0, 2, 1))


def test_one_value_of_k_gives_no_model():
    assert linear_models({"a": {32: 5.0, 64: -1.0}, "b": {}}) == {}


def keys(tile, split=1, **more):
    return {"MacroTile0": tile, "MacroTile1": 64, "WorkGroup": [16, 16, 1], "GlobalSplitU": split, **more}


def test_tile_aware_sizes_follow_the_largest_tiles():
    assert {case.size[:3] for case in tile_aware_cases([keys(32), keys(128)])} == {(36 * 128, 36 * 64, 1)}


def test_each_class_keeps_its_best_at_each_k_and_merges_with_the_winners():
    early, late, never, split, failed = keys(64, D=1), keys(64, D=2), keys(64, D=3), keys(64, 2), keys(128)
    speeds = [{32: 9, 64: 10}, {32: 5, 64: 12}, {32: 8, 64: 11}, {32: 1, 64: -1}, {32: -1, 64: math.nan}]
    merged, selected = tile_aware([keys(256), late | {"SolutionIndex": 7}], [early, late, never, split, failed], speeds)
    assert merged == [
        keys(256, SolutionIndex=0),
        late | {"SolutionIndex": 1, "Ideals": {32: 5, 64: 12}},
        early | {"SolutionIndex": 2, "Ideals": {32: 9, 64: 10}},
        split | {"SolutionIndex": 3, "Ideals": {32: 1}},
    ]
    assert selected == [1, 2, 3]
