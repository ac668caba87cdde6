"""export --sqlite, against the database that perf's own script writes."""

import re
import sqlite3
from pathlib import Path

import pytest

from support import pt
from support.emulated import program, record
from support.names import program_without_stubs
from support.run import ENVIRONMENT, ROOT, branchline, perf

SCRIPT = Path("/usr/lib/perf-core/scripts/python/export-to-sqlite.py")


def contents(path):
    """The columns and rows of each table and view."""
    database = sqlite3.connect(path)
    names = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    found = {}
    for (name,) in names.fetchall():
        cursor = database.execute(f"SELECT * FROM {name} ORDER BY 1")
        # Under Python 3, perf's script leaves fractions in these by mistake.
        rows = [tuple(int(value) if isinstance(value, float) else value for value in row)
                for row in cursor] if name.startswith(("cbr", "power")) else cursor.fetchall()
        found[name] = [column[0] for column in cursor.description], rows
    return found


def assert_equals_perfs(tmp_path, recording, *options, has_stubs=False):
    branchline("export", "--sqlite", tmp_path / "ours", "-i", recording, *options)
    perf("script", "-f", "-i", recording, *options, "-s", SCRIPT, tmp_path / "theirs", "all", "calls",
         "callchains", env={**ENVIRONMENT, "PYTHONPATH": str(ROOT / "tests" / "support" / "qt"),
                            "PYTHONDONTWRITEBYTECODE": "1"})
    ours, theirs = contents(tmp_path / "ours"), contents(tmp_path / "theirs")
    assert ours.keys() == theirs.keys() and len(theirs["samples"][1]) > 1
    for name, (columns, rows) in theirs.items():
        assert ours[name][0] == columns
        if name == "branch_types":
            assert set(rows) <= set(ours[name][1])
        elif has_stubs and name.startswith(("symbols", "call")):
            assert len(ours[name][1]) > 0
        else:
            if has_stubs:  # perf misnames them, and so numbers its symbols otherwise
                kept = [index for index, column in enumerate(columns) if not re.search("sym|call_path", column)]
                rows, ours[name][1][:] = ([[row[index] for index in kept] for row in table]
                                          for table in (rows, ours[name][1]))
            assert [pair for pair in zip(ours[name][1], rows) if pair[0] != pair[1]][:2] == [], name
            assert len(ours[name][1]) == len(rows), name
    return ours


@pytest.mark.parametrize("source, options", [("calls.c", ["--per-thread"]), ("faults.c", ["-C", "0"]),
                                             ("threads.c", ["-C", "0"])])
def test_tables_equal_perfs(tmp_path, source, options):
    binary = program_without_stubs(source, "-O2")
    recording = record(tmp_path / "data", binary, terms="cyc", options=options).path
    tables = assert_equals_perfs(tmp_path, recording, "--itrace=crp")
    assert any("main" in row for row in tables["calls_view"][1])


@pytest.mark.parametrize("itrace", ["b", "i500ig"])
def test_every_branch_and_call_chains(tmp_path, itrace):
    binary = program_without_stubs("profiled.c", "-O2")
    recording = record(tmp_path / "data", binary, "10", options=["-C", "0"]).path
    assert_equals_perfs(tmp_path, recording, f"--itrace={itrace}")


def test_call_chains_and_calls_share_their_outermost_function(tmp_path):
    recording = record(tmp_path / "data", program("profiled.c", "-O2", "-static")).path
    branchline("export", "--sqlite", tmp_path / "ours", "-i", recording, "--itrace=bi500ig")
    query = "SELECT parent_id FROM call_paths_view WHERE symbol = '_start'"
    assert sqlite3.connect(tmp_path / "ours").execute(query).fetchall() == [(1,)]


def test_a_hardware_recording(tmp_path, external):
    folder = external / "skylake" / "swap-23a2ff6f"
    assert_equals_perfs(tmp_path, folder / "perf.data", "--itrace=bep", "--symfs", folder / "symfs", has_stubs=True)


def test_an_existing_file_is_kept_and_a_failure_leaves_none(tmp_path):
    (tmp_path / "old").write_text("old")
    assert "exists" in branchline("export", "--sqlite", tmp_path / "old", status=1).stderr
    branchline("export", "--sqlite", tmp_path / "new", "-i", tmp_path / "old", status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_open_calls_are_numbered_in_the_order_of_perfs_thread_buckets(tmp_path):
    code = pt.assemble("start: call 1f; nop; 1: call 2f; nop; 2: syscall")
    data = pt.empty_recording(code)
    for index, tid in enumerate((255, 256)):
        data.fork(pt.PID, pt.PID, tid=tid)
        data.auxtrace(pt.start(code.start, ticks=pt.START + 100 * index) + pt.disable(),
                      reference=pt.START * 2, index=index, tid=tid)
    tables = assert_equals_perfs(tmp_path, data.write(tmp_path / "data"), "--itrace=cr")
    assert len({row[1] for row in tables["calls"][1]}) >= 2
