"""Planning for the user's own Tensile: its client, its architectures, and a chain for each of its logic files."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gemmsmith.core.arch import ARCHITECTURES, architecture, bare_name
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.files import digest
from gemmsmith.core.problem import Case, ProblemType, Shape, Size
from gemmsmith.families.base import Target
from gemmsmith.families.external import Order, external
from gemmsmith.formats.tensile import config_yaml
from gemmsmith.formats.tensile.config import Config
from gemmsmith.formats.tensile.config_globals import parse_overrides
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import read_logic
from gemmsmith.formats.tensile.problem_keys import problem_from_keys, problem_name
from gemmsmith.formats.tensile.sizes import count_sizes, read_sizes
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.shapes import gives_sizes_alone
from gemmsmith.formats.workloads.workload import open_workload
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.inputs import Inputs, default_type, require_few, sorted_files
from gemmsmith.pipeline.planning.settings import Settings

MOST_COMBINATIONS = 500_000  # of a config, in which every parameter counts
AMD = tuple(name for name, arch in ARCHITECTURES.items() if arch.backend == "hip")


def with_program(settings: Settings, arch: str) -> Settings:
    """The settings with the program's dialect, and with its client. One that was only found needs a device in sight."""
    parts, target = external(settings.families[0]), _target(settings, arch)
    dialect, client = parts.orders.dialect(target), parts.bench.find(target, settings.prebuilt_client)
    if settings.dialect not in (None, dialect):
        raise InputError(f"this Tensile reads and writes the dialect {dialect}", "Leave --dialect out.", target.program)
    usable = client and (settings.prebuilt_client or settings.cluster or _in_sight(settings))
    return replace(settings, dialect=str(dialect), prebuilt_client=str(client) if usable else None)


def read_external(settings: Settings, archs: list[str], files: Sequence[Path]) -> Inputs:
    settings.reading().require_use(map(kind_of, files))
    lists = [path for path in files if settings.retune and kind_of(path) == "sizes"]
    configs, workloads = sorted_files(settings, [path for path in files if path not in lists])
    if configs and settings.retune:
        raise InputError("retune takes sizes", "Give a shape CSV, a GEMM log or Tensile's size list.", configs[0].path)
    inputs = Inputs(_architectures(settings, archs, configs), configs=configs)
    for target in (_target(settings, arch) for arch in inputs.archs):
        chains = _Chains(settings, target, inputs.notices)
        for config in configs:
            chains.add_config(config)
        for path in (*workloads, *lists):
            chains.add_workload(path)
        inputs.chains |= chains.named()
    return require_few(inputs)


def _target(settings: Settings, arch: str) -> Target:
    return Target(architecture(arch), program=str(settings.tensile))


def _in_sight(settings: Settings) -> list[str]:
    listed = external(settings.families[0]).bench.listed_devices()
    return [arch for arch in settings.arch or AMD if arch in listed]


def _architectures(settings: Settings, archs: list[str], configs: Sequence[Config]) -> list[str]:
    """Where none is named, a file to retune says which. Else the GPU that was found does, or the configs do."""
    if not settings.arch and settings.retune and Path(settings.retune).is_file():
        archs = [read_logic(Path(settings.retune)).arch]
    elif not settings.arch and archs[0] not in AMD:
        named = (bare_name(config.logic.architecture) for config in configs if config.logic)
        archs = _in_sight(settings)[:1] or [arch for arch in dict.fromkeys(named) if arch != "gfx000"]
    if not archs:
        raise InputError("there is no AMD GPU here to take the architecture from", "Name it, as in --arch gfx942.")
    if others := [arch for arch in archs if arch not in AMD]:
        raise InputError(f"Tensile's kernels cannot be tuned for {others[0]}", f"They can for {', '.join(AMD)}.")
    return archs


class _Chains:
    """Those of one architecture. Inputs that come to the same problem type, key for key, share one."""

    def __init__(self, settings: Settings, target: Target, notices: list[str]):
        self._settings, self._target, self._notices = settings, target, notices
        self._orders, self._dialect = external(settings.families[0]).orders, Dialect(str(settings.dialect))
        self._chains: dict[str, Chain] = {}

    def add_config(self, config: Config) -> None:
        config.require_supported()
        self._orders.require_tunable(config)
        if (count := sum(group.combinations for group in config.groups)) > MOST_COMBINATIONS:
            cause = f"the config forks into {count:,} candidates, above the limit of {MOST_COMBINATIONS:,}"
            raise InputError(cause, "Shorten the lists, or tie parameters together in Groups.", config.path)
        self._notices += self._orders.notices(config)
        for group in config.groups if config.benchmark else ():
            order = Order(self._settings.families[0], dict(group.problem_keys), dict(config.options))
            chain = self._chain(order, tensile=config.settings, header=config.logic)
            chain.groups.append(group)

    def add_workload(self, path: Path) -> None:
        """A problem that the program cannot serve is named, and stops the run only if it leaves nothing."""
        settings, shapes = self._settings, self._shapes(path)
        logic, options = settings.retune or settings.tensile_logic, parse_overrides(settings.global_parameters)
        problems = dict.fromkeys(shape.problem for shape in shapes)
        orders = self._orders.for_workload(
            problems, self._target, Path(logic) if logic else None, bool(settings.retune)
        )
        refused = Counter(order for shape in shapes if isinstance(order := orders[shape.problem], str))
        if refused.total() == len(shapes):
            raise UnsupportedError(next(iter(refused), "the file holds no GEMM"), "", path)
        self._notices += [f"{path}: NOT TUNED, {n} of {len(shapes)} shapes: {reason}" for reason, n in refused.items()]
        chains = {
            problem: self._chain(replace(order, options=options))
            for problem, order in orders.items()
            if isinstance(order, Order)
        }
        for shape in shapes:
            if (chain := chains.get(shape.problem)) and chain.problem:
                chain.shapes.extend(_fixed(replace(shape, problem=chain.problem)))
        if any(shape.first_n for shape in shapes):
            self._notices.append(f"{path}: a range of N is tuned at its ends and at the powers of two between them")

    def named(self) -> dict[str, Chain]:
        """By the stems of their files. Where Tensile's names for two problem types agree, a digest parts them."""
        prefix, named = self._orders.file_prefix(self._target), {}
        for key, chain in self._chains.items():
            stem = f"{prefix}_{chain.name}"
            if chain.external and chain.external.extended:
                own = re.sub(r"[^\w+-]", "_", re.sub(r"(?i)\.ya?ml(\.gz)?$", "", Path(chain.external.extended).name))
                stem = own if prefix in own else f"{prefix}_{own}"
            if stem in named:
                tag = digest(key)[:6]
                stem, chain = f"{stem}_{tag}", replace(chain, name=f"{chain.name}_{tag}")
            named[stem] = chain
        return {stem: chain for stem, chain in named.items() if chain.counts}

    def _chain(self, order: Order, **more: object) -> Chain:
        key = json.dumps(order.problem, sort_keys=True)
        if chain := self._chains.get(key):
            chain = replace(chain, external=replace(chain.external or order, seeds=order.seeds))
        else:
            problem, arch = problem_from_keys(order.problem, self._dialect), self._target.arch
            problem = problem if self._dialect is Dialect.LITE5 else problem.encoded(arch.fnuz)
            name = problem_name(order.problem, self._dialect)
            chain = replace(Chain(arch.name, problem, name, external=order), **more)  # type: ignore[arg-type]
        self._chains[key] = chain
        return chain

    def _shapes(self, path: Path) -> list[Shape]:
        """Sizes that name no type and no transposes are for the problem of the file to retune."""
        settings, arch, own = self._settings, self._target.arch, self._retuned_problem()
        if kind_of(path) == "sizes":
            if not own:
                raise InputError("a size list does not say which file it is for", "Retune one logic file.", path)
            return [Shape(own, Case(size)) for size in _listed_sizes(path, own) if all(size[:4])]
        dtype = own.a if own and not settings.dtype else default_type(arch, settings)
        shapes, understood = open_workload(path, dtype, settings.reading(arch.name))
        if own and kind_of(path) == "shapes" and gives_sizes_alone(path):
            self._notices.append(f"{path} names no type and no transposes, so they are those of the logic file")
            return [replace(one, problem=own, case=_case_for(own, one)) for one in shapes]
        self._notices += filter(None, [understood])
        return [replace(one, problem=one.problem.encoded(arch.fnuz)) for one in shapes]

    def _retuned_problem(self) -> ProblemType | None:
        if not (path := Path(self._settings.retune or "")).is_file():
            return None
        try:
            return read_logic(path).problem
        except InputError as error:
            raise error.at(path) from None


def _listed_sizes(path: Path, problem: ProblemType) -> Iterable[Size]:
    root = config_yaml.load(path)
    sizes = root.mapping().get("ProblemSizes", root) if isinstance(root.value, dict) else root
    count_sizes(sizes)
    return read_sizes(sizes, problem, config_yaml.Findings())


def _case_for(problem: ProblemType, shape: Shape) -> Case:
    """Only leading dimensions that the row gave are kept: the others were packed for other transposes."""
    size = shape.case.size
    packed = Size(*size[:4]).full(shape.problem)
    given = (extent * (extent != least) for extent, least in zip(size[4:], packed[4:], strict=True))
    return replace(shape.case, size=Size(*size[:4], *given).full(problem))


def _fixed(shape: Shape) -> Iterator[Shape]:
    """Tensile's logic has no intervals, so a range of N gives a few counts."""
    size, first = shape.case.size, shape.first_n or shape.case.size.n
    for n in sorted({first, size.n, *(1 << power for power in range(first.bit_length(), size.n.bit_length()))}):
        yield replace(shape, case=replace(shape.case, size=size._replace(n=n)), first_n=0)
