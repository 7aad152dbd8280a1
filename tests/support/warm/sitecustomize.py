"""Hands a command of gemmsmith or Snakemake, or a job's script, to server.py, and ends with its status."""

import marshal
import os
import socket
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

words = sys.orig_argv[1:]
if words[:2] in (["-m", "gemmsmith"], ["-m", "snakemake"]) or ".snakemake/scripts/" in "".join(words[:1]):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ["WARM_SERVER"])
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(marshal.dumps((words, os.getcwd(), dict(os.environ), os.sched_getaffinity(0))))  # noqa: PTH109
        os._exit(ord(server.recv(1)))

sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
if spec := PathFinder.find_spec("sitecustomize"):  # a test's own, which this one hides
    spec.loader.exec_module(module_from_spec(spec))
