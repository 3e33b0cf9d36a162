"""The report: statistics requests, the report data computed from their results, and the HTML page."""
