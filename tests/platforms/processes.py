"""Python environments, programs and servers for the platform tests. Everything listens on loopback."""

import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from uv import find_uv_bin

from lakeprep.engine.local_jvm import fetch_delta_jars

PLATFORMS_DIRECTORY = Path(__file__).parent
ROOT = PLATFORMS_DIRECTORY.parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakeprep" / "platforms"
SPARK_HOME = Path(find_spec("pyspark").origin).parent
HADOOP_VERSION = "".join(jar.stem.rpartition("-")[2] for jar in SPARK_HOME.glob("jars/hadoop-client-api-*.jar"))
S3_PACKAGE = f"org.apache.hadoop:hadoop-aws:{HADOOP_VERSION}"
SAIL_PYTHON = ROOT / ".venv-sail/bin/python"
OLDEST_PYTHON = "3.12"
TIMEOUT_SECONDS = 900
LAKEPREP_ENVIRONMENT = {"PYTHONPATH": str(ROOT / "lib")}
_COMMON_ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    # The jobs are too short to benefit from the JVM's optimizing (C2) compiler.
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def _build_environment(overrides):
    excluded_prefixes = ("PYTHON", "PYSPARK", "SPARK", "HADOOP", "AWS_", "AIRFLOW", "DATABRICKS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)}
    path = {"PATH": f"{SPARK_HOME / 'bin'}{os.pathsep}{inherited['PATH']}"}
    return inherited | path | _COMMON_ENVIRONMENT | {name: str(value) for name, value in overrides.items()}


@contextmanager
def start_process(command, log, **variables):
    """Start `command` in the directory of `log`. Kill its process group when the block exits."""
    with open(log, "w") as stream:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=log.parent,
            env=_build_environment(variables),
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_to_completion(command, log, exit_code=0, **variables):
    with start_process(command, log, **variables) as process:
        assert process.wait(TIMEOUT_SECONDS) == exit_code, f"{log}:\n{log.read_text()[-6000:]}"
    return log.read_text()


@contextmanager
def run_server(command, log, is_ready, **variables):
    with start_process(command, log, **variables) as process:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-6000:]
            time.sleep(0.2)
        yield process


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ensure_cached_directory(name, cache_key, populate):
    """Return a cache directory. `populate` fills it once per `cache_key` and Python interpreter."""
    digest = hashlib.sha256(f"{cache_key}{sys.version}{sys.base_prefix}".encode()).hexdigest()
    directory = CACHE / f"{name}-{digest[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(directory.with_suffix(".lock"), "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)  # test processes run in parallel
        if not (directory / "complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            populate(directory)
            (directory / "complete").touch()
    return directory


def ensure_python(name):
    """Return the Python of a cached venv with environments/NAME.txt installed, but not lakeprep."""
    requirements = PLATFORMS_DIRECTORY / "environments" / f"{name}.txt"
    python = OLDEST_PYTHON if name == "oldest" else sys.executable

    def install_requirements(directory):
        command = [find_uv_bin(), "venv", "--allow-existing", "--python", python, "."]
        run_to_completion(command, directory / "venv.log", PYENV_VERSION=OLDEST_PYTHON)
        command = [find_uv_bin(), "pip", "install", "--python", directory / "bin/python"]
        command += ["-r", requirements, "--build-constraints", requirements.with_name("build-constraints.txt")]
        # Without optimization, pandas 1.5 compiles in a third of the time.
        flags = {"CFLAGS": "-O0", "CXXFLAGS": "-O0"}
        run_to_completion(command, directory / "install.log", UV_HTTP_TIMEOUT=TIMEOUT_SECONDS, **flags)

    return ensure_cached_directory(name, requirements.read_text(), install_requirements) / "bin/python"


def fetch_s3_jars():
    """Return hadoop-aws and its dependencies. Their directory's parent is an Ivy cache."""

    def fetch_jars(directory):
        (directory / "empty.py").touch()
        command = ["spark-submit", "--packages", S3_PACKAGE, "--conf", f"spark.jars.ivy={directory}"]
        variables = {"SPARK_HOME": SPARK_HOME, "PYSPARK_PYTHON": sys.executable}
        run_to_completion([*command, "empty.py"], directory / "fetch.log", **variables)

    return sorted(ensure_cached_directory("s3", S3_PACKAGE, fetch_jars).glob("jars/*.jar"))


def write_spark_defaults(directory, jars, settings):
    """Write spark-defaults.conf with `jars` and `settings`, and return the variables that make Spark use it."""
    class_path = os.pathsep.join(map(str, jars))
    defaults = {
        "spark.driver.extraClassPath": class_path,
        "spark.executor.extraClassPath": class_path,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        "spark.databricks.delta.snapshotPartitions": 1,
    }
    lines = (f"{name} {value}\n" for name, value in (defaults | settings).items())
    (directory / "spark-defaults.conf").write_text("".join(lines))
    return {"SPARK_HOME": SPARK_HOME, "SPARK_CONF_DIR": directory}


if __name__ == "__main__":  # fills the cache ahead of the tests
    for environment in ("client", "airflow", "oldest"):
        ensure_python(environment)
    fetch_s3_jars()
    fetch_delta_jars()
