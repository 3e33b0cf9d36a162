"""Version checks and JVM settings of a local session, and the versions that docs and jobs name."""

import os
import re
import subprocess
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from helpers.paths import ROOT
from lakeprep.engine import java, local_jvm, sail
from lakeprep.errors import RecipeError


@pytest.mark.parametrize(
    ("spark_version", "java_version", "expected"),
    [
        ("4.3.0", "25.0.3", None),
        ("4.1.4", "21.0.1", None),
        ("3.5.10", "17.0.15", None),
        ("4.1.4", "25.0.3", "Spark 4.1.4 does not run on Java 25. Set JAVA_HOME to Java 17 or 21"),
        ("3.5.10", "21", "Spark 3.5.10 does not run on Java 21. Set JAVA_HOME to Java 17,"),
        ("4.3.0", "1.8.0_402", "Spark needs Java 17, 21 or 25, and this is Java 8"),
    ],
)
def test_java_check_names_compatible_versions(monkeypatch, spark_version, java_version, expected):
    monkeypatch.setattr(java, "read_java_banner", lambda: f'openjdk version "{java_version}"')
    error = java.find_java_error(spark_version)
    assert error.startswith(expected) if expected else error is None


def test_delta_check_names_incompatible_pyspark(monkeypatch):
    monkeypatch.setattr(local_jvm, "version", {"pyspark": "4.9.0", "delta-spark": "4.5.0"}.get)
    with pytest.raises(RecipeError, match=r"delta-spark 4\.5\.0 needs pyspark.*, but pyspark is 4\.9\.0"):
        local_jvm.require_compatible_versions()


def test_sail_check_names_incompatible_pyspark(monkeypatch):
    monkeypatch.setattr(sail, "version", {"pysail": "0.7.2"}.get)
    monkeypatch.setattr("pyspark.__version__", "4.3.0")
    with pytest.raises(RecipeError, match=r"Sail 0\.7\.2 runs with pyspark 4\.0 to 4\.2"):
        sail._require_pyspark_for_sail()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"spark.driver.extraClassPath": "/delta.jar"}),
        ({"spark.driver.extraClassPath": "/s3.jar"}, {"spark.driver.extraClassPath": "/delta.jar:/s3.jar"}),
        ({"spark.jars": "/s3.jar"}, {"spark.jars": "file:///delta.jar,/s3.jar"}),
        ({"spark.jars.packages": "a:b:1"}, {"spark.jars": "file:///delta.jar"}),
    ],
)
def test_delta_shares_a_class_loader_with_user_jars(monkeypatch, settings, expected):
    monkeypatch.setattr(local_jvm, "fetch_delta_jars", lambda: [Path("/delta.jar")])
    assert local_jvm.build_class_path_settings(settings) == expected


def test_jvm_options_cause_no_warning():
    output = subprocess.check_output(["java", *local_jvm._OPTIONS.split(), "-version"], stderr=subprocess.STDOUT)
    assert b"warning" not in output.lower()


def test_make_names_a_missing_python_in_one_line():
    environment = {"PATH": os.environ["PATH"]}
    command = ["make", "prerequisites", "PYTHON=python9.9"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 2
    assert re.match(r"python9\.9 is not on PATH: .*uv python install 3\.\d+.*PYTHON=", result.stderr)


@pytest.mark.spark_only
def test_example_packages_match_the_installed_spark():
    hadoop_jar = next(Path(find_spec("pyspark").origin).parent.glob("jars/hadoop-client-api-*.jar"))
    expected = {
        f"io.delta:delta-spark_{version('pyspark').rpartition('.')[0]}_2.13:{version('delta-spark')}",
        f"org.apache.hadoop:hadoop-aws:{hadoop_jar.stem.rpartition('-')[2]}",
    }
    text = "".join(path.read_text() for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("jobs/*.py")])
    package_lists = re.findall(r'(?:--packages |packages=|_PACKAGES = ")(\w+\.[\w.:,-]+)', text)
    assert {package for package_list in package_lists for package in package_list.split(",")} == expected
