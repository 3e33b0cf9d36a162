"""The tables and files of an output."""
