"""The model that selects for sizes that nobody tuned, and its fit."""

from dataclasses import replace

import numpy as np
import pytest

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.runtime.selection import SWEEP_M, SWEEP_N, Selector, TileModel, model_of
from gemmsmith.search.fits import sweep_cases
from gemmsmith.search.task import Task
from gemmsmith.search.tile_fit import probe_cases, tile_models

MODEL = TileModel(128, 64, 32, 1, 10, launch=1.0, per_wave=10.0, per_step=100.0)
GPU = Task(ProblemType.of(DataType.BF16), architecture("sm_90"), {}, ())
HOST = replace(GPU, arch=architecture("host"), info=DeviceInfo("host", "", 4, 0, 0, isa="avx2"))


@pytest.mark.parametrize(
    ("change", "size", "seconds"),
    [
        ({}, (128, 640, 1, 64), 1 + 210),
        ({}, (128, 641, 1, 64), 1 + 2 * 210),
        ({}, (128, 640, 3, 65), 1 + 3 * 310),
        ({"split_k": 2}, (128, 320, 1, 64), 1 + 110),
        ({"shared": 1.0}, (128, 960, 1, 64), 1 + 1.5 * 210),
        ({"per_output": 280 / 8192}, (128, 64, 1, 64), 1 + 350),
        ({"per_input": 280 / 12288, "in_turn": 1.0}, (128, 64, 1, 64), 1 + 490),
    ],
    ids=["one wave", "one tile more", "batch and a ragged step", "split", "stream-K", "overlapped", "in turn"],
)
def test_the_time_follows_waves_steps_and_traffic(change, size, seconds):
    assert MODEL._replace(**change).seconds(*size) == pytest.approx(seconds)


def test_a_linear_model_gives_its_own_line_at_the_sweeps_size():
    keys = {"MacroTile0": 256, "MacroTile1": 128, "DepthU": 64, "LinearModel": {"slope": 0.002, "intercept": 0.5}}
    gflops = 1000 * 4096 / (0.002 * 4096 + 0.5)
    assert model_of(keys, 304).seconds(SWEEP_M, SWEEP_N, 1, 4096) == pytest.approx(
        2e-9 * SWEEP_M * SWEEP_N * 4096 / gflops
    )


def test_selection_takes_the_table_first_and_then_the_quickest_model():
    selector = Selector({(16, 16, 1, 64): 0}, [MODEL, None, TileModel(16, 16, 32, 1, 10, per_step=10.0)])
    assert selector.ranked(16, 16, 1, 64) == (0, 2, 1)
    assert selector.ranked(17, 16, 1, 64) == (2, 0, 1)
    assert selector.ranked(4096, 4096, 1, 64) == (0, 2, 1)


@pytest.mark.parametrize(
    ("task", "true"),
    [
        (GPU, TileModel(128, 128, 64, 1, 132, 0.1, 3e-6, 2e-6, 4e-7, 7e-13, 1e-12)),
        (HOST, TileModel(128, 128, 64, 1, 4, 0.1, 2e-6, 3e-6, 2e-5, 1e-10, 2e-10, 1.0)),
    ],
    ids=["GPU", "host"],
)
def test_a_fit_to_noisy_probes_predicts_other_sizes(task, true):
    solution, wrong, random = Solution("triton", 128, 128, 64), Solution("triton", 64, 64, 64), np.random.default_rng(0)
    cases = [*probe_cases(task), *sweep_cases(512, 256)]
    times = {case: (true.seconds(*case.size[:4]) * random.lognormal(0, 0.02),) for case in cases}
    found = [Measurement(case, solution, Timing.MEASURED, samples=samples) for case, samples in times.items()]
    found.append(Measurement(cases[0], wrong, Timing.MEASURED, Status.WRONG, (1e-9,)))
    fitted = tile_models(task, [solution, wrong], found)
    assert list(fitted) == [solution]
    m, n, k = 2 ** random.uniform(6, 12, (3, 50))
    errors = abs(TileModel(**fitted[solution]).seconds(m, n, 1, k) / true.seconds(m, n, 1, k) - 1)
    assert np.median(errors) < 0.03
    assert errors.max() < 0.15
