"""Deduplicates, joins and filters the sources into one input table."""
