"""Finds libbranchline, and declares its functions. ctypes frees the GIL around each call."""

import ctypes
import functools
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path

from ._errors import Error, UnavailableError, UsageError

_SONAME = "libbranchline.so.1"
_FOLDER = Path(__file__).absolute().parent
_ERRORS: dict[int, type[Exception]] = {-2: UsageError, -3: UnavailableError, -4: MemoryError}


def _load_dependencies() -> None:
    """A wheel holds these too. The system's come first, since other modules may need those."""
    order = _FOLDER / "libraries" / "order.txt"
    for name in order.read_text().split() if order.exists() else []:
        try:
            ctypes.CDLL(name)
        except OSError:
            ctypes.CDLL(str(order.with_name(name)))


@functools.cache
def library() -> ctypes.CDLL:
    own = _FOLDER / _SONAME
    try:
        _load_dependencies()
        loaded = ctypes.CDLL(str(own) if own.exists() else _SONAME)
    except OSError as error:
        raise Error(f"cannot load libbranchline: {error}") from None
    options = POINTER(c_char_p)
    for name, result, *arguments in [
        ("version", c_char_p),
        ("last_error", c_char_p),
        ("open", c_int, c_char_p, options, POINTER(c_void_p)),
        ("close", None, c_void_p),
        ("interrupt", None, c_void_p),
        ("contents", c_uint32, c_void_p),
        ("warning", c_char_p, c_void_p, c_size_t),
        ("table", c_int, c_void_p, c_char_p, options, c_void_p, c_void_p, c_void_p),
    ]:
        function = getattr(loaded, f"branchline_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def check(status: int) -> None:
    if status < 0:
        raise _ERRORS.get(status, Error)(library().branchline_last_error().decode(errors="replace"))


def c_string(text: str | bytes | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise UsageError(f"{text!r} has a null character")
    return encoded


def c_strings(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    """Ends with a null pointer."""
    return (c_char_p * (len(texts) + 1))(*map(c_string, texts))
