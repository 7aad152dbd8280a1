"""Options that the commands which read a workload share."""

from __future__ import annotations

import argparse


def add_order(parser: argparse.ArgumentParser) -> None:
    meaning = "of a table's M, N and K. blas, the default: n counts tokens. torch: M does, as in x[M, K] @ w[N, K].T"
    parser.add_argument("--order", type=str.lower, choices=("blas", "torch"), help=meaning)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a Hugging Face model's config.json")
    group.add_argument("--tokens", metavar="RANGE", help="counts and ranges, with commas (default: 1..8192)")
    group.add_argument("--tensor-parallel", type=_devices, metavar="N", help="take the shapes of one device of N")


def _devices(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is no number above 0")
    return int(text)
