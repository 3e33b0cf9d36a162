"""Checks that Great Expectations is installed, without the seconds that importing it takes."""

import sys
from importlib.util import find_spec

from lakeprep.errors import RecipeError


def require_great_expectations() -> None:
    if not find_spec("great_expectations"):
        raise RecipeError(
            f"This command needs Great Expectations, which is not installed for Python "
            f"{sys.version_info.major}.{sys.version_info.minor}. It has builds for Python 3.12 to 3.14: "
            "install lakeprep on one of those. Serving (lakeprep.load, transform) does not need it."
        )
