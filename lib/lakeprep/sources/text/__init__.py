"""Parses CSV, JSON and Excel files into typed Arrow columns, without Spark."""
