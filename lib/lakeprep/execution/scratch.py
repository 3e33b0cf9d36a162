"""Intermediate tables. They are files, because serverless Spark has no cache and a cache can be lost."""

from itertools import count

from lakeprep.columns import ROW_INDEX_COLUMN, ROW_LOCATION_COLUMNS
from lakeprep.core import files
from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.base import Engine
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame
from lakeprep.execution.parquet_writer import ParquetSink


class Scratch:
    """Without a `directory`, nothing is written and a staged DataFrame is recomputed at each use."""

    def __init__(self, engine: Engine, directory: str | None, is_direct: bool = False) -> None:
        self.directory = directory
        self.is_direct = is_direct  # whether the executors' Python can write and read there
        self._engine, self._counter = engine, count()

    @property
    def is_local(self) -> bool:
        """Whether every task's Python reaches `directory` on this machine's disk."""
        return self.is_direct and self._engine.is_local_mode and files.is_local_path(self.directory or "")

    def allocate_directory(self) -> str:
        return f"{self.directory}/{next(self._counter)}"

    def stage_dataframe(self, dataframe: DataFrame, in_file_order: bool = False) -> DataFrame:
        """Compute `dataframe` once, so that every later use sees the same rows."""
        if not in_file_order and ROW_INDEX_COLUMN in dataframe.columns:  # fetching shuffled rows would reread the files
            dataframe = dataframe.drop(*ROW_LOCATION_COLUMNS)
        if self.directory is None:
            return dataframe
        path = self.allocate_directory()
        numbered = dataframe.toDF(*(f"c{index}" for index in range(len(dataframe.columns))))  # safe names
        self._engine.write_parquet(numbered, path)
        return self._engine.read_parquet([path], numbered.schema).toDF(*dataframe.columns)

    def stage_stream(self, stream: Stream) -> DataFrame:
        """Stage `stream` from Python where possible. Its columns need plain names and flat types."""
        if not self.is_direct:
            return self.stage_dataframe(stream.to_dataframe())
        sink = ParquetSink(strip_file_scheme(self.allocate_directory()), stream.schema, is_compressed=not self.is_local)
        return sink.read_files(self._engine, sink.write_stream(stream))
