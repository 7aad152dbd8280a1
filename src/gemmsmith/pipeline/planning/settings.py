"""The workflow's config as a typed value. None stands for `auto`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.resources import resource
from gemmsmith.families import family_names
from gemmsmith.formats import yaml_io
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.workloads.projections import spans_of, spelt
from gemmsmith.formats.workloads.words import data_type

if TYPE_CHECKING:
    from gemmsmith.formats.workloads.workload import Reading

PATHS = ("sizes", "logic", "benchmark_csv", "cache", "client_lock", "tensile", "tensile_logic", "retune")
PROGRAMS = ("c_compiler", "prebuilt_client")
MOST_JOBS = 1024
EXTERNAL = "tensile"  # the family whose program the key of that name gives


@dataclass(frozen=True)
class Settings:
    """config/config.yaml says what each field means. Paths are absolute, but for `outdir`."""

    arch: list[str] | None
    tuning: list[str]
    sizes: str | None
    dtype: str | None
    global_parameters: list[str]
    sections: str
    outdir: str
    logic: str | None
    models: bool
    benchmark_csv: str | None
    prebuilt_client: str | None
    timing: str | None
    search: str | None
    budget: float | None
    tolerance: float | None
    max_kernels: int
    families: list[str]
    seed: int
    sweep_m: int | None
    sweep_n: int | None
    sweep_k: list[int] | None
    c_compiler: str
    code_object_version: int | None
    library_format: str | None
    dialect: str | None
    cache: str | None
    no_cache: bool
    device: list[int] | None
    client_lock: str | None
    cluster: bool
    cluster_cpus: int
    shards: int | None
    benchmark_jobs: int | None
    order: str | None = None
    tokens: str | None = None
    tensor_parallel: int = 1
    tensile: str | None = None
    tensile_logic: str | None = None
    retune: str | None = None
    race: bool = True
    quicktune: dict[str, Any] | None = None

    @property
    def imports_timings(self) -> bool:
        """Whether the times are those of AMD's own kernels, so that nothing of ours is built."""
        return bool(self.benchmark_csv or self.prebuilt_client) and not self.tensile

    @property
    def builds_only(self) -> bool:
        """Whether the run stops before timing. Planning fills in a client that it finds."""
        return bool(self.tensile) and not self.prebuilt_client

    @property
    def tensile_dialect(self) -> Dialect | None:
        return Dialect(self.dialect) if self.dialect else None

    @property
    def drives_bench(self) -> bool:
        """Whether hipblaslt-bench tunes the log, so that nothing of ours is built."""
        return (self.quicktune or {}).get("engine") == "hipblaslt"

    def reading(self, arch: str = "") -> Reading:
        from gemmsmith.formats.workloads.workload import Reading  # jobs start faster without the readers

        dtype = DataType.named(self.dtype) if self.dtype else None
        return Reading(self.order, self.tokens, self.tensor_parallel, dtype, packed=arch == "host")


def read_settings(config: Mapping[str, Any]) -> Settings:
    """Checks a config, which may leave out any key, against the schema."""
    given = {key: {"true": True, "false": False}.get(v, v) if isinstance(v, str) else v for key, v in config.items()}
    values = yaml_io.load(resource("config", "config.yaml")) | given
    _validate(values)
    values |= {key: None for key, value in values.items() if value == "auto" and key not in ("outdir", *PATHS)}
    values |= {key: _absolute(values[key]) for key in PATHS if values[key] is not None}
    values |= {key: _absolute(values[key]) for key in PROGRAMS if "/" in str(values[key])}
    values |= {key: _numbers(values[key]) for key in ("sweep_k", "device") if values[key] is not None}
    overrides = values["global_parameters"]
    values |= {
        "arch": list(dict.fromkeys(architecture(name).name for name in _listed(values["arch"]))) or None,
        "tuning": _tuning(values["tuning"], values["logic"]),
        "families": [name.lower() for name in _listed(values["families"])],
        "global_parameters": [overrides] if isinstance(overrides, str) else overrides,
        "dtype": values["dtype"] and str(data_type(values["dtype"])),
        "tokens": None if values["tokens"] is None else spelt(spans_of(values["tokens"])),
        "outdir": str(Path(str(values["outdir"])).expanduser()),
    }
    settings = Settings(**values)
    _check_tensile(settings)
    _check_together(settings)
    return replace(settings, families=[EXTERNAL]) if settings.tensile else settings


def _validate(values: Mapping[str, Any]) -> None:
    import jsonschema  # jobs read settings that were checked already, and start faster without it

    schema = yaml_io.load(resource("workflow", "schemas", "config.schema.yaml"))
    known = [field.name for field in fields(Settings)]
    for key, value in values.items():
        if key not in known:
            meant = nearest(str(key), known, cutoff=0.6)
            remedy = f"Did you mean {meant!r}?" if meant else "config/config.yaml lists the keys."
            raise InputError(f"unknown config key {key!r}", remedy)
        rule = schema["properties"][key]
        rule = schema["$defs"][rule["$ref"].rpartition("/")[2]] if "$ref" in rule else rule
        if not jsonschema.Draft202012Validator(rule).is_valid(value) or (
            isinstance(value, float) and math.isnan(value)
        ):
            raise InputError(f"{key} is {value!r}", f"It must be {rule['description']}.")


def _check_tensile(settings: Settings) -> None:
    if not settings.tensile:
        if settings.retune or settings.tensile_logic or EXTERNAL in settings.families:
            raise InputError("Tensile's kernels are built by your own Tensile", "Name it with --tensile PATH.")
    elif settings.logic or settings.benchmark_csv or settings.quicktune:
        raise InputError("tensile is for tuning and retuning", "Give logic files to start from as tensile_logic.")
    elif settings.timing == "modelled":
        remedy = "Leave the timing out: with no GPU the run builds, and stops before timing."
        raise InputError("no times are modelled for Tensile's kernels", remedy)
    elif set(settings.families) - {EXTERNAL}:
        raise InputError("Tensile's kernels and gemmsmith's share no logic file", "Tune each in a run of its own.")


def _check_together(settings: Settings) -> None:
    if settings.logic and settings.tuning:
        raise InputError("both tuning and logic are given", "Tune in one run, and fit existing logic in another.")
    if settings.imports_timings and not settings.logic:
        raise InputError("benchmark_csv and prebuilt_client time existing logic files", "Give logic=DIR as well.")
    if settings.benchmark_csv and settings.prebuilt_client:
        raise InputError("both a benchmark CSV and a prebuilt client are given", "Give one source of timings.")
    if settings.quicktune and (settings.logic or len(settings.arch or ()) > 1):
        raise InputError("quicktune takes a log and one architecture", "Run it once for each.")
    if unknown := set(settings.families) - set(family_names()):
        raise InputError(f"unknown kernel family {min(unknown)!r}", f"Use one of {', '.join(family_names())}.")
    if settings.sweep_k and (len(settings.sweep_k) < 2 or 0 in settings.sweep_k):
        raise InputError(f"sweep_k is {settings.sweep_k}", "A line needs at least two values of K above 0.")
    if max(settings.shards or 0, settings.benchmark_jobs or 0) > MOST_JOBS:
        raise InputError("shards or benchmark_jobs is too large", f"The limit is {MOST_JOBS}.")
    if set(settings.outdir) & set("{}"):
        raise InputError("Snakemake reads braces in outdir as wildcards", "Rename it, or use `gemmsmith tune`.")


def _tuning(value: Any, logic: str | None) -> list[str]:
    if value is None:
        return [] if logic else [str(resource("config", "examples", "shapes.csv"))]
    whole = not isinstance(value, list) and Path(_absolute(value)).exists()
    return [_absolute(path) for path in ([value] if whole else _listed(value))]


def _listed(value: Any) -> list[str]:
    words = [] if value is None else value if isinstance(value, list) else map(str.strip, str(value).split(","))
    return [str(word) for word in words if word != ""]


def _numbers(value: Any) -> list[int]:
    return list(dict.fromkeys(map(int, _listed(value))))


def _absolute(path: Any) -> str:
    return str(Path(str(path)).expanduser().absolute())
