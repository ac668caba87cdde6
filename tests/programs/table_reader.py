"""Reads tables for support/python.py. Requests and answers are pickles."""

import pickle
import sys
import traceback
import warnings

import branchline
import duckdb
import pyarrow

warnings.simplefilter("ignore", branchline.TraceWarning)


def table_of(path, name, jobs=3, **selection):
    return getattr(branchline.open(path, jobs=jobs), name)(**selection)


def as_tuples(table):
    table.validate(full=True)
    plain = [column.cast(pyarrow.string()) if pyarrow.types.is_dictionary(column.type) else column for column in table]
    return list(zip(*(column.to_pylist() for column in plain)))


def rows(path, name, **selection):
    """The names of the columns and the rows, on which pyarrow and DuckDB have to agree."""
    ours = table_of(path, name, **selection)
    found = as_tuples(pyarrow.table(ours))
    assert duckdb.sql("select * from ours").fetchall() == found
    return ours.columns, found


def types(path, name):
    return [f"{field.type}{'?' * field.nullable}" for field in pyarrow.schema(table_of(path, name))]


def frames(path, name):
    import pandas
    import polars
    ours = table_of(path, name)
    assert len(pandas.DataFrame.from_arrow(ours)) == len(frame := ours.to_pandas())
    return polars.DataFrame(ours).rows(), as_tuples(pyarrow.table(frame))


def parquet(path):
    import pyarrow.parquet
    found = as_tuples(pyarrow.parquet.read_table(path))
    assert duckdb.read_parquet(str(path)).fetchall() == found
    return found


while sys.stdin.buffer.peek():
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        answer = None, globals()[function](*arguments, **keywords)
    except Exception:
        answer = traceback.format_exc(), None
    pickle.dump(answer, sys.stdout.buffer, protocol=4)
    sys.stdout.buffer.flush()
