import subprocess

from gemmsmith.core.files import digest
from gemmsmith.core.kernel import CodeObject


def installed(target):
    return subprocess.check_output([target.c_compiler, "-dumpversion"], text=True).strip()


def toolchain(target):
    return {"cc": installed(target)}


def compile(source, target, folder):
    path = (folder / source.filename).with_suffix(".so")
    command = [target.c_compiler, "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source.text, text=True, check=True)
    return CodeObject(source.role, "toy", path, digest(path.read_bytes()))
