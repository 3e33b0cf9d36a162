"""spark-submit jobs/featurize.py RECIPE DESTINATION [--at TIME]"""

import sys

from lakeprep.cli import main

if __name__ == "__main__":
    main(["featurize", *sys.argv[1:]])
