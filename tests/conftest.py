import os

import pytest

from helpers.paths import SHARED
from lakeprep.execution.context import create_context
from lakeprep.session import get_session, sail

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        choices=["spark", "sail"],
        help="spark: only the tests that need Spark. sail: all but spark_only tests, on Sail. Default: all on Spark.",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("engine") == "sail":
        items[:] = [item for item in items if not item.get_closest_marker("spark_only")]
    elif config.getoption("engine") == "spark":
        items[:] = [item for item in items if needs_spark(item)]


def needs_spark(item):
    is_engine_specific = "spark" in item.fixturenames and not item.get_closest_marker("engine_independent")
    return is_engine_specific or item.get_closest_marker("spark_only")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    if request.config.getoption("engine") == "sail":
        return sail()
    settings = {
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.shuffle.partitions": "2",
        # The jobs are too short to benefit from the JVM's optimizing (C2) compiler.
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
    }
    return get_session(settings=settings)


@pytest.fixture
def context(spark, tmp_path):
    return create_context(spark, str(tmp_path / "scratch"))


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real data files are not in ../shared/data")
    return SHARED / "data"
