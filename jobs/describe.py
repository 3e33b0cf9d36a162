"""spark-submit jobs/describe.py INPUT [-o report.html]

Not named profile.py, which would shadow the standard library module for the other jobs.
"""

import sys

from lakeprep.cli import main

if __name__ == "__main__":
    main(["profile", *sys.argv[1:]])
