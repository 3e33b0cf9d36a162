"""Paths of the repository and of the shared data directory."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CONF = ROOT / "conf"
SAIL_PYTHON = ROOT / ".venv-sail/bin/python"
