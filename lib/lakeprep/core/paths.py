"""String operations on paths and URIs."""

import os
import re
from pathlib import Path


def resolve_path(path: str, directory: Path) -> str:
    return path if re.match(r"\w\w+:/", path) else os.path.normpath(directory / os.path.expanduser(path))


def is_inside(path: str, directory: str) -> bool:
    return f"{path.rstrip('/')}/".startswith(f"{directory.rstrip('/')}/")


def has_overlap(path: str, other_path: str) -> bool:
    return is_inside(path, other_path) or is_inside(other_path, path)


def escape_glob(path: str) -> str:
    return re.sub(r"[\[\]{}*?\\]", r"\\\g<0>", path)


def strip_file_scheme(path: str) -> str:
    return re.sub(r"^file:/+", "/", path)
