"""Tests `lakeprep export`, and Polars DataFrames as sources."""

import mlflow
import numpy as np
import onnx
import polars as pl
import pytest
import yaml

import lakeprep
from helpers.commands import run_command
from helpers.onnx_models import run_onnx

ROWS = pl.DataFrame({"id": range(90), "x": [1.5, None, 4.0] * 30, "city": ["a", "b", None] * 30, "y": [0, 1] * 45})


@pytest.fixture(scope="module")
def output(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "out"
    recipe = {"sources": {"rows": ROWS}, "key": ["id"], "target": "y", "steps": ["impute", "scale", "one_hot"]}
    lakeprep.run(recipe | {"report": False, "output": path}, spark)
    return path


@pytest.mark.engine_independent
def test_each_format_gives_the_features_of_transform(output, tmp_path, capsys):
    fitted = lakeprep.load(output)
    for name, *options in (["onnx"], ["sql", "--table", "shop.rows"], ["mlflow"]):
        assert run_command(capsys, "export", output, tmp_path / name, "--format", name, *options)[0] == 0
    expected = fitted.transform(ROWS).to_numpy()
    np.testing.assert_allclose(run_onnx(onnx.load(tmp_path / "onnx"), ROWS.to_arrow())[0], expected)
    np.testing.assert_allclose(mlflow.pyfunc.load_model(str(tmp_path / "mlflow")).predict(ROWS.to_pandas()), expected)
    assert (tmp_path / "sql").read_text().strip() == fitted.to_sql("shop.rows")


@pytest.mark.engine_independent
@pytest.mark.parametrize(
    ("destination", "options", "message"),
    [
        ("../new", ["--format", "sql"], "needs --table"),
        ("../new", ["--format", "onxx"], 'Did you mean "onnx"'),
        ("latest/fitted.json", ["--format", "onnx"], "Choose another destination"),
        ("..", ["--format", "mlflow"], "absent or empty"),
    ],
)
def test_invalid_usage_exits_with_code_2(output, capsys, destination, options, message):
    code, text = run_command(capsys, "export", output, output / destination, *options)
    assert (code, message in " ".join(text.split())) == (2, True)


@pytest.mark.engine_independent
@pytest.mark.parametrize("options", [["onnx"], ["sql", "--table", "rows"], ["mlflow"]])
def test_run_option_must_match_the_run_of_a_fitted_file(output, tmp_path, capsys, options):
    arguments = "export", output / "latest/fitted.json", tmp_path / "exported", "--format", *options, "--run"
    code, text = run_command(capsys, *arguments, "other")
    assert (code, "not other" in " ".join(text.split()), (tmp_path / "exported").exists()) == (2, True, False)
    assert run_command(capsys, *arguments, lakeprep.load(output).run_id)[0] == 0


@pytest.mark.extended
def test_profile_and_init_of_polars_equal_those_of_arrow(spark):
    rows = ROWS.with_columns(pl.col("city").cast(pl.Categorical), pl.col("y").cast(pl.UInt8))
    tables = rows, ROWS.to_arrow()
    first, second = (lakeprep.profile(table, spark=spark).figures["columns"] for table in tables)
    assert first == second
    first, second = (yaml.safe_load(lakeprep.init(table, "y", spark)) for table in tables)
    assert first == second
    assert first["key"] == ["id"]


@pytest.mark.engine_independent
def test_transform_reads_polars_categoricals_and_refuses_a_lazy_frame(output):
    fitted = lakeprep.load(output)
    for type_ in (pl.Categorical, pl.Enum(["b", "a"])):
        assert fitted.transform(ROWS.with_columns(pl.col("city").cast(type_))).equals(fitted.transform(ROWS))
    with pytest.raises(TypeError, match="not LazyFrame"):
        fitted.transform(ROWS.lazy())
