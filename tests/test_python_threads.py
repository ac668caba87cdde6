"""The Python package beside other threads and signal handlers."""

import os
import sys

import pytest

from support.python import WITH_PACKAGE, python
from support.run import SANITIZER, run
from test_tables import broken, requests  # noqa: F401 (fixtures)

pytestmark = pytest.mark.skipif(SANITIZER != "", reason="Python cannot load a sanitized library")


def test_the_gil_is_free_while_a_recording_opens(requests, tmp_path):
    """It ends only if the writer runs meanwhile: opening a FIFO waits for its other end."""
    os.mkfifo(fifo := tmp_path / "fifo")
    run(sys.executable, "-c", """if True:
        import pathlib, sys, threading
        import branchline

        source, fifo = map(pathlib.Path, sys.argv[1:])
        threading.Thread(target=fifo.write_bytes, args=[source.read_bytes()]).start()
        assert branchline.open(fifo).has_times
        """, requests, fifo, env=WITH_PACKAGE, timeout=60)


def test_the_gil_is_free_while_a_table_is_read(requests):
    """A stream polls at least once while its reader waits. This poll stops it if the reader has the GIL."""
    result = python("""
        import ctypes, errno, sys
        import branchline, pandas, pyarrow
        from branchline import _polling

        _polling.callback = lambda: ctypes.pythonapi.PyGILState_Check
        calls = branchline.open(sys.argv[1]).calls(function="handle_request")
        print(len(calls.to_arrow()), len(calls.to_pandas()), sum(map(len, calls.batches())),
              len(pyarrow.table(calls)), len(pandas.DataFrame.from_arrow(calls)))

        stream, batch = calls._start(), ctypes.create_string_buffer(256)
        next_with_gil = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(stream.get_next)
        print(errno.EINTR in [next_with_gil(ctypes.byref(stream), batch) for _ in range(2)])
        """, requests)
    assert result.stdout == "100 100 100 100 100\nTrue\n"


def test_a_signal_handler_keeps_its_exit_status(requests):
    """No Python code runs between the signal and the reading."""
    python("""
        import _thread, functools, operator, signal, sys, time
        import branchline, pyarrow

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        reader = pyarrow.RecordBatchReader.from_stream(branchline.open(sys.argv[1]).branches())
        try:
            list(map(operator.call, [functools.partial(_thread.interrupt_main, signal.SIGTERM), reader.read_all]))
        finally:
            time.sleep(0)
        """, requests, status=143)


def test_a_warning_that_is_an_error_keeps_its_text(broken):
    python("""
        import sys, warnings
        import branchline

        recording = branchline.open(sys.argv[1])
        warnings.simplefilter("error", branchline.TraceWarning)
        try:
            recording.branches().to_arrow()
        except branchline.TraceWarning as warning:
            assert type(warning) is branchline.TraceWarning and str(warning) in recording.warnings, repr(warning)
        else:
            raise AssertionError
        """, broken)


def test_a_child_cannot_go_on_with_a_reading_but_ends_well(requests):
    python("""
        import os, signal, sys
        import branchline

        recording = branchline.open(sys.argv[1])
        batches = recording.branches().batches()
        next(batches)
        if os.fork() == 0:
            signal.alarm(30)
            try:
                next(batches)
            except branchline.Error as error:
                sys.exit("after a fork" not in str(error) or len(recording.marks().to_arrow()) == 0)
            sys.exit(2)
        assert os.wait()[1] == 0
        """, requests)
