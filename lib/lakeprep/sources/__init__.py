"""Reads sources and infers their column types."""
