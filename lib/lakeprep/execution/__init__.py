"""Processes Arrow batches on the executors: statistics, transformation and Parquet output."""
