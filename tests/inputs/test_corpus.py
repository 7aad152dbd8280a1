"""Real configs, CSVs and logs, against the counts that were taken from them independently."""

import json

import numpy as np
import pytest

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.own import records
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.config import read_config
from gemmsmith.formats.tensile.config_group import Group
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.workload import read_workload
from gemmsmith.pipeline.store import record_text

# Distinct problems, calls, and the first problem's M, N, batch and K.
LOGS = {
    "Qwen3-32B_hipblaslt.log": (13, 65, (1280, 1, 1, 5120)),
    "code_coverage_tuning_file.txt": (1, 1, (512, 1024, 1, 13)),
    "deep_bench_nn.csv": (160, 160, (35, 700, 1, 2048)),
    "hipblaslt-bench-readme.stdout.txt": (2, 3, (128, 128, 1, 128)),
    "hipblaslt_gemm_log_example.txt": (20, 20, (1, 200, 800, 24)),
    "mask64-default.yaml": (1, 1, (128, 128, 1, 128)),
    "offline-tuning-winner.stdout.txt": (1, 1, (1024, 512, 1, 1024)),
    "rocblas-bench-lines.log": (10, 10, (64, 256, 1, 3136)),
    "rocblas-profile.yaml": (5, 5, (1024, 1264, 1, 345)),
    "tunableop_results0.csv": (1, 1, (200, 100, 1, 20)),
    "workload.yaml": (2, 2, (16032, 109, 1, 16384)),
}


@pytest.fixture(scope="module")
def expected(corpus):
    return json.loads((corpus / "expected.json").read_text())


def test_configs_have_the_expected_counts_sizes_and_names(corpus, expected):
    configs = {name: facts for name, facts in expected["configs"].items() if "groups" in facts}
    assert len(configs) >= 28
    for name, facts in configs.items():
        sizes = corpus / "configs/alternate/sizeList-example.yaml" if facts["alternate_format"] else None
        config = read_config(corpus / name, sizes)
        assert config.dialect == facts["dialect"].replace("tensilelite", "lite"), name
        for group, wanted in zip(config.groups, facts["groups"], strict=True):
            counts = group.position, group.combinations, group.size_count
            assert counts == (wanted["problem"], wanted["fork_combinations"], wanted["sizes"]), name
            assert records.typed(records.loads(record_text(group)), Group) == group
            if "first_size" in wanted:
                sizes = [list(size if group.problem_keys["Batched"] else size[:2] + size[3:]) for size in group.sizes]
                assert (sizes[0], sizes[-1]) == (wanted["first_size"], wanted["last_size"]), name
                assert (len(sizes), len(set(group.sizes))) == (wanted["sizes"], wanted["distinct_sizes"]), name
                assert problem_name(group.problem_keys, config.dialect) == wanted["problem_name"], name


def test_a_convolution_is_refused_by_name(corpus):
    with pytest.raises(UnsupportedError, match=r"yaml:\d+: not supported: convolution"):
        read_config(corpus / "configs/classic/resnet-inception-nt-2x2.yaml").require_supported()


def test_invalid_yaml_is_refused_with_its_line(corpus):
    with pytest.raises(InputError, match=r"lite\.yaml:568: not valid YAML"):
        read_config(corpus / "configs/broken/rocblas_sgemm_asm_lite.yaml")


def test_client_csvs_have_the_expected_counts(corpus, expected):
    assert len(expected["results"]) >= 10
    for name, facts in expected["results"].items():
        table = read_client_csv(corpus / name)
        assert table.speeds.shape == (facts["rows"], facts["solution_columns"]), name
        assert len(set(table.names)) == facts["distinct_solution_names"], name
        assert (np.nanmax(table.speeds), np.isnan(table.speeds).sum()) == (facts["max_gflops"], 0), name


@pytest.mark.parametrize("name", LOGS)
def test_every_log_is_read(corpus, name, caplog):
    shapes = read_workload(corpus / "logs" / name, DataType.BF16)
    assert (len(shapes), sum(shape.count for shape in shapes), shapes[0].case.size[:4]) == LOGS[name]
    assert not caplog.records


def test_every_file_is_of_its_kind(corpus):
    others = {
        "sizeList-example.yaml": "sizes",
        "deep_bench_nn.csv": "shapes",
        "solutions.yaml": "solutions",
        "KernelsTileLite.yaml.gz": "library",
        "KernelsTileLite.dat.gz": "library",
    }
    for folder, kind in {"configs": "config", "logic": "logic", "logs": "log", "results": "benchmark"}.items():
        for path in (corpus / folder).rglob("*.*"):
            assert kind_of(path) == others.get(path.name, kind), path
