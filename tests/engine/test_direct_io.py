"""The settings under which Spark, and not pyarrow and delta-rs, must access S3."""

from types import SimpleNamespace

import pytest

from lakeprep.engine.base import Engine, get_engine
from lakeprep.engine.direct_io import find_path_blocker, format_storage_error


class FakeSession:
    """Has Spark `settings`, and `hadoop_settings` that only SET shows."""

    def __init__(self, settings, hadoop_settings):
        self.conf, self._hadoop_settings = settings, hadoop_settings

    def sql(self, statement):
        return SimpleNamespace(collect=lambda: [{"value": self._hadoop_settings.get(statement[5:-1], "<undefined>")}])


@pytest.mark.parametrize(
    ("path", "settings", "hadoop_settings", "expected"),
    [
        ("s3a://lake/out", {}, {}, None),
        (
            "s3://lake/out",
            {"spark.hadoop.fs.s3a.endpoint": "s3.eu-west-1.amazonaws.com"},
            {"fs.s3.cse.enabled": "false"},
            None,
        ),
        ("s3a://lake/out", {}, {"fs.s3a.bucket.other.encryption.algorithm": "SSE-KMS"}, None),
        ("s3a://lake/out", {}, {"fs.s3a.bucket.lake.encryption.algorithm": "SSE-KMS"}, "algorithm is set"),
        ("s3a://lake/out", {"spark.delta.logStore.s3a.impl": "DynamoDB"}, {}, "logStore.s3a.impl is set"),
        ("s3a://lake/out", {"spark.hadoop.fs.s3a.endpoint": "http://127.0.0.1:1"}, {}, "endpoint differs"),
        ("s3a://lake/out", {"spark.databricks.clusterUsageTags.clusterId": "1"}, {}, "Databricks"),
        ("s3a://key:secret@lake/out", {}, {}, "special characters"),
        ("gs://lake/out", {}, {}, "neither local nor on S3"),
        ("/Volumes/a/b/out", {}, {}, "neither local nor on S3"),
        ("/data/100%", {}, {}, "special characters"),
    ],
)
def test_path_blocker_names_the_setting(monkeypatch, path, settings, hadoop_settings, expected):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "LAKEPREP_DIRECT_IO"):
        monkeypatch.delenv(name, raising=False)
    blocker = find_path_blocker(Engine(FakeSession(settings, hadoop_settings)), path)
    assert blocker is None if expected is None else expected in blocker


def test_storage_error_omits_the_message():
    error = OSError("When reading key: AWS Error ACCESS_DENIED during HeadObject operation: AKIASECRET is not allowed")
    assert format_storage_error(error) == "OSError ACCESS_DENIED"


@pytest.mark.spark_only
def test_hadoop_setting_is_read_from_hadoop_configuration(spark):
    assert get_engine(spark).get_hadoop_setting("fs.defaultFS") == "file:///"
    assert get_engine(spark).get_hadoop_setting("fs.s3a.bucket.my-lake.acl.default") == ""
