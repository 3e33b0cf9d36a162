"""The report, drift and missing-value analysis."""
