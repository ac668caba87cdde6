"""Lets the main thread take signals and give warnings while some library's C code reads a stream."""

import ctypes
import functools
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_GO_ON = (0, 0)

hooks: list[Callable[[], None]] = []


def _class_for(error: BaseException) -> type:
    """Only a class can be raised later. This one gives `error` itself, with its message or its exit status."""
    kind = type(error)
    # Python ends by SIGINT only for that very class.
    return kind if kind is KeyboardInterrupt else type(kind.__name__, (kind,), {"__new__": lambda *_: error})


def _answers() -> Iterator[tuple[int, int]]:
    """Python runs signal handlers as soon as any code does, which in a function is before its `try`.
    A generator resumes inside one."""
    answer = _GO_ON
    while True:
        try:
            while True:
                yield answer
                answer = _GO_ON
                for hook in hooks:
                    hook()
        except GeneratorExit:
            raise
        except BaseException as error:
            kept_alive = _class_for(error)
            answer = threading.get_ident(), id(kept_alive)


@functools.cache
def _callback() -> Any:
    """An exception cannot pass through C, so Python is told to raise it again once it has control.
    That call gives 1, which stops the stream, or 0 for no thread. No Python code may run after it."""
    raise_later = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p)(
        ("PyThreadState_SetAsyncExc", ctypes.pythonapi))
    calls = itertools.starmap(raise_later, _answers())
    next(calls)
    # The callback's argument serves as the default of `next`.
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(functools.partial(next, calls))


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def callback() -> Any:
    """The `poll` of branchline_table(). Other threads get no signals, and may outlive the interpreter."""
    return _callback() if is_main_thread() else None


def _relay_ctrl_c(pipe: int, interrupt: Callable[[], None]) -> None:
    while numbers := os.read(pipe, 256):
        if signal.SIGINT in numbers and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            interrupt()


@functools.cache
def watch_for_ctrl_c(interrupt: Callable[[], None]) -> None:
    """For a reader whose own threads wait for the stream, while the main thread waits for those and runs
    no handler. Only Python's wakeup descriptor tells of a signal then. If it is in use, it is left alone."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    if (earlier := signal.set_wakeup_fd(writing, warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(earlier)
        os.close(reading)
        os.close(writing)
        return

    def forget_in_child() -> None:
        watch_for_ctrl_c.cache_clear()
        if (current := signal.set_wakeup_fd(-1)) != writing:
            signal.set_wakeup_fd(current)
    os.register_at_fork(after_in_child=forget_in_child)
    threading.Thread(target=_relay_ctrl_c, args=(reading, interrupt), name="branchline-ctrl-c", daemon=True).start()
