"""The run's settings and plan, and every function that the rules use."""

from gemmsmith.core.measurement import Timing
from gemmsmith.pipeline.planning import step_settings as kinds
from gemmsmith.pipeline.run.session import Session

RUN = Session(workflow, config)
OUT = RUN.tree
CHAIN = OUT.chain("{stem}")
SWEEP_TABLE = CHAIN.benchmark if RUN.settings.logic else CHAIN.summations  # where Tensile puts an existing file's
BENCH_FILES = {"override": OUT.override, "commands": [OUT.commands("baseline"), OUT.commands("tuning")]}
ENV = "../../envs/gemmsmith.yaml"


wildcard_constraints:
    arch=r"\w+",
    round=r"\d+",
    shard=r"\d+",
    part=r"\d+",


def targets(wildcards):
    return results(wildcards) + [OUT.removed] * RUN.plan.replaces


def results(wildcards):
    plan = RUN.plan
    if plan.chains and plan.settings.builds_only:
        return [OUT.built]
    files = plan.finals + [OUT.report] * bool(plan.chains or plan.settings.quicktune)
    files += [OUT.assembled] * plan.outline.wants_library
    files += [OUT.client_results] * plan.outline.wants_client
    files += [OUT.analysed] * bool(plan.outline.analysed)
    files += [OUT.tuning_result] * bool(plan.settings.quicktune)
    exports = not plan.settings.logic and (plan.chains or plan.outline.wants_library)
    return files + [OUT.exported] * bool(exports)


def stamp_name(kind, wildcards):
    scope = RUN.stem(wildcards.stem) if "stem" in wildcards.keys() else wildcards.get("arch", "")
    return kinds.stamp_name(kind if isinstance(kind, type) else kind(wildcards), scope)


def settings(kind):
    """Names the step's typed settings. Their fingerprint lets a dry run, which writes nothing, see a change too."""
    return lambda wildcards: {"name": (name := stamp_name(kind, wildcards)), "fingerprint": RUN.plan.stamps.get(name)}


def settings_files(kind):
    """The settings are taken from the plan and the chain's definition. Only the stamp's date counts: it is rewritten
    when their fingerprint changes. A dry run has not written these files.
    """

    def files(wildcards):
        named = {"stamp": OUT.stamp(stamp_name(kind, wildcards)), "plan": RUN.plan.tree.plan}
        named |= {"definition": OUT.chain(wildcards.stem).definition} if "stem" in wildcards.keys() else {}
        return {name: path if name == "stamp" else ancient(path) for name, path in named.items() if path.exists()}

    return files


def proposing(wildcards):
    """An exhaustive search builds the same kernels whatever the sizes and the device."""
    return kinds.Forking if RUN.entry(wildcards.stem).exhaustive else kinds.Searching


def made(name):
    """A file of the chain, or that of every round. Nothing, if this kind of run does not make it."""
    return lambda wildcards: RUN.plan.files(RUN.stem(wildcards.stem)).get(name, [])


def earlier_rounds(name):
    return lambda wildcards: RUN.plan.files(RUN.stem(wildcards.stem), int(wildcards.round))[name]


def rounds_so_far(name):
    return lambda wildcards: RUN.plan.files(RUN.stem(wildcards.stem), int(wildcards.round) + 1)[name]


def every_chain(wildcards):
    """The files of all chains, named `stem:name`."""
    named = {f"{stem}:{name}": paths for stem in RUN.plan.chains for name, paths in RUN.plan.files(stem).items()}
    return {name: paths for name, paths in named.items() if not name.endswith(":definition") or paths.exists()}


def beside(name):
    """For `params`: a folder of the chain whose files no rule can name, or a file that a step adds to."""
    return lambda wildcards: getattr(OUT.chain(wildcards.stem), name)


def beside_each(name):
    return lambda wildcards: [getattr(OUT.chain(stem), name) for stem in RUN.plan.chains]


def journal(wildcards):
    return OUT.chain(wildcards.stem).journal(int(wildcards.get("part", 0)))


def toolchains(wildcards):
    return [OUT.toolchain(arch) for arch in RUN.plan.machines]


def finals(wildcards):
    return RUN.plan.finals


def sweeps(wildcards):
    return [OUT.chain(stem).swept for stem, entry in RUN.plan.chains.items() if entry.wants_logic]


def kept(name):
    """For `params`: a file of each chain that an earlier run made, and that no rule of this one may make."""
    owners = lambda: ((stem, plan) for plan in RUN.plan.kept for stem in plan.chains if plan.chains[stem].wants_logic)
    return lambda wildcards: [plan.files(stem)[name] for stem, plan in owners()]


def analysis_if_wanted(wildcards):
    return [OUT.analysed] * bool(RUN.plan.outline.analysed)


def problems_if_wanted(wildcards):
    return [OUT.timed_problems] * bool(RUN.settings.quicktune)


def race_if_wanted(wildcards):
    return [OUT.raced] * RUN.plan.races


def library_if_wanted(wildcards):
    return [OUT.assembled] * RUN.plan.outline.wants_library


def timed_archs(wildcards):
    """The architectures whose devices a job uses."""
    if RUN.settings.drives_bench:
        return ["gfx"]
    machines = RUN.plan.machines
    archs = [RUN.entry(wildcards.stem).arch] if "stem" in wildcards.keys() else machines
    client = RUN.settings.prebuilt_client
    return [arch for arch in archs if client or machines[arch].timing is Timing.MEASURED]


def compile_threads(wildcards):
    """Beside a GPU, a large machine keeps two cores for its benchmarks and for the short jobs."""
    if RUN.plan.settings.cluster:
        return RUN.settings.cluster_cpus
    spare = 2 if workflow.cores >= 8 and "host" not in RUN.plan.machines else 0
    return max(1, (workflow.cores - spare) // RUN.plan.shards)


def benchmark_threads(wildcards):
    """Nothing else of ours runs on a CPU that is being measured."""
    if "host" not in timed_archs(wildcards):
        return 1
    return RUN.settings.cluster_cpus if RUN.plan.settings.cluster else workflow.cores


def devices(wildcards):
    return int(bool(timed_archs(wildcards)))


def gpus(wildcards):
    return 1 if RUN.plan.settings.cluster and set(timed_archs(wildcards)) - {"host"} else None


def whole_node(wildcards):
    return "--exclusive" if RUN.plan.settings.cluster and "host" in timed_archs(wildcards) else None
