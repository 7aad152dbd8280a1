"""update and merge change what a file says, and nothing else about it."""

import gzip
import os

import pytest
import yaml
from support.released import V1

from gemmsmith.cli.main import main

OURS = next(V1.glob("logic/aquavanjaram*"))


def stale(**problem):
    """The text of a file of Tensile's, for the problem of OURS and another size, with defaults left out."""
    data = yaml.safe_load(OURS.read_text())
    del data[0]["Provenance"], data[4]["DataTypeAmaxD"]
    data[4] |= problem
    data[5], data[7] = [{"SolutionIndex": 0, "SolutionNameMin": "theirs"}], [[[5, 6, 1, 7], [0, 500.0]]]
    return "# a comment\n" + yaml.safe_dump(data)


def update(path, *more):
    assert main(["update", "--logic_path", str(path), *map(str, more)]) == 0


@pytest.mark.parametrize("name", ["a.yaml", "a.yaml.gz"])
@pytest.mark.parametrize(("end", "mark"), [(b"\r\n", b""), (b"\r\n", b"\xef\xbb\xbf"), (b"\r", b"")])
def test_update_keeps_line_ends(tmp_path, name, end, mark):
    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith("gz") else (bytes, bytes)
    (tmp_path / "plain.yaml").write_text(stale())
    (tmp_path / name).write_bytes(pack(mark + stale().encode().replace(b"\n", end)))
    update(tmp_path, "--cores", 2)
    expected = (tmp_path / "plain.yaml").read_bytes()
    assert expected != stale().encode() and b"\r" not in expected
    assert unpack((tmp_path / name).read_bytes()) == mark + expected.replace(b"\n", end)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_update_keeps_owner_and_mode(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(stale())
    os.chown(path, 1234, 4321)
    path.chmod(0o640)
    update(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (1234, 4321, 0o640)
    assert path.read_text() != stale()


def test_update_keeps_links(tmp_path):
    tree, outside = tmp_path / "tree", tmp_path / "outside.yaml"
    tree.mkdir()
    outside.write_text(stale())
    (tree / "soft.yaml").symlink_to(outside)
    (tree / "hard.yaml").hardlink_to(outside)
    update(tree)
    assert (tree / "soft.yaml").is_symlink() and (tree / "hard.yaml").samefile(outside)
    assert "DataTypeAmaxD" in outside.read_text()
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["hard.yaml", "outside.yaml", "soft.yaml"]


@pytest.mark.parametrize(("given", "expected"), [({}, 1), ({"DataTypeAmaxD": 4}, 4)])
def test_the_type_of_amax_follows_the_compute_type(tmp_path, given, expected):
    (tmp_path / "a.yaml").write_text(stale(ComputeDataType=1, **given))
    update(tmp_path)
    assert yaml.safe_load((tmp_path / "a.yaml").read_text())[4]["DataTypeAmaxD"] == expected


@pytest.mark.parametrize("order", [1, -1])
def test_our_kernels_enter_tensiles_logic_only_on_insistence(tmp_path, capsys, order):
    (tmp_path / "theirs.yaml").write_text(stale())
    words = ["merge", *map(str, [tmp_path / "theirs.yaml", OURS][::order]), str(tmp_path / "out.yaml")]
    assert main(words) == 2
    assert "would mix" in capsys.readouterr().err and not (tmp_path / "out.yaml").exists()
    assert main([*words, "--prefer", "a"]) == 0
    assert "theirs" in (merged := (tmp_path / "out.yaml").read_text()) and "KernelFamily" in merged
