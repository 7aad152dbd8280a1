"""The run's settings and plan, and every function that the rules use."""

from gemmsmith.pipeline.run.session import Session
from gemmsmith.core.measurement import Timing

RUN = Session(workflow, config)
OUT = RUN.tree
CHAIN = OUT.chain("{stem}")
SWEEP_TABLE = CHAIN.benchmark if RUN.settings.logic else CHAIN.summations
ENV = "../../envs/gemmsmith.yaml"


wildcard_constraints:
    arch=r"\w+",
    round=r"\d+",
    shard=r"\d+",
    part=r"\d+",


def targets(wildcards):
    plan = RUN.plan
    files = plan.finals + [OUT.report] * bool(plan.chains or plan.settings.quicktune)
    files += [OUT.library] * plan.outline.wants_library
    files += [OUT.client_results] * plan.outline.wants_client
    files += [OUT.analysed] * bool(plan.outline.analysed)
    files += [OUT.tuning_result] * bool(plan.settings.quicktune)
    exports = not plan.settings.logic and (plan.chains or plan.outline.wants_library)
    return files + [OUT.exported] * bool(exports)


def stamp(*names):
    """The files that hold these fingerprints. Each is rewritten only when it changes."""
    return lambda wildcards: RUN.stamp_files(name.format(**wildcards) for name in names)


def fingerprint(*names):
    """The fingerprints themselves, so that a dry run, which writes nothing, sees a change too."""
    return lambda wildcards: RUN.fingerprints(name.format(**wildcards) for name in names)


def toolchain(wildcards):
    return OUT.toolchain(RUN.entry(wildcards.stem).arch)


def toolchains(wildcards):
    return [OUT.toolchain(arch) for arch in RUN.plan.machines]


def proposal_stamps(wildcards):
    """An exhaustive search builds the same kernels whatever the sizes and the device."""
    return [] if RUN.entry(wildcards.stem).exhaustive else [f"{wildcards.stem}/search"]


def earlier_rounds(wildcards):
    return RUN.plan.timed(RUN.stem(wildcards.stem), int(wildcards.round))


def compiled_so_far(wildcards):
    return RUN.plan.compiled(RUN.stem(wildcards.stem), int(wildcards.round) + 1)


def every_round(wildcards):
    return RUN.plan.timed(RUN.stem(wildcards.stem))


def sweep_inputs(wildcards):
    paths = OUT.chain(RUN.stem(wildcards.stem))
    return RUN.plan.compiled(wildcards.stem) if RUN.settings.logic else [paths.logic, paths.selection]


def results(wildcards):
    plan = RUN.plan
    return plan.finals + [OUT.chain(stem).benchmark for stem in plan.chains]


def comparison_if_wanted(wildcards):
    return [OUT.timed_problems] * bool(RUN.settings.quicktune)


def library_logic(wildcards):
    return RUN.plan.finals + [OUT.analysed] * bool(RUN.plan.outline.analysed)


def library_if_wanted(wildcards):
    return [OUT.library] * RUN.plan.outline.wants_library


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
