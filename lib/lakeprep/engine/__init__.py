"""The Spark and Sail adapters, and SQL builders."""
