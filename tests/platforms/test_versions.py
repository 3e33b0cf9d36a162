"""The oldest supported versions give the same results as the development versions."""

import os
from pathlib import Path

import pytest
import workload
import yaml
from processes import PLATFORMS_DIRECTORY, ensure_python

from lakeprep.steps import STEPS


def test_workload_recipe_contains_every_step():
    steps = yaml.safe_load((PLATFORMS_DIRECTORY / "every_step.yaml").read_text())["steps"]
    assert {step if isinstance(step, str) else next(iter(step)) for step in steps} == set(STEPS)


def test_oldest_versions_match_development_versions(sources, local_results, tmp_path):
    java_home = os.environ.get("JAVA17_HOME") or next(Path("/usr/lib/jvm").glob("java-17-*"), None)
    if not java_home:
        pytest.skip("Spark 3.5 needs Java 17: install openjdk-17-jre-headless, or set JAVA17_HOME")
    workload.run_locally(ensure_python("oldest"), sources, tmp_path, JAVA_HOME=java_home)
    workload.assert_same_results(tmp_path, local_results)
