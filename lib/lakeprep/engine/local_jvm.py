"""The options and jars of a local session's JVM."""

import os
import re
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

from lakeprep.engine.java import find_java_error, read_java_banner
from lakeprep.errors import LakeprepError, RecipeError

# With less inlining, and only hotter code compiled, JIT compilation takes half the CPU time.
JIT_OPTIONS = (
    "-XX:FreqInlineSize=120 -XX:InlineSmallCode=700 "
    "-XX:MaxInlineLevel=8 -XX:LoopUnrollLimit=16 -XX:-UseLoopPredicate -XX:-UseProfiledLoopPredicate "
    "-XX:Tier3InvocationThreshold=1000 -XX:Tier3MinInvocationThreshold=300 -XX:Tier3CompileThreshold=6000 "
    "-XX:Tier4InvocationThreshold=60000 -XX:Tier4MinInvocationThreshold=6000 "
    "-XX:Tier4CompileThreshold=150000 -XX:Tier4BackEdgeThreshold=200000"
)
_OPTIONS = f"-XX:+UseParallelGC -XX:InitialRAMPercentage=8 {JIT_OPTIONS}"
_ARCHIVE_TTL_SECONDS = 7 * 86_400  # after which another installation's archive is deleted
_RESOLVE_SCRIPT = """
import sys
from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[1]").config("spark.jars.ivy", sys.argv[1])
configure_spark_with_delta_pip(builder.config("spark.ui.enabled", "false")).getOrCreate().stop()
"""


def require_compatible_versions() -> None:
    """Raise RecipeError unless the installed Java, pyspark and delta-spark work together."""
    if not find_spec("delta"):
        raise RecipeError("A local Spark session needs Delta. Install it with: pip install 'lakeprep[spark]'")
    spark_version = version("pyspark")
    if error := find_java_error(spark_version):
        raise RecipeError(error)
    for requirement in map(Requirement, requires("delta-spark") or []):
        if requirement.name == "pyspark" and not requirement.specifier.contains(spark_version, True):
            raise RecipeError(
                f"delta-spark {version('delta-spark')} needs {requirement}, but pyspark is {spark_version}. "
                "Install a matching pair: pip install -U pyspark delta-spark"
            )


def build_class_path_settings(settings: dict[str, str]) -> dict[str, str]:
    """Return the setting that adds Delta's jars to the jars in the user's `settings`.

    Delta must see hadoop-aws. Spark loads `spark.jars` and packages in a child of the class path's loader,
    so Delta is added there too. Otherwise it is on the class path, which the class archive covers.
    """
    has_packages = "--packages" in os.environ.get("PYSPARK_SUBMIT_ARGS", "")
    if has_packages or settings.keys() & {"spark.jars", "spark.jars.packages"}:
        name, separator, jars = "spark.jars", ",", [jar.as_uri() for jar in fetch_delta_jars()]
    else:
        name, separator, jars = "spark.driver.extraClassPath", os.pathsep, list(map(str, fetch_delta_jars()))
    return {name: separator.join(filter(None, [*jars, settings.get(name)]))}


def build_java_options(can_archive_classes: bool) -> str:
    """Return the JVM options. A class archive, which the JVM can write on exit, shortens its start by seconds."""
    source_paths = [str(getattr(find_spec("pyspark"), "origin", "")), *map(str, fetch_delta_jars())]
    java_builds = re.findall(r"build [^,)]+", read_java_banner())
    fingerprint = repr([java_builds, *((path, os.path.getmtime(path)) for path in source_paths)])
    archive = _get_cache_directory() / f"classes-{zlib.crc32(fingerprint.encode()):x}.jsa"
    start_count = _increment_start_count(archive.with_suffix(".starts")) if can_archive_classes else 0
    if archive.exists():
        return f'{_OPTIONS} "-XX:SharedArchiveFile={archive}" -Xlog:disable'
    # Archiving makes a run 50% longer, so it is attempted rarely, and never on the first run.
    if start_count not in (2, 20, 200) or "sharing" not in read_java_banner():
        return _OPTIONS
    for counter_file in archive.parent.glob("classes-*.starts"):
        if counter_file.stat().st_mtime < time.time() - _ARCHIVE_TTL_SECONDS:
            counter_file.with_suffix(".jsa").unlink(missing_ok=True)
            counter_file.unlink(missing_ok=True)
    return f'{_OPTIONS} "-XX:ArchiveClassesAtExit={archive}" -Xlog:disable'


def _increment_start_count(counter_file: Path) -> int:
    with suppress(OSError), counter_file.open("ab") as stream:  # the cache may be read-only in a container image
        stream.write(b".")
        return stream.tell()
    return 0


def _get_cache_directory() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakeprep"
    return root / f"spark-{version('pyspark')}-delta-{version('delta-spark')}"


def fetch_delta_jars() -> list[Path]:
    """Return Delta's jars. They are downloaded once and cached, so later starts are fast and work offline."""
    directory = _get_cache_directory()
    if not (directory / "complete").exists():
        command = [sys.executable, "-c", _RESOLVE_SCRIPT, str(directory)]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise LakeprepError(f"Could not fetch Delta's jars from Maven Central:\n{process.stderr[-1500:]}")
        (directory / "complete").touch()
    # Spark bundles the other jars that Ivy fetches.
    return sorted(jar for group in ("io.delta", "io.unitycatalog") for jar in directory.glob(f"jars/{group}*.jar"))
