"""Imports the package and Snakemake once, and forks for each command or job that sitecustomize.py hands over.

A small run is some twenty Python processes, and without this four fifths of its time is their imports.
"""

import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile

LOADED = ("snakemake.cli", "gemmsmith.pipeline", "gemmsmith.report", "gemmsmith.cli", "jsonschema", "filelock")


def load():
    for name in LOADED:
        package = importlib.import_module(name)
        for module in pkgutil.walk_packages(package.__path__, f"{name}.") if name.startswith("gemmsmith") else ():
            importlib.import_module(module.name)
    gc.freeze()


def serve(listener):
    """Returns in a forked process, with its request. The server itself ends when its input is closed."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while select.select([listener, sys.stdin], [], [])[0] == [listener]:
        with listener.accept()[0] as client:
            if os.fork():
                continue
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            streams = socket.recv_fds(client, 1, 3)[1]
            if not (pid := os.fork()):
                with client.makefile("rb") as request:
                    return streams, *marshal.load(request)
            client.send(bytes([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) % 256]))
            os._exit(0)
    os._exit(0)


def become(streams, words, folder, variables, cores):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.sched_setaffinity(0, cores)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    if words[0] == "-m":
        sys.argv, sys.path[0] = words[1:], folder
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = words, os.path.dirname(words[0])  # noqa: PTH120
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    load()
    become(*serve(socket.socket(fileno=int(sys.argv[1]))))
