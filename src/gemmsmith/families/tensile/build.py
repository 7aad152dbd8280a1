"""Building candidates in large batches, which are kept by content. A batch that dies is halved."""

from __future__ import annotations

import json
import math
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.files import digest, write_atomically
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.external import Keys, Workshop
from gemmsmith.families.tensile import batches, seeds, space
from gemmsmith.families.tensile.batches import Batch
from gemmsmith.families.tensile.candidates import from_json, is_stored, key_of, keys_of
from gemmsmith.families.tensile.installation import installation, tool, validate
from gemmsmith.families.tensile.program import Ending
from gemmsmith.formats.tensile.solution_keys import identity

LARGEST_BATCH = 500  # Tensile copies the whole list for each member
RECORD, SOLUTIONS, LIBRARY = "batch.json", "solutions.json", "library"


def installed(target: Target) -> str:
    assembler = tool("amdclang++")
    return f"{installation(target.program).fingerprint} {assembler and Path(assembler).resolve()}"


def toolchain(target: Target) -> dict[str, str]:
    return validate(installation(target.program), target.arch.name)


def build(
    shop: Workshop, solutions: Sequence[Solution], threads: int, say: Callable[[str], None]
) -> dict[Solution, Kernel | str]:
    """A kernel's code object names its batch's folder, and its symbol is its index in that batch's library."""
    builder = _Builder(shop, threads, say)
    missing = [one for one in dict.fromkeys(solutions) if key_of(one) not in builder.known]
    for members in ([one for one in missing if is_stored(one)], [one for one in missing if not is_stored(one)]):
        count = math.ceil(len(members) / LARGEST_BATCH)
        for number in range(count):
            builder.settle(members[number * len(members) // count : (number + 1) * len(members) // count])
    outcomes = {one: builder.known[key_of(one)] for one in solutions}
    arch = shop.target.arch.name
    return {one: o if isinstance(o, str) else Kernel(shop.problem, one, arch, (o,)) for one, o in outcomes.items()}


def described(shop: Workshop, solutions: Iterable[Solution]) -> dict[Solution, Keys]:
    codes = {
        one: kernel.code() for one, kernel in build(shop, [*solutions], 1, print).items() if isinstance(kernel, Kernel)
    }
    held = {folder: from_json((folder / SOLUTIONS).read_bytes()) for folder in {code.path for code in codes.values()}}
    return {one: held[code.path][int(code.symbol)] for one, code in codes.items()}


class _Builder:
    def __init__(self, shop: Workshop, threads: int, say: Callable[[str], None]):
        self._shop, self._threads, self._say = shop, threads, say
        deciding = [shop.versions, shop.target.arch.name, shop.order.problem, shop.order.options]
        self._key = digest(json.dumps(deciding, sort_keys=True))[:24]
        self._shelf = shop.cache.resolve() / "tensile" / self._key
        self._stored: dict[Solution, Keys] = {}
        self._controlled = False
        self.known: dict[str, CodeObject | str] = {}
        for record in sorted(self._shelf.glob(f"*/{RECORD}")):
            self._learn(record.parent)

    def settle(self, members: Sequence[Solution]) -> None:
        """Gives each member a kernel or a reason."""
        while members:
            self._say(f"Tensile builds {len(members)} candidates")
            if death := self._try(members):
                self._require_sound(death)
                self._halve(members, death)
            members = [one for one in members if key_of(one) not in self.known]

    def _halve(self, members: Sequence[Solution], death: Ending) -> None:
        if len(members) == 1:
            self._keep(members, Batch([f"Tensile dies on it: {death.cause}"], {}), None, death.output)
            return
        self._say(f"the batch died, and is halved: {death.cause}")
        self.settle(members[: len(members) // 2])
        self.settle(members[len(members) // 2 :])

    def _require_sound(self, death: Ending) -> None:
        """If a modest candidate dies as well, the fault is no candidate's, and halving would only blame them all."""
        if self._controlled or any(isinstance(one, CodeObject) for one in self.known.values()):
            return
        self._controlled = True
        if self._try([space.modest(self._shop)]):
            log = self._shelf / "failure.log"
            write_atomically(log, death.output)
            raise ToolchainError(f"Tensile fails on any kernel of this problem: {death.cause}. Its output is in {log}")

    def _try(self, members: Sequence[Solution]) -> Ending | None:
        """Each run has a fresh folder, since Tensile takes old files in a used one for its results."""
        with tempfile.TemporaryDirectory(prefix="gemmsmith-") as name:
            folder = Path(name)
            if is_stored(members[0]):
                self._stored = self._stored or seeds.read_seeds(self._shop).keys
                batch = batches.rebuild(self._shop, [self._stored[one] for one in members], folder, self._threads)
            else:
                batch = batches.generate(self._shop, list(map(keys_of, members)), folder, self._threads)
            if isinstance(batch, Ending):
                return batch
            self._keep(members, batch, folder / "config.yaml", (folder / "log.txt").read_text(errors="replace"))
        return None

    def _keep(self, members: Sequence[Solution], batch: Batch, config: Path | None, output: str) -> None:
        """The record is written last, so a folder that a kill leaves unfinished is never read."""
        folder = self._shelf / uuid.uuid4().hex[:12]
        write_atomically(folder / "log.txt", output)
        if config and config.exists():
            shutil.copyfile(config, folder / config.name)
        if batch.library:
            shutil.copytree(batch.library, folder / LIBRARY)
            write_atomically(folder / SOLUTIONS, json.dumps(batch.solutions))
        codes = {index: digest(self._key + identity(keys)) for index, keys in batch.solutions.items()}
        outcomes = {
            key_of(one): outcome if isinstance(outcome, str) else [outcome, codes[outcome]]
            for one, outcome in zip(members, batch.outcomes, strict=True)
            if outcome is not None
        }
        files = {str(path.relative_to(folder)): path.stat().st_size for path in folder.rglob("*") if path.is_file()}
        write_atomically(
            folder / RECORD, json.dumps({"outcomes": outcomes, "settings": batch.settings, "files": files})
        )
        self._learn(folder)

    def _learn(self, folder: Path) -> None:
        """A batch that has lost a file, or part of one, is passed over and so built again."""
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if any((folder / name).stat().st_size != size for name, size in record["files"].items()):
                return
        except (FileNotFoundError, ValueError, KeyError):
            return
        for key, outcome in record["outcomes"].items():
            code = outcome if isinstance(outcome, str) else CodeObject("gemm", str(outcome[0]), folder, outcome[1])
            self.known.setdefault(key, code)
