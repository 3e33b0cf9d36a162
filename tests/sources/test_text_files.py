"""Irregular delimited files yield the same table as clean ones, or an error that names the cause."""

import csv
import io
import json
import random
from datetime import date

import pytest

from helpers.text_files import read_text_files
from lakeprep.errors import DataError

CLEAN = """\
id,city,amount,joined
1,São Paulo,1234.5,2020-01-15
2,"Paris, TX",20.25,2020-03-04
3,Köln,-3.75,2021-12-31
4,Besançon,,2019-07-22
"""
ROWS = [
    {"id": 1, "city": "São Paulo", "amount": 1234.5, "joined": date(2020, 1, 15)},
    {"id": 2, "city": "Paris, TX", "amount": 20.25, "joined": date(2020, 3, 4)},
    {"id": 3, "city": "Köln", "amount": -3.75, "joined": date(2021, 12, 31)},
    {"id": 4, "city": "Besançon", "amount": None, "joined": date(2019, 7, 22)},
]
HEADER, BODY = CLEAN.split("\n", 1)


def format_csv(rows=None, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows or csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "windows line ends": format_csv(),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "combining accents": CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}"),
    "no-break space": CLEAN.replace("o P", "o\N{NO-BREAK SPACE}P"),
    "semicolons": format_csv(delimiter=";"),
    "pipes": format_csv(delimiter="|"),
    "decimal commas": format_csv(delimiter=";").replace(".", ",").replace("1234", "1.234"),
    "sep line": "sep=;\n" + format_csv(delimiter=";"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "currency and thousands": CLEAN.replace("1234.5", '"$1,234.50"').replace("-3.75", "($3.75)"),
    "missing as N/A": CLEAN.replace(",,", ",N/A,"),
    "missing as ?": CLEAN.replace(",,", ",?,"),
    "title": "Sales report\n\n" + CLEAN,
    "title saved by a spreadsheet": "Sales report,,,\n,,,\n" + CLEAN,
    "comments": "# Exported: 2024-01-31\n# Rows: 4\n" + CLEAN,
    "group headings": "Who,Who,What,What\n" + CLEAN,
    "blank rows": CLEAN.replace("\n3,", "\n\n  \n,,,\n3,") + ",,,\n\n",
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "separator after each row but the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after one row": CLEAN.replace("12-31", "12-31,"),
    "row of dashes": CLEAN.replace(HEADER, HEADER + "\n-,-,-,-"),
    "row of units": CLEAN.replace(HEADER, HEADER + "\n,[text],EUR,day"),
    "totals": CLEAN + "Total,,1251.0,\n\n",
    "repeated header": CLEAN.replace("\n3,", f"\n{HEADER}\n3,"),
    "spaces around names": CLEAN.replace(HEADER, "id ,city , amount,joined "),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_irregular_file_yields_clean_table(name):
    result = read_text_files(VARIANTS[name])
    assert sorted(result.rows, key=lambda row: row["id"]) == ROWS
    assert result.rejected == []


@pytest.mark.parametrize(("name", "fragment"), [("title", '"Sales report"'), ("totals", '"Total 1251.0"')])
def test_skipped_title_or_totals_row_is_noted(name, fragment):
    (note,) = read_text_files(VARIANTS[name]).notes
    assert fragment in note


def test_csv_spectrum_files_match_expected_json(shared_data):
    files = sorted((shared_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        expected = json.loads((file.parents[1] / "json" / f"{file.stem}.json").read_text("utf-8"))
        result = read_text_files(file.read_bytes(), types=dict.fromkeys(expected[0], "text"))
        assert result.rows == [{name: text or None for name, text in row.items()} for row in expected], file


@pytest.mark.parametrize(
    ("file", "row_count", "column_count", "null_counts"),
    [
        ("adult.data", 32_561, 15, {"column_2": 1836, "column_7": 1843, "column_14": 583}),
        ("adult.test", 16_281, 15, {"column_2": 963, "column_7": 966, "column_14": 274}),
        ("bank.csv", 4_521, 17, {}),
        ("housing.csv", 20_640, 10, {"total_bedrooms": 207}),
        (
            "mammographic_masses.data",
            961,
            6,
            {"column_1": 2, "column_2": 5, "column_3": 31, "column_4": 48, "column_5": 76},
        ),
    ],
)
def test_public_datasets_are_parsed_in_one_pass(shared_data, file, row_count, column_count, null_counts):
    result = read_text_files((shared_data / file).read_bytes(), null_values=("?",))
    assert (len(result.rows), len(result.types), result.rejected, result.pass_count) == (row_count, column_count, [], 1)
    assert {name: count for name in result.types if (count := result.get_column(name).count(None))} == null_counts
    assert next(iter(result.types.values())) in ("integer", "number")


@pytest.mark.parametrize(
    ("text", "options", "names", "row_count"),
    [
        (BODY, {}, ["column_1", "column_2", "column_3", "column_4"], 4),
        (BODY, {"names": list("abcd")}, list("abcd"), 4),
        (CLEAN, {"names": list("abcd")}, list("abcd"), 4),
        ("5,,,\n" + BODY, {"names": list("abcd")}, list("abcd"), 5),
        ("x,y\nz,w\n", {}, ["x", "y"], 1),
        ("x,y\nz,w\n", {"names": ["a", "b"]}, ["a", "b"], 2),
        ("x,y\nz,w\n", {"header": False}, ["column_1", "column_2"], 2),
        ("1,2\n3,4\n", {"header": True}, ["1", "2"], 1),
        ("land,2019,2020\nPeru,5,7\nChad,3,9\n", {}, ["land", "2019", "2020"], 2),
        (",a,b\n0,x,1\n1,y,2\n", {}, ["column_1", "a", "b"], 2),
        ("a,A,a\n1,2,3\n", {}, ["a", "A_2", "a_3"], 1),
        ("ID, Age\n1,2\n", {"expected_names": ("id", "age")}, ["id", "age"], 1),
        ("Rows:,2\n\nname,age\nAnn,5\nBo,6\n", {}, ["name", "age"], 2),
        ("p,q\nr,s\na,b\nx,y\n", {"skip_rows": 2}, ["a", "b"], 1),
        ("name\nAnn Lee\nBo\n", {}, ["name"], 2),
        ("a,b\n", {}, ["a", "b"], 0),
        (",start,end\nA,2019,2020\nB,2001,2005\n", {}, ["column_1", "start", "end"], 2),
        ("land,1/22/20,1/23/20\nPeru,1,2\nChad,4,5\n", {}, ["land", "1/22/20", "1/23/20"], 2),
        ("0,1,2,3\n.5,.5,.5,.5\n.2,.2,.2,.2\n", {}, ["0", "1", "2", "3"], 2),
        ("x,,\ny,1,2\nz,3,4\n", {}, ["column_1", "column_2", "column_3"], 3),
        ("# a note, or two\n" * 45 + "a,b,c\n" + "1,2,3\n" * 9, {}, ["a", "b", "c"], 9),
        (' 18.0   8\t"a  b"\n  5.0  12\t"c"\n', {"delimiter": " ", "names": list("abc")}, list("abc"), 2),
        ("id,text\n" + ('1,"' + "a; b; c\n" * 80 + '"\n') * 20, {}, ["id", "text"], 20),
    ],
)
def test_header_detection_yields_expected_names_and_row_count(text, options, names, row_count):
    result = read_text_files(text, **options)
    assert (list(result.types), len(result.rows), result.rejected) == (names, row_count, [])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\n\n", {}, "empty"),
        ('"a","b"\n"1",5,6\n"2",7,8\n', {}, "the header has 2 names, but the rows have 3"),
        (CLEAN.encode("utf-16-le"), {}, "encoding.*utf-16"),
        (CLEAN.encode("utf-16"), {}, "encoding.*utf-16"),
        (CLEAN.encode("cp1252"), {}, "is not utf-8 text. Set encoding.*cp1252"),
        ("price\n1,5\n2,25\n3,75\n", {}, '"1,5" may be one number or two.*set delimiter'),
        ("__lp_reason,b\n1,2\n", {}, "reserved"),
        (BODY, {"names": ["a", "b"]}, "names lists 2 columns, but the rows have 4"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "is not utf-8 text. Set encoding"),
        (random.Random(0).randbytes(3000), {}, "not utf-8 text"),
    ],
)
def test_unreadable_file_raises_error_with_cause(content, options, message):
    with pytest.raises(DataError, match=message):
        read_text_files(content, **options)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Müller", "Straße", "Ann"]),
        ("cp1252", ["José", "Ann", "Bo"]),
        ("cp1252", ["£5 off", "café crème", "l\N{RIGHT SINGLE QUOTATION MARK}été"]),
        ("cp1252", ["été", "à", "Ça"]),
        ("cp1250", ["Łódź", "Plzeň"]),
        ("utf-16", ["Łódź", "東京"]),
        ("latin-1", ["Åse", "Søren", "España"]),
        ("cp1251", ["Москва", "Новосибирск", "Екатеринбург"]),
        ("cp932", ["東京都の天気", "おはようございます", "カタカナ"]),
    ],
)
def test_non_utf8_file_is_decoded_only_with_encoding_option(encoding, words):
    content = ("id,word\n" + "".join(f"{index},{word}\n" for index, word in enumerate(words))).encode(encoding)
    assert read_text_files(content, encoding=encoding, is_whole_file=encoding == "utf-16").get_column("word") == words
    with pytest.raises(DataError, match="encoding"):
        read_text_files(content)


def test_invalid_utf8_after_sample_raises_error():
    with pytest.raises(DataError, match=r"table\.csv: this is not utf-8 text\. Set encoding"):
        read_text_files(("id,word\n" + "1,plain\n" * 6000 + "2,café\n").encode("cp1252"))


def test_escaped_and_literal_quotes_are_parsed():
    assert read_text_files('id,text\n1,"say \\"hi\\", Bo"\n2,"C:\\\\a, b"\n').get_column("text") == [
        'say "hi", Bo',
        "C:\\a, b",
    ]
    assert read_text_files("id,text\n1,a 5\" disk\n2,O'Hara\n3,'x\n").get_column("text") == [
        'a 5" disk',
        "O'Hara",
        "'x",
    ]
    assert read_text_files('id\ttext\n1\t"a\n2\tb"\n', quote="").get_column("text") == ['"a', 'b"']


def test_escaped_quote_after_sniffed_lines_is_unescaped():
    text = "id,text\n" + "1,plain\n" * 2000 + '2,"say \\"hi\\""\n3,"C:\\"\n'
    assert read_text_files(text).get_column("text")[-2:] == ['say "hi"', "C:\\"]


def test_malformed_rows_are_rejected_and_adjacent_rows_kept():
    valid_lines = [f'{index},"a, b",x' for index in range(30)]
    result = read_text_files(
        "\n".join(["id,text,more", *valid_lines[:9], '77,"open,x', "88,short", *valid_lines[9:], "99,a,b,c"])
    )
    assert result.get_column("id") == list(range(30))
    assert sorted(result.rejected) == [
        ("a quote is not closed", '77,"open,x'),
        ("the number of fields is wrong", "88,short"),
        ("the number of fields is wrong", "99,a,b,c"),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_quoted_newlines_are_preserved_at_any_split_boundary(seed):
    rng = random.Random(seed)
    parts = ["word", "\n", "\r\n", ",", '"', "1,2,3", " "]
    texts = ["x" + "".join(rng.choices(parts, k=rng.randrange(9))) + rng.choice("z\n") for _ in range(400)]
    content = format_csv([["id", "text", "n"], *([index, text, 1] for index, text in enumerate(texts))])
    result = read_text_files(content, split_bytes=rng.randrange(300, 2000), batch_lines=rng.randrange(1, 60))
    assert result.get_column("id") == list(range(400))
    assert result.get_column("text") == [text.strip() for text in texts]
    assert result.rejected == []


def test_files_with_different_layouts_are_matched_by_column_name():
    first = "id,size\n" + "".join(f"{index},1\n" for index in range(6000))
    second = "Report\nSIZE;extra;ID\n" + "".join(f"2;x;{index}\n" for index in range(6000, 7000))
    result = read_text_files({"a.csv": first, "b.csv": second}, split_bytes=4000)
    assert result.get_column("id") == list(range(7000))
    assert result.rows[0] == {"id": 0, "size": 1, "extra": None}
    assert result.rows[-1] == {"id": 6999, "size": 2, "extra": "x"}
    assert any('some files lack "extra"' in note for note in result.notes)


def test_last_row_starting_with_total_is_kept_if_it_has_text():
    assert read_text_files("brand,town,litres\nShell,Metz,5\nTotal,Lyon,7\n").get_column("brand") == ["Shell", "Total"]
