"""`gemmsmith update`."""

from __future__ import annotations

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from gemmsmith.cli.logic_options import add_dialect, whole_number
from gemmsmith.tools.update import Update


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--logic_path", "--logic-path", type=Path, required=True, help="a logic file, or a tree of them"
    )
    parser.add_argument("--output_path", "--output-path", type=Path, help="a folder to mirror it in; default: in place")
    parser.add_argument("-n", "--dry-run", action="store_true", help="say what would change, and write nothing")
    parser.add_argument("--diff", action="store_true", help="print the changed lines")
    parser.add_argument("-j", "--cores", type=whole_number, default=0, help="files at a time; default: one per core")
    add_dialect(parser)


def run(arguments: argparse.Namespace) -> int:
    update = Update(arguments.logic_path, arguments.output_path, arguments.dialect, arguments.dry_run, arguments.diff)
    changed = "to update" if arguments.dry_run else "updated"
    counts: Counter[str] = Counter()
    for path, state, detail in update.run(arguments.cores or os.cpu_count() or 1):
        counts[state] += 1
        if state == "failed":
            print(f"gemmsmith: error: {detail}", file=sys.stderr)
        elif state == "skipped":
            print(f"skipped {path}: {detail}")
        elif state == "updated":
            print(detail or f"{changed} {path}")
    rest = "".join(f", {counts[state]} {state}" for state in ("skipped", "failed") if counts[state])
    print(f"{counts['updated']} {changed}, {counts['current']} already current{rest}")
    return 2 if counts["failed"] else 0
