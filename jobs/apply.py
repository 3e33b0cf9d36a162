"""spark-submit jobs/apply.py FITTED INPUT OUTPUT"""

import sys

from lakeprep.cli import main

if __name__ == "__main__":
    main(["apply", *sys.argv[1:]])
