"""The Python package as a user meets it: errors, signals, the guide, and each way to install it."""

import re
import sys

import pytest

from support import spe
from support.python import PYTHON, WITH_PACKAGE, python, require_python
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, branchline, run
from test_tables import broken, requests  # noqa: F401 (fixtures)

pytestmark = pytest.mark.skipif(SANITIZER != "", reason="Python cannot load a sanitized library")


def test_the_guide(requests):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/tables.md").read_text(), re.DOTALL))
    result = python(code, cwd=requests.parent)
    assert result.stderr == "" and "max(duration)" in result.stdout
    assert "slowest requests: [1017, " in result.stdout
    assert re.search(r"^function\nrefill_cache +\d+", result.stdout, re.MULTILINE)
    assert re.search(r"handle_request +. get +. 95 ", result.stdout)


def test_importing_loads_nothing():
    code = "import branchline, branchline._parquet, sys; print(*sys.modules, open('/proc/self/maps').read())"
    loaded = run(sys.executable, "-c", code, env=WITH_PACKAGE).stdout
    assert "branchline._table" in loaded and not re.search("libbranchline|pyarrow", loaded)


def test_errors_and_warnings(requests, broken, tmp_path):
    python("""
        import sys, warnings
        import branchline, pyarrow
        from branchline import Error, TraceWarning, UnavailableError, UsageError

        def fails(kind, text, action):
            try:
                action()
            except Exception as error:
                assert type(error) is kind and text in str(error), repr(error)
            else:
                raise AssertionError(text)

        good, broken, sampled = sys.argv[1:]
        fails(Error, "/nonexistent", lambda: branchline.open("/nonexistent"))
        fails(UsageError, "jobs=0", lambda: branchline.open(good, jobs=0))
        fails(UsageError, "null character", lambda: branchline.open(good + "\\0"))
        fails(UnavailableError, "no trace of control flow", branchline.open(sampled).calls)
        fails(UnavailableError, "a pipe", branchline.open("-").calls)
        with branchline.open(good) as recording:
            assert recording.has_times and recording.has_simulated_times
            fails(UsageError, "soon", lambda: recording.calls(time="soon"))
            fails(UsageError, "thread is empty", lambda: recording.calls(thread=[]))
            fails(TypeError, "float", lambda: recording.calls(time=(1.5, None)))
            fails(Error, "nearest names are: reply", recording.calls(function="repl").to_arrow)
            fails(OSError, "nearest names are: reply", lambda: pyarrow.table(recording.lines(function="repl")))
            marks = recording.marks()
            begun = pyarrow.RecordBatchReader.from_stream(marks)
            assert recording.branches().to_arrow().group_by("kind").aggregate([]).num_rows > 3
        assert begun.read_all().num_rows == 100 and recording.warnings == []
        fails(UsageError, "has been closed", marks.to_arrow)

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            pyarrow.table((recording := branchline.open(broken)).branches())
        assert [(one.category, str(one.message), one.filename) for one in caught] == [
            (TraceWarning, text, "<string>") for text in recording.warnings] != []
        """, requests, broken, spe.recording().write(tmp_path / "spe.data"), input=requests.read_bytes())


def test_ctrl_c_stops_a_reader_that_is_in_c(requests):
    """No Python code runs between the signal and the reading."""
    result = python("""
        import _thread, operator, signal, sys, time
        import branchline, pyarrow

        signal.signal(signal.SIGINT, signal.default_int_handler)
        branches = branchline.open(sys.argv[1]).branches()
        reader, done = pyarrow.RecordBatchReader.from_stream(branches), []
        try:
            try:
                done.extend(map(operator.call, [_thread.interrupt_main, reader.read_all]))
            finally:
                time.sleep(0)
        except KeyboardInterrupt:
            print(len(done), "interrupted", branches.to_arrow().num_rows > 0)
        """, requests)
    assert (result.stdout, result.stderr) == ("1 interrupted True\n", "")


def test_ctrl_c_reaches_the_library_while_duckdb_holds_the_main_thread(requests):
    result = python("""
        import signal, sys, threading
        import branchline, duckdb
        from branchline._library import library

        signal.signal(signal.SIGINT, signal.default_int_handler)
        told = threading.Event()
        library().branchline_interrupt = lambda recording: told.set()
        marks = branchline.open(sys.argv[1]).marks()
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print(told.wait(60), duckdb.sql("select count(*) from marks").fetchall())
        """, requests)
    assert (result.stdout, result.stderr) == ("True [(100,)]\n", "")


def test_duckdb_may_read_twice_at_once_and_stop_early(requests):
    result = python("""
        import sys
        import branchline, duckdb

        recording = branchline.open(sys.argv[1])
        marks, branches = recording.marks(), recording.branches()
        print(duckdb.sql("select count(*) from marks a, marks b where a.number + 1000 = b.number").fetchall())
        for _ in range(5):
            assert len(duckdb.sql("from branches limit 3").fetchall()) == 3
        """, requests)
    assert (result.stdout, result.stderr) == ("[(50,)]\n", "")


def test_streams_that_nobody_takes_are_released(requests):
    run(sys.executable, "-c", """if True:
        import os, sys
        import branchline

        def use():
            with branchline.open(sys.argv[1]) as recording:
                recording.calls().__arrow_c_stream__()
            return len(os.listdir("/proc/self/fd"))
        assert use() == use() == use()
        """, requests, env=WITH_PACKAGE)


COUNT_CALLS = """
import sys, branchline, pyarrow
print(branchline.open(sys.argv[1]).calls(function="handle_request").to_arrow().num_rows)
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libbranchline" in line})
"""


def test_the_wheel(requests, tmp_path):
    require_python()
    version = branchline("--version").stdout.split()[-1]
    run(sys.executable, ROOT / "python/build_wheel.py", BUILD / "libbranchline.so", version, tmp_path)
    wheel, = tmp_path.glob("*.whl")
    run(PYTHON, "-m", "pip", "--isolated", "install", "--no-index", "--no-compile", "--target", site := tmp_path / "site", wheel)
    assert (site / "branchline/py.typed").exists()
    found = python(COUNT_CALLS, requests, env={**ENVIRONMENT, "PYTHONPATH": str(site)}, cwd=tmp_path).stdout
    assert found.split() == ["100", str(site / "branchline/libbranchline.so.1")]

    runtime = {"libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1"}
    order = (site / "branchline/libraries/order.txt").read_text().split()
    for number, name in enumerate([*(f"libraries/{name}" for name in order), "libbranchline.so.1"]):
        needed = re.findall(r"NEEDED.*\[(?!ld-linux)(.*)\]", run("readelf", "-d", site / "branchline" / name).stdout)
        assert set(needed) <= {*order[:number], *runtime}, name


def test_the_installed_tree_after_a_move(requests, tmp_path):
    require_python()
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    found = python(COUNT_CALLS, requests, env={**ENVIRONMENT, "PYTHONPATH": str(prefix / "lib/python3/dist-packages")},
                   cwd=tmp_path).stdout
    assert found.split() == ["100", str(next(prefix.rglob("libbranchline.so")).resolve())]
    run(prefix / "bin/branchline", "export", "-i", requests, "--table", "marks", "--format", "parquet", cwd=tmp_path,
        env={**ENVIRONMENT, "PATH": str(PYTHON.parent)})
    assert (tmp_path / "marks.parquet").read_bytes().endswith(b"PAR1")
