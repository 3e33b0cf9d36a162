"""Checks the Java version. It imports only the standard library, so it runs before any installation."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache

_MIN_JAVA_VERSION = 17
# For each Spark release with an upper limit: the first unsupported Java version, and the supported ones.
_JAVA_LIMITS = {"3.5": (21, "17"), "4.0": (23, "17 or 21"), "4.1": (23, "17 or 21")}


@cache
def read_java_banner() -> str:
    """Return the output of `java -version`, or an empty string if there is no Java."""
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None)
    return subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""


def find_java_error(spark_version: str = "") -> str | None:
    """Return why `spark_version` (by default, the latest Spark) cannot run on the installed Java."""
    match = re.search(r'version "(?:1\.)?(\d+)', read_java_banner())
    if not match or int(match[1]) < _MIN_JAVA_VERSION:
        return (
            f"Spark needs Java 17, 21 or 25, and {f'this is Java {match[1]}' if match else 'there is none'}: "
            "install it (apt install default-jre-headless, or brew install openjdk@25) and set JAVA_HOME."
        )
    limit = _JAVA_LIMITS.get(".".join(spark_version.split(".")[:2]))
    if limit and int(match[1]) >= limit[0]:
        return (
            f"Spark {spark_version} does not run on Java {match[1]}. Set JAVA_HOME to Java {limit[1]}, or "
            "upgrade to Spark 4.3, which runs on Java 17, 21 and 25: pip install -U pyspark delta-spark"
        )
    return None


if __name__ == "__main__":
    sys.exit(find_java_error())
