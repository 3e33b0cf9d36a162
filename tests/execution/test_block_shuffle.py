"""Rows with equal hashes meet in one reducer call."""

import numpy as np
import pyarrow as pa
import pytest

from lakeprep.execution import block_shuffle
from lakeprep.execution.context import create_context


@pytest.mark.parametrize("has_scratch", [False, True])
@pytest.mark.parametrize("row_count", [0, 12_000_000])
def test_reduce_by_hash_joins_like_a_set_intersection(spark, tmp_path, row_count, has_scratch):
    def intersect_hashes(tables):
        if all(table is not None for table in tables):
            yield pa.record_batch([np.intersect1d(*(table["hash"].to_numpy() for table in tables))], ["hash"])

    left, right = (spark.range(start, start + 60, 1, 2).selectExpr("xxhash64(id) AS hash") for start in (0, 45))
    scratch = create_context(spark, str(tmp_path) if has_scratch else None).scratch
    assert scratch.is_local == has_scratch
    rows = block_shuffle.reduce_by_hash([left, right], row_count, intersect_hashes, "hash bigint", scratch).collect()
    assert sorted(rows) == sorted(spark.range(45, 60).selectExpr("xxhash64(id)").collect())
