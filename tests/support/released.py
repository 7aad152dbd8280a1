"""What users stored with each released format version. These files are never written again."""

import shutil
from pathlib import Path

from gemmsmith.devices.host import HostDevice
from gemmsmith.formats.own.journal import read_journal

V1 = Path(__file__).parents[1] / "released" / "v1"
MASTERS = ("TensileLibrary.yaml", "TensileLibrary.dat")


def stored_library(name, master, folder):
    shutil.copytree(V1 / name / "code", folder / "code")
    shutil.copy(V1 / name / master, folder)
    return folder


def journals_device():
    """For a worker process: this processor, under the name of the one that wrote the journal."""
    device = HostDevice()
    device.info = next(read_journal(V1 / "journal.jsonl")).device
    return device
