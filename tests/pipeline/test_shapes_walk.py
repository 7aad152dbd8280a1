"""The walk-through of docs/tuning.md, block by block and as it is written."""

import os
import re
import sys
from pathlib import Path

from support.commands import ROOT, run


def test_shapes_are_tuned_and_called_from_python_and_c(tmp_path):
    page, path = (ROOT / "docs/tuning.md").read_text(), f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    names, said = iter(re.findall(r"Save this as `(.*?)`", page)), []
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    assert [kind for kind, _ in blocks] == ["csv", "sh", "python", "text", "c", "sh", "text"]
    for kind, text in blocks:
        if kind == "text":
            assert said[-1] == text
        elif kind in ("sh", "python"):
            said.append(run(*(["sh", "-e"] if kind == "sh" else [sys.executable]), "-c", text, cwd=tmp_path, PATH=path))
        else:
            (tmp_path / next(names)).write_text(text)
    assert re.search(r"against numpy.*Geomean over 2 of 2 shapes", said[0], re.DOTALL)
