"""The names, values and input types of `Fitted.to_sql`. test_step_contract.py compares every step."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from helpers.steps import create_dataframe, fit_steps

pytestmark = pytest.mark.spark_only
TEXTS = ["O'Hara", "a`b", "c\\", '"; DROP TABLE t; --', "${x}", "{{ ref('t') }}", "line\nbreak"]


def test_names_and_values_stay_text_in_a_stored_view(spark):
    rows = pa.table(
        {"the `id`": range(140), "it's \\": TEXTS * 20, "a.b": [f"{x}{i}" for i, x in enumerate(TEXTS * 20)]}
    )
    fitted = fit_steps(rows, "[ordinal]", key=["the `id`"]).fitted
    create_dataframe(spark, rows).toDF("id", "b", "c", "hash").write.saveAsTable("sql_export_rows")
    renamed = "id AS `the ``id```, b AS `it's \\`, c AS `a.b`"
    spark.sql(f"CREATE TEMPORARY VIEW `my ``rows``; --` AS SELECT {renamed} FROM sql_export_rows")
    expected = fitted.transform(rows, keep=True).to_pylist()
    assert [
        row.asDict() for row in spark.sql(fitted.to_sql("`my ``rows``; --`")).orderBy("the_id").collect()
    ] == expected
    model = f"WITH source AS (SELECT {renamed} FROM sql_export_rows)\n{fitted.to_sql('source')}"
    spark.sql(f"CREATE VIEW sql_export_view AS {model}")
    assert [row.asDict() for row in spark.table("sql_export_view").orderBy("the_id").collect()] == expected
    assert "{{" not in model


@pytest.mark.parametrize(
    ("count", "time", "hour"),
    [
        ("3", "TIMESTAMP '2024-05-06 07:00:00Z'", 7),
        ("3.0", "TIMESTAMP_NTZ '2024-05-06 07:00:00'", 7),
        ("3D", "DATE '2024-05-06'", 0),
    ],
)
def test_result_does_not_depend_on_column_types_or_session_time_zone(spark, count, time, hour):
    rows = pa.table({"count": [1, 3], "at": [datetime(2024, 1, 1, tzinfo=UTC)] * 2})
    sql = fit_steps(rows, "[date_parts: {parts: [day, hour]}]").fitted.to_sql("source")
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    assert tuple(session.sql(f"WITH source AS (SELECT {count} AS count, {time} AS at) {sql}").first()) == (3, 6, hour)
