"""The manual's tables, links and commands, against the code."""

import re

import pytest
import yaml
from support.commands import ROOT, run

from gemmsmith.cli.tune import NO_EFFECT
from gemmsmith.core.arch import ARCHITECTURES
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.formats.tensile import config_globals, config_group, parameters, problem_keys
from gemmsmith.formats.workloads.call_fields import call_from
from gemmsmith.pipeline.planning.toolchain import wanted_families

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def rows(page):
    lines = (ROOT / "docs" / page).read_text().splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| ")]


def names(cell):
    return set(re.findall(r"`([^`]+)`", cell))


def test_the_table_of_honoured_ignored_and_refused_names_is_the_codes():
    listed = {(row[0], row[1]): names(row[2]) for row in rows("tensile.md") if len(row) == 3 and names(row[2])}
    assert listed == {
        ("solution parameters", "honoured"): parameters.HONOURED,
        ("global parameters", "honoured"): set(config_globals.HONOURED),
        ("problem keys", "ignored"): {*problem_keys.IGNORED, *config_group.RETIRED_PROBLEM_KEYS},
        ("problem keys", "refused"): set(problem_keys.REFUSED),
        ("parts of a group", "ignored"): set(config_group.IGNORED_SECTIONS),
        ("flags", "ignored"): set(NO_EFFECT),
    }


def test_every_config_key_is_explained():
    listed = {name for row in rows("configuration.md") if len(row) == 3 for name in names(row[0])}
    assert listed == set(yaml.safe_load((ROOT / "config/config.yaml").read_text()))


def test_the_rule_graph_has_every_rule():
    graph = re.search(r"flowchart LR(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    rules = {name for path in ROOT.glob("workflow/rules/*") for name in re.findall(r"rule (\w+):", path.read_text())}
    assert set(re.findall(r"\w+", graph)) - {"next", "round"} == rules


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.skipif(not (ROOT / ".venv").exists(), reason="it would install .venv; scripts/test has done that")
@pytest.mark.parametrize("arch", ["gfx942", pytest.param("host", marks=pytest.mark.slow)])
def test_the_readmes_main_command(tmp_path, kernel_cache, arch):
    assert "scripts/run --config arch=gfx942" in (ROOT / "README.md").read_text()
    settings = f"arch={arch}", f"outdir={tmp_path}", f"cache={kernel_cache}"
    assert "report.html" in run("sh", ROOT / "scripts/run", "--config", *settings)
    assert len(list(tmp_path.glob("final/*.yaml"))) == 2


def test_the_table_of_targets_and_types_is_the_codes():
    listed = {}
    for targets, name, gemm, linear, *_ in (row for row in rows("support.md") if len(row) == 6 and names(row[1])):
        types = set(gemm.split())
        for arch in names(targets) & set(ARCHITECTURES):
            layers = {"the same": types, "no complex": types - {"c32", "c64"}}[linear]
            listed[arch, name.strip("`")] = [types, layers]

    def computed(name, arch, op):
        sizes = {"m": "8", "n": "8", "k": "8", "transa": "T", "op": op}
        types = ["f64", "f32", "xf32", "f16", "bf16", "f8", "bf8", "i8", "c32", "c64"]
        problems = {dtype: call_from(sizes | {"dtype": dtype}, None)[0].encoded(arch.fnuz) for dtype in types}
        return {dtype for dtype, problem in problems.items() if not family(name).unsupported(problem, Target(arch))}

    assert listed == {
        (arch.name, name): [computed(name, arch, op) for op in ("gemm", "linear")]
        for arch in ARCHITECTURES.values()
        for name in wanted_families(arch, [])
    }
