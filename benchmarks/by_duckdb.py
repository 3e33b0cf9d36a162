"""The main job written by hand for DuckDB: by_duckdb.py DATA OUT.

It validates in SQL, not with Great Expectations, does not stratify, and writes no ledger or run record.
"""

import sys

import duckdb
from deltalake import Field, Schema, convert_to_deltalake

ONE_HOT, ORDINAL = ["c0", "c1", "c2", "c3"], "c4"
PARTITION_SCHEMA = Schema([Field("split", "string")])


def compute_aggregates(relation: duckdb.DuckDBPyRelation, aggregates: list[str]) -> tuple:
    return relation.aggregate(", ".join(aggregates)).fetchall()[0]


def main(data_directory: str, output_directory: str) -> None:
    for name in ("orders", "customers"):
        duckdb.read_parquet(f"{data_directory}/{name}/*.parquet").create_view(name)
    duckdb.sql("""
        CREATE TABLE rows AS
        SELECT *, CASE WHEN hash(order_id) % 10 < 8 THEN 'train'
                       WHEN hash(order_id) % 10 = 8 THEN 'validation' ELSE 'test' END AS split
        FROM orders
        SEMI JOIN (SELECT order_id, max(updated_at) AS updated_at FROM orders GROUP BY 1)
            USING (order_id, updated_at)
        LEFT JOIN customers USING (customer_id)""")
    train = duckdb.table("rows").filter("split = 'train'")
    numeric = [name for name in train.columns if name[0] in "xk"]
    quantiles = compute_aggregates(train, [f"approx_quantile({name}::DOUBLE, [0.05, 0.5, 0.95])" for name in numeric])
    cleaned_sql = {
        name: f"least(greatest(coalesce({name}, {median}::DOUBLE), {low}::DOUBLE), {high}::DOUBLE)"
        for name, (low, median, high) in zip(numeric, quantiles, strict=True)
    }
    moments = compute_aggregates(train, [f"[avg({sql}), stddev_pop({sql})]" for sql in cleaned_sql.values()])
    columns = [
        f"({expression} - {mean}::DOUBLE) / {standard_deviation}::DOUBLE AS {name}"
        for (name, expression), (mean, standard_deviation) in zip(cleaned_sql.items(), moments, strict=True)
    ]
    for name in (*ONE_HOT, ORDINAL):
        level_counts = train.filter(f"{name} IS NOT NULL").aggregate(f"{name}, count(*) AS n").order("n DESC")
        levels = [level for level, _ in level_counts.fetchall()]
        imputed_sql = f"coalesce({name}, '{levels[0]}')"
        if name in ONE_HOT:
            columns += [f"({imputed_sql} = '{level}')::TINYINT AS {name}_{level}" for level in levels]
        else:
            duckdb.sql(f"CREATE TYPE codes AS ENUM {tuple(levels)}")
            columns.append(f"coalesce(enum_code(TRY_CAST({imputed_sql} AS codes))::INT, -1) AS {name}")
    table = duckdb.sql(f"SELECT order_id, label, split, {', '.join(columns)} FROM rows")
    checks = ["count(*) > 0", "count(DISTINCT order_id) = count(*)"]
    checks += [f"count_if({name} BETWEEN -10 AND 10) = count(*)" for name in numeric]
    if not all(compute_aggregates(table, checks)):
        sys.exit("validation failed")
    table.write_parquet(output_directory, partition_by=["split"])
    convert_to_deltalake(output_directory, partition_by=PARTITION_SCHEMA, partition_strategy="hive")


if __name__ == "__main__":
    main(*sys.argv[1:])
