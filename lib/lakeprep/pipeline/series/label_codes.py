"""Keeps each class's code from run to run."""

import json

from lakeprep.columns import NUMERIC, Column, Value, format_level
from lakeprep.fitted.model import Fitted
from lakeprep.steps.base import parse_column_value
from lakeprep.storage.output import Store
from lakeprep.storage.run_records import RunRecord


def order_labels(store: Store, published: RunRecord, target: Column, labels: list[Value]) -> list[Value]:
    """Return the published labels, then those of `labels` that are new. A label's index is its code."""
    state = published.state
    published_labels = Fitted(state).labels or []
    previous_target = next((output.column for output in state.outputs if output.role == "target"), None)
    if previous_target != target.name or not published_labels:
        return labels
    types = {state.inputs[target.name].type, target.type}
    if len(types) > 1 and not types <= NUMERIC:
        return labels
    names = list(map(format_level, published_labels))
    if not set(map(format_level, labels)) <= set(names):
        # A run that was rolled back may have assigned further codes, which a model may rely on.
        extensions = (other for other in _read_label_lists(store) if other[: len(names)] == names)
        names = max(extensions, key=len, default=names)
    return list(dict.fromkeys([*(parse_column_value(name, target) for name in names), *labels]))


def _read_label_lists(store: Store) -> list[list[str]]:
    records = store.runs.read_dataframe().where("status = 'validated'")
    rows = records.selectExpr("get_json_object(summary, '$.series.label_codes')").distinct().collect()
    code_maps = (json.loads(text) for (text,) in rows if text)
    return sorted(sorted(codes, key=codes.__getitem__) for codes in code_maps)
