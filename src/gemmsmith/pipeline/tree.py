"""Where each file of a run lies. A stem, round or shard may be a rule's wildcard, such as `{stem}`."""

from __future__ import annotations

from pathlib import Path


class OutputTree:
    """The output folder."""

    def __init__(self, out: Path | str):
        self.root = root = Path(out)
        self.plan = root / "plan.json"
        self.workload = root / "workload.csv"
        self.cache = root / "cache"
        self.problems = root / "problems"  # of `quicktune`, a folder each
        self.final = root / "final"
        self.library = root / "library"
        self.report = root / "report.html"
        self.comparison = root / "compare.json"
        self.tuning_result = root / "tuning_result.csv"
        self.savings = root / "savings.txt"
        self.override = root / "tuning.txt"
        self.summary = root / "summary.txt"
        self.logs = root / "logs"
        self.failure = self.logs / "failure.json"
        self.state = root / ".state"  # locks, and the fingerprints that rules depend on
        self.built = self.state / "built.txt"  # in place of the summary, when a run stops before timing
        self.exported = self.state / "exported.json"
        self.written = self.state / "written.json"  # every name in this folder that is gemmsmith's
        self.raced = self.state / "raced.json"  # as compare.json, of the short race that ends a run
        self.assembled = self.state / "library.json"
        self.removed = self.state / "removed.json"
        self.journal = self.state / "journal.jsonl"  # of the library's checks
        self.analysed = self.state / "analysed.json"
        self.timed_problems = self.state / "problems.json"
        self.benchmark_data = root / "2_BenchmarkData"
        self.library_logic = root / "3_LibraryLogic"
        self.library_client = root / "4_LibraryClient"
        self.client_library = self.library_client / "library"
        self.client_results = self.library_client / "results.csv"

    def toolchain(self, arch: str) -> Path:
        return self.root / "toolchain" / f"{arch}.json"

    def commands(self, side: str) -> Path:
        return self.root / f"{side}_reproduce_commands.log"

    def stamp(self, name: str) -> Path:
        return self.state / "stamps" / f"{name}.txt"

    def log(self, rule: str, *parts: str) -> Path:
        return self.logs / rule / f"{'.'.join(parts) or rule}.log"

    def chain(self, stem: str) -> ChainTree:
        return ChainTree(self, stem)


class ChainTree:
    """The files that lead to one logic file."""

    def __init__(self, out: OutputTree, stem: str):
        self.root = root = out.root / stem
        self.solutions = root / "solutions.csv"
        self.rejected = root / "rejected.csv"
        self.client_lock = root / ".lock"
        self.source = root / "source"
        self.lib = root / "lib"
        self.data = data = root / "data"
        self.benchmark = data / "benchmark.csv"
        self.summations = data / "summations.csv"
        self.models = data / "models.csv"
        self.logic = root / "logic" / f"{stem}.yaml"
        self.own_final = root / "final" / f"{stem}.yaml"
        self.final = out.final / f"{stem}.yaml"
        self.state = state = root / ".state"  # what steps hand to one another
        self.definition = state / "task.json"
        self.space = state / "space.json"
        self.checked = state / "data" / "checked.json"
        self.chosen = state / "data" / "selection.json"
        self.swept = state / "data" / "sweep.json"

    def generated(self, round: int | str) -> Path:
        return self.state / "rounds" / str(round) / "generated.json"

    def compiled(self, round: int | str, shard: int | str) -> Path:
        return self.state / "rounds" / str(round) / f"compiled-{shard}.json"

    def timed(self, round: int | str, part: int | str) -> Path:
        return self.state / "rounds" / str(round) / f"timed-{part}.json"

    def journal(self, part: int | str = 0) -> Path:
        """One a benchmark job, so that no two machines append to one file."""
        return self.data / ("journal.jsonl" if part == 0 else f"journal-{part}.jsonl")
