"""Recipe schema, YAML parsing and validation."""
