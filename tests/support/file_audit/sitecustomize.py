"""With this folder on PYTHONPATH, each job leaves in $FILE_AUDIT the paths that it declared, read and changed."""

import atexit
import json
import os
import sys
from pathlib import Path

READ, CHANGED = set(), set()


def hear(event, arguments):
    if event == "open" and not isinstance(arguments[0], int):
        (CHANGED if arguments[2] & (os.O_WRONLY | os.O_RDWR) else READ).add(os.fsdecode(arguments[0]))
    elif event == "os.rename":
        CHANGED.add(os.fsdecode(arguments[1]))


def leave(job):
    named = (own if isinstance(own, list) else [own] for name, own in job.params.items() if name != "settings")
    params = [path for own in named for path in own]
    paths = {"read": READ, "changed": CHANGED, "input": job.input, "own": [*job.output, *job.log, *params]}
    record = {name: [str(Path(path).resolve()) for path in list(own)] for name, own in paths.items()}
    Path(os.environ["FILE_AUDIT"], f"{job.rule}.{os.getpid()}.json").write_text(json.dumps(record))


if sys.argv and ".snakemake/scripts/" in " ".join(sys.orig_argv):
    sys.addaudithook(hear)
    atexit.register(lambda main=sys.modules["__main__"]: leave(main.snakemake))
