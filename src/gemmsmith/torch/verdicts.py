"""Who computes a projection at each count of tokens, and the files that remember it."""

from __future__ import annotations

import bisect
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith.core.files import digest, write_atomically

log = logging.getLogger(__name__)

VERSION = 1
ANY_COUNT = 1 << 62  # of tokens, as the last of a span
FOLDER = "optimize"  # in the output folder

# The ways to compute a projection.
PYTORCH = "pytorch"  # layer by layer, as the model does it
JOINED = "joined"  # PyTorch's GEMM, once, on the layers' joined weights
OURS = "ours"
ADDING = "ours, with the residual"


class SpanVerdict(NamedTuple):
    first: int
    last: int
    tokens: int  # the count that was timed
    seconds: Mapping[str, float]  # by way; empty where a call was too long or too large to time
    ways: tuple[str, ...]  # those that beat PyTorch's, the fastest first

    @property
    def way(self) -> str:
        return self.ways[0] if self.ways else PYTORCH


def verdict_at(verdicts: Sequence[SpanVerdict], tokens: int) -> SpanVerdict | None:
    at = bisect.bisect_left(verdicts, tokens, key=lambda verdict: verdict.last)
    return verdicts[at] if at < len(verdicts) and tokens >= verdicts[at].first else None


def won_spans(verdicts: Sequence[SpanVerdict]) -> tuple[tuple[int, int], ...]:
    """The counts at which some way beat PyTorch's, with neighbours merged."""
    spans: list[tuple[int, int]] = []
    for verdict in (one for one in verdicts if one.ways):
        spans.append((spans.pop()[0] if spans and spans[-1][1] + 1 == verdict.first else verdict.first, verdict.last))
    return tuple(spans)


def within(spans: Sequence[tuple[int, int]], tokens: Any) -> Any:
    """One condition with no branch in it, so that the compiler makes two graphs at most, however many the spans."""
    inside = tokens < 0
    for first, last in spans:
        inside = inside | ((tokens >= first) & (tokens <= last))
    return inside


class Store:
    """What was found under one set of conditions, which name the file. With no folder, it is kept in memory."""

    def __init__(self, folder: Path | None, kind: str, conditions: Mapping[str, Any]):
        self._conditions = {"version": VERSION, **conditions}
        self.path = folder and folder / f"{kind}-{digest(json.dumps(self._conditions))[:12]}.json"
        self._entries = self._read()

    def get(self, key: str, find: Callable[[], Any]) -> Any:
        """The stored value, or else what `find` gives, as JSON would return it."""
        if key not in self._entries:
            found = json.loads(json.dumps(find()))
            self._entries = self._entries | self._read() | {key: found}  # another process may have added its own
            self._write()
        return self._entries[key]

    def find(self, key: str) -> Any:
        return self._entries.get(key)

    def _read(self) -> dict[str, Any]:
        if self.path is None or not self.path.exists():
            return {}
        try:
            record = json.loads(self.path.read_bytes())
            if record["checksum"] == digest(json.dumps(record["entries"])):
                return record["entries"]
        except (ValueError, TypeError, KeyError):
            pass
        log.warning("%s is damaged, so what it held is worked out again", self.path)
        return {}

    def _write(self) -> None:
        if self.path is None:
            return
        record = {**self._conditions, "checksum": digest(json.dumps(self._entries)), "entries": self._entries}
        try:
            write_atomically(self.path, json.dumps(record))
        except OSError as error:
            log.warning("%s cannot be written (%s), so the next start repeats this work", self.path, error.strerror)
            self.path = None
