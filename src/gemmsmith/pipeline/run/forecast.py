"""How far a run has come, and how long the rest will take, from the jobs seen so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from types import MappingProxyType

# Seconds that a job is taken to last until one of its rule has been seen. Those of other rules are short, and alike.
USUAL_SECONDS = MappingProxyType(
    dict.fromkeys(("compile_kernels", "run_benchmarks", "run_summations", "time_problems", "race_peer"), 8.0)
    | {"all": 0}
)


@dataclass
class Job:
    rule: str
    subject: str  # its logic file or architecture
    log: Path | None
    started: float
    done: int = 0  # of `total`, as the job itself counts
    total: int = 0

    def __str__(self) -> str:
        count = f" ({self.done} of {self.total})" if self.total else ""
        return f"{self.rule.replace('_', ' ')}{count} {self.subject}".strip()


class Forecast:
    """Jobs of one rule are taken to last equally long, and to overlap as much as all have so far."""

    def __init__(self, jobs: Mapping[str, int], now: float):
        self.total, self.started = sum(jobs.values()), now
        self.running: dict[int, Job] = {}
        self._waiting = Counter(jobs)
        self._lasted: dict[str, list[float]] = {}

    @property
    def done(self) -> int:
        return sum(map(len, self._lasted.values()))

    def start(self, number: int, job: Job) -> None:
        self._waiting[job.rule] -= 1
        self.running[number] = job

    def finish(self, number: int, now: float) -> None:
        if job := self.running.pop(number, None):
            self._lasted.setdefault(job.rule, []).append(now - job.started)

    def fail(self, number: int) -> Job | None:
        """It may be tried again."""
        if job := self.running.pop(number, None):
            self._waiting[job.rule] += 1
        return job

    def seconds_left(self, now: float) -> float:
        seen = {rule: list(seconds) for rule, seconds in self._lasted.items()}
        spent, left = sum(map(sum, seen.values())), 0.0
        short = [one for rule, own in seen.items() if rule not in USUAL_SECONDS for one in own]

        def usual(rule: str) -> float:
            return mean(seen.get(rule) or ([USUAL_SECONDS[rule]] if rule in USUAL_SECONDS else short or [1.0]))

        for job in self.running.values():
            age = now - job.started
            whole = age * job.total / job.done if job.done else max(usual(job.rule), 1.25 * age)
            seen.setdefault(job.rule, []).append(whole)
            spent, left = spent + age, left + whole - age
        left += sum(count * usual(rule) for rule, count in self._waiting.items())
        return left / max(1.0, spent / max(now - self.started, 1e-9))
