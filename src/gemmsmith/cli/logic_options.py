"""Options that the commands on logic files share."""

from __future__ import annotations

import argparse

from gemmsmith.formats.tensile.dialect import Dialect


def add_dialect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dialect", type=Dialect, choices=list(Dialect), help="the files' dialect; guessed by default")


def whole_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number from 0 to 10^15")
    return int(text)
