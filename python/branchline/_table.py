"""A table of a recording, which is decoded whenever it is read."""

import contextlib
import ctypes
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from . import _capsules
from ._errors import Error, UsageError


def _pyarrow() -> Any:
    try:
        return importlib.import_module("pyarrow")
    except ImportError as error:
        raise ImportError("this needs pyarrow; DuckDB and Polars read a table without it") from error


@contextlib.contextmanager
def _as_our_errors() -> Iterator[None]:
    """pyarrow makes exceptions of its own from a stream's failure."""
    try:
        yield
    except OSError as error:
        raise Error(str(error)) from None
    except ValueError as error:
        raise UsageError(str(error)) from None


class Table:
    """Rows that pyarrow, DuckDB, Polars and pandas read through Arrow's PyCapsule interface.

    It holds no rows. Each reading decodes the trace anew, a few batches ahead of the reader, and
    several may go on at once. To ask many questions of a table that fits in memory, use `to_arrow`.
    """

    def __init__(self, name: str, start: Callable[[], _capsules.Stream]) -> None:
        """Tables come from the methods of `Recording`."""
        self.name = name
        self._start = start
        schema = self._schema()
        children = ctypes.cast(schema.children, ctypes.POINTER(ctypes.POINTER(_capsules.Schema)))
        self.columns: tuple[str, ...] = tuple(children[i].contents.name.decode() for i in range(schema.n_children))
        _capsules.release(schema)

    def _schema(self) -> _capsules.Schema:
        stream, schema = self._start(), _capsules.Schema()
        failure = stream.get_schema(ctypes.byref(stream), ctypes.byref(schema))
        _capsules.release(stream)
        if failure:
            raise MemoryError
        return schema

    def __repr__(self) -> str:
        return f"<branchline.Table {self.name}: {', '.join(self.columns)}>"

    def __arrow_c_schema__(self) -> object:
        return _capsules.capsule_of(self._schema())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new stream, from the first row. As the interface allows, it keeps our own schema."""
        return _capsules.capsule_of(self._start())

    def batches(self) -> Iterator[Any]:
        """The rows as one `pyarrow.RecordBatch` after another, in constant memory."""
        with _pyarrow().RecordBatchReader.from_stream(self) as reader, _as_our_errors():
            yield from reader

    def to_arrow(self) -> Any:
        """All rows, as a `pyarrow.Table`. Its batches share their dictionaries, as `group_by` needs."""
        with _pyarrow().RecordBatchReader.from_stream(self) as reader, _as_our_errors():
            return reader.read_all().unify_dictionaries()

    def to_pandas(self) -> Any:
        """All rows, as a `pandas.DataFrame`. Names are categories, and times stay exact beside nulls."""
        table = self.to_arrow()
        nullable = {_pyarrow().int64(): importlib.import_module("pandas").Int64Dtype()}
        return table.to_pandas(types_mapper=nullable.get)
