"""The report's plots and the summary, from made-up outcomes."""

import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, ProblemType, Shape, Size
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.pipeline.steps.outcome import Outcome
from gemmsmith.report import charts, curves, gains
from gemmsmith.report.page import render
from gemmsmith.report.summary import summary_text
from gemmsmith.runtime.selection import TileModel
from gemmsmith.search.fits import linear_models
from gemmsmith.search.ranges.choice import Piece, Served

PROBLEM = ProblemType.of(DataType.F32, trans_a=True)
SOLUTION = Solution("host", 16, 6, 1)
RATIOS = {1: 2.0, 16: 1.25, 256: 0.8}


def case(n):
    return Case(Size(512, n, 1, 256))


@pytest.fixture
def tuned():
    rows = [Measurement(case(n), SOLUTION, Timing.MEASURED, Status.OK, (n * 1e-5,)) for n in RATIOS]
    served = Served(Shape(PROBLEM, case(256), name="<up>", first_n=1), [Piece(1, 256, SOLUTION)], [(1, 1e-5)])
    found = {"history": rows, "winners": {row.case: row for row in rows}, "kept": [SOLUTION], "ranges": [served]}
    shapes = [Shape(PROBLEM, case(n), name="<up>") for n in RATIOS]
    return Outcome(
        "stem", "host", PROBLEM, Timing.MEASURED, DeviceInfo("host", "a CPU", 2, 0, 0), shapes=shapes, **found
    )


@pytest.fixture
def comparison(tmp_path):
    row = {"name": "<up>", "problem": problem_name(PROBLEM), "m": 512, "batch": 1, "count": 1, "peer_us": 10}
    row |= {"solution": SOLUTION.name}
    rows = [row | {"n": n, "k": 256, "ratio": ratio, "ratio_serial": ratio} for n, ratio in RATIOS.items()]
    rows.append(row | {"n": 4, "k": 99, "ratio": 1, "ratio_serial": 1})
    (tmp_path / "compare.json").write_text(json.dumps({"device": "a CPU", "peer": "OpenBLAS", "shapes": rows}))
    return tmp_path / "compare.json"


def test_a_ranges_gain_is_a_curve_through_its_own_races(tuned, comparison):
    (group,) = curves.range_plots([tuned], gains.against_peer(comparison, [tuned]))
    assert {row.size.n: row.ratio for row in group.ranges[0].gains} == pytest.approx(RATIOS)
    assert [point.y < group.gain.level for point in group.gain.series[0].line] == [True, True, False]
    page = render([tuned], comparison)
    assert "<up>" not in page
    assert "<up>, 256 tokens: 0.80" in html.unescape(page)


def test_modelled_times_are_never_set_beside_a_peer(tuned, comparison):
    tuned.timing = Timing.MODELLED
    assert "OpenBLAS" not in render([tuned], comparison)
    assert "modelled us" in summary_text([tuned], [], None, keeps_baseline=False)


def test_the_model_that_selects_is_judged_at_the_points_of_tensiles_line(tuned):
    model = TileModel(16, 6, 1, 1, 2, launch=1e-5, per_step=1e-9)
    sweep = {k: 2 * 64 * 64 * k / (1.25 * model.seconds(64, 64, 1, k)) / 1e9 for k in (32, 256, 4096)}
    tuned.sweep_mn, tuned.sweeps, tuned.tile_models = (64, 64), {"one": sweep}, {"one": model}
    tuned.models = linear_models(tuned.sweeps)
    assert curves.misses(tuned)["one"] == pytest.approx((0.2, 0.2))
    (series,) = curves.model_plot(tuned).series
    assert series.dashed[0].y == series.points[0].y < series.line[0].y


@pytest.mark.parametrize(("keeps", "verdict"), [(True, "kept the baseline"), (False, "slower")])
def test_the_summary_ends_with_the_gain_over_the_named_peer(tuned, comparison, keeps, verdict):
    text = summary_text([tuned], [], gains.against_peer(comparison, [tuned]), keeps)
    assert re.search(f"512x256x256 .* 0.80 +{verdict}\n", text)
    assert text.endswith("Measured: 1.19 times the speed of OpenBLAS, in geomean over 4 shapes. Slower on 1.\n")


def test_the_summarys_columns_fit_the_kind_of_run(tuned):
    fitted = Outcome("stem", "gfx942", PROBLEM, Timing.IMPORTED, models=linear_models({"one": {32: 1.0, 64: 2.0}}))
    columns = [re.split("  +", summary_text([one], [], None, False).splitlines()[0]) for one in (tuned, fitted)]
    assert columns == [
        ["logic file", "times", "sizes", "candidates", "compiled", "rejected", "tried", "intervals"],
        ["logic file", "times", "solutions", "fitted", "largest rms error", "best GFLOPS"],
    ]


def test_another_programs_kernels_are_not_called_ours(tuned, tmp_path):
    tuned.generator = "Tensile 4.43"
    for text in summary_text([tuned], [], None, False), render([tuned], tmp_path / "absent"):
        assert "of Tensile 4.43" in text
        assert "gemmsmith's own" not in html.unescape(text)


@given(st.floats(1e-3, 1e7), st.floats(0, 5))
def test_every_axis_has_ticks_whose_labels_fit_its_margins(least, decades):
    ticks = charts.Axis([least, least * 10**decades], charts.LEFT, charts.RIGHT).ticks()
    assert 3 <= len(ticks) <= charts.MOST_TICKS
    assert all(charts.LEFT <= pixel <= charts.RIGHT and len(label) <= 8 for pixel, label in ticks)


def test_a_short_axis_has_even_ticks_with_one_among_them():
    assert [label for _, label in charts.Axis([0.92, 1.1], 0, 100).ticks()] == ["0.9", "1", "1.1"]
