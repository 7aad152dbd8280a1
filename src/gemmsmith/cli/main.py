"""The entry point: picks the subcommand, and turns errors into messages and exit statuses."""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from types import MappingProxyType

from gemmsmith import __version__
from gemmsmith.core.errors import FORMAT, GemmsmithError, exit_status
from gemmsmith.core.processes import interrupts_held

# Each is a module here with `configure(parser)` and `run(arguments) -> int`. Only the one asked for is imported.
SUBCOMMANDS = MappingProxyType(
    {
        "tune": "tune a shape CSV, a GEMM log, a model's config.json or a Tensile config",
        "summations": "fit linear models for existing logic files",
        "retune": "time a Tensile logic file's solutions on new sizes",
        "quicktune": "tune the GEMMs of a log, and race what ran them",
        "compare": "race a library against what you run today, shape by shape",
        "verify": "check every kernel of a library on edge-case sizes",
        "rerun": "rebuild, check and time one kernel from its record",
        "library": "build a library from logic files",
        "select": "say which solution a logic file or folder picks for a size",
        "inspect": "summarise a config, logic file, log or CSV, or a folder of them",
        "update": "bring logic files up to date",
        "merge": "merge two logic files or folders, keeping the faster entry per size",
        "diff": "show how two logic files or folders differ",
        "doctor": "check the toolchain and the device",
    }
)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        logging.basicConfig(format=FORMAT)
        return arguments.run(arguments)
    except BrokenPipeError:
        return 1
    except (GemmsmithError, OSError) as error:
        print(f"gemmsmith: error: {error}", file=sys.stderr)
        return exit_status(error)
    except KeyboardInterrupt:
        return 130


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gemmsmith", description="Find the fastest GEMM kernel for each shape.")
    parser.add_argument("--version", action="version", version=f"gemmsmith {__version__}")
    subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, summary in SUBCOMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            with interrupts_held():  # numpy turns one into an ImportError
                module = importlib.import_module(f"gemmsmith.cli.{name}")
            module.configure(subparser)
            subparser.set_defaults(run=module.run)
    return parser.parse_args(words)
