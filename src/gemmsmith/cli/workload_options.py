"""Options that the commands which read a workload share."""

from __future__ import annotations

import argparse


def add_order(parser: argparse.ArgumentParser) -> None:
    meaning = "of a table's M, N and K. blas, the default: n counts tokens. torch: M does, as in x[M, K] @ w[N, K].T"
    parser.add_argument("--order", type=str.lower, choices=("blas", "torch"), help=meaning)
