"""`gemmsmith tune`: the pipeline on a Tensile config, a shape CSV or a GEMM log, with Tensile's flags."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from types import MappingProxyType

from gemmsmith import __version__
from gemmsmith.cli.retune import add_tensile
from gemmsmith.cli.workflow import add_options, run_workflow
from gemmsmith.cli.workload_options import KEYS, add_reading
from gemmsmith.core.errors import InputError
from gemmsmith.formats.tensile.config_globals import parse_overrides

log = logging.getLogger(__name__)

_OWN_BACK_END = "Triton, NVRTC and the C compiler build our kernels, and --tensile takes its tools from ROCM_PATH"
# Tensile's flags that have no effect here, each with the reason.
NO_EFFECT = MappingProxyType(
    {
        "--platform": "it picks an OpenCL platform, and no OpenCL is used",
        "--runtime-language": "the architecture decides between HIP, CUDA and the host",
        "--short-names": "file names are short already, and a solution's name holds each of its parameters",
        "--no-merge-files": "each kernel has a source file and a code object of its own already",
        "--cxx-compiler": _OWN_BACK_END,
        "--assembler": _OWN_BACK_END,
        "--offload-bundler": "code objects are loaded as they are, with no bundle",
        "--asm-cache": "no assembler is probed, and compiled kernels are always cached",
    }
)
_SWITCHES = ("--short-names", "--no-merge-files")
_CODE_OBJECT_VERSIONS = MappingProxyType({"default": None, "4": 4, "v4": 4, "5": 5, "v5": 5})


class _ListHidden(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        meanings = {
            "--alternate-format": "asserts a config's format, which is recognised without it",
            "--debug": "as --verbose, with Snakemake's debug output",
            "--version": "as `gemmsmith --version`",
            **{flag: f"no effect: {reason}" for flag, reason in NO_EFFECT.items()},
        }
        print("\n".join(f"{flag:20}{meaning}" for flag, meaning in meanings.items()))
        parser.exit()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, help="a shape CSV, GEMM log, model's config.json or Tensile config, or a folder"
    )
    parser.add_argument("sizes", type=Path, nargs="?", help="the size list of a config in the alternate format")
    parser.add_argument("out", type=Path, help="the output folder")
    parser.add_argument("--search", choices=("auto", "guided", "exhaustive"))
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="of device time, for the whole run")
    parser.add_argument("--tolerance", type=float, help="how much slower a size may run, for fewer kernels")
    parser.add_argument("--max-kernels", type=int, metavar="N", help="in each logic file")
    parser.add_argument("--families", help="kernel families to search, with commas: triton, cuda, host")
    parser.add_argument(
        "--all-sections", action="store_true", help="go on to a library, whatever sections a config has"
    )
    parser.add_argument("--dialect", choices=("classic", "lite", "lite5"), help="of the config and the logic files")
    add_reading(parser, "bf16, or f32 on the host")
    add_options(parser)
    own = add_tensile(parser, required=False)
    meaning = "logic files whose solutions compete (default: those of that hipBLASLt checkout)"
    own.add_argument("--tensile-logic", type=Path, metavar="DIR", help=meaning)
    tensile = parser.add_argument_group("Tensile's flags")
    tensile.add_argument("--no-cache", action="store_true", help="compile and measure everything again")
    tensile.add_argument("--device", "-d", help="a GPU's ordinal, or several with commas")
    tensile.add_argument("--code-object-version", type=str.lower, choices=_CODE_OBJECT_VERSIONS, help="for gfx")
    tensile.add_argument("--c-compiler", help="for host kernels")
    tensile.add_argument("--library-format", choices=("yaml", "msgpack"))
    tensile.add_argument("--client-lock", type=Path, metavar="FILE", help="locked around every benchmark")
    tensile.add_argument("--global-parameters", nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    tensile.add_argument("--help-tensile", action=_ListHidden, nargs=0, help="list those that are only accepted")
    tensile.add_argument("--alternate-format", action="store_true", help=argparse.SUPPRESS)
    tensile.add_argument("--debug", action="store_true", help=argparse.SUPPRESS)
    tensile.add_argument("--version", action="version", version=f"gemmsmith {__version__}", help=argparse.SUPPRESS)
    for flag in NO_EFFECT:
        names = (flag, "-p") if flag == "--platform" else (flag,)
        action = "store_true" if flag in _SWITCHES else "store"
        tensile.add_argument(*names, action=action, default=None, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    if arguments.prebuilt_client and not (arguments.tensile or "tensile" in parse_overrides(arguments.config)):
        cause = (
            "--prebuilt-client would change whose kernels are timed: it runs AMD's, and `tune` builds and times ours"
        )
        raise InputError(cause, "To tune AMD's kernels, add --tensile PATH. `gemmsmith summations` only models them.")
    parse_overrides(arguments.global_parameters)
    if arguments.alternate_format:
        _require_alternate(arguments)
    for flag, reason in NO_EFFECT.items():
        if getattr(arguments, flag[2:].replace("-", "_")) is not None:
            log.warning("%s has no effect: %s", flag, reason)
    plain = [*KEYS, "sizes", "search", "budget", "tolerance", "max_kernels", "families", "dialect", "no_cache"]
    plain += ["device", "c_compiler", "library_format", "client_lock", "global_parameters"]
    plain += ["tensile", "tensile_logic", "prebuilt_client"]
    config = {name: getattr(arguments, name) for name in plain} | {
        "tuning": [str(arguments.input)],
        "sections": "all" if arguments.all_sections else "config",
        "code_object_version": _CODE_OBJECT_VERSIONS.get(arguments.code_object_version),
    }
    return run_workflow(arguments, arguments.out, config)


def _require_alternate(arguments: argparse.Namespace) -> None:
    """The format is recognised without the flag, which only asserts it."""
    from gemmsmith.formats.tensile.config import read_config

    if not read_config(arguments.input, arguments.sizes).alternate:
        remedy = "That format has ProblemType at the top level. Leave out --alternate-format."
        raise InputError("the config is not in the alternate format", remedy, arguments.input)
