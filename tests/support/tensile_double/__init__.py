"""Stand-ins of our own for Tensile's programs, its client and ROCm's tools. Every time that they give is made up."""

import json
import os
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent
VERSIONS = {"lite": "4.33.0", "classic": "4.44.0", "lite5": "5.0.0"}
TOOLS = ("amdclang++", "amdclang", "clang-offload-bundler", "hipcc", "hipconfig", "rocm_agent_enumerator")


def program(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source if source.startswith("#!") else f"#!{sys.executable}\n{source}")
    path.chmod(0o755)
    return path


def install_client(folder):
    """It reads the libraries of the real programs too."""
    return program(folder / "client", (HERE / "client.py").read_text())


class Double:
    """A checkout, a ROCm and a client under one folder. A fault applies to the solutions that have its parameters."""

    def __init__(self, root, dialect="lite", gpu=True):
        self.root, self.checkout, self.rocm = root, root / "hipBLASLt", root / "rocm"
        package = self.checkout / "tensilelite/Tensile"
        for name in ("Tensile", "TensileCreateLibrary"):
            program(package / "bin" / name, f"ROOT = {str(root)!r}\n{(HERE / 'generator.py').read_text()}")
        (package / "__init__.py").write_text(f'__version__ = "{VERSIONS[dialect]}"\n')
        for name in TOOLS:
            program(self.rocm / "bin" / name, "#!/bin/sh\necho version 6.3.0\n")
        self.client = install_client(root)
        self.plug(gpu)
        self.inject(dialect=dialect)
        self.dialect = dialect

    @property
    def environment(self):
        """With none of the machine's own ROCm in sight."""
        folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if not shutil.which("hipcc", path=folder)]
        return {"ROCM_PATH": str(self.rocm), "PATH": os.pathsep.join(folders)}

    def plug(self, gpu):
        program(self.rocm / "bin/rocm_agent_enumerator", f"#!/bin/sh\necho gfx000 {'gfx942' * gpu}\n")

    def inject(self, **faults):
        """Of the generator: refuse, assembler. Of the client: wrong, predicate, crash, hang, oversized, dead, pause."""
        (self.root / "faults.json").write_text(json.dumps({"dialect": getattr(self, "dialect", "")} | faults))

    def calls(self, name):
        """What `Tensile`, `TensileCreateLibrary` or `client` was asked, a record for each start."""
        log = self.root / f"{name}.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
