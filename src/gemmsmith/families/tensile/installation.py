"""The user's Tensile: where its programs lie, which release it is, and whether ROCm has all that it needs."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gemmsmith.core.errors import InputError, ToolchainError
from gemmsmith.core.files import digest
from gemmsmith.families.tensile.program import Ending, run
from gemmsmith.formats.tensile.dialect import Dialect, version_numbers

PATIENCE = 120  # seconds, for a program that only says its version
LAST_LITE_4 = (4, 33)  # TensileLite kept this version until 5, while classic Tensile went on
# Where the generator lies below what the user names: a package, a checkout of either, the monorepo, an environment.
_PROGRAMS = (
    *("bin/Tensile", "Tensile/bin/Tensile", "tensilelite/Tensile/bin/Tensile"),
    *("projects/hipblaslt/tensilelite/Tensile/bin/Tensile", "Tensile"),
)
_OVERRIDES = {"amdclang++": "TENSILE_ROCM_ASSEMBLER_PATH", "clang-offload-bundler": "TENSILE_ROCM_OFFLOAD_BUNDLER_PATH"}


@dataclass(frozen=True)
class Installation:
    generator: Path
    package: Path | None  # the Python package, unless a wrapper hides it
    version: str
    dialect: Dialect

    @property
    def name(self) -> str:
        return "Tensile" if self.dialect is Dialect.CLASSIC else "TensileLite"

    @property
    def library_builder(self) -> Path:
        return self.generator.with_name("TensileCreateLibrary")

    @property
    def environment(self) -> dict[str, str]:
        """Its scripts import whichever Tensile comes first, and look in only some of ROCm's folders before PATH."""
        paths = {"PATH": [os.environ.get("PATH"), *_rocm_folders()]}
        paths["PYTHONPATH"] = [str(self.package.parent) if self.package else None, os.environ.get("PYTHONPATH")]
        joined = {name: os.pathsep.join(filter(None, parts)) for name, parts in paths.items()}
        return {**os.environ, **joined, "PYTHONUNBUFFERED": "1", "COLUMNS": "4000"}

    @property
    def fingerprint(self) -> str:
        """Of the generator's code, since people edit their checkouts."""
        sources = [*self.package.glob("*.py"), *self.package.glob("[CT]*/*.[ps]*")] if self.package else []
        files = sorted(path for path in sources if path.suffix in (".py", ".s"))
        return digest(b"".join(path.read_bytes() for path in (self.generator, *files)))[:12]


@cache
def installation(path: str) -> Installation:
    root = Path(path)
    generator = next((found for found in (root, *(root / name for name in _PROGRAMS)) if found.is_file()), None)
    if generator is None:
        remedy = "Give a checkout of hipBLASLt or of Tensile, an environment with Tensile in it, or its bin/Tensile."
        raise InputError("no program named Tensile is here", remedy, path)
    if not os.access(generator, os.X_OK):
        raise InputError("this is no program that can be run", "Make it executable.", generator)
    above = generator.resolve().parents[1]
    packages = (above, *above.glob("lib/python*/site-packages/Tensile"))
    package = next((folder for folder in packages if (folder / "__init__.py").is_file()), None)
    stated = package and re.search(r'__version__\s*=\s*["\']([\d.]+)', (package / "__init__.py").read_text())
    if not (found := stated or re.search(r"\b(\d+\.\d+\.\d+)", _ask([generator, "--version"]).output)):
        raise InputError("this program does not say which Tensile it is", "Try its --version.", generator)
    numbers = version_numbers(found[1])
    classic = numbers[:2] > LAST_LITE_4 or bool(package and (package / "KernelWriterSource.py").exists())
    dialect = Dialect.LITE5 if numbers[0] >= 5 else Dialect.CLASSIC if classic else Dialect.LITE
    return Installation(generator, package, found[1], dialect)


def tool(name: str) -> str | None:
    """One of ROCm's programs, from where Tensile would take it."""
    path = os.pathsep.join([*_rocm_folders(), os.environ.get("PATH", "")])
    return shutil.which(os.environ.get(_OVERRIDES.get(name, ""), name), path=path)


def validate(tensile: Installation, arch: str) -> dict[str, str]:
    """The versions that decide the code. Tensile itself would take a minute to find what is missing, or not say."""
    needed = ["amdclang++", "clang-offload-bundler", "hipcc" if tensile.dialect is Dialect.LITE else "hipconfig"]
    needed += ["amdclang", "rocm_agent_enumerator"] if tensile.dialect is Dialect.CLASSIC else []
    tools = {name: found for name in needed if (found := tool(name))}
    faults = []
    if missing := [name for name in needed if name not in tools]:
        faults.append(
            f"{', '.join(missing)} cannot be found under {_rocm()} or on PATH: install ROCm, or set ROCM_PATH"
        )
    if (started := _ask([tensile.generator, "--version"], tensile)).status != 0:
        remedy = "give the python3 on PATH the packages of Tensile's requirements.txt"
        faults.append(f"{tensile.generator} does not start, saying {started.cause}: {remedy}")
    if "amdclang++" in tools and (fault := _assembly_fault(tools["amdclang++"], arch)):
        faults.append(f"{tools['amdclang++']} cannot assemble and link for {arch}: {fault}")
    if faults:
        raise ToolchainError(f"{tensile.name} {tensile.version} cannot build here. {'. '.join(faults)}.")
    versions = {name: _version(tools[name]) for name in (needed[0], needed[2])}
    return {tensile.name: f"{tensile.version} ({tensile.fingerprint})", **versions}


def listed_devices() -> set[str]:
    """The architectures that ROCm's enumerators see here."""
    programs = filter(None, map(tool, ("amdgpu-arch", "rocm_agent_enumerator")))
    answers = (_ask([program]) for program in programs)
    return {name for answer in answers if answer.status == 0 for name in re.findall(r"gfx\w+", answer.output)}


def _rocm() -> Path:
    return Path(os.environ.get("TENSILE_ROCM_PATH") or os.environ.get("ROCM_PATH") or "/opt/rocm")


def _rocm_folders() -> list[str]:
    return [str(_rocm() / folder) for folder in ("bin", "llvm/bin", "lib/llvm/bin")]


def _version(program: str) -> str:
    found = re.search(r"\d+\.\d+[\w.-]*", _ask([program, "--version"]).output)
    return found[0] if found else "unknown"


def _assembly_fault(assembler: str, arch: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.s").write_text("s_endpgm\n")
        target = [assembler, "-target", "amdgcn-amd-amdhsa"]
        for step in (["-x", "assembler", f"-mcpu={arch}", "-c", "-o", "probe.o", "probe.s"], ["-o", "co", "probe.o"]):
            if (ending := run([*target, *step], Path(folder, "log"), silence=PATIENCE)).status != 0:
                return ending.cause
    return None


def _ask(command: Sequence[Path | str], tensile: Installation | None = None) -> Ending:
    with tempfile.TemporaryDirectory() as folder:
        return run(command, Path(folder, "log"), tensile.environment if tensile else None, PATIENCE)
