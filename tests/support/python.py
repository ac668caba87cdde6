"""The Python of scripts/make-python-environment, which has pyarrow, DuckDB, Polars and pandas."""

import os
import pickle
import subprocess
import textwrap

import pytest

from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, run

PYTHON = BUILD / "python-environment/bin/python"
WITH_PACKAGE = {**ENVIRONMENT, "PYTHONPATH": str(BUILD / "python"), "PYTHONDONTWRITEBYTECODE": "1"}


def require_python():
    if SANITIZER:
        pytest.skip("Python cannot load a sanitized library")
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no pyarrow or DuckDB: install micromamba, and run scripts/make-python-environment {PYTHON.parents[1]}")


def python(code, *arguments, **options):
    """Runs code in an interpreter of its own."""
    require_python()
    return run(PYTHON, "-c", textwrap.dedent(code), *arguments, **{"env": WITH_PACKAGE, **options})


class TableReader:
    """One interpreter for many tests, since the imports take longer than the tables."""

    def __enter__(self):
        require_python()
        self.process = subprocess.Popen([PYTHON, ROOT / "tests/programs/table_reader.py"], env=WITH_PACKAGE,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def __call__(self, function, /, *arguments, **keywords):
        """Calls a function of that program."""
        pickle.dump((function, arguments, keywords), self.process.stdin)
        self.process.stdin.flush()
        failure, result = pickle.load(self.process.stdout)
        assert not failure, failure
        return result
