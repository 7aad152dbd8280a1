"""From the input files to chains: one for each architecture and problem type, or for each existing logic file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gemmsmith.core.arch import ARCHITECTURES, Arch
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.files import digest
from gemmsmith.core.problem import ProblemType, Shape
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.formats.tensile.config import Config, read_config
from gemmsmith.formats.tensile.config_globals import parse_overrides
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, find_logic_files, read_logic
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.formats.text import files_in
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.workload import open_workload
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.planning.toolchain import wanted_families
from gemmsmith.pipeline.tree import OutputTree

MOST_CHAINS = 2000
NOT_TUNED = {
    "logic": "Fit its models with `gemmsmith summations`.",
    "benchmark": "Fit models to it with `gemmsmith summations --benchmark-csv`.",
    "solutions": "Analyse its folder with a config that has LibraryLogic alone.",
    "library": "Use it with `gemmsmith.load`.",
    "sizes": "Give it after its config: `gemmsmith tune CONFIG SIZES OUT`.",
}


@dataclass
class Inputs:
    archs: list[str]
    chains: dict[str, Chain] = field(default_factory=dict)
    configs: list[Config] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def input_files(settings: Settings) -> list[Path]:
    """The files to read, folders opened. What lies in an output folder inside one of them is no input."""
    files = []
    for path in map(Path, [settings.logic] if settings.logic else settings.tuning):
        if not path.exists():
            raise InputError("there is no such file or folder", "Check the path.", path)
        found = find_logic_files(path) if settings.logic else _files_in(path)
        out = Path(settings.outdir).resolve()
        if out != path.resolve() and out.is_relative_to(path.resolve()):
            found = [file for file in found if not file.resolve().is_relative_to(out)]
        if not found:
            raise InputError("the folder holds no input file", "", path)
        files += found
    return list(dict.fromkeys(files))


def read_inputs(settings: Settings, archs: list[str], files: Sequence[Path]) -> Inputs:
    reading = settings.reading()
    reading.require_use(map(kind_of, files))
    if settings.drives_bench:
        dtype = reading.dtype or DataType.BF16
        tables = [open_workload(path, dtype, reading) for path in files if kind_of(path) == "shapes"]
        return Inputs([], notices=[table.understood for table in tables])
    return require_few(_existing(settings, archs, files) if settings.logic else _tuned(settings, archs, files))


def require_few(inputs: Inputs) -> Inputs:
    if len(inputs.chains) > MOST_CHAINS:
        raise InputError(f"the input asks for {len(inputs.chains)} logic files", f"The limit is {MOST_CHAINS} a run.")
    return inputs


def default_type(arch: Arch, settings: Settings) -> DataType:
    return DataType.named(settings.dtype or ("f32" if arch.backend == "host" else "bf16"))


def tensile_config(settings: Settings, path: Path) -> Config:
    sizes = Path(settings.sizes) if settings.sizes else None
    return read_config(path, sizes, parse_overrides(settings.global_parameters), settings.tensile_dialect)


def _files_in(path: Path) -> list[Path]:
    of_a_model = (config := path / "config.json").is_file() and kind_of(config) == "model"
    return [config] if of_a_model else files_in(path)


def sorted_files(settings: Settings, files: Sequence[Path]) -> tuple[list[Config], list[Path]]:
    """The Tensile configs, read, and the workloads."""
    configs, workloads = [], []
    for path in files:
        kind = kind_of(path)
        if kind in NOT_TUNED:
            raise InputError(f"this {kind} file holds nothing to tune", NOT_TUNED[kind], path)
        if kind == "config" and settings.quicktune:
            raise InputError("quicktune takes a GEMM log or a shape CSV", "Use `gemmsmith tune` for a config.", path)
        if kind == "config":
            configs.append(tensile_config(settings, path))
        else:
            workloads.append(path)
    if not configs and settings.sizes:
        raise InputError("a size list goes with a Tensile config", "Leave it out.", settings.sizes)
    return configs, workloads


def _tuned(settings: Settings, archs: list[str], files: Sequence[Path]) -> Inputs:
    configs, workloads = sorted_files(settings, files)
    inputs = Inputs(archs, configs=configs)
    for config in configs:
        config.require_supported()
        inputs.notices += config.notices()
    if not inputs.configs and parse_overrides(settings.global_parameters):
        inputs.notices.append("global parameters have no effect here: they belong to Tensile configs")
    for arch in map(ARCHITECTURES.__getitem__, archs):
        chains: dict[ProblemType, Chain] = {}
        for config in inputs.configs:
            _add_groups(chains, config, arch, settings)
        for path in workloads:
            inputs.notices += _add_shapes(chains, path, arch, settings)
        inputs.chains |= _named([chain for chain in chains.values() if chain.counts or chain.shapes], arch)
    return inputs


def _add_groups(chains: dict[ProblemType, Chain], config: Config, arch: Arch, settings: Settings) -> None:
    for group in config.groups if config.benchmark else ():
        assert group.problem, "the config was refused otherwise"
        problem = group.problem if config.dialect is Dialect.LITE5 else group.problem.encoded(arch.fnuz)
        if problem not in chains:
            if reason := _refusal(problem, arch, settings):
                raise UnsupportedError(reason, "", config.path, f"problem {group.position + 1}")
            name = problem_name(group.problem_keys, config.dialect)
            chains[problem] = Chain(arch.name, problem, name, tensile=config.settings)
        chains[problem].groups.append(group)
        chains[problem] = replace(chains[problem], header=chains[problem].header or config.logic)


def _add_shapes(chains: dict[ProblemType, Chain], path: Path, arch: Arch, settings: Settings) -> list[str]:
    """Gives the notices. A problem that cannot be computed is named, and stops the run only if it leaves nothing."""
    shapes, understood = open_workload(path, default_type(arch, settings), settings.reading(arch.name))
    if not shapes:
        raise InputError("the file holds no GEMM", "", path)
    by_problem: dict[ProblemType, list[Shape]] = {}
    for shape in shapes:
        problem = shape.problem.encoded(arch.fnuz)
        by_problem.setdefault(problem, []).append(replace(shape, problem=problem))
    refused: Counter[str] = Counter()
    for problem, own in by_problem.items():
        if reason := _refusal(problem, arch, settings):
            refused[reason] += len(own)
        else:
            chains.setdefault(problem, Chain(arch.name, problem, problem_name(problem))).shapes.extend(own)
    if sum(refused.values()) == len(shapes):
        raise UnsupportedError(next(iter(refused)), "Name another target with --arch.", path)
    notices = [f"{path}: NOT TUNED, {count} of {len(shapes)} shapes: {reason}" for reason, count in refused.items()]
    recorded = all(shape.source for shape in shapes)  # by gemmsmith itself, so nobody need check how it is read
    return [understood, *notices] if understood and not recorded else notices


def _refusal(problem: ProblemType, arch: Arch, settings: Settings) -> str | None:
    reasons = [family(name).unsupported(problem, Target(arch)) for name in wanted_families(arch, settings.families)]
    return f"{problem_name(problem)} cannot be built for {arch.name}: {reasons[0]}" if all(reasons) else None


def _named(chains: Sequence[Chain], arch: Arch) -> dict[str, Chain]:
    """Tensile's names leave out some of a problem type: where two agree, a digest tells them apart."""
    uses = Counter(chain.name for chain in chains)
    unique = [c if uses[c.name] == 1 else replace(c, name=f"{c.name}_{digest(repr(c.problem))[:6]}") for c in chains]
    return {f"{arch.codename}_{chain.name}": chain for chain in unique}


def _existing(settings: Settings, archs: list[str], files: Sequence[Path]) -> Inputs:
    """Files are picked by the architecture written in them. With none named, and none for this machine, all are."""
    root, found, notices = Path(str(settings.logic)), [], []
    for path in files:
        try:
            found.append((path, _chain_of(read_logic(path, settings.tensile_dialect), path)))
        except InputError as error:
            if len(files) == 1:
                raise
            notices.append(f"skipped {error}")
    written = sorted({chain.arch for _, chain in found})
    if not settings.arch and not set(archs) & set(written):
        archs = [arch for arch in written if arch in ARCHITECTURES or settings.imports_timings]
    inputs = Inputs([arch for arch in archs if arch in written], notices=notices)
    for path, chain in found:
        if chain.arch in archs:
            stem = _stem(path, root, inputs.chains, OutputTree(settings.outdir), settings.models)
            inputs.chains[stem] = chain
    if not inputs.chains:
        remedy = f"Its files are for {', '.join(written)}." if written else " ".join(notices[:3])
        raise InputError(f"no logic file is for {' or '.join(archs or ARCHITECTURES)}", remedy, root)
    return inputs


def _chain_of(logic: Logic, path: Path) -> Chain:
    try:
        problem = logic.problem
    except UnsupportedError:
        problem = None
    except InputError as error:
        raise error.at(path) from None
    return Chain(logic.arch, problem, logic.problem_name, source=str(path), source_digest=digest(path.read_bytes()))


def _stem(path: Path, root: Path, taken: Iterable[str], tree: OutputTree, writes: bool) -> str:
    """The path below the input folder, without its suffixes."""
    relative = path.name if not root.is_dir() else path.relative_to(root).as_posix()
    stem = re.sub(r"\.ya?ml(\.gz)?$", "", relative, flags=re.IGNORECASE)
    own = (tree.final, tree.library, tree.logs, tree.cache, tree.toolchain("").parent)
    if stem in taken:
        raise InputError(f"another file would be written to final/{stem}.yaml too", "Rename one.", path)
    if set(stem) & set("{}\n") or stem[0] == "." or (writes and stem.split("/")[0] in {folder.name for folder in own}):
        raise InputError(f"{stem!r} cannot name a folder of the output", "Rename the file or its folder.", path)
    if writes and path.resolve().is_relative_to(tree.final.resolve()):
        raise InputError("the file would be overwritten", "Give another output folder.", path)
    return stem
