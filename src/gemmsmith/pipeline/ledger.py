"""The names in an output folder that gemmsmith wrote. It replaces or removes nothing else."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.formats.own.library import FILE_NAMES, code_files
from gemmsmith.pipeline.store import read_record, write_record
from gemmsmith.pipeline.tree import OutputTree

VERIFICATION = "verification.json"
_BESIDE_A_MASTER = ("gemmsmith.h", "gemmsmith.c", "gemmsmith.pc", "gemmsmith-config.cmake")
_LEFT_IN_A_LIBRARY = (VERIFICATION, ".snakemake_timestamp")
# Journals and compiled kernels are keyed by content, so a user may bring them from another folder.
_PORTABLE = re.compile(r"/data/journal[^/]*\.jsonl[^/]*$|/cache/([0-9a-f]{2}|tensile)/")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Names:
    """Of files, or of folders with all that is in them, below the output folder."""

    results: frozenset[str] = frozenset()  # they describe one input, and go when another replaces it
    workings: frozenset[str] = frozenset()  # they stay, and save a later run its time

    def __or__(self, other: Names) -> Names:
        return Names(self.results | other.results, self.workings | other.workings)

    def __contains__(self, name: str) -> bool:
        return name in self.results or name in self.workings


def names(tree: OutputTree, results: Iterable[Path] = (), workings: Iterable[Path] = ()) -> Names:
    return Names(*(frozenset(path.relative_to(tree.root).as_posix() for path in own) for own in (results, workings)))


def written(tree: OutputTree) -> Names:
    return read_record(tree.written, Names) if tree.written.exists() else _unlisted(tree)


def require_free(tree: OutputTree, wanted: Names) -> None:
    ours = written(tree)
    if taken := sorted(one for one in wanted.results | wanted.workings if one not in ours and _used(tree.root / one)):
        listed = ", ".join(taken[:_MOST_NAMED]) + f" and {len(taken) - _MOST_NAMED} more" * (len(taken) > _MOST_NAMED)
        them = "it" if len(taken) == 1 else "them"
        cause = f"the folder holds {listed}, which gemmsmith did not write and would replace"
        raise InputError(cause, f"Move {them} away, or give another output folder.", tree.root.absolute())


def take(tree: OutputTree, wanted: Names) -> None:
    """A name is listed before it is written, so that a killed run finds its own files again."""
    require_free(tree, wanted)
    write_record(tree.written, written(tree) | wanted)


def remove(tree: OutputTree, results: Iterable[str]) -> None:
    """A logic file takes the place of its chain's copy, in case the user has changed it. Of a library's folder, what
    the user has put there stays."""
    ours, stale = written(tree), frozenset(results)
    for path in (tree.root / name for name in stale):
        stem = path.relative_to(tree.final).as_posix().removesuffix(".yaml") if tree.final in path.parents else ""
        if path.is_dir():
            remove_library(path)
        elif stem and path.exists() and tree.chain(stem).own_final.parent.is_dir():
            path.replace(tree.chain(stem).own_final)
        else:
            path.unlink(missing_ok=True)
        for folder in path.relative_to(tree.root).parents[:-1]:
            with suppress(OSError):
                (tree.root / folder).rmdir()
    left = {name for name in stale if (tree.root / name).exists()}
    write_record(tree.written, Names(ours.results - stale, ours.workings | left))


def library_files(folder: Path) -> list[Path]:
    paths = (folder / name for name in (*FILE_NAMES.values(), *_BESIDE_A_MASTER))
    return [*code_files(folder), *(path for path in paths if path.exists())]


def remove_library(folder: Path) -> None:
    for path in (*library_files(folder), *(folder / name for name in _LEFT_IN_A_LIBRARY)):
        path.unlink(missing_ok=True)
    for emptied in (folder / "code", folder):
        with suppress(OSError):
            emptied.rmdir()


def write_listing(listing: Path, root: Path, files: Iterable[Path], checked: Iterable[Path] = ()) -> None:
    """The output of a rule whose files cannot be named beforehand, or must not be deleted while it runs."""
    digests = {path.relative_to(root).as_posix(): digest(path.read_bytes()) for path in checked}
    write_record(listing, {"files": [path.relative_to(root).as_posix() for path in files], "digests": digests})


def listed(listing: Path) -> list[str]:
    return read_record(listing, dict)["files"] if listing.exists() else []


def drop_if_damaged(listing: Path, root: Path) -> None:
    """Its rule then runs again."""
    record = read_record(listing, dict) if listing.exists() else {"files": []}
    whole = all((root / name).exists() for name in record["files"])
    if not whole or any(digest((root / name).read_bytes()) != sha for name, sha in record.get("digests", {}).items()):
        listing.unlink()


def _used(path: Path) -> bool:
    if not path.is_dir():
        return os.path.lexists(path)
    return any(not one.is_dir() and not _PORTABLE.search(one.absolute().as_posix()) for one in path.rglob("*"))


def _unlisted(tree: OutputTree) -> Names:
    """Of a folder with no list, such as one of gemmsmith 0.1.0. Its logs tell which rules have run."""
    try:
        plan = json.loads(tree.plan.read_bytes())
        logic, stems = plan["settings"]["logic"], [*plan["outline"]["chains"], *_stamped(tree)]
    except (OSError, ValueError, TypeError, KeyError):
        return Names()
    made = {
        "report": [tree.report, tree.summary],
        "run_benchmarks": [tree.workload],
        "build_library": [tree.library],
        "check_library": [tree.client_results],
        "time_problems": [tree.override, tree.commands("baseline"), tree.commands("tuning")],
        "write_tuning_result": [tree.tuning_result, tree.savings],
    }
    ran = [rule for rule in made if (tree.logs / rule).exists() or not tree.logs.exists()]
    chains = [tree.chain(stem) for stem in stems]
    results = [path for rule in ran for path in made[rule]] + [chain.final for chain in chains]
    results += [tree.workload] * bool(chains and not logic)
    for name in (*listed(tree.state / "ledger.json"), *listed(tree.exported), *listed(tree.analysed)):
        results.append(tree.client_library if tree.client_library in (tree.root / name).parents else tree.root / name)
    workings = [tree.plan, tree.cache, tree.comparison, *(chain.root for chain in chains)]
    workings += [*tree.toolchain("").parent.glob("*.json"), *tree.logs.glob("*")]
    workings += [tree.problems] * ("time_problems" in ran)
    if (tree.logs / "export_results").exists() and not tree.exported.exists():  # it was cut short, or .state/ is lost
        workings += [*tree.benchmark_data.rglob("*"), *tree.library_logic.rglob("*"), tree.client_library]
    return names(tree, (path for path in results if path.exists()), (path for path in workings if path.exists()))


def _stamped(tree: OutputTree) -> Iterator[str]:
    """The stems of earlier runs, too."""
    stamps = tree.stamp("any").parent
    folders = (path.relative_to(stamps).as_posix() for path in stamps.rglob("*") if path.is_dir())
    return (stem for stem in folders if (tree.root / stem / "task.json").exists())
