"""Hardware trace as tables, for pyarrow, DuckDB, Polars and pandas.

    recording = branchline.open("perf.data")
    calls = recording.calls(function="handle_request")
    duckdb.sql("select thread, max(duration) from calls group by thread")

The guide is docs/tables.md. Importing this package loads neither libbranchline nor pyarrow.
"""

from ._errors import Error, TraceWarning, UnavailableError, UsageError
from ._recording import Recording, open, version
from ._table import Table

__all__ = ["Error", "Recording", "Table", "TraceWarning", "UnavailableError", "UsageError", "open", "version"]
