"""Relates a run to the earlier runs on its output."""
