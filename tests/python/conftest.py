import os
import sys
import tempfile
from contextlib import ExitStack

import pytest
from support import BUILD, PACKAGE, running

sys.path.insert(0, str(PACKAGE))
# tinygrad reads these as it is imported.
_tinygrad_cache = tempfile.TemporaryDirectory()
os.environ |= {"DEV": "CPU", "PARALLEL": "0", "CACHEDB": f"{_tinygrad_cache.name}/cache.db"}


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """An empty folder with its own caches and locks, where no GPU is to be seen."""
    for name in [name for name in os.environ if name.startswith("KERNTUNE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}:{os.path.dirname(sys.executable)}", prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("KERNTUNE_LOCK_DIR", str(tmp_path))
    monkeypatch.setenv("KERNTUNE_CUDA_DRIVER", str(tmp_path / "none"))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "none"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start_daemon(sandbox):
    """Starts a daemon on daemon.db, with a worker, and gives its address."""
    with ExitStack() as stack:

        def start(*options, worker_options=(), device="cpu"):
            serve = ["serve", "--listen=127.0.0.1:0", "--db=daemon.db", *options]
            address = stack.enter_context(running(*serve)).stdout.readline().split()[-1]
            stack.enter_context(
                running("worker", f"--server={address}", f"--device={device}", *worker_options)
            )
            return address

        yield start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
