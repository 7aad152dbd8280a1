"""Bringing logic files up to date: defaults, data types, derived keys and the version."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.processes import forked_pool
from gemmsmith.formats import yaml_io
from gemmsmith.formats.rewriting import rewrite_text
from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.dialect import Dialect, version_numbers
from gemmsmith.formats.tensile.logic import Logic, find_logic_files, logic_text, parse_logic
from gemmsmith.formats.tensile.solution_keys import geometry, isa_of
from gemmsmith.formats.tensile.values import Keys
from gemmsmith.formats.text import read_text

_CONFIG_SECTIONS = frozenset(("GlobalParameters", "BenchmarkProblems", "LibraryLogic", "ForkParameters"))
_RECOMPUTED = ("MacroTile0", "MacroTile1", "NumThreads", "LocalSplitU")


class Outcome(NamedTuple):
    path: Path
    state: Literal["updated", "current", "skipped", "failed"]
    detail: str = ""  # the reason, or the diff that was asked for


@dataclass(frozen=True)
class Update:
    """One run over a file or a folder. Without an `output` folder the files are changed in place."""

    source: Path
    output: Path | None = None
    dialect: Dialect | None = None
    dry_run: bool = False
    diff: bool = False

    def run(self, jobs: int = 1) -> Iterator[Outcome]:
        paths = find_logic_files(self.source)
        if self.output and self.source.resolve() in self.output.resolve().parents:
            paths = [path for path in paths if self.output.resolve() not in path.resolve().parents]
        if not paths:
            raise InputError("there is no .yaml file in this folder or below it", "Check the path.", self.source)
        if not self.output:
            paths = _once_each(paths)
        if min(jobs, len(paths)) == 1:
            yield from map(self._file, paths)
            return
        with forked_pool(min(jobs, len(paths))) as pool:
            yield from pool.map(self._file, paths)

    def _file(self, path: Path) -> Outcome:
        try:
            text = read_text(path)
            return self._rewrite(path, text)
        except InputError as error:
            with contextlib.suppress(InputError):
                if isinstance(data := yaml_io.load(path), dict) and not _CONFIG_SECTIONS.isdisjoint(data):
                    return Outcome(path, "skipped", "it is a tuning config")
            return Outcome(path, "failed", str(error.at(path)))
        except OSError as error:
            return Outcome(path, "failed", f"{path}: {error}")

    def _rewrite(self, path: Path, text: str) -> Outcome:
        target = path
        if self.output:
            target = self.output / (path.name if path == self.source else path.relative_to(self.source))
        logic = parse_logic(text, self.dialect)
        fresh = updated(logic)
        if fresh is logic:
            if not self.dry_run and target.resolve() != path.resolve():
                write_atomically(target, path.read_bytes())
            return Outcome(path, "current")
        rewritten = logic_text(fresh)
        if not self.dry_run:
            rewrite_text(target, rewritten, like=path)
        if not self.diff:
            return Outcome(path, "updated")
        lines = difflib.unified_diff(
            text.splitlines(), rewritten.splitlines(), str(path), str(target), lineterm="", n=1
        )
        return Outcome(path, "updated", "\n".join(lines))


def _once_each(paths: list[Path]) -> list[Path]:
    """Links give one file several names, and two processes must not write it at once."""
    first: dict[object, Path] = {}
    for path in paths:
        first.setdefault((path.stat().st_dev, path.stat().st_ino) if path.exists() else path, path)
    return list(first.values())


def updated(logic: Logic) -> Logic:
    """The logic under its dialect's current defaults; the same object if it is current. Unknown keys are kept."""
    defaults = parameters.defaults(logic.dialect, "solution")
    items: dict[str, Any] = {"ProblemType": logic.problem_keys}
    if (shared := logic.item("DefaultSolution")) is not None:
        items["DefaultSolution"], defaults = _merged(shared, {**defaults, **shared}), {}
    if stored := logic.item("Solutions"):
        pairs = zip(stored, logic.solutions, strict=True)
        items["Solutions"] = [_solution(logic, keys, effective, defaults) for keys, effective in pairs]
    fresh, version = logic.changed(**items), logic.item("MinimumRequiredVersion")
    reader = _reader(logic.dialect, version)
    if fresh.data == logic.data and version is not None and reader.accepts(version):
        return logic
    return fresh.changed(MinimumRequiredVersion=reader.version)


def _reader(dialect: Dialect, version: Any) -> Dialect:
    """The dialect whose version is stamped: the file's own, unless that would change the major version."""
    return Dialect.LITE if dialect is Dialect.LITE5 and version and version_numbers(version)[0] == 4 else dialect


def _solution(logic: Logic, stored: Keys, effective: Keys, defaults: Keys) -> Keys:
    """Our own kernels have none of the parameters of Tensile's assembly, so they get no defaults."""
    changes: dict[str, Any] = {}
    if isinstance(stored.get("ProblemType"), dict):
        changes["ProblemType"] = _merged(stored["ProblemType"], logic.problem_keys)
    if not stored.get("KernelFamily"):
        changes |= {name: value for name, value in defaults.items() if name not in stored}
        changes |= _tile(effective)
        changes["ISA"] = isa_of("" if effective["KernelLanguage"] == "Source" else logic.arch)
    return _merged(stored, changes)


def _tile(keys: Keys) -> Keys:
    """The tile, where it is absent or Tensile derived it. A custom kernel states its own."""
    derived = "AssignedDerivedParameters" in keys or "MacroTile0" not in keys
    if not derived or keys.get("CustomKernel") or keys.get("CustomKernelName"):
        return {}
    try:
        tile = geometry(keys)
    except InputError:  # a release with other rules made it
        return {}
    sides = {"MacroTileA": tile["MacroTile0"], "MacroTileB": tile["MacroTile1"]}
    return {name: tile[name] for name in _RECOMPUTED} | {name: side for name, side in sides.items() if name in keys}


def _merged(stored: Keys, changes: Keys) -> dict[str, Any]:
    return dict(sorted({**stored, **changes}.items(), key=lambda item: str(item[0])))
