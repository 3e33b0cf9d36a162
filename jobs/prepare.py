"""spark-submit jobs/prepare.py RECIPE [--param NAME=VALUE]"""

import sys

from lakeprep.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
