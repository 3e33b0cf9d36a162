"""Options, paths, files and value parsing."""
