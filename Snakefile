"""gemmsmith: the fastest GEMM kernel for each shape. config/config.yaml lists what can be set."""

from snakemake.utils import min_version

min_version("9.20")


include: "workflow/rules/common.smk"
include: "workflow/rules/toolchain.smk"
include: "workflow/rules/kernels.smk"
include: "workflow/rules/imported.smk" if RUN.settings.imports_timings else "workflow/rules/summations.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/library.smk"
include: "workflow/rules/report.smk"


if not RUN.settings.logic:

    include: "workflow/rules/benchmark.smk"
    include: "workflow/rules/tensile.smk"


if RUN.settings.tensile:

    include: "workflow/rules/external.smk"


if RUN.settings.quicktune:

    include: "workflow/rules/quicktune.smk"


rule all:
    default_target: True
    input:
        targets,


onsuccess:
    RUN.finish()
