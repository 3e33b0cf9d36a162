"""JSON, workbooks and archives."""

import gzip
import io
import json
import lzma
import zipfile
from datetime import date

import openpyxl
import pytest

from helpers.text_files import read_text_files
from lakeprep.errors import DataError

RECORDS = [{"id": 1, "zip": "01234", "size": 1.234}, {"id": 2, "zip": "99501", "size": None}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
CSV = b"id,zip,size\n1,01234,1.234\n2,99501,\n"


def build_archive(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zip_file:
        for name, text in members.items():
            zip_file.writestr(name.replace("_", "."), text)
    return content.getvalue()


def build_workbook(**sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return {"book.xlsx": content.getvalue()}


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"count": 2, "data": RECORDS}),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_json_layouts_yield_same_records(content):
    assert read_text_files(content, format="json").rows == RECORDS


def test_utf16_json_is_decoded():
    assert read_text_files(LINES.encode("utf-16"), format="json", encoding="utf-16", is_whole_file=True).rows == RECORDS


def test_pandas_column_oriented_json_is_transposed():
    content = '{"a": {"0": 1, "1": 2}, "b": {"0": "x", "1": null}}'
    assert read_text_files(content, format="json").rows == [{"a": 1, "b": "x"}, {"a": 2, "b": None}]


def test_nested_objects_become_columns_and_arrays_stay_json():
    lines = '{"id": 1, "to": {"town": "Metz"}, "tags": [1, "é"]}\n{"id": 2, "to": null}\n'
    assert read_text_files(lines, format="jsonl").rows == [
        {"id": 1, "to.town": "Metz", "tags": '[1, "é"]'},
        {"id": 2, "to.town": None, "tags": None},
    ]
    assert read_text_files(lines, format="jsonl", types={"to": "text"}).get_column("to") == ['{"town": "Metz"}', None]


def test_lone_surrogate_is_replaced():
    assert read_text_files('{"text": "ok \\ud83d"}\n', format="jsonl").get_column("text") == ["ok ?"]


def test_key_after_sample_is_kept_and_malformed_line_is_rejected():
    result = read_text_files('{"id": 1}\n' * 6000 + '{"id": 2\n{"ID": 3, "late": true}\n', format="jsonl")
    assert result.rows[-1] == {"id": 3, "late": True}
    assert result.rejected == [("the line is not a JSON object", '{"id": 2')]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv.xz": lzma.compress(CSV)},
        {"a.csv.GZ": gzip.compress(CSV)},
        {"a.zip": build_archive(a_csv=CSV, readme_txt="Cite us")},
        {"a.zip": build_archive(a_csv=b"id,zip,size\n1,01234,1.234\n", b_csv=b"zip,id\n99501,2\n")},
    ],
)
def test_compressed_files_and_archives_are_extracted(files):
    assert read_text_files(files, is_whole_file=True).rows == RECORDS


def test_workbook_is_parsed_like_csv():
    rows = [["Orders"], [], ["id", "zip", "size", "day", "note"], [1, "01234", 1.234, date(2024, 3, 4), 'a,\n"b"']]
    rows += [[2, "99501", "n/a", date(2024, 3, 5), None], ["Total", None, 1.234]]
    files = build_workbook(About=[["Read me"]], Orders=rows)
    result = read_text_files(files, format="excel", is_whole_file=True)
    assert result.rows == [
        RECORDS[0] | {"day": date(2024, 3, 4), "note": 'a,\n"b"'},
        RECORDS[1] | {"day": date(2024, 3, 5), "note": None},
    ]
    assert 'read the largest sheet, "Orders"' in result.notes[0]
    assert list(read_text_files(files, format="excel", is_whole_file=True, sheet="About").types) == ["Read me"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.zip": build_archive(a_csv=CSV)[:-30]}, {}, r"a\.zip: the file is corrupt"),
        ({"a.zip": build_archive(a_jsonl=LINES)}, {}, r"contains a\.jsonl. Set format"),
        ({"a.xlsx": CSV}, {"format": "excel"}, "not a workbook"),
        (build_workbook(Orders=[["a"]]), {"format": "excel", "sheet": "order"}, 'Did you mean "Orders"'),
        (
            build_workbook(May=[["a", "b"], [1, 2], [3, 4]] * 9, June=[["a", "b"], [5, 6]], About=[["Read me"]]),
            {"format": "excel"},
            'the sheets "May", "June" may contain',
        ),
        ({"a.json": '[{"a": 1},\n{"a": }]'}, {"format": "json"}, "not JSON.*line 2"),
    ],
)
def test_invalid_file_raises_error_with_cause(files, options, message):
    with pytest.raises(DataError, match=message):
        read_text_files(files, is_whole_file=True, **options)
