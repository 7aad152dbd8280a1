"""The run as the Snakefile sees it."""

from __future__ import annotations

import base64
import json
import os
import time
from dataclasses import replace
from functools import cached_property
from typing import Any

from gemmsmith.core.errors import InputError
from gemmsmith.core.resources import resource
from gemmsmith.families.isolation import usable_cores
from gemmsmith.pipeline.locks import claim, enlist
from gemmsmith.pipeline.planning.plan import Entry, Plan, read_plan
from gemmsmith.pipeline.planning.settings import read_settings
from gemmsmith.pipeline.run.closing import closing_text
from gemmsmith.pipeline.run.job import TOKEN, reported, say_on_stderr
from gemmsmith.pipeline.run.stopping import lead_jobs, stop_on_request
from gemmsmith.pipeline.tree import OutputTree

# The config key under which a command passes its whole config: JSON in base 64, which no shell or YAML parser alters.
REQUEST = "request"
VERBOSE = "verbose"  # the config key that asks for Snakemake's own output. No result depends on it
CLUSTER_CORES = 16


def _lift_default_rate_limit(scheduling: Any) -> None:
    """Under a rate limit, each finished job leaves Snakemake's scheduler one more wake-up a second, for good.

    Its time then grows with the square of the jobs. The default of 100 jobs a second is never reached here.
    """
    limit = scheduling and scheduling.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduling.max_jobs_per_timespan = None


class Session:
    """Snakemake knows whether a run is dry, or remote, only after it has read the Snakefile: so planning is lazy."""

    def __init__(self, workflow: Any, config: dict[str, Any]):
        self._workflow, self._started = workflow, time.time()
        say_on_stderr()
        if request := config.pop(REQUEST, None):
            config.update(json.loads(base64.urlsafe_b64decode(request)))
        verbose = str(config.pop(VERBOSE, False)).lower() == "true" or workflow.output_settings.verbose
        with reported():
            self.settings = read_settings(config)
        self.tree = OutputTree(self.settings.outdir)
        ours = workflow.is_main_process and resource("Snakefile").samefile(workflow.main_snakefile)
        if ours:
            stop_on_request(workflow)
        if ours and not verbose and (request or not workflow.output_settings.quiet):
            from gemmsmith.pipeline.run.console import take_over  # a job on a cluster starts faster without it

            take_over(workflow, self.tree.logs / "snakemake.log")

    @cached_property
    def plan(self) -> Plan:
        with reported():
            if self._workflow.is_main_process:
                return self._make_plan()
            self._lock = enlist(self.tree, os.environ[TOKEN])
            return read_plan(self.tree)

    def stem(self, stem: str) -> str:
        """The wildcard, if it names a chain of this run."""
        with reported():
            if stem not in self.plan.chains:
                raise InputError(f"this run makes no logic file {stem!r}", f"It has {', '.join(self.plan.chains)}.")
        return stem

    def entry(self, stem: str) -> Entry:
        return self.plan.chains[self.stem(stem)]

    def finish(self) -> None:
        summary = self.tree.built if self.plan.settings.builds_only else self.tree.summary
        if summary.exists() and summary.stat().st_mtime >= self._started:
            print(closing_text(self.tree, self.plan), end="")

    def _make_plan(self) -> Plan:
        from gemmsmith.pipeline.planning.planner import (  # a job on a cluster starts faster without them
            make_plan,
            store_plan,
        )

        workflow = self._workflow
        dry = workflow.executor_plugin is None or workflow.dryrun
        settings = replace(self.settings, cluster=self.settings.cluster or (not dry and workflow.non_local_exec))
        cores = CLUSTER_CORES if settings.cluster else min(workflow.resource_settings.cores or 1, usable_cores())
        if not dry:
            self._lock, os.environ[TOKEN] = claim(self.tree)
        _lift_default_rate_limit(workflow.scheduling_settings)
        plan, chains = make_plan(settings, cores)
        if not dry:
            store_plan(plan, chains)
        elif workflow.dryrun:
            from gemmsmith.pipeline.run.estimate import estimate_text

            print(estimate_text(plan, chains), end="")
        if not settings.cluster:
            lead_jobs()
            workflow.register_resource("device", len(plan.ordinals))
        return plan
