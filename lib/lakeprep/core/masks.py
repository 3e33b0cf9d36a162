"""Arrow's boolean arrays."""

import pyarrow as pa
import pyarrow.compute as pc


def count_true(mask: pa.Array) -> int:
    """`mask.true_count` crashes the process in pyarrow 15, which Databricks 15 and 16 include."""
    return pc.sum(mask).as_py() or 0
