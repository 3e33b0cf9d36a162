"""Runs lakeprep commands or job scripts, given as a JSON list, in one process and one Spark session."""

import json
import runpy
import sys

from lakeprep.cli import main

for command in json.loads(sys.argv[1]):
    print("lakeprep", *command, flush=True)
    try:
        sys.argv = [*command, "--verbose"]
        runpy.run_path(command[0], run_name="__main__") if command[0].endswith(".py") else main(sys.argv)
    except SystemExit as exit_error:
        if exit_error.code:
            raise
