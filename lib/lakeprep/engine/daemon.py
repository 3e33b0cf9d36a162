"""Starts a local session's Python workers, and imports their common modules once, before the fork."""

import sys
from importlib import import_module

if __name__ == "__main__":
    # Spark puts a zipped pyspark first. That has no bytecode, and every task would scan the archive again.
    sys.path = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    for name in ("pandas", "lakeprep.execution.statistics", "lakeprep.execution.scan"):
        import_module(name)
    import_module("pyspark.daemon").manager()
