"""A compiler that was killed, or ran out of memory, has said nothing about its kernel."""

import os
import re
import signal

import pytest

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import CompileError
from gemmsmith.core.kernel import CodeObject
from gemmsmith.core.problem import ProblemType
from gemmsmith.families import family
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cache import KernelCache

SOURCE = Source("host", "pool", "one.c", "int one;")
DEATHS = {
    "killed": "kill -KILL $$",
    "cc1 killed": """exec cc -wrapper 'sh,-c,kill -KILL $$' "$@" """,
    "cc1 crashed": """exec cc -wrapper 'sh,-c,kill -SEGV $$' "$@" """,
    "under a wrapper": "exit 137",
    "no memory": "echo 'cc1: out of memory allocating 4096 bytes' >&2; exit 1",
}


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def host_cache(folder, compiler):
    return KernelCache(folder, Target(architecture("host"), "portable", compiler), {"host": {"cc": "any"}})


@pytest.mark.parametrize("death", DEATHS)
def test_a_c_compilers_death_is_not_cached(tmp_path, death):
    cache = host_cache(tmp_path, script(tmp_path / "cc", DEATHS[death]))
    assert isinstance(cache.compile(SOURCE), CompileError)
    script(tmp_path / "cc", 'exec cc "$@"')
    assert isinstance(cache.compile(SOURCE), CodeObject)


def test_an_error_in_the_source_is_cached(tmp_path):
    cache, source = host_cache(tmp_path, "cc"), Source("host", "pool", "one.c", "int one = two;")
    assert "error" in str(cache.compile(source)) == str(cache.lookup(source))


def test_a_compiler_that_was_killed_once_is_tried_again_at_once(tmp_path):
    once = f'case "$*" in *-shared*) mkdir {tmp_path}/died 2>/dev/null && kill -KILL $$;; esac; exec cc "$@"'
    compiled = host_cache(tmp_path, script(tmp_path / "cc", once)).compile_all([SOURCE])
    assert (tmp_path / "died").exists() and isinstance(compiled[SOURCE], CodeObject)


def no_memory(*_):
    raise MemoryError


@pytest.mark.parametrize("compile", [no_memory, lambda *_: os.kill(os.getpid(), signal.SIGKILL)])
def test_the_death_of_a_compiler_within_our_process_is_not_cached(tmp_path, monkeypatch, compile):
    monkeypatch.setattr("gemmsmith.families.host.build.compile", compile)
    cache = host_cache(tmp_path, "cc")
    assert type(cache.compile_all([SOURCE])[SOURCE]).__name__ == "CompilerLost"
    assert cache.lookup(SOURCE) is None


def test_the_death_of_tritons_assembler_is_not_cached(tmp_path, monkeypatch):
    knobs = pytest.importorskip("triton").knobs.nvidia
    target, problem = Target(architecture("sm_90")), ProblemType.of(DataType.BF16)
    source = family("triton").source.generate(problem, family("triton").space.fallback(problem, target), target)[-1]
    dying = f'[ "$1" = --version ] && exec {knobs.ptxas.path} --version; kill -KILL $$'
    monkeypatch.setattr("gemmsmith.families.triton.environment.TRITONS", re.compile(""))  # hides no variable
    monkeypatch.setenv("TRITON_PTXAS_PATH", script(tmp_path / "ptxas", dying))
    cache = KernelCache(tmp_path, target)
    assert isinstance(cache.compile(source), CompileError)
    assert cache.lookup(source) is None
