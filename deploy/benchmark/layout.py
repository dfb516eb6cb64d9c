"""Finds the program and the Python package of the bundle, or else of the repository."""

import sys
from pathlib import Path

ABOVE = Path(__file__).resolve().parent.parent
IS_BUNDLE = (ABOVE / "bin/kerntune").exists()
PROGRAM = ABOVE / "bin/kerntune" if IS_BUNDLE else ABOVE.parent / "build/bin/kerntune"

sys.path.insert(0, str(ABOVE / "python" if IS_BUNDLE else ABOVE.parent / "client/python"))

import kerntune  # noqa: E402

__all__ = ["PROGRAM", "kerntune"]
