import json
from functools import partial

import pytest

from lakeprep import LakeprepError, RecipeError
from lakeprep.columns import Column
from lakeprep.engine.streams import Stream
from lakeprep.execution.context import create_context
from lakeprep.execution.scan import scan_table
from lakeprep.pipeline.validation import gx_runner
from lakeprep.pipeline.validation.generated_suite import OutputSpec
from lakeprep.pipeline.validation.metrics import OutOfRangeMetric, count_matching_rows
from lakeprep.pipeline.validation.validator import Validator
from lakeprep.recipe.split import Split

COLUMNS = {
    "id": Column("id", "integer", True),
    "y": Column("y", "code", True, (-1, 1)),
    "capped": Column("capped", "number", True, (-2, 2)),
    "unit": Column("unit", "number", train_bounds=(0, 1)),
    "flag": Column("flag", "flag", True, (0, 1)),
    "size": Column("size", "text", levels=("S", "O'Hara")),
}
SCHEMA = "id long, y int, capped double, unit double, flag tinyint, size string, split string"
VALID_ROWS = [
    (1, 0, -2.0, 0.0, 0, "S", "train"),
    (2, 1, 2.0, None, 1, "O'Hara", "train"),
    (3, 1, 0.0, 7.0, 1, None, "test"),
]


def validate_rows(spark, rows, suites=(), key=("id",)):
    output_spec = OutputSpec(COLUMNS, list(key), "y", Split(fractions={"train": 0.5, "test": 0.5, "old": 0}), 3)
    table = Stream.from_dataframe(spark.createDataFrame(rows, SCHEMA))
    return Validator(list(map(str, suites))).validate_output(create_context(spark), table, output_spec, None)


def test_scan_sums_metrics_over_batches_and_tasks(spark):
    table = Stream.from_dataframe(
        spark.range(0, 75_000, 1, 3).selectExpr("id", "id % 7 AS day", "least(id, 74998) AS key")
    )
    metrics = [OutOfRangeMetric((("day", day),), "id", 100, None) for day in range(8)]
    scan = scan_table(table, None, partial(count_matching_rows, metrics), ["id"])
    assert list(scan.counts.values()) == [15, 15, 14, 14, 14, 14, 14, 0]
    assert not scan.has_duplicate_hashes and scan_table(table, None, key=["key"]).has_duplicate_hashes


def test_generated_suite_reports_same_failures_as_standalone_great_expectations(spark, tmp_path):
    assert not validate_rows(spark, VALID_ROWS).failures
    nan, inf = float("nan"), float("inf")
    invalid_rows = [
        (1, -1, 2.1, 1.5, 2, "XL", "train"),
        (1, None, nan, 0.5, None, "S", "train"),
        (None, 0, None, inf, 0, "S", "other"),
        (4, 0, 0.0, 0.5, 0, "S", None),
    ]
    validation = validate_rows(spark, invalid_rows)
    assert validation.passed_count == 1  # train has rows
    assert 'lakeprep: expect_column_values_to_be_unique on "id": 2 of 4 rows fail.' in validation.failures
    assert sum('"capped"' in line and "2 of 4 rows fail" in line for line in validation.failures) == 1
    assert any('in split "test" (min_value=1): observed 0' in line for line in validation.failures)
    (tmp_path / "stored.json").write_text(json.dumps(json.loads(validation.json_fields["suites"])[0]))
    generated, standalone = validate_rows(spark, invalid_rows, [tmp_path / "stored.json"]).results

    def list_failures(suite_result):
        return sorted(line.partition(": ")[2] for line in suite_result.format_failures(is_critical=True))

    assert list_failures(generated) == list_failures(standalone)


def test_validation_detects_duplicates_in_compound_key(spark):
    assert not validate_rows(spark, VALID_ROWS, key=["y", "size"]).failures
    (failure,) = validate_rows(spark, VALID_ROWS, key=["y", "flag"]).failures
    assert 'compound_columns_to_be_unique on "y, flag": 2 of 3 rows fail' in failure


def write_suite(tmp_path, *expectations):
    (tmp_path / "custom.json").write_text(json.dumps({"name": "custom", "expectations": expectations}))
    return [tmp_path / "custom.json"]


def test_user_suite_respects_severity_and_stores_no_values(spark, tmp_path):
    in_set = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "unit", "value_set": [0]}}
    mean = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "flag", "max_value": 0.5}}
    absent = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "gone"}}
    validation = validate_rows(spark, VALID_ROWS, write_suite(tmp_path, in_set | {"severity": "warning"}, mean, absent))
    assert validation.warnings == [
        'custom: expect_column_values_to_be_in_set on "unit" (value_set=[0]): 1 of 3 rows fail.'
    ]
    assert len(validation.failures) == 2
    assert all(any(text in line for line in validation.failures) for text in ("observed 0.666", '"gone"'))
    assert "7.0" not in validation.json_fields["validation"]
    files = validation.build_files("run")
    assert b"custom" in files["data_docs/index.html"]
    later_index = validate_rows(spark, VALID_ROWS).build_files("later")["data_docs/index.html"]  # cached templates
    assert b"/later/" in later_index and b"expectations/custom" in files["data_docs/index.html"]
    assert b"expectations/custom" not in later_index


@pytest.mark.spark_only
def test_validate_table_raises_retryable_error_when_files_are_missing(spark, tmp_path):
    spark.range(3).write.parquet(str(tmp_path / "rows"))
    table = spark.read.parquet(str(tmp_path / "rows"))
    for path in (tmp_path / "rows").glob("*.parquet"):
        path.unlink()
    suites = gx_runner.read_suites(
        list(
            map(str, write_suite(tmp_path, {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}))
        )
    )
    with pytest.raises(LakeprepError, match="could not evaluate") as raised, gx_runner.open_gx_context() as context:
        gx_runner.validate_table(suites, table, context)
    assert raised.value.exit_code == 1


def test_validator_raises_recipe_error_for_invalid_suite_file(tmp_path):
    for paths in ([tmp_path / "absent.json"], write_suite(tmp_path, {"type": "expect_nonsense", "kwargs": {}})):
        with pytest.raises(RecipeError, match=paths[0].name):
            Validator(list(map(str, paths)))


def test_open_gx_context_restores_previous_context():
    import great_expectations as gx

    with gx_runner.open_gx_context() as outer:
        with gx_runner.open_gx_context():
            pass
        assert gx.data_context.data_context.context_factory.project_manager.get_current_project() is outer
