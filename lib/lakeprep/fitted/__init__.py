"""The fitted state, and the backends that execute it on Spark and NumPy."""
