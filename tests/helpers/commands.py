"""Runs the command line, and reads and edits its outputs."""

import os
import re
import time

import pytest
from deltalake import DeltaTable

from lakeprep.cli import main
from lakeprep.engine.base import get_engine


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as raised:
        main(list(map(str, arguments)))
    captured = capsys.readouterr()
    return raised.value.code, captured.out + captured.err * bool(raised.value.code)


def read_delta(path):
    return DeltaTable(str(path)).to_pandas(engine="datafusion")


def backdate_table(table_directory, days):
    """Set the timestamp of every existing commit and file to `days` days ago."""
    timestamp = time.time() - days * 86_400
    for path in {*table_directory.glob("_delta_log/*checkpoint*"), *table_directory.glob("_delta_log/*.crc")}:
        path.unlink()  # they contain the real timestamps, and the log is complete without them
    for path in table_directory.glob("_delta_log/*.json"):
        path.write_text(re.sub(r'(?<=imestamp":)\d{13}', str(int(timestamp * 1000)), path.read_text()))
    for index, path in enumerate(sorted(table_directory.rglob("*"))):
        os.utime(path, (timestamp + index / 100,) * 2)


def is_sail(spark):
    return get_engine(spark).name == "Sail"
