"""One line of progress in place of Snakemake's own output, which goes to the run's log.

Jobs write their warnings to the same terminal. A display of one line can never overwrite them.
"""

from __future__ import annotations

import atexit
import logging
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import rich.console
import rich.live
import rich.progress_bar
import rich.table
import rich.text
from snakemake.logging import DefaultFormatter

from gemmsmith.pipeline.progress import last_progress
from gemmsmith.pipeline.run.forecast import Forecast, Job

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
QUIET_SECONDS = 30.0  # without a plain line; a fifth of the time so far, once that is longer
# What Snakemake adds to a job's failure, which the job and the console have reported.
_ECHOES = ("RuleException", "Exiting because a job", "At least one job did not complete", "Error in rule")
_NEWS = ("Nothing to be done", "Terminating processes", "Trying to restart")


def take_over(workflow: Any, path: Path) -> None:
    """Leaves a logger plugin's output alone."""
    for handler in workflow.logger_manager.logger.handlers:
        if handler.name == "DefaultStreamHandler":
            handler.filters.insert(0, Console(workflow, path))


class Console:
    """A filter of Snakemake's records. Whatever is no run, such as --lint or --summary, passes."""

    def __init__(self, workflow: Any, path: Path):
        self._workflow, self._path = workflow, path
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._forecast: Forecast | None = None
        self._live: rich.live.Live | None = None
        self._executing = self._listed = False
        self._said, self._tenth = time.monotonic(), -1

    def __call__(self, record: logging.LogRecord) -> bool:
        event, text = str(getattr(record, "event", "")), str(record.msg)
        self._executing |= event == "workflow_started"
        if not self._executing:
            return True
        if self._workflow.dryrun:  # it has no log, and lists its jobs both before and after their reasons
            repeated, self._listed = self._listed and event == "run_info", self._listed or event == "run_info"
            return not repeated and event != "workflow_started"
        with self._lock:
            self._follow(event, record)
            if self._forecast and event != "shellcmd" and (line := DefaultFormatter().format(record)):
                with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
                    print(line, file=file)
        if text.startswith(_NEWS) or (record.levelno >= logging.WARNING and not any(one in text for one in _ECHOES)):
            log.warning("%s", text.strip())
        return False

    def _follow(self, event: str, record: Any) -> None:
        now = time.monotonic()
        if event == "run_info" and not self._forecast:
            self._begin({rule: count for rule, count in record.stats.items() if rule != "total"}, now)
        if not (forecast := self._forecast):
            return
        if event == "job_info":
            subject = record.wildcards.get("stem") or record.wildcards.get("arch", "")
            forecast.start(record.jobid, Job(record.rule_name, subject, next(map(Path, record.log), None), now))
            self._show(now)
        elif event == "job_finished":
            forecast.finish(record.job_id, now)
            if forecast.done == forecast.total:
                self._end()
        elif event == "job_error" and (job := forecast.fail(record.jobid)):
            where = job.log if job.log and job.log.is_file() and job.log.stat().st_size else self._path
            log.error("%s", f"the job `{job}` failed: see {where.absolute()}. {record.rule_msg or ''}".strip())

    def _begin(self, jobs: dict[str, int], now: float) -> None:
        self._forecast = Forecast(jobs, now)
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            self._path.unlink(missing_ok=True)
        terminal = rich.console.Console(stderr=True)
        if sys.stderr.isatty() and terminal.is_interactive:
            plain = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
            self._live = rich.live.Live(console=terminal, transient=True, **plain)  # type: ignore[arg-type]
            self._live.start()
            terminal.show_cursor()  # or a kill would leave the terminal without one
        atexit.register(self._end)
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while not self._ended.wait(TICK_SECONDS):
            with self._lock:
                for job in self._forecast.running.values() if self._forecast else ():
                    job.done, job.total = last_progress(job.log) if job.log else (0, 0)
                self._show(time.monotonic())

    def _show(self, now: float) -> None:
        if not (forecast := self._forecast) or self._ended.is_set():
            return
        gone, left, tenth = now - forecast.started, forecast.seconds_left(now), 10 * forecast.done // forecast.total
        times = f"{_clock(gone)}, about {_clock(left)} left"
        text = f"{forecast.done}/{forecast.total} jobs, {times}: {next(iter(forecast.running.values()), 'waiting')}"
        if self._live:
            line = rich.table.Table.grid(padding=(0, 1), expand=True)
            line.add_column(width=12)
            line.add_column(no_wrap=True, ratio=1)
            line.add_row(rich.progress_bar.ProgressBar(gone + left, gone, width=12), rich.text.Text(text))
            self._live.update(line, refresh=True)
        elif forecast.running and (tenth > self._tenth or now - self._said >= max(QUIET_SECONDS, gone / 5)):
            self._said, self._tenth = now, tenth
            log.info("%s", text)

    def _end(self) -> None:
        with self._lock:
            self._ended.set()
            if self._live:
                self._live.stop()


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
