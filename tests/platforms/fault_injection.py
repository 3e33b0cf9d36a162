"""Runs a lakeprep command with a fault. Arguments: FAULT COMMAND. Its process group includes the JVM."""

import os
import signal
import sys
import time
from pathlib import Path

from lakeprep.cli import main
from lakeprep.core import files
from lakeprep.storage.delta_rs_table import DeltaRsTable
from lakeprep.storage.publication import PublicationGuard
from lakeprep.storage.spark_table import SparkDeltaTable

fault, *arguments = sys.argv[1:]


def add_post_hook(owner, name, hook):
    function = getattr(owner, name)

    def call_with_hook(*arguments):
        result = function(*arguments)
        hook(*arguments)
        return result

    setattr(owner, name, call_with_hook)


def kill_at(boundary):
    if boundary == fault:
        os.killpg(0, signal.SIGKILL)


def wait_for_other_driver(guard):
    if fault == "barrier":
        Path(f"{os.getpid()}.ready").touch()
        deadline = time.monotonic() + 120  # the other driver may have failed
        while len(list(Path().glob("*.ready"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.001)


def commit_after_fault(table, *arguments):
    kill_at(f"before commit {Path(table.name).name}")
    return try_commit(table, *arguments)


try_commit, DeltaRsTable._try_commit = DeltaRsTable._try_commit, commit_after_fault
for write in ("commit_rows", "append_rows"):
    add_post_hook(DeltaRsTable, write, lambda table, *_: kill_at(f"after commit {Path(table.name).name}"))
add_post_hook(SparkDeltaTable, "commit_rows", lambda table, _: kill_at(f"after commit {table.name.split('_')[-1]}"))
add_post_hook(files, "write_file", lambda path, _: kill_at(f"after write {Path(path).parent.name}"))
add_post_hook(PublicationGuard, "prepare_to_publish", wait_for_other_driver)
main(arguments)
