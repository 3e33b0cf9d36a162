"""Nearest neighbour search, outlier scores and imputation on NumPy arrays."""
