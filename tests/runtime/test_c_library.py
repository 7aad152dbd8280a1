"""The C handle of a whole library: which table it picks, what its errors name, and how a build finds it."""

import re
import shutil
from dataclasses import replace

import pytest
from support.commands import ROOT, run
from support.released import V1

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build
from gemmsmith.formats.own.library import Row, Table, read_library, write_library
from gemmsmith.runtime.dispatcher import write_dispatcher

PLAIN = ProblemType.of(DataType.F32, trans_a=True)
FUSED = replace(PLAIN, bias=1, bias_types=(DataType.F32,), activation=True)
PROBLEMS = {32: FUSED, 64: PLAIN, 96: ProblemType.of(DataType.F32), 128: ProblemType.of(DataType.F64, trans_a=True)}
EXAMPLE, STRICT = ROOT / "config/examples/linear.c", ("-Wall", "-Wextra", "-Werror")
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "gemmsmith.h"

int main(int count, char **words) { /* folder, arch, then: type, T or N, m, bias, command to run after loading */
    static float f[64] = {1, 2, 3, 4, 5, 6, 7, 8}, fd[64];
    static double d[64] = {1, 2, 3, 4, 5, 6, 7, 8}, dd[64];
    gemmsmith_library *library;
    gemmsmith_status status = gemmsmith_load(words[1], *words[2] ? words[2] : NULL, &library);
    if (status) return printf("%d %s", status, gemmsmith_last_error()), 0;
    if (count > 7 && system(words[7])) return 1;
    gemmsmith_types types = {.a = *words[3] == 'd' ? GEMMSMITH_F64 : *words[3] == 's' ? GEMMSMITH_F32 : GEMMSMITH_BF16};
    const int wide = types.a == GEMMSMITH_F64;
    gemmsmith_call call = {.m = atoi(words[5]), .n = 1, .batch = 1, .k = 2, .trans_a = *words[4] == 'T', .alpha = 1};
    call.a = call.b = wide ? (void *)d : f, call.d = wide ? (void *)dd : fd, call.bias = atoi(words[6]) ? f : NULL;
    if ((status = gemmsmith_matmul(library, types, &call, NULL))) printf("%d %s", status, gemmsmith_last_error());
    else printf("%.0f %s", wide ? dd[1] : fd[1], gemmsmith_matmul_solution(library, types, &call, NULL));
    gemmsmith_unload(library);
}
"""


def build_library(folder, tables):
    write_library(folder, tables)
    write_dispatcher(read_library(folder))
    (folder / "program.c").write_text(PROGRAM)
    run("cc", "-std=c11", *STRICT, "program.c", "gemmsmith.c", "-ldl", "-lm", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def tables(kernel_cache):
    """A table's kernel is known by its BlockK. Only the fused one was tuned, for m = 3."""
    target, tables = Target(architecture("host"), "portable"), {}
    for mark, problem in PROBLEMS.items():
        solution = family("host").space.fallback(problem, target).with_options(BlockK=mark)
        kernel, rows = build(problem, solution, target, kernel_cache), (Row((3, 1, 1, 2), 0, 1.0),) * problem.bias
        tables[mark] = Table(f"{mark}.yaml", "host", problem, (kernel,), ({},), rows, isa="portable")
    return tables


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tables):
    return build_library(tmp_path_factory.mktemp("library"), list(tables.values()))


@pytest.mark.parametrize(
    ("call", "value", "mark"),
    [("s T 2 0", 11, 64), ("s T 3 0", 11, 32), ("s T 2 1", 13, 32), ("s N 2 0", 10, 96), ("d T 2 0", 11, 128)],
)
def test_the_call_picks_its_table(folder, tables, call, value, mark):
    assert run(folder / "a.out", folder, "", *call.split()) == f"{value} {tables[mark].kernels[0].solution.name}"


@pytest.mark.parametrize(
    ("arch", "call", "said"),
    [
        ("host", "b T 2 0", "5 the library has no kernels for bf16 x bf16 TN to bf16:"),
        ("", "s N 2 1", "5 the library has no kernels for f32 x f32 NN to f32, with this bias:"),
        ("", "s T -1 0", "4 a size is negative"),
        ("sm_90", "", "3 .: the library is for host, not sm_90"),
    ],
)
def test_a_refusal_says_why(folder, arch, call, said):
    assert run("./a.out", ".", arch, *call.split(), cwd=folder).startswith(said)


@pytest.mark.parametrize("harm", ["missing", "cut", "changed"])
def test_an_error_names_the_file(folder, tmp_path, harm):
    path = next(shutil.copytree(folder / "code", tmp_path / "code").glob("driver_f64*"))
    content = path.read_bytes()
    path.write_bytes(content[:5000] if harm == "cut" else content[:-1] + b"?")
    if harm == "missing":
        path.unlink()
    cause = "No such file" if harm == "missing" else "this code object is damaged"
    assert run(folder / "a.out", tmp_path, "").startswith(f"2 {path}: {cause}")


def test_a_loaded_library_no_longer_needs_its_folder(folder, tmp_path):
    shutil.copytree(folder / "code", tmp_path / "code")
    assert run(folder / "a.out", ".", "", "d", "T", 2, 0, "rm -r code", cwd=tmp_path).startswith("11 ")


def test_of_several_architectures_one_must_be_named(tmp_path, tables):
    build_library(tmp_path, [*read_library(V1 / "gfx942").tables, tables[64]])
    assert run("./a.out", ".", "", cwd=tmp_path) == "4 .: the library is for gfx942, host: name one"
    assert run("./a.out", ".", "host", "s", "T", 2, 0, cwd=tmp_path).startswith("11 ")


def test_other_operations_have_no_entry(tmp_path, tables):
    build_library(tmp_path, [replace(tables[64], problem=replace(PLAIN, op="linear"))])
    assert run("./a.out", ".", "", cwd=tmp_path) == "4 .: the library has no GEMM that C can call"


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_pkg_config_builds_a_program(folder, tmp_path, compiler):
    flags = run("pkg-config", "--cflags", "--libs", "gemmsmith", PKG_CONFIG_PATH=folder).split()
    run(compiler, "-Wall", "-Werror", EXAMPLE, *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out", folder).startswith(f"y[7][5] is {768 * 767}, by ")


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_builds_a_cpp_program(folder, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "app.cpp")
    lines = "cmake_minimum_required(VERSION 3.16)", "project(app CXX)", "find_package(gemmsmith REQUIRED)"
    lines += "add_executable(app app.cpp)", "target_link_libraries(app gemmsmith::gemmsmith)"
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    run("cmake", "-B", "build", f"-Dgemmsmith_DIR={folder}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/app", folder).startswith(f"y[7][5] is {768 * 767}, by ")


def test_the_manual_has_each_function_and_status():
    header, manual = (ROOT / "kernels/dispatch/api.h").read_text(), (ROOT / "docs/c.md").read_text()
    assert set(re.findall(r"`(gemmsmith_\w+)\(", manual)) == set(re.findall(r"(gemmsmith_\w+)\(", header))
    assert set(re.findall(r"^    (GEMMSMITH_\w+)", header, re.MULTILINE)) <= set(re.findall(r"`(\w+)`", manual))


def test_an_interval_picks_its_kernel(tmp_path, tables):
    plain, other = tables[64].kernels[0], replace(tables[64].kernels[0], solution=tables[96].kernels[0].solution)
    models = {"Intervals": [[2, 1, 4, 1, 2], [5, 2, 4, 1, 2]]}, {}
    folder = build_library(tmp_path, [replace(tables[64], kernels=(other, plain), models=models)])
    found = [run(folder / "a.out", folder, "", "s", "T", m, "0") for m in "25"]
    assert found == [f"11 {kernel.solution.name}" for kernel in (other, plain)]
