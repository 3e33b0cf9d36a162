import json
import subprocess
import sys

import pytest

import lakeprep
from helpers.paths import CONF
from lakeprep import RecipeError, read_recipe

MINIMAL_RECIPE = "sources: {rows: {path: rows.csv}}\noutput: {path: out}\n"


@pytest.fixture
def read_recipe_text(tmp_path):
    def read_recipe_text(text, encoding="utf-8", **params):
        (tmp_path / "recipe.yaml").write_bytes(text.encode(encoding))
        return read_recipe(tmp_path / "recipe.yaml", params)

    return read_recipe_text


def test_read_recipe_lists_every_error_with_config_path(read_recipe_text):
    with pytest.raises(RecipeError) as raised:
        read_recipe_text("""
sources: {rows: {path: a.csv}, people: {path: b.csv}}
joins: [{source: peple, by: id}]
targt: label
split: {fractions: {train: 0.8, test: 0.1}}
steps:
  - scal: {}
  - scale: {method: minmx, colums: [a]}
output: {path: "${out}"}
""")
    assert sorted(str(raised.value).splitlines()) == [
        'joins[0].source: no source after the first is called "peple". Did you mean "people"?',
        "output.path: ${out} has no value. Pass --param out=VALUE.",
        "split: the fractions add up to 0.9, not 1.",
        'steps[0] (scal): there is no step "scal". Did you mean "scale"?',
        'steps[1] (scale).colums: there is no such option. Did you mean "columns"?',
        'steps[1] (scale).method: "minmx" is not a choice. Did you mean "minmax"?',
        'targt: there is no such option. Did you mean "target"?',
    ]


def test_run_exits_2_on_invalid_recipe_without_spark(tmp_path):
    (tmp_path / "r.yaml").write_text(MINIMAL_RECIPE + "steps: [scal]")
    code = "import sys; sys.modules['pyspark'] = None; from lakeprep.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "run", tmp_path / "r.yaml"], capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr == 'error: steps[0]: there is no step "scal". Did you mean "scale"?\n'


def test_read_recipe_keeps_yaml_keywords_and_padded_numbers_as_strings(read_recipe_text):
    recipe = read_recipe_text(
        MINIMAL_RECIPE + "key: [on, no, 010]\nsteps: [{ordinal: {columns: [NO], order: [NO, null, 1.50]}}]"
    )
    assert recipe.key == ["on", "no", "010"]
    assert recipe.steps[0].order == ["NO", "null", "1.50"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_recipe_accepts_bom_and_crlf(read_recipe_text, encoding):
    assert read_recipe_text((MINIMAL_RECIPE + "target: größe").replace("\n", "\r\n"), encoding).target == "größe"


def test_read_recipe_resolves_paths_against_recipe_directory(read_recipe_text, tmp_path):
    recipe = read_recipe_text("sources: {a: rows.csv, b: 's3a://lake/b'}\noutput: out\nexpectations: suite.json")
    assert recipe.sources["a"].path == [str(tmp_path / "rows.csv")]
    assert recipe.sources["b"].path == ["s3a://lake/b"]
    assert (recipe.output.path, recipe.expectations) == (str(tmp_path / "out"), [str(tmp_path / "suite.json")])


def test_read_recipe_accepts_merge_keys_and_empty_sections(read_recipe_text):
    recipe = read_recipe_text(
        "sources:\n a: &x {path: a, null_values: ['?']}\n b: {<<: *x, path: b}\nsteps:\noutput: o"
    )
    assert recipe.sources["b"].null_values == ["?"]
    assert recipe.sources["b"].path[0].endswith("/b")
    assert recipe.steps == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL_RECIPE + "key: a\nkey: b", 'line 4: "key" is given twice'),
        (MINIMAL_RECIPE + "split:\n\tsalt: a", "Indent with spaces"),
        ("sources: {a: {path: ${data}}}", 'put "${name}" in quotes'),
        (MINIMAL_RECIPE + "target:", "target: the value is empty"),
        (MINIMAL_RECIPE + "target:\xa0y\nkey: a", "no-break space"),
        ("a,b\n1,2", "is not a recipe"),
        ("a: &a [*a]", "nested too deeply"),
        ("a0: &a0 [x,x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i},*a{i}]\n" for i in range(40)), "has more than"),
        ("#" * 2_000_001, "the limit for a recipe"),
        (MINIMAL_RECIPE + "dedupe: {keep: last}", "dedupe needs a key"),
        (MINIMAL_RECIPE + "key: y\ntarget: y", "cannot be part of the key"),
        (MINIMAL_RECIPE + "split: {method: hash, stratify: y}", "cannot stratify"),
        (MINIMAL_RECIPE + "split: {method: time, column: t, cutoffs: {test: 3/4/2020}}", "is not a timestamp"),
        (MINIMAL_RECIPE + "split: {fractions: {train: 0.5, ../x: 0.5}}", "cannot name a split"),
        ("sources: {a: out/data}\noutput: out", "overlaps the source a"),
        ("sources: {a: lake}\noutput: lake/out", "overlaps the source a"),
    ],
    ids=lambda value: value[-30:],
)
def test_read_recipe_rejects_invalid_recipe(read_recipe_text, text, message):
    with pytest.raises(RecipeError) as raised:
        read_recipe_text(text)
    assert message in str(raised.value)


def test_parameter_cannot_change_recipe_structure_or_sql(read_recipe_text):
    text = MINIMAL_RECIPE + "target: ${t}\nwhere: day = '${day}' AND n > ${n}"
    recipe = read_recipe_text(text, t="a\nkey: b", day="2024-01-01 10:00", n=-3)
    assert (recipe.target, recipe.key) == ("a\nkey: b", [])
    assert recipe.where == "day = '2024-01-01 10:00' AND n > -3"
    for invalid_params in ({"day": "x' OR '1", "n": 1}, {"day": "x", "n": "1 OR true"}):
        with pytest.raises(RecipeError, match="goes into SQL"):
            read_recipe_text(text, t="a", **invalid_params)


def test_secrets_are_redacted_in_records_and_errors(read_recipe_text, monkeypatch):
    monkeypatch.setenv("DB_PASS", "pw1")
    monkeypatch.setenv("DB_HOST", "db.internal")
    recipe = read_recipe_text("""
sources:
  a: {jdbc: {url: "jdbc:x://${env:DB_HOST}/d?password=inurl", table: t, password: "${env:DB_PASS}"}}
output: out
""")
    stored = json.dumps(recipe.secrets.redact_value(recipe.model_dump(mode="json")))
    with pytest.raises(lakeprep.LakeprepError) as raised, recipe.secrets.redact_errors():
        raise OSError("pw1 and inurl were refused by db.internal")
    assert str(raised.value) == "*** and *** were refused by ${env:DB_HOST}"
    assert raised.value.__cause__ is None
    assert not any(secret in stored for secret in ("pw1", "inurl", "db.internal"))


@pytest.mark.parametrize("path", sorted(CONF.glob("*.yaml")), ids=lambda path: path.name)
def test_serialized_recipe_round_trips(path):
    recipe = read_recipe(path, {"data": "/lake/raw", "out": "/lake/out"})
    assert dict(read_recipe(recipe.model_dump(mode="json", exclude_unset=True))) == dict(recipe)
