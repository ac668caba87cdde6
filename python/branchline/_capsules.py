"""Arrow's C structs in the capsules of its PyCapsule interface.

A capsule's destructor would have to be C code, since it may run while an exception is being raised.
So ours have none. They are kept in a list, and `sweep` releases those that nobody else refers to.
"""

import atexit
import ctypes
import sys
import threading
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int64, c_void_p

_Release = CFUNCTYPE(None, c_void_p)


class Schema(ctypes.Structure):
    capsule_name = b"arrow_schema"
    _fields_ = [("format", c_char_p), ("name", c_char_p), ("metadata", c_void_p), ("flags", c_int64),
                ("n_children", c_int64), ("children", c_void_p), ("dictionary", c_void_p),
                ("release", _Release), ("private_data", c_void_p)]


class Stream(ctypes.Structure):
    capsule_name = b"arrow_array_stream"
    _fields_ = [("get_schema", CFUNCTYPE(c_int, c_void_p, c_void_p)), ("get_next", c_void_p),
                ("get_last_error", c_void_p), ("release", _Release), ("private_data", c_void_p)]


def release(struct: Schema | Stream) -> None:
    """Unless a reader has taken it."""
    if struct.release:
        struct.release(ctypes.byref(struct))


class _Lent:
    def __init__(self, capsule: object, struct: Schema | Stream) -> None:
        self.capsule, self.struct = capsule, struct

    def references(self) -> int:
        return sys.getrefcount(self.capsule)


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_OWN_REFERENCES = _Lent(object(), Stream()).references()
_lent: set[_Lent] = set()
_sweeping = threading.Lock()


def capsule_of(struct: Schema | Stream) -> object:
    sweep()
    capsule = _new_capsule(ctypes.addressof(struct), struct.capsule_name, None)
    _lent.add(_Lent(capsule, struct))
    return capsule


@atexit.register
def sweep() -> None:
    if not _sweeping.acquire(blocking=False):
        return
    try:
        for one in _lent.copy():
            if one.references() == _OWN_REFERENCES:
                _lent.remove(one)
                release(one.struct)
    finally:
        _sweeping.release()
