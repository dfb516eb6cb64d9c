import os
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KERNTUNE_BUILD", ROOT / "build"))
sys.path.insert(0, str(ROOT / "client/python"))


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """An empty folder with its own caches and locks, and a PyTorch that has compiled nothing."""
    for name in [name for name in os.environ if name.startswith("KERNTUNE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KERNTUNE_PROGRAM", str(BUILD / "bin/kerntune"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("KERNTUNE_LOCK_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    # No test may depend on which side is faster.
    monkeypatch.setattr("kerntune.torch._contest.LEAST_SECONDS", 1e9)
    torch.manual_seed(0)
    torch.compiler.reset()
