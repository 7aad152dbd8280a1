"""The frame of each job of the workflow: its log, its hold on the folder, and how it reports an error."""

from __future__ import annotations

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from gemmsmith.core.errors import FORMAT, GemmsmithError, exit_status
from gemmsmith.pipeline import progress
from gemmsmith.pipeline.locks import enlist
from gemmsmith.pipeline.planning import step_settings
from gemmsmith.pipeline.planning.plan import Plan, read_plan
from gemmsmith.pipeline.run.stopping import follow_parent
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import write_record
from gemmsmith.pipeline.tree import OutputTree

TOKEN = "GEMMSMITH_RUN"  # the environment variable that tells a job which run it belongs to
CLEAR_LINE = "\r\x1b[K"  # the console's, which it then draws again below
MAKE_ROOM = "Make room for the output folder and the temporary one, and run the same command again."

log = logging.getLogger("gemmsmith")


def say_on_stderr(level: int = logging.INFO) -> None:
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(CLEAR_LINE * sys.stderr.isatty() + FORMAT))
        handler.addFilter(lambda record: record.name != progress.log.name)
        log.addHandler(handler)
    log.setLevel(level)
    log.propagate = False
    logging.raiseExceptions = False  # a log file on a full disk would bury the message under a traceback


@contextmanager
def reported(tree: OutputTree | None = None) -> Iterator[None]:
    """Ends the process with a message, in place of a traceback. The status is left where the command finds it."""
    try:
        yield
    except (GemmsmithError, OSError) as error:
        status = 1 if tree and isinstance(error, OSError) else exit_status(error)
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        log.error("error: %s%s", error, f". {MAKE_ROOM}" * full)
        if tree:
            with suppress(OSError):
                write_record(tree.failure, {"status": status})
        raise SystemExit(status) from None


@contextmanager
def job(snakemake: Any) -> Iterator[Step[Any]]:
    """Gives a script its rule's settings and files. What it logs goes to the rule's log and to the terminal.

    numpy gets one thread: its idle ones spin, on cores that are compiling or being measured.
    """
    tree = OutputTree(Path(snakemake.input.plan).parent)
    say_on_stderr()
    follow_parent()
    with reported(tree), enlist(tree, os.environ[TOKEN]), threadpool_limits(1):
        handler = logging.FileHandler(Path(snakemake.log[0]), "w", encoding="utf-8")
        log.addHandler(handler)
        try:
            yield _step(snakemake, read_plan(tree))
        except (GemmsmithError, OSError):
            raise
        except Exception:
            log.exception("%s failed", snakemake.rule)
            sys.exit(1)


def _step(snakemake: Any, plan: Plan) -> Step[Any]:
    def paths(named: Any) -> dict[str, Any]:
        pairs = ((name, one) for name, one in named.items() if name != "settings")
        return {name: [*map(Path, one)] if isinstance(one, list) else Path(one) for name, one in pairs}

    scope, _, kind = snakemake.params.settings["name"].rpartition("/")
    more = {"output": paths(snakemake.output), "params": paths(snakemake.params)}
    return Step(getattr(step_settings, kind), plan, scope, paths(snakemake.input), **more)
