"""Giving a user's text file new content, and changing nothing else about it."""

from __future__ import annotations

import codecs
import gzip
import os
import shutil
from pathlib import Path

from gemmsmith.core.files import replacing
from gemmsmith.core.processes import interrupts_held

SAMPLE_BYTES = 1 << 20


def rewrite_text(path: Path, text: str, like: Path) -> None:
    """Writes the text with the line ends and byte order mark of `like`; gzipped if the name says so."""
    with (gzip.open if _zipped(like) else open)(like, "rb") as file:
        sample = file.read(SAMPLE_BYTES)
    both = sample.count(b"\r\n")
    counts = {"\n": sample.count(b"\n") - both, "\r\n": both, "\r": sample.count(b"\r") - both}
    text = text.replace("\n", max(counts, key=counts.__getitem__))
    content = text.encode("utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8")
    _rewrite(path.resolve(), gzip.compress(content, 6, mtime=0) if _zipped(path) else content)


class _Irreplaceable(Exception):
    """No new file can take this one's place: it has other names, or an owner that we may not give."""


def _rewrite(path: Path, content: bytes) -> None:
    """In one step where that keeps the file's owner and links. Otherwise in place, once a draft has shown room."""
    try:
        with replacing(path) as draft:
            draft.write_bytes(content)
            if path.exists():
                _impersonate(draft, path)
    except _Irreplaceable:
        with interrupts_held(), path.open("r+b") as file:
            file.write(content)
            file.truncate()


def _impersonate(draft: Path, original: Path) -> None:
    status = original.stat()
    if status.st_nlink > 1:
        raise _Irreplaceable
    try:
        os.chown(draft, status.st_uid, status.st_gid)
    except OSError:
        raise _Irreplaceable from None
    shutil.copystat(original, draft)  # for access control lists
    os.utime(draft)


def _zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
