"""Every script's first import. A conda environment holds the dependencies alone, and gets the package from here."""

import gc
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT.parents[1] if ROOT.name == "bundled" else ROOT / "src"))

# Searching the modules for garbage, as they load and again at exit, is a fifth of a short job.
gc.disable()
from gemmsmith.pipeline.run.job import job  # noqa: E402

gc.freeze()
gc.enable()

__all__ = ["job"]
