"""The backends that execute operations. Each has one dispatch table."""
