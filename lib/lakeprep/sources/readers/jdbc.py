"""Reads a database table or query over parallel JDBC connections, and stages it."""

import re

from lakeprep.columns import convert_spark_type
from lakeprep.engine.types import DataFrame
from lakeprep.errors import LakeprepError, RecipeError, require_columns
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.sources import Jdbc
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers.typed import read_typed

# Java finds a driver by its URL only if the jar was on the class path at start-up, which spark.jars is not.
_DRIVERS = {
    "postgresql": "org.postgresql.Driver",
    "mariadb": "org.mariadb.jdbc.Driver",
    "mysql": "com.mysql.cj.jdbc.Driver",
    "oracle": "oracle.jdbc.OracleDriver",
    "sqlserver": "com.microsoft.sqlserver.jdbc.SQLServerDriver",
}
_QUOTES = {"mysql": "`", "mariadb": "`"}
_PARTITION_COLUMN = "lakeprep_partition"
_INVALID_SQL_ERROR = re.compile(r"(?i)does(n't| not) exist|syntax|invalid (object|column|identifier)|unknown column")
_DEFAULT_OPTIONS = {
    "fetchsize": "10000",  # PostgreSQL's driver would otherwise hold a whole result in memory
    "preferTimestampNTZ": "true",  # otherwise a timestamp without a zone is read in the JVM's zone
}


def read_jdbc(request: ReadRequest, jdbc: Jdbc) -> ReadResult:
    with Secrets({}, [jdbc]).redact_errors():
        try:
            return read_typed(request, _open_table(request, jdbc), {"format": "jdbc"}, is_snapshot=False)
        except LakeprepError:
            raise
        except Exception as error:
            # On Spark 4.3 the database's message is only in the JVM's trace, which only Connect makes public.
            jvm_trace = getattr(error, "_stackTrace", None) or getattr(error, "getStackTrace", str)()
            raise _convert_error(request.config_path, f"{error}\n{jvm_trace}") from None


def _open_table(request: ReadRequest, jdbc: Jdbc) -> DataFrame:
    vendor = jdbc.url.removeprefix("jdbc:").partition(":")[0]
    connection = {
        "url": _convert_mariadb_url(jdbc.url) if vendor == "mariadb" else jdbc.url,
        "useCursorFetch": "true" if vendor == "mysql" else None,  # otherwise it ignores fetchsize
        "driver": jdbc.driver or _DRIVERS.get(vendor),
        "user": jdbc.user,
        "password": jdbc.password and jdbc.password.get_secret_value(),
    }
    options = _DEFAULT_OPTIONS | {name: value for name, value in connection.items() if value} | jdbc.options

    def load_table(table: str, **extra_options: str) -> DataFrame:
        return request.engine.spark.read.format("jdbc").options(**options | extra_options, dbtable=table).load()

    table = jdbc.table or f"({(jdbc.query or '').strip().rstrip(';')}\n) lakeprep_query"
    dataframe = load_table(table)
    if not jdbc.partition_column:
        return dataframe
    config_path, spark_types = f"{request.config_path}.jdbc.partition_column", dict(dataframe.dtypes)
    name = next((x for x in spark_types if x.lower() == jdbc.partition_column.lower()), jdbc.partition_column)
    require_columns(config_path, [name], spark_types)
    type_ = convert_spark_type(spark_types[name])
    if type_ not in ("integer", "number", "date", "timestamp"):
        raise RecipeError(f'{config_path}: "{name}" is {type_}. Choose a column of numbers, dates or times.')
    if request.context.is_dry_run:
        return dataframe
    quote = _QUOTES.get(vendor, '"')
    column_sql = quote + name.replace(quote, 2 * quote) + quote
    bounds = load_table(f"(SELECT MIN({column_sql}) AS low, MAX({column_sql}) AS high FROM {table}) lakeprep_bounds")
    bound_template = "string(try_cast({} AS bigint))" if type_ in ("integer", "number") else "string({})"
    low, high = bounds.toDF("low", "high").selectExpr(*map(bound_template.format, ("low", "high"))).collect()[0]
    if low is None or high is None:
        return dataframe
    # The first and last ranges are open, and the first takes the nulls, so no row is lost.
    partitioning = {"lowerBound": low, "upperBound": high, "numPartitions": str(jdbc.partitions)}
    if spark_types[name] != "timestamp_ntz":
        return load_table(table, partitionColumn=name, **partitioning)
    # Spark cannot partition by timestamp_ntz, so it receives a copy of the column typed as timestamp.
    copy_sql = f"(SELECT t.*, t.{column_sql} AS {_PARTITION_COLUMN} FROM (SELECT * FROM {table}) t) lakeprep_copy"
    return load_table(
        copy_sql, partitionColumn=_PARTITION_COLUMN, customSchema=f"{_PARTITION_COLUMN} timestamp", **partitioning
    ).drop(_PARTITION_COLUMN)


def _convert_mariadb_url(url: str) -> str:
    """Spark chooses its dialect by the scheme, and would quote names with ", which MariaDB reads as text."""
    return f"{url.replace('jdbc:mariadb:', 'jdbc:mysql:', 1)}{'&' if '?' in url else '?'}permitMysqlScheme"


def _convert_error(config_path: str, text: str) -> LakeprepError:
    if "ClassNotFoundException" in text or "No suitable driver" in text:
        return RecipeError(
            f"{config_path}: Spark has no driver for this database. Install its jar on the cluster or, for a local "
            "run, pass --conf spark.jars=DRIVER.jar. For other databases, set jdbc.driver to the class."
        )
    match = re.search(r"SQL\w*Exception: (.+)", text)
    cause = match[1] if match else text.strip().partition("\n")[0]
    error_type = RecipeError if _INVALID_SQL_ERROR.search(cause) else LakeprepError
    return error_type(f"{config_path}: the database could not be read: {cause}")
