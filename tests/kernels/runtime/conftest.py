import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty kernel cache, for this process and those that it starts."""
    monkeypatch.setenv("BAYES_RRNADE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def python(tmp_path, folder):
    """Runs `code` as a script in a new process, with these variables in its environment."""

    def run(code, **variables):
        script = tmp_path / "script.py"
        if not script.exists() or script.read_text() != code:
            script.write_text(code)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment = inherited | {"PYTHONPATH": str(ROOT)} | variables
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done

    return run
