"""Writes Parquet to standard output, for `branchline export`. Only that program runs it.

Each argument is a column: NAME:TYPE, in Arrow's notation, with ? if it has nulls. Standard input has
the batches, and then a 0. A batch is its number of rows and the buffers of each column: validity and
values, and for names also the dictionary's offsets and text. A buffer is its size and its bytes.
Numbers have 8 bytes.
"""

import importlib
import signal
import sys
from collections.abc import Iterator
from typing import Any

_ROWS_IN_GROUP = 1 << 19


def _read(size: int) -> bytes:
    data = sys.stdin.buffer.read(size)
    if len(data) != size:
        raise EOFError
    return data


def _read_number() -> int:
    return int.from_bytes(_read(8), sys.byteorder)


class Converter:
    def __init__(self, columns: list[str]) -> None:
        self.arrow = arrow = importlib.import_module("pyarrow")
        types = {"b": arrow.bool_(), "i": arrow.int32(), "l": arrow.int64(), "L": arrow.uint64(),
                 "g": arrow.float64(), "u": arrow.dictionary(arrow.int32(), arrow.string())}
        self.schema = arrow.schema(arrow.field(name, types[code[0]], nullable=code.endswith("?"))
                                   for name, code in (column.split(":") for column in columns))

    def read_buffer(self) -> Any:
        return self.arrow.py_buffer(_read(_read_number()))

    def read_column(self, kind: Any, rows: int) -> Any:
        arrow = self.arrow
        buffers = [self.read_buffer() or None, self.read_buffer()]
        if not arrow.types.is_dictionary(kind):
            return arrow.Array.from_buffers(kind, rows, buffers)
        offsets, text = self.read_buffer(), self.read_buffer()
        names = arrow.Array.from_buffers(arrow.string(), offsets.size // 4 - 1, [None, offsets, text])
        return arrow.DictionaryArray.from_buffers(kind, rows, buffers, names)

    def groups(self) -> Iterator[Any]:
        """Tables of one size, wherever the batches end."""
        held = self.schema.empty_table()
        while rows := _read_number():
            batch = self.arrow.table([self.read_column(field.type, rows) for field in self.schema], schema=self.schema)
            held = self.arrow.concat_tables([held, batch])
            if held.num_rows >= _ROWS_IN_GROUP:
                yield held.slice(0, _ROWS_IN_GROUP)
                held = held.slice(_ROWS_IN_GROUP)
        if held.num_rows:
            yield held

    def canonical(self, column: Any) -> Any:
        """One array, whose dictionary has just its names in their order. So --jobs changes no byte."""
        whole = column.combine_chunks()
        if not self.arrow.types.is_dictionary(whole.type):
            return whole
        used = whole.indices.dictionary_encode()
        return self.arrow.DictionaryArray.from_arrays(used.indices, whole.dictionary.take(used.dictionary))

    def write(self) -> None:
        parquet = importlib.import_module("pyarrow.parquet")
        names = [field.name for field in self.schema if not field.name.endswith("time")]
        times = {field.name: "DELTA_BINARY_PACKED" for field in self.schema if field.name not in names}
        writer = parquet.ParquetWriter(sys.stdout.buffer, self.schema, compression="zstd", use_dictionary=names,
                                       column_encoding=times)
        try:
            for group in self.groups():
                writer.write_table(self.arrow.table([*map(self.canonical, group.columns)], schema=self.schema))
        except EOFError:  # the program has died, and a footer would make the file look whole
            signal.raise_signal(signal.SIGKILL)
        writer.close()
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        Converter(sys.argv[1:]).write()
    except (ImportError, OSError) as error:
        sys.exit(f"branchline: pyarrow: {error}")
