"""Aggregates over time windows, computed exactly with NumPy after one shuffle."""
