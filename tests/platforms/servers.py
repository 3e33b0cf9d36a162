"""An S3 server and a Spark Connect server, on loopback."""

import os
import shutil
import sys
from contextlib import contextmanager

import pytest
from processes import LAKEPREP_ENVIRONMENT, find_free_port, is_listening, run_server, write_spark_defaults
from pyarrow import fs

_WEED_PORTS = [f"{service}.port{suffix}" for service in ("master", "volume", "filer", "s3") for suffix in ("", ".grpc")]


@contextmanager
def use_s3_endpoint(port):
    """Yield the variables that point pyarrow, delta-rs and Hadoop at `port`. This process has them too."""
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [key for key in os.environ if key.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


def create_bucket():
    fs.FileSystem.from_uri("s3://lake?allow_bucket_creation=true")[0].create_dir("lake")


@contextmanager
def run_seaweedfs(directory):
    """Serve the bucket `lake`, and yield its variables. The server accepts only their credentials."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not on PATH: micromamba create -p DIR -c conda-forge seaweedfs")
    ports = {name: find_free_port() for name in [*_WEED_PORTS, "s3.port.iceberg"]}
    command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={directory}", "-s3"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        use_s3_endpoint(ports["s3.port"]) as variables,
        run_server(command, directory / "weed.log", lambda: is_listening(ports["s3.port"]), **variables),
    ):
        create_bucket()
        yield variables


def build_s3_settings(s3):
    return {
        "spark.hadoop.fs.s3a.endpoint": s3["AWS_ENDPOINT_URL"],
        "spark.hadoop.fs.s3a.endpoint.region": s3["AWS_REGION"],
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.aws.credentials.provider": (
            "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
        ),
    }


@contextmanager
def run_connect_server(directory, jars, settings, **variables):
    """Yield the server's address."""
    port = find_free_port()
    defaults = {
        "spark.master": "local[2]",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }
    variables |= write_spark_defaults(directory, jars, defaults | settings) | LAKEPREP_ENVIRONMENT
    command = ["spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    log = directory / "server.log"
    with run_server(command, log, lambda: is_listening(port), PYSPARK_PYTHON=sys.executable, **variables):
        yield f"sc://127.0.0.1:{port}"
