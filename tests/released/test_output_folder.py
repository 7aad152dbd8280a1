"""run/ holds the records of a run of gemmsmith 0.1.0, which `compare` and `rerun` read."""

import shutil
from pathlib import Path

import pytest

from gemmsmith.core.errors import InputError
from gemmsmith.pipeline.planning.plan import read_plan
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.report import write_report
from gemmsmith.tools.rerun import rerun

RUN = Path(__file__).parent / "run"


def test_its_report_is_written_again(tmp_path):
    shutil.copytree(RUN, tmp_path / "out")
    assert "40x50x24" in write_report(tmp_path / "out").read_text()


def test_its_solutions_are_found():
    with pytest.raises(InputError, match="Did you mean MT16x16x16_"):
        next(rerun(read_plan(OutputTree(RUN)), "MT16x16x16_W1_MI16_PGR1_GSU1_WGM8_R1_U4_WGMXCC8_trito", None, 0, None))
