"""Code objects, cached by content: the source's text, its argument layout, the target and the toolchain."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from gemmsmith.core.errors import CompileError, CompilerLost
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.families.base import Source, Target
from gemmsmith.families.isolation import Crash, map_isolated
from gemmsmith.formats.own.records import code_object_from, plain

SALT = "0.1.0"  # of every key. Changing it discards all caches, so it does not follow the package's version
COMPILE_SECONDS = 300
NEARLY_FULL_BYTES = 8 << 20
OUT_OF_MEMORY = re.compile("out of memory|memory exhausted|memory allocation fail|cannot allocate|bad_alloc", re.I)

Compiled = CodeObject | CompileError


class KernelCache:
    """One folder an entry, renamed into place when whole. An entry that fails its checksum is built again."""

    def __init__(self, folder: Path, target: Target, toolchains: Mapping[str, Mapping[str, str]] | None = None):
        """`toolchains` gives versions by family where they are known, so that a hit loads no compiler."""
        self.folder, self.target, self.toolchains = folder.resolve(), target, toolchains or {}

    def lookup(self, source: Source) -> Compiled | None:
        entry = self._entry(source)
        try:
            record = json.loads((entry / "entry.json").read_bytes())
            if record["checksum"] != digest(json.dumps(record["result"])):
                return None
            if "refusal" in record["result"]:  # an entry of 0.1.0 with an "error" may be a kill, and is built again
                return CompileError(record["result"]["refusal"])
            code = code_object_from(record["result"], entry)
            return code if digest(code.path.read_bytes()) == code.sha256 else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def compile(self, source: Source) -> Compiled:
        """The cached result, compiled first if need be. Processes that want one source wait for the first."""
        if (found := self.lookup(source)) is not None:
            return found
        entry = self._entry(source)
        entry.parent.mkdir(parents=True, exist_ok=True)
        from filelock import FileLock  # most jobs compile nothing, and start faster without it

        with FileLock(entry.with_suffix(".lock")):
            found = self.lookup(source)
            return self._store(source, entry) if found is None else found

    def compile_all(
        self, sources: Iterable[Source], workers: int = 0, tick: Callable[[int, int], None] | None = None
    ) -> dict[Source, Compiled]:
        """Compiles each missing source once, in parallel. `tick` hears how many of how many are done."""
        wanted = list(dict.fromkeys(sources))
        results = {source: found for source in wanted if (found := self.lookup(source)) is not None}
        missing = [source for source in wanted if source not in results]
        for name in {source.family for source in missing}:
            _toolchain(name, self.target)  # loads the compiler once, before the workers fork
        again = []
        for done, (source, outcome) in enumerate(map_isolated(self.compile, missing, workers, COMPILE_SECONDS), 1):
            results[source] = _explained(outcome)
            again += [source] * isinstance(outcome, CompilerLost)
            if tick:
                tick(done, len(missing))
        for source, outcome in map_isolated(self.compile, again, 1, COMPILE_SECONDS):  # alone, it has all the memory
            results[source] = _explained(outcome)
        return {source: results[source] for source in wanted}

    def _entry(self, source: Source) -> Path:
        versions = self.toolchains.get(source.family) or _toolchain(source.family, self.target)
        target = [self.target.arch.name, self.target.isa, self.target.code_object_version]
        layout = [abi] if (abi := _abi(source)) > 1 else []
        key = digest(json.dumps([SALT, target, sorted(versions.items()), plain(source), *layout]))
        return self.folder / key[:2] / key[2:32]

    def _store(self, source: Source, entry: Path) -> Compiled:
        draft = entry.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        outcome: Compiled
        try:
            code = replace(family(source.family).build.compile(source, self.target, draft), abi=_abi(source))
            name = code.path.relative_to(draft)
            result, outcome = plain(replace(code, path=name)), replace(code, path=entry / name)
        except (CompileError, MemoryError) as error:
            _require_room(draft, Path(tempfile.gettempdir()))
            if isinstance(error, CompilerLost | MemoryError) or OUT_OF_MEMORY.search(str(error)):
                shutil.rmtree(draft)
                return CompilerLost(str(error) or "the compiler ran out of memory")
            result, outcome = {"refusal": str(error)}, error
        (draft / "entry.json").write_text(json.dumps({"result": result, "checksum": digest(json.dumps(result))}))
        shutil.rmtree(entry, ignore_errors=True)
        draft.rename(entry)
        return outcome


def build(problem: ProblemType, solution: Solution, target: Target, cache: Path) -> Kernel:
    """Generates and compiles one solution, in this process. Raises CompileError."""
    store = KernelCache(cache, target)
    sources = family(solution.family).source.generate(problem, solution, target)
    kernel = assemble(problem, solution, target, map(store.compile, sources))
    if isinstance(kernel, CompileError):
        raise kernel
    return kernel


def build_all(
    pairs: Iterable[tuple[ProblemType, Solution]], target: Target, cache: Path, workers: int = 0
) -> dict[tuple[ProblemType, Solution], Kernel | CompileError]:
    """Builds many solutions in parallel, on every usable core unless `workers` says how many."""
    sources = {pair: family(pair[1].family).source.generate(*pair, target) for pair in pairs}
    compiled = KernelCache(cache, target).compile_all((one for own in sources.values() for one in own), workers)
    return {pair: assemble(*pair, target, (compiled[source] for source in own)) for pair, own in sources.items()}


def assemble(
    problem: ProblemType, solution: Solution, target: Target, parts: Iterable[Compiled]
) -> Kernel | CompileError:
    """The kernel made of these code objects, or the first error among them."""
    objects = []
    for part in parts:
        if isinstance(part, CompileError):
            return part
        objects.append(part)
    return Kernel(problem, solution, target.arch.name, tuple(objects))


def _explained(outcome: Compiled | Crash) -> Compiled:
    crashed = f"the compiler crashed, was killed, or took over {COMPILE_SECONDS} s"
    return CompilerLost(crashed) if isinstance(outcome, Crash) else outcome


def _abi(source: Source) -> int:
    return max(family(source.family).launch.ABIS)


@cache
def _toolchain(name: str, target: Target) -> dict[str, str]:
    return family(name).build.toolchain(target)


def _require_room(*folders: Path) -> None:
    """A compiler that fails on a full disk has said nothing about the kernel."""
    for folder in folders:
        if shutil.disk_usage(folder).free < NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
