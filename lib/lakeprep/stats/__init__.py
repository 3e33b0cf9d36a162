"""Requests for statistics of the training rows, and their mergeable results."""
