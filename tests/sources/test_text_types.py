"""Type inference for text files, and the handling of invalid values."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from helpers.text_files import read_text_files
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError

TIMESTAMP = datetime(2024, 1, 31, 14, 5, tzinfo=UTC)
INTEGERS = [str(index) for index in range(6000)]  # more than the sample


def read_column(values, delimiter="\t", **options):
    lines = [f"id{delimiter}x", *(f"{index}{delimiter}{value}" for index, value in enumerate(values))]
    return read_text_files("\n".join(lines), **options)


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        (["1", "-2", "+3", "", "NA", "?"], "integer", [1, -2, 3, None, None, None]),
        (["9223372036854775807", "1"], "integer", [2**63 - 1, 1]),
        (["12345678901234567890", "1"], "text", ["12345678901234567890", "1"]),
        (["007", "07", "7"], "text", ["007", "07", "7"]),
        (["1.5", "2", "1e3", "nan", "#DIV/0!"], "number", [1.5, 2, 1000, None, None]),
        (["1.234", "2.345"], "number", [1.234, 2.345]),
        (["1,234,567", "1,000"], "integer", [1234567, 1000]),
        (["1,5", "1.234,5", "2.000"], "number", [1.5, 1234.5, 2000]),
        (["1 234,5", "7"], "number", [1234.5, 7]),
        (["12.5%", "50%"], "number", [0.125, 0.5]),
        (["€5", "7 €"], "integer", [5, 7]),
        (["\N{MINUS SIGN}5", "6-", "(7)"], "integer", [-5, -6, -7]),
        (["Yes", "no", "N/A"], "boolean", [True, False, None]),
        (["FALSE", "false"], "boolean", [False, False]),
        (["yes", "no", "unknown"], "text", ["yes", "no", "unknown"]),
        (["+4915112345678"], "text", ["+4915112345678"]),
        (["NO", "NA"], "text", ["NO", "NA"]),
        (["DE", "NA", "None"], "text", ["DE", "NA", "None"]),
        (["192.168.100.200", "192.168.100.201"], "text", ["192.168.100.200", "192.168.100.201"]),
        (["31/01/2024", "03/04/2024"], "date", [date(2024, 1, 31), date(2024, 4, 3)]),
        (["1/31/24", "3/4/24"], "date", [date(2024, 1, 31), date(2024, 3, 4)]),
        (["31.01.2024", "2024/01/31", "31 Jan 2024", "January 31, 2024"], "date", [date(2024, 1, 31)] * 4),
        (["2024-01-31T14:05:00Z", "2024-01-31 15:05+01:00", "1/31/2024 2:05 PM"], "timestamp", [TIMESTAMP] * 3),
        (["", ""], "text", [None, None]),
    ],
)
def test_type_is_inferred_from_values(values, type_, expected):
    result = read_column(values)
    assert (result.types["x"], result.get_column("x"), result.rejected) == (type_, expected, [])
    # Serving reads one value at a time, and must agree.
    assert [result.column_formats["x"].parse_value(value) for value in values] == expected


@pytest.mark.parametrize(
    ("values", "delimiter", "option", "expected"),
    [
        (["03/04/2020", "05/06/2020"], "\t", {"date_order": "mdy"}, [date(2020, 3, 4), date(2020, 5, 6)]),
        (["1,234", "5"], "\t", {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], "\t", {"decimal": ","}, [1.234, 5]),
        (["1.234", "5"], ";", {"decimal": ","}, [1234, 5]),
    ],
)
def test_ambiguous_column_error_names_resolving_option(values, delimiter, option, expected):
    with pytest.raises(DataError, match=f'"x" contains .* "{values[0]}".* {next(iter(option))}:'):
        read_column(values, delimiter)
    assert read_column(values, delimiter, **option).get_column("x") == expected


def test_ambiguity_is_resolved_by_other_columns_or_later_rows():
    (row,) = read_text_files("a;b;c;d\n1,234;0,5;03/04/2020;31/01/2020\n").rows
    assert (row["a"], row["c"]) == (1.234, date(2020, 4, 3))
    assert read_column(["03/04/2020"] * 6000 + ["12/31/2020"]).get_column("x")[0] == date(2020, 3, 4)


def test_conflicting_decimal_marks_raise_error():
    with pytest.raises(DataError, match="decimal"):
        read_text_files("a\tb\n1.200\t0,5\n")


@pytest.mark.parametrize(
    ("early", "late", "type_", "last"),
    [
        (INTEGERS, ["1.5"], "number", 1.5),
        (INTEGERS, ["007"], "text", "007"),
        (INTEGERS, ["A7"] * 1000, "text", "A7"),
        ([""] * 6000, ["7"], "integer", 7),
        (["no"] * 6000, ["yes"], "boolean", True),
        (["yes", "no"] * 3000, ["maybe"], "text", "maybe"),
        (["2024-01-31"] * 6000, ["2024-01-31 14:05"], "timestamp", TIMESTAMP),
    ],
)
def test_rows_after_sample_change_type_in_second_pass(early, late, type_, last):
    result = read_column(early + late)
    assert (result.types["x"], result.get_column("x")[-1], result.rejected, result.pass_count) == (type_, last, [], 2)


def test_invalid_values_are_rejected_in_one_pass():
    result = read_column(["oops", *INTEGERS, "unknown", "tbd"])
    assert (result.types["x"], len(result.rows), result.pass_count) == ("integer", 6000, 1)
    assert result.rejected == [('"x" is not a whole number', word) for word in ("oops", "unknown", "tbd")]


def test_single_invalid_row_in_small_file_is_allowed_unless_max_misfits_is_zero():
    values = [*INTEGERS[:29], "oops"]
    assert len(read_column(values).rejected) == 1
    with pytest.raises(DataError, match="1 of 30 rows"):
        read_column(values, max_misfits=0)


def test_exceeding_max_misfits_reports_column_count_example_and_remedy():
    values = INTEGERS[:950] + ["unknown"] * 50
    with pytest.raises(DataError, match=r'(?s)"x" is not a whole number in 50 rows.*"unknown".*null_values'):
        read_column(values)
    assert read_column(values, null_values=("unknown",)).get_column("x").count(None) == 50
    assert len(read_column(values, max_misfits=0.05).rejected) == 50
    assert read_column(values, types={"x": "text"}).get_column("x") == values


@pytest.mark.parametrize(
    ("values", "fragment"),
    [
        (INTEGERS[:70] + ["refused"] * 30, '"refused"'),
        (["5 kg", "7 kg"], "units"),
        ([*INTEGERS, "007"], '"007"'),
        (["a", "?"], '"?" is kept as text'),
    ],
)
def test_unexpected_text_column_is_noted(values, fragment):
    result = read_column(values)
    assert result.types["x"] == "text"
    assert fragment in result.notes[0]


@pytest.mark.parametrize(
    ("type_", "values", "expected"),
    [
        ("integer", ["007", "12.0"], [7, 12]),
        ("number", ["1", "2"], [1.0, 2.0]),
        ("boolean", ["1", "0"], [True, False]),
        ("date", ["20240131", "45322"], [date(2024, 1, 31)] * 2),
        ("text", ["1.50", "NA"], ["1.50", "NA"]),
    ],
)
def test_declared_type_overrides_previous_format(type_, values, expected):
    result = read_column(values, types={"x": type_}, previous_formats={"x": ColumnFormat(type="timestamp")})
    assert (result.types["x"], result.get_column("x")) == (type_, expected)


@pytest.mark.parametrize(
    ("first", "later", "type_", "expected"),
    [
        (["007", "A1"], ["12", "13"], "text", ["12", "13"]),
        (["1.5"], ["1", "2"], "number", [1, 2]),
        (["1"], ["12.0", ""], "integer", [12, None]),
        (["1"], ["1.5", "2"], "number", [1.5, 2]),
        (["1"], ["", ""], "integer", [None, None]),
        ([""], ["1", "2"], "integer", [1, 2]),
        (["31/01/2020"], ["03/04/2020"], "date", [date(2020, 4, 3)]),
        (["0,5"], ["1,234"], "number", [1.234]),
    ],
)
def test_previous_format_applies_to_later_file(first, later, type_, expected):
    result = read_column(later, previous_formats=read_column(first).column_formats)
    assert (result.types["x"], result.get_column("x")) == (type_, expected)


def test_values_incompatible_with_previous_type_raise_error():
    with pytest.raises(DataError, match=r'"x" is not a number in 2 rows.*keeps the type'):
        read_column(["low", "high"], previous_formats=read_column(["1.5"]).column_formats)


def test_ambiguous_unused_column_stays_text():
    assert read_column(["03/04/2020"], used_columns=frozenset({"id"})).types == {"id": "integer", "x": "text"}


@pytest.mark.parametrize("type_", ["integer", "number", "boolean", "date", "timestamp", "text"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_array_and_scalar_parsers_agree(type_, decimal):
    column_format = ColumnFormat(type=type_, decimal=decimal, null_values=("-999",))
    values = "0|-0|+1|007|-01|0x1F|1.|.5|1,5|1.234|1e3|nan|NaN|inf|-Infinity|-999| 5 |true|1|1_0|n/a|2024-02-30"
    for value in f"{values}|2024-01-31|2024-01-31 14:05:00|2024-01-31T14:05:00.5+02:00|e\u0301".split("|"):
        array, is_invalid = column_format.read_array(pa.array([value]))
        assert (is_invalid is None) == column_format.is_valid(value), value
        assert array[0].as_py() == (None if is_invalid else column_format.parse_value(value)), value
