"""Options that the commands which read a workload share."""

from __future__ import annotations

import argparse

from gemmsmith.formats.workloads.projections import DEFAULT_TOKENS
from gemmsmith.formats.workloads.words import data_type
from gemmsmith.formats.workloads.workload import Reading

KEYS = ("dtype", "order", "tokens", "tensor_parallel")  # of the workflow's config


def add_reading(parser: argparse.ArgumentParser, default_type: str) -> None:
    group = parser.add_argument_group("reading shapes")
    group.add_argument("--dtype", help=f"for shapes that name no type (default: {default_type}), or for a model")
    meaning = "of a table's M, N and K. blas, the default: n counts tokens. torch: M does, as in x[M, K] @ w[N, K].T"
    group.add_argument("--order", type=str.lower, choices=("blas", "torch"), help=meaning)
    group.add_argument("--tokens", metavar="RANGE", help=f"for a model's config.json (default: {DEFAULT_TOKENS})")
    meaning = "the count of devices that share each of that model's layers"
    group.add_argument("--tensor-parallel", type=_devices, metavar="N", help=meaning)


def reading_of(arguments: argparse.Namespace) -> Reading:
    dtype = data_type(arguments.dtype) if arguments.dtype else None
    return Reading(arguments.order, arguments.tokens, arguments.tensor_parallel or 1, dtype)


def _devices(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is no number above 0")
    return int(text)
