"""JDBC against a real PostgreSQL."""

import re
import traceback

import pytest

import lakeprep
from helpers.postgres import PASSWORD, fetch_driver_jar, run_postgres
from helpers.sources import collect_kept_rows, get_column_types, load_source
from lakeprep.errors import LakeprepError, RecipeError

pytestmark = pytest.mark.spark_only


@pytest.fixture(scope="module")
def database(spark):
    with run_postgres() as server:
        spark.sql(f"ADD JAR '{fetch_driver_jar()}'")
        server.execute_sql(
            """CREATE TABLE orders AS SELECT n AS id, NULLIF(n, 7) AS "Shelf No", n * 1.5 AS price,
            'x' AS note, DATE '2024-01-01' + n AS day, TIMESTAMP '1970-01-02' + n * INTERVAL '1 hour' AS seen
            FROM generate_series(1, 100) n"""
        )
        yield server


def build_jdbc_options(database, **options):
    return {"url": database.url, "user": "tester", "password": PASSWORD, **options}


@pytest.mark.parametrize("column", ["shelf no", "price", "day", "seen"])
def test_partitioned_read_returns_every_row_once(database, context, column):
    log_offset = len(database.log.read_text())
    result = load_source(
        context, jdbc=build_jdbc_options(database, table="orders", partition_column=column, partitions=4)
    )
    assert sorted(collect_kept_rows(result, "id")) == [(index,) for index in range(1, 101)]
    assert len(result.column_formats) == 6
    assert len(re.findall(r'execute .*WHERE .*" (<|>=) ', database.log.read_text()[log_offset:])) == 4


def test_query_result_is_staged(database, context):
    database.execute_sql("CREATE TABLE changing AS SELECT * FROM orders")
    query = "SELECT id, price, note, seen, seen AT TIME ZONE 'Asia/Tokyo' AS at FROM changing WHERE id = 1;"
    result = load_source(context, jdbc=build_jdbc_options(database, query=query, partition_column="id"))
    database.execute_sql("DROP TABLE changing")
    assert list(get_column_types(result).values()) == ["integer", "number", "text", "timestamp", "timestamp"]
    assert collect_kept_rows(result, "double(price)", "unix_seconds(seen)", "unix_seconds(at)") == [(1.5, 90000, 57600)]
    assert PASSWORD not in repr([result.version, result.notes])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"password": PASSWORD + "-wrong"}, LakeprepError, "password authentication failed"),
        ({"table": "nowhere"}, RecipeError, "nowhere"),
        ({"driver": "no.such.Driver"}, RecipeError, "spark.jars"),
        ({"partition_column": "note"}, RecipeError, '"note" is text'),
        ({"partition_column": "idd"}, RecipeError, 'Did you mean "id"'),
    ],
)
def test_error_names_cause_and_redacts_password(database, context, capfd, options, error, message):
    jdbc_options = build_jdbc_options(database, table="orders") | options
    jdbc_options["url"] += f"?password={jdbc_options['password']}"
    with pytest.raises(error, match=message) as raised:
        load_source(context, jdbc=jdbc_options)
    assert PASSWORD not in "".join([*traceback.format_exception(raised.value), *capfd.readouterr()])


def test_run_stores_no_password(database, spark, tmp_path, monkeypatch):
    def run_recipe(password):
        monkeypatch.setenv("SHOP", password)
        source = {"url": database.url + "?password=${env:SHOP}", "user": "tester", "table": "orders"}
        return lakeprep.run({"sources": {"orders": {"jdbc": source}}, "key": "id", "output": tmp_path}, spark)

    assert run_recipe(PASSWORD).summary["rows"]["published"] == 100
    with pytest.raises(LakeprepError, match="authentication failed") as raised:
        run_recipe(PASSWORD + "-wrong")
    records = spark.read.format("delta").load(str(tmp_path / "runs")).collect()
    assert sorted(record.status for record in records) == ["failed", "validated"]
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in [*stored, repr([records, raised.value]).encode()])
