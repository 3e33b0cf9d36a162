import sys

import pytest
import workload
from processes import ROOT, fetch_s3_jars, run_to_completion
from pyarrow import fs
from servers import build_s3_settings, run_connect_server, run_seaweedfs

from lakeprep.engine.local_jvm import fetch_delta_jars


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    workload.write_sources(directory)
    return directory


@pytest.fixture(scope="session")
def local_results(sources, tmp_path_factory):
    """The workload's output in local mode, on the development versions."""
    output_directory = tmp_path_factory.mktemp("local")
    workload.run_locally(sys.executable, sources, output_directory)
    return output_directory


@pytest.fixture(scope="session")
def lakeprep_zip(tmp_path_factory):
    """The archive for --py-files, built as in docs/clusters.md."""
    archive = tmp_path_factory.mktemp("py_files") / "lakeprep.zip"
    command = [sys.executable, "-m", "zipfile", "-c", archive, ROOT / "lib/lakeprep"]
    run_to_completion(command, archive.with_suffix(".log"))
    return archive


@pytest.fixture(scope="session")
def s3(tmp_path_factory, sources):
    """The variables of an S3 server that has the sources at s3://lake/raw."""
    with run_seaweedfs(tmp_path_factory.mktemp("s3")) as variables:
        fs.copy_files(str(sources), "s3://lake/raw")
        yield variables


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def address(tmp_path_factory, warehouse, s3):
    """A Spark Connect server with a catalog in `warehouse`, and access to `s3`."""
    settings = {"spark.sql.warehouse.dir": warehouse, "spark.sql.ansi.enabled": "true", **build_s3_settings(s3)}
    jars = [*fetch_delta_jars(), *fetch_s3_jars()]
    with run_connect_server(tmp_path_factory.mktemp("connect"), jars, settings, **s3) as server_address:
        yield server_address
