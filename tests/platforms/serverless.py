"""On import, patches the Spark Connect client to raise for calls that Databricks serverless does not support."""

import re
from types import SimpleNamespace

from pyspark.sql.connect.catalog import Catalog
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession


class UnsupportedOnServerless(BaseException):
    """Not an Exception, so that no `except Exception` fallback catches it."""


def _raise_unsupported(*arguments, **options):
    raise UnsupportedOnServerless


for owner, names in (
    (DataFrame, ["cache", "persist", "unpersist", "checkpoint", "localCheckpoint", "createGlobalTempView"]),
    (Catalog, ["cacheTable", "uncacheTable", "clearCache", "refreshTable", "refreshByPath"]),
    (RuntimeConf, ["set", "_set_all", "unset"]),
):
    for name in names:
        assert hasattr(owner, name)
        setattr(owner, name, _raise_unsupported)


def _run_checked_sql(self, text, *arguments, run=SparkSession.sql, **options):
    is_unsupported = re.match(r"\s*(SET|RESET|CACHE|UNCACHE|CLEAR|REFRESH)\b", text, re.IGNORECASE)
    return (_raise_unsupported if is_unsupported else run)(self, text, *arguments, **options)


SparkSession.sql = _run_checked_sql


def build_dbutils_stub(overrides):
    """Stub the three `dbutils` methods that the notebooks call. `overrides` replaces widget defaults."""
    values = {}

    def define_widget(name, default):
        values[name] = overrides.get(name, default)

    widgets = SimpleNamespace(text=define_widget, get=values.get)
    return SimpleNamespace(widgets=widgets, notebook=SimpleNamespace(exit=print))
