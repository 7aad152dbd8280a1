"""What an upgrade keeps, and what an older gemmsmith refuses."""

import sys
from dataclasses import replace

import pytest
from support.commands import run
from support.released import V1

from gemmsmith import load
from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import InputError
from gemmsmith.families import family
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cache import KernelCache
from gemmsmith.formats.own.library import read_library, write_library
from gemmsmith.runtime.dispatcher import write_dispatcher
from gemmsmith.tools.verify_library import verify_library

KEYS = """
import sys
from pathlib import Path
import gemmsmith
gemmsmith.__version__ = sys.argv[1]
from gemmsmith.core.arch import architecture
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cache import KernelCache
from gemmsmith.formats.own.library import read_library
from gemmsmith.measure.bench import Bench
from gemmsmith.pipeline.planning.settings import read_settings
from gemmsmith.pipeline.planning.toolchain import tools_fingerprint

host, folder = architecture("host"), Path(sys.argv[2])
print(KernelCache(folder, Target(host, "portable")).compile(Source("host", "pool", "one.c", "int one;")).path)
print(tools_fingerprint(host, read_settings({"arch": "host"})))
with Bench("host", folder / "journal.jsonl") as bench:
    print(bench._key(read_library(Path(sys.argv[3])).kernels[0], "a method"))
"""


def test_another_version_keeps_kernels_measurements_and_results(tmp_path):
    before, after = (run(sys.executable, "-c", KEYS, version, tmp_path, V1 / "host") for version in ("0.1.0", "7.0"))
    assert before == after and len(before.splitlines()) == 3


def test_the_cache_keeps_argument_layouts_apart(tmp_path, monkeypatch):
    cache, source = KernelCache(tmp_path, Target(architecture("host"), "portable")), Source("host", "pool", "a.c", "")
    old = cache.compile(source)
    monkeypatch.setattr("gemmsmith.families.host.launch.ABIS", (1, 99))
    assert cache.lookup(source) is None
    assert (cache.compile(source).abi, cache.lookup(source).abi) == (99, 99)
    monkeypatch.undo()
    assert cache.lookup(source) == old and old.abi == max(family("host").launch.ABIS)


@pytest.mark.parametrize("use", [load, verify_library, lambda folder: write_dispatcher(read_library(folder))])
def test_an_unknown_argument_layout_is_refused(tmp_path, use):
    (table,) = read_library(V1 / "host").tables
    kernels = [replace(one, objects=tuple(replace(code, abi=99) for code in one.objects)) for one in table.kernels]
    write_library(tmp_path, [replace(table, kernels=tuple(kernels))])
    with pytest.raises(InputError, match=r"host kernels take argument layout 99.*Upgrade gemmsmith"):
        use(tmp_path)


def test_a_library_of_version_1_is_written_again_as_version_2(tmp_path):
    old = read_library(V1 / "host")
    assert write_library(tmp_path, old.tables).read_text().startswith("version: 2\n")
    assert [table.rows for table in read_library(tmp_path).tables] == [table.rows for table in old.tables]
