import pandas as pd
import pytest

from lakeprep import read_recipe
from lakeprep.columns import INTERNAL_COLUMN_PREFIX, REJECT_REASON_COLUMN
from lakeprep.execution.parquet_reader import ROW_LOCATION_SQL
from lakeprep.pipeline.integration.input_table import build_input_table
from lakeprep.pipeline.integration.source_set import read_sources


@pytest.fixture
def integrate_sources(spark, context):
    def convert_to_spark(rows):
        return spark.createDataFrame(rows) if isinstance(rows, pd.DataFrame) else rows

    def integrate_sources(sources, **recipe):
        source_options = {
            name: {**source, "dataframe": convert_to_spark(source["dataframe"])}
            if isinstance(source, dict)
            else convert_to_spark(source)
            for name, source in sources.items()
        }
        result = build_input_table(
            read_sources(context, read_recipe({"sources": source_options, "output": "/o", **recipe}))
        )
        table = (
            result.dataframe.drop(*ROW_LOCATION_SQL)
            .toPandas()
            .rename(columns={REJECT_REASON_COLUMN: "reason", f"{INTERNAL_COLUMN_PREFIX}matched0": "matched"})
        )
        added_count = result.snapshots.added_count if result.snapshots else 0
        assert len(table) + result.duplicate_count == result.read_count + added_count
        texts = {name: table[name].astype(object).where(table[name].notna(), None) for name in table}
        table = table.assign(**{name: texts[name] for name in table if table[name].dtype == "str"})
        return table.sort_values(table.columns[0], ignore_index=True)

    return integrate_sources
