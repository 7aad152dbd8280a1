"""What `scripts/install` asks of pip beside each kind of PyTorch, and which compilers are then used."""

import json
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from support.commands import ROOT, run

PIP = """
import json, sys
words = sys.argv[2:]
pairs = zip(["", *words], words)
print(json.dumps([open(word).read().split() if before == "--constraint" else word for before, word in pairs]))
"""
TOOLCHAIN = """
import pathlib, sys
from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import ToolchainError
from gemmsmith.families import family, private
from gemmsmith.families.base import Target
private.FOLDER = pathlib.Path(sys.argv[2])
try:
    print(family(sys.argv[1]).build.toolchain(Target(architecture("sm_90"))))
except ToolchainError as error:
    print(error)
assert sys.argv[2] not in sys.path
"""


def distribution(folder, name, version, *needs):
    (info := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir(parents=True)
    lines = f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {one}" for one in needs)
    (info / "METADATA").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("brought", "private"),
    [
        ({"triton": "3.8.0", "nvidia-cuda-nvrtc": "13.0.88"}, []),
        ({"triton": "3.2.0", "nvidia-cuda-nvrtc-cu12": "12.4.127"}, ["triton==3.6.0", "nvidia-cuda-nvrtc-cu12>=12.9"]),
        ({"triton": "3.9.0"}, ["triton==3.6.0"]),
        ({"pytorch-triton-rocm": "3.5.1"}, ["triton==3.6.0"]),
        ({"triton-rocm": "3.6.0"}, ["triton==3.6.0"]),
    ],
)
def test_pip_is_told_to_keep_all_that_pytorch_brought(tmp_path, brought, private):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "pip.py").write_text(PIP)
    pinned = [f"{name}=={version}" for name, version in brought.items()]
    distribution(packages, "torch", "2.9.1+local", *pinned, 'numpy; extra == "other"')
    for name, version in (*brought.items(), ("numpy", "1.26.4")):
        distribution(packages, name, version)
    said = run(tmp_path / "bin/python", ROOT / "scripts/install", PYTHONPATH="")
    needs, package, *apart = map(json.loads, said.splitlines())
    assert needs[:2] == ["--constraint", ["torch==2.9.1+local", *pinned]]
    assert "triton" not in str(needs[2:]) and "snakemake" in str(needs[2:])
    assert package == ["--no-deps", "--force-reinstall", str(ROOT)]
    assert apart == [["--no-deps", "--target", str(packages / "gemmsmith-compilers"), *private]] * bool(private)


def test_every_triton_that_pip_may_pick_is_accepted():
    from gemmsmith.families.triton.build import VERSIONS

    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (admitted,) = (one.specifier for one in needs if one.name == "triton")
    assert tuple(admitted.filter(f"3.{minor}" for minor in range(20))) == VERSIONS
    assert "3.8.0" in admitted  # PyTorch 2.14's


def test_the_private_triton_comes_first_and_an_old_one_is_named(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.2.0'")
    assert run(sys.executable, "-c", TOOLCHAIN, "triton", tmp_path).startswith("Triton is at version 3.2.0, not 3.6 to")


@pytest.mark.parametrize(
    ("driver", "with_12", "said"),
    [(13000, True, "'13.0.1'"), (12080, True, "'12.9.1'"), (12080, False, "needs driver 580. Run: pip install")],
)
def test_nvrtc_is_the_newest_that_the_driver_serves(tmp_path, driver, with_12, said):
    from importlib.metadata import distributions

    if not with_12 and any(distributions(name="nvidia-cuda-nvrtc-cu12")):
        pytest.skip("NVRTC 12 is installed")
    (tmp_path / "driver.c").write_text(f"int cuDriverGetVersion(int *version) {{ *version = {driver}; return 0; }}")
    run("cc", "-shared", "driver.c", "-o", "libcuda.so.1", cwd=tmp_path)
    distribution(tmp_path, "nvidia-cuda-nvrtc", "13.0.1")
    if with_12:
        distribution(tmp_path, "nvidia-cuda-nvrtc-cu12", "12.9.1")
    assert said in run(sys.executable, "-c", TOOLCHAIN, "cuda", tmp_path, LD_LIBRARY_PATH=tmp_path)
