"""Finds the columns and types that an output's earlier runs hashed."""

from dataclasses import dataclass
from itertools import product

from lakeprep.columns import convert_spark_type
from lakeprep.engine.dataframes import IS_KEPT_SQL, aggregate_rows
from lakeprep.engine.keys import SparkTypes, build_text_hash_sql
from lakeprep.engine.sql import build_element_sql, create_small_table
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError, format_list
from lakeprep.execution.scratch import Scratch
from lakeprep.pipeline.split.ledger import Ledger
from lakeprep.pipeline.split.stable_hash import HashTypes, build_hash_sql, build_hash_text_sql, get_hash_type
from lakeprep.recipe.split import Split
from lakeprep.storage.run_records import RunRecord

_SAMPLE_ROW_COUNT, _MAX_EXHAUSTIVE_COLUMNS = 256, 10


@dataclass(frozen=True)
class HashHistory:
    split: Split
    ledger: Ledger
    published: RunRecord | None
    scratch: Scratch

    @property
    def _previous_run(self) -> RunRecord | None:
        """The published run, or None if there is none or the ledger was deleted."""
        return None if self.split.method == "ledger" and self.ledger.hash_spec is None else self.published

    def resolve_identifier_types(self, dataframe: DataFrame, names: list[str]) -> HashTypes:
        """Return the recorded hash types of `names`, so a numeric key that is now text keeps its hash."""
        return _get_recorded_types(self._previous_run, names, dict(dataframe.dtypes))

    def resolve_content_types(self, dataframe: DataFrame, base_columns: list[str]) -> HashTypes:
        """Return the first run's columns and types, so that a new column or a wider type moves no row."""
        types, previous, names = dict(dataframe.dtypes), self._previous_run, sorted(base_columns)
        if previous and any(output.is_identifier for output in previous.state.outputs):
            previous = None
        if self.ledger.hash_spec:
            names = self.ledger.hash_spec.get("content", names)
        elif previous:
            names = sorted(previous.series.hash_types or previous.state.inputs.keys() & set(names))
        if missing_names := [name for name in names if name not in types]:
            if self.split.method == "time":  # only folds depend on the hash
                return _get_recorded_types(None, sorted(base_columns), types)
            cause = f"without a key, rows are identified by their content, and {format_list(missing_names)} is missing"
            if self.split.method == "hash":
                raise RecipeError(f"split: {cause}. Rows would change split. Restore it, or use a new output.")
            raise self.ledger.build_mismatch_error(cause)
        hash_types = _get_recorded_types(previous, names, types)
        doubles = [name for name in names if hash_types[name] == "number" and types[name] == "double"]
        # A record without a series state does not distinguish a 32-bit float from a double.
        if previous and not previous.series.hash_types and doubles and self.ledger.hashes is not None:
            sample = self.scratch.stage_dataframe(_sample_texts(dataframe, hash_types, doubles, self.split.salt))
            floats = _find_former_floats(sample, names, doubles, self.ledger.hashes, self.split.salt)
            hash_types |= dict.fromkeys(floats, "float")
        return hash_types


def _get_recorded_types(record: RunRecord | None, names: list[str], types: SparkTypes) -> HashTypes:
    hash_types = {name: get_hash_type(types[name]) for name in names}
    if not record:
        return hash_types
    formats = record.state.inputs | next(iter(record.parsed_source_types.values()), {})
    for name in names:
        if name in record.series.hash_types:
            hash_types[name] = record.series.hash_types[name]
        elif (column_format := formats.get(name)) and column_format.type != convert_spark_type(types[name]):
            may_be_exact = column_format.type == "number" and not column_format.trimmed  # not from a text file
            hash_types[name] = "decimal" if may_be_exact else column_format.type
    return hash_types


def _sample_texts(dataframe: DataFrame, hash_types: HashTypes, doubles: list[str], salt: str) -> DataFrame:
    types = dict(dataframe.dtypes)
    texts = [
        *(build_hash_text_sql(name, hash_type, types) for name, hash_type in hash_types.items()),
        *(build_hash_text_sql(name, "float", types) for name in doubles),
    ]
    rows = dataframe.where(IS_KEPT_SQL).selectExpr(
        f"{build_hash_sql(hash_types, types, salt)} AS sample_order",
        *(f"{text} AS t{index}" for index, text in enumerate(texts)),
    )
    return rows.orderBy("sample_order").limit(_SAMPLE_ROW_COUNT)


def _find_former_floats(
    sample: DataFrame, names: list[str], doubles: list[str], ledger_hashes: DataFrame, salt: str
) -> list[str]:
    """Return the subset of `doubles` that, hashed as floats, matches the most `sample` rows in the ledger."""
    double_count = len(doubles)
    if double_count <= _MAX_EXHAUSTIVE_COLUMNS:
        masks = list(product([False, True], repeat=double_count))
    else:  # none, one, all but one, or all
        masks = [
            tuple((index == exception) != default for index in range(double_count))
            for default in (False, True)
            for exception in range(-1, double_count)
        ]
    mask_table = create_small_table(sample.sparkSession, {"id": "int", "mask": "array<boolean>"}, enumerate(masks))
    texts = {name: f"t{index}" for index, name in enumerate(names)}
    for index, name in enumerate(doubles):
        texts[name] = f"IF({build_element_sql('mask', str(index))}, t{len(names) + index}, {texts[name]})"
    hashes = sample.crossJoin(mask_table).selectExpr("id", f"{build_text_hash_sql(texts.values(), salt)} AS key_hash")
    matches = aggregate_rows(ledger_hashes.join(hashes.hint("broadcast"), "key_hash"), ["id"], ["count(*)"])
    best = max(matches.collect(), key=lambda row: (row[1], -sum(masks[row[0]]), -row[0]), default=[0])
    return [name for name, is_float in zip(doubles, masks[best[0]], strict=True) if is_float]
