"""Reads CSV, JSON and Excel. The engine distributes the lines, and Arrow parses them in each task."""

import re
from functools import reduce
from pathlib import PurePosixPath

from lakeprep.columns import CATEGORICAL, NUMERIC, RAW_VALUE_COLUMN, REJECT_REASON_COLUMN
from lakeprep.core.values import ColumnFormat, parse_numeric_null_tokens
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError
from lakeprep.execution.parquet_reader import EMPTY_PROJECTION, ROW_LOCATION_SQL, ParquetColumn, ParquetProjection
from lakeprep.recipe.sources import READ_OPTIONS
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers.listing import SourceFile
from lakeprep.sources.readers.schema import get_expected_names
from lakeprep.sources.text.names import get_file_name
from lakeprep.sources.text.options import TextFormat, TextOptions
from lakeprep.sources.text.parsing import build_output_schema, parse_batches
from lakeprep.sources.text.passes import read_text
from lakeprep.sources.text.plan import SAMPLE_LINES, ParsePlan, ParseStatistics

MAX_WHOLE_FILE_BYTES = 256 * 2**20
_HADOOP_CODECS = {".deflate", ".lz4", ".snappy"}
_CORRUPT_FILE_ERROR = re.compile(
    r"Unexpected end of input stream|[Nn]ot a gzip(ped)? file|incorrect (header|data) check|CRC check failed"
    r"|Compressed file ended before the end|Invalid data stream"
)


def read_text_files(request: ReadRequest, format_: TextFormat, files: list[SourceFile]) -> ReadResult:
    options = _build_text_options(request, format_, files)
    runner = _PassRunner(request, [file.path for file in files])
    whole_files = frozenset(path for path in runner.paths if _is_read_whole(path, options))
    is_dry_run = request.context.is_dry_run
    result = read_text(ParsePlan(options, whole_files=whole_files), runner.run_pass, sample_only=is_dry_run)
    parsed = runner.build_stream(result.plan).to_dataframe() if is_dry_run else runner.last_dataframe
    staged = dict(zip(result.column_formats, parsed.columns, strict=False))  # source name to name in `parsed`
    projection = _build_projection(request, staged, result.column_formats)
    location = ROW_LOCATION_SQL if projection.columns else {}
    dataframe = parsed.where("statistics IS NULL").selectExpr(*staged.values(), *location.values(), "reason", "detail")
    dataframe = dataframe.toDF(*staged, *location, REJECT_REASON_COLUMN, RAW_VALUE_COLUMN)
    blocker = None if projection.columns else "the engine reads the typed copy of the text files"
    version = {"format": format_, "files": len(files)}
    return ReadResult(dataframe, result.column_formats, version, result.notes, projection, blocker)


def _build_projection(
    request: ReadRequest, staged: dict[str, str], formats: dict[str, ColumnFormat]
) -> ParquetProjection:
    """Return the columns to fetch from the staged copy, except where a null token such as -999 must match -999.0."""
    is_fetchable = request.with_row_location and request.context.scratch.is_direct
    if not is_fetchable or not request.engine.has_feature("jvm_rows"):
        return EMPTY_PROJECTION
    computed, columns = {name.lower() for name in request.source.compute}, {}
    for name, column_format in formats.items():
        is_plain_number = column_format.type in NUMERIC and not parse_numeric_null_tokens(column_format.null_values)
        if (column_format.type in CATEGORICAL or is_plain_number) and name.lower() not in computed:
            columns[name] = ParquetColumn(staged[name], column_format)
    return ParquetProjection(columns)


def _build_text_options(request: ReadRequest, format_: TextFormat, files: list[SourceFile]) -> TextOptions:
    source, used_columns = request.source, None
    if source.columns or request.only_previous_columns:
        sql_names = re.findall(r"`([^`]+)`|(\w+)", " ".join([*source.compute.values(), source.where or ""]))
        names = [*get_expected_names(request), *map("".join, sql_names)]
        used_columns = frozenset(name.lower() for name in names)
    return TextOptions(
        request.config_path,
        format_,
        **{option: getattr(source, option) for option in READ_OPTIONS - {"format", "null_values", "types"}},
        types=source.column_types,
        time_columns=source.time_columns,
        identifiers={name: role for name, role in request.identifiers.items() if name not in source.types},
        unused_columns=request.unused,
        null_values=tuple(source.null_values),
        previous_formats=request.previous_formats,
        expected_names=get_expected_names(request),
        used_columns=used_columns,
        private_columns=request.private_columns,
        partition_columns=frozenset(name for file in files for name in file.partition_values),
    )


def _is_read_whole(path: str, options: TextOptions) -> bool:
    suffix = PurePosixPath(path).suffix
    spark_cannot_unpack = suffix.lower() in (".zip", ".xz", ".zst") or suffix in (".GZ", ".BZ2")
    is_wide = (options.encoding or "").startswith(("utf-16", "utf-32"))
    return spark_cannot_unpack or is_wide or options.format == "excel"


class _PassRunner:
    last_dataframe: DataFrame

    def __init__(self, request: ReadRequest, paths: list[str]) -> None:
        self.config_path, self.paths = request.config_path, paths
        self.engine, self.scratch = request.engine, request.context.scratch
        self._size_checked_paths: set[str] = set()

    def run_pass(self, plan: ParsePlan) -> ParseStatistics:
        try:
            stream = self.build_stream(plan)
            self.last_dataframe = stream.to_dataframe() if plan.is_sample else self.scratch.stage_stream(stream)
            texts = [row[0] for row in self.last_dataframe.select("statistics").dropna().collect()]
        except Exception as error:
            if not (cause := _CORRUPT_FILE_ERROR.search(str(error))):
                raise
            file = re.search(r"while reading file (\S+?)\.?\s", str(error))
            name = get_file_name(file[1]) if file else "a file"
            raise DataError(f"{self.config_path}: {name} is corrupt ({cause[0]}). Replace the file.") from None
        statistics = ParseStatistics()
        for text in sorted(texts):  # so that the order of new columns does not depend on that of the tasks
            statistics.merge_statistics(ParseStatistics.model_validate_json(text))
        return statistics

    def build_stream(self, plan: ParsePlan) -> Stream:
        from pyspark.sql.pandas.types import from_arrow_schema

        whole_files = [path for path in self.paths if path in plan.whole_files]
        line_files = [path for path in self.paths if path not in plan.whole_files]
        inputs = [self._read_lines(line_files, SAMPLE_LINES if plan.is_sample else None)] if line_files else []
        if whole_files and not (plan.is_sample and line_files):
            inputs.append(self._read_contents(whole_files[:1] if plan.is_sample else whole_files))
        schema = from_arrow_schema(build_output_schema(plan))
        return reduce(Stream.concat_stream, inputs).map_batches(lambda batches, _: parse_batches(plan, batches), schema)

    def _read_lines(self, paths: list[str], max_lines: int | None) -> Stream:
        for suffix in {PurePosixPath(path).suffix for path in paths} & _HADOOP_CODECS:
            self.engine.require_feature("hadoop_codecs", self.config_path, f"on files that end in {suffix}")
        return self.engine.read_text_lines(paths, max_lines)

    def _read_contents(self, paths: list[str]) -> Stream:
        if not self._size_checked_paths.issuperset(paths):
            if path := self.engine.find_large_file(paths, MAX_WHOLE_FILE_BYTES):
                raise DataError(
                    f"{self.config_path}: {get_file_name(path)} cannot be split and exceeds the "
                    f"{MAX_WHOLE_FILE_BYTES // 2**20} MB limit for such files. Save it as UTF-8 CSV or JSON Lines, "
                    "plain or compressed with gzip or bzip2."
                )
            self._size_checked_paths.update(paths)
        return self.engine.read_whole_files(paths)
