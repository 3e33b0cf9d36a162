"""spark-submit jobs/validate.py OUTPUT [SUITE...]"""

import sys

from lakeprep.cli import main

if __name__ == "__main__":
    main(["validate", *sys.argv[1:]])
