"""An open recording, and the choice of its tables."""

import ctypes
import operator
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Iterable
from typing import SupportsIndex

from . import _capsules, _polling
from ._errors import TraceWarning, UsageError
from ._library import c_string, c_strings, check, library
from ._table import Table

Path = str | os.PathLike[str]
Names = str | Iterable[str] | None
Numbers = SupportsIndex | Iterable[SupportsIndex] | None
Time = str | tuple[SupportsIndex | None, SupportsIndex | None] | None

_HAS_TIMES, _HAS_SIMULATED_TIMES = 1 << 3, 1 << 4


def version() -> str:
    """That of the library, such as "0.1.0"."""
    return str(library().branchline_version().decode())


def _each(option: str, keyword: str, values: list[str]) -> list[str]:
    if not values:
        raise UsageError(f"{keyword} is empty; give None for all")
    return [f"{option}={value}" for value in values]


def _names(option: str, keyword: str, names: Names) -> list[str]:
    return [] if names is None else _each(option, keyword, [names] if isinstance(names, str) else list(names))


def _numbers(option: str, keyword: str, numbers: Numbers) -> list[str]:
    if numbers is None:
        return []
    listed = numbers if isinstance(numbers, Iterable) else [numbers]
    return _each(option, keyword, [str(operator.index(number)) for number in listed])


def _seconds(nanoseconds: SupportsIndex | None) -> str:
    return "" if nanoseconds is None else "{}.{:09}".format(*divmod(operator.index(nanoseconds), 10**9))


def _selection(time: Time, cpu: Numbers, process: Numbers, thread: Numbers, thread_name: Names = None,
               function: Names = None, dso: Names = None) -> list[str]:
    if time is not None and not isinstance(time, str):
        start, end = time
        time = f"{_seconds(start)},{_seconds(end)}"
    return [*_names("time", "time", time), *_numbers("cpu", "cpu", cpu), *_numbers("pid", "process", process),
            *_numbers("tid", "thread", thread), *_names("comm", "thread_name", thread_name),
            *_names("function", "function", function), *_names("dso", "dso", dso)]


def _callers_level() -> int:
    """The `stacklevel` that leads out of this package."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level


class Recording:
    """An open recording, from `branchline.open`. It may be used from any thread.

    Each table takes a selection, which narrows what is decoded. All but `time` may also be lists.

    time: `(start, end)` in nanoseconds, as in the tables, with both included and None for no limit.
        Or a text for the commands' --time, such as "10%/2".
    cpu, process, thread: numbers, as in the columns of those names.
    thread_name: as in that column.
    function: a name as the commands take it, such as "parse", "json::parse" or "util.c:init".
    dso: a program or a library, by its name or its path.
    """

    def __init__(self, path: Path, options: list[str]) -> None:
        self.path = os.fspath(path)
        self._handle = ctypes.c_void_p()
        self._lock = threading.RLock()
        self._warnings: list[str] = []
        self._warnings_given = 0
        self._close = weakref.finalize(self, library().branchline_close, self._handle)
        self._close.atexit = False  # a daemon thread may be using it
        check(library().branchline_open(c_string(path), c_strings(options), ctypes.byref(self._handle)))
        self._contents = int(library().branchline_contents(self._handle))
        with _all_lock:
            _all.add(self)
        self._warn()

    def __repr__(self) -> str:
        return f"<branchline.Recording {self.path!r}>"

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Rows that were read stay valid, and readings that have begun go on. No other can begin."""
        _capsules.sweep()
        try:
            self._warn()
        finally:
            with self._lock:
                self._close()

    @property
    def has_times(self) -> bool:
        """Whether the trace of control flow has times. If not, they are null in its tables."""
        return bool(self._contents & _HAS_TIMES)

    @property
    def has_simulated_times(self) -> bool:
        """Whether it was recorded under emulation."""
        return bool(self._contents & _HAS_SIMULATED_TIMES)

    @property
    def warnings(self) -> list[str]:
        """What the commands would have printed as warnings, for all that has been read so far."""
        with self._lock:
            while self._close.alive and (text := library().branchline_warning(self._handle, len(self._warnings))):
                self._warnings.append(text.decode())
            return self._warnings.copy()

    def _warn(self) -> None:
        with self._lock:
            new = self.warnings[self._warnings_given:]
            self._warnings_given += len(new)
        for text in new:
            warnings.warn(text, TraceWarning, stacklevel=_callers_level())

    def _table(self, name: str, options: list[str]) -> Table:
        def start() -> _capsules.Stream:
            self._warn()
            if "duckdb" in sys.modules and _polling.is_main_thread():
                _polling.watch_for_ctrl_c(_interrupt_all)
            stream = _capsules.Stream()
            with self._lock:
                if not self._close.alive:
                    raise UsageError(f"{self.path} has been closed")
                check(library().branchline_table(self._handle, name.encode(), c_strings(options),
                                                 _polling.callback(), None, ctypes.byref(stream)))
            return stream
        return Table(name, start)

    def calls(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
              process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each call, as it ends. With `function`, only the trace in which that runs is decoded."""
        return self._table("calls", _selection(time, cpu, process, thread, thread_name, function, dso))

    def branches(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
                 process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each taken branch, in order. `function` and `dso` choose where it comes from."""
        return self._table("branches", _selection(time, cpu, process, thread, thread_name, function, dso))

    def ranges(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
               process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each run of instructions, in order. Only its last one can be a taken branch."""
        return self._table("ranges", _selection(time, cpu, process, thread, thread_name, function, dso))

    def samples(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
                process: Numbers = None, thread: Numbers = None, thread_name: Names = None,
                itrace: str | None = None) -> Table:
        """A row for each recorded sample, SPE record or event in trace.

        itrace: what to make of trace, as for --itrace: "i100usg" samples with stacks every 100 µs.
        """
        return self._table("samples", _selection(time, cpu, process, thread, thread_name, function, dso)
                           + _names("itrace", "itrace", itrace))

    def gaps(self, *, time: Time = None, cpu: Numbers = None, process: Numbers = None,
             thread: Numbers = None) -> Table:
        """A row for each place where trace was lost or could not be followed."""
        return self._table("gaps", _selection(time, cpu, process, thread))

    def marks(self, *, time: Time = None, cpu: Numbers = None, process: Numbers = None,
              thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each number that the program put into its trace."""
        return self._table("marks", _selection(time, cpu, process, thread, thread_name))

    def threads(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
                process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each thread and each name that it had, with its instructions and samples."""
        return self._table("threads", _selection(time, cpu, process, thread, thread_name, function, dso))

    def functions(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
                  process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each function, with the instructions that ran in it. The busiest come first."""
        return self._table("functions", _selection(time, cpu, process, thread, thread_name, function, dso))

    def lines(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
              process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each source line of each function that ran, with how often it did."""
        return self._table("lines", _selection(time, cpu, process, thread, thread_name, function, dso))

    def edges(self, *, function: Names = None, dso: Names = None, time: Time = None, cpu: Numbers = None,
              process: Numbers = None, thread: Numbers = None, thread_name: Names = None) -> Table:
        """A row for each way that a jump or a call went, with how often it did."""
        return self._table("edges", _selection(time, cpu, process, thread, thread_name, function, dso))


_all: weakref.WeakSet[Recording] = weakref.WeakSet()
_all_lock = threading.Lock()


def _all_recordings() -> list[Recording]:
    with _all_lock:
        return list(_all)


def _warn_about_all() -> None:
    for recording in _all_recordings():
        recording._warn()


def _interrupt_all() -> None:
    for recording in _all_recordings():
        with recording._lock:
            if recording._close.alive:
                library().branchline_interrupt(recording._handle)


_polling.hooks.append(_warn_about_all)


def open(path: Path = "perf.data", *, jobs: int | None = None, symfs: Path | None = None,
         vmlinux: Path | None = None, kallsyms: Path | None = None, demangle: bool = True,
         copy: bool = True) -> Recording:
    """Opens a perf.data file, an archive or a CoreSight snapshot.

    jobs: how many cores decode a table; by default, all.
    symfs, vmlinux, kallsyms: where binaries and symbols are, as on the command line.
    demangle: False leaves symbols as they are stored.
    copy: False reads files in place, which opens a large recording sooner. Truncating one of them
        while it is read then kills the process.
    """
    paths = {"symfs": symfs, "vmlinux": vmlinux, "kallsyms": kallsyms}
    return Recording(path, [*_numbers("jobs", "jobs", jobs),
                            *(f"{name}={os.fspath(value)}" for name, value in paths.items() if value is not None),
                            f"demangle={'yes' if demangle else 'no'}", f"copy={'yes' if copy else 'no'}"])
