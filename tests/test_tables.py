"""Each table, through pyarrow and DuckDB, against the command that shows the same; and `export`."""

import collections
import csv
import io
import json
import re

import pytest

import test_bts
import test_index
import test_spe
from support import specimens
from support.emulated import program, record
from support.python import PYTHON, TableReader, require_python
from support.run import ENVIRONMENT, ROOT, branchline, perf
from support.stacks import call_chains, folded
from test_bts import branches  # noqa: F401 (a fixture)
from test_jobs import damaged

TABLES = "calls branches ranges samples gaps marks threads functions lines edges".split()
ODD_NAME = r'=1+1",\x0a\xff'


@pytest.fixture(scope="module")
def reader():
    with TableReader() as ask:
        yield ask


@pytest.fixture(scope="module")
def rows(reader):
    def read(path, name, **selection):
        columns, found = reader("rows", str(path), name, **selection)
        return list(map(collections.namedtuple(name, columns)._make, found))
    return read


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    binary = program("requests.c", "-O2", "-static", f"-I{ROOT}/include")
    return record(tmp_path_factory.mktemp("requests") / "perf.data", binary, terms="cyc,psb_period=0").path


@pytest.fixture(scope="module")
def broken(requests):
    (path := requests.with_name("broken.data")).write_bytes(damaged(requests.read_bytes(), 5))
    return path


def as_json(command, path, *arguments):
    return json.loads(branchline(command, "-i", path, "--json", *arguments).stdout)


def words(text):
    return [line.split() for line in text.splitlines()]


def seconds(time):
    return "{}.{:09}".format(*divmod(time, 10**9))


def start_of_line(row):
    return f"{row.thread_name} {row.process}/{row.thread} [{row.cpu:03}] {seconds(row.time)}:"


def branch_lines(found):
    return words("\n".join(f"{start_of_line(row)} {row.kind} {row.from_address:x} {row.from_function} ({row.from_dso}) "
                           f"=> {row.to_address:x} {row.to_function} ({row.to_dso})" for row in found))


def script(path, fields, *options):
    return words(branchline("script", "-i", path, "--ns", "-F", fields, *options).stdout)


BRANCH_FIELDS = "comm,pid,tid,cpu,time,flags,ip,sym,dso,addr"


def test_branches_are_those_of_script(rows, requests):
    found = rows(requests, "branches")
    assert len(found) > 20_000 and ODD_NAME in {row.thread_name for row in found}
    assert branch_lines(found) == script(requests, BRANCH_FIELDS, "--itrace=b")
    assert rows(requests, "branches", jobs=1) == found
    listed = perf("script", "-i", requests, "--itrace=b", "-F", "ip,addr").stdout
    assert sorted(words(listed)) == sorted([f"{row.from_address:x}", "=>", f"{row.to_address:x}"] for row in found)


def test_a_selection_is_that_of_script(rows, requests):
    mark = next(row for row in rows(requests, "marks") if row.number == 20)
    for selection, options in [({"thread": mark.thread}, ["--tid", mark.thread]),
                               ({"cpu": [mark.cpu], "process": mark.process}, ["-C", mark.cpu]),
                               ({"thread_name": "requests", "time": "50%-100%"}, ["-c", "requests", "--time", "50%-100%"]),
                               ({"function": ["get", "put"], "dso": "requests"}, ["-S", "get,put"]),
                               ({"time": (mark.time, mark.time + 500)},
                                ["--time", f"{seconds(mark.time)},{seconds(mark.time + 500)}"])]:
        expected = script(requests, BRANCH_FIELDS, "--itrace=b", *options)
        assert expected and branch_lines(rows(requests, "branches", **selection)) == expected


@pytest.mark.parametrize("name, column", [("functions", "dso"), ("edges", "from_dso")])
def test_a_file_keeps_its_plt(rows, requests, name, column):
    whole = [row for row in rows(requests, name) if getattr(row, column).endswith("/requests")]
    assert rows(requests, name, dso="requests") == whole and any("[plt]" in row for row in whole)


def test_branches_of_bts(rows, branches, tmp_path):
    path = test_bts.recording([branches]).write(tmp_path / "perf.data")
    found = rows(path, "branches")
    assert {row.time for row in found} == {None}
    assert [[f"{row.from_address:x}", row.from_function, "=>", f"{row.to_address:x}", row.to_function]
            for row in found] == script(path, "ip,sym,addr", "--itrace=b")


def test_ranges_and_threads_are_the_instructions_of_script(rows, requests):
    listed = script(requests, "comm,tid,time,ip,sym", "--itrace=i1i")
    by_thread = collections.defaultdict(collections.deque)
    for _, tid, *rest in listed:
        by_thread[int(tid)].append(rest)
    for row in rows(requests, "ranges"):
        ran = [by_thread[row.thread].popleft() for _ in range(row.instructions)]
        assert ran[0][1:] == [f"{row.start_address:x}", row.function]
        assert ran[-1][:2] == [f"{seconds(row.time)}:", f"{row.last_address:x}"]
        assert 0 < row.end_address - row.last_address < 16
    assert len(by_thread) == 2 and not any(by_thread.values())
    assert {(row.thread_name, str(row.thread)): row.instructions for row in rows(requests, "threads")} == \
        collections.Counter((comm, tid) for comm, tid, *_ in listed)


def test_samples_of_spe(rows, tmp_path):
    path = test_spe.busy_recording().write(tmp_path / "perf.data")
    found = rows(path, "samples")
    assert len({row.event for row in found}) > 6
    assert words("\n".join(f"{start_of_line(row)} {row.period} {row.event}: {row.weight} {row.address:x} "
                           f"{row.function} ({row.dso})" for row in found)) == script(
        path, "comm,pid,tid,cpu,time,period,event,weight,ip,sym,dso")
    for row, line in zip(found, script(path, "addr,data_src,phys_addr"), strict=True):
        assert [line[0], line[1], line[-1]] == [f"{row.data_address:x}", f"{row.data_source:x}",
                                                f"{row.physical_address:x}"]
        assert f"|LVL {row.memory_level}|" in " ".join(line) or row.data_source == 0
    assert {(row.thread, row.instructions, row.samples) for row in rows(path, "threads")} == {
        (tid, 0, count) for tid, count in collections.Counter(row.thread for row in found).items()}


def test_recorded_samples(rows, tmp_path):
    path = specimens.rich_samples().write(tmp_path / "perf.data")
    assert words("\n".join(f"{start_of_line(row)} {row.period} {row.event}: {row.data_address:x} {row.address:x}"
                           for row in rows(path, "samples"))) == script(
        path, "comm,pid,tid,cpu,time,period,event,addr,ip", "-G")


def test_samples_of_trace_have_stacks(rows, requests):
    found = [row.stack.split(";") for row in rows(requests, "samples", itrace="i500ig")]
    assert found == call_chains(requests, "--itrace=i500ig") and any("refill_cache" in stack for stack in found)
    assert [[f"{row.event}:"] for row in rows(requests, "samples")] == script(requests, "event", "--itrace=pwx")


def test_gaps(rows, broken):
    found = rows(broken, "gaps")
    listed = branchline("script", "-i", broken, "--itrace=e", "--ns").stdout
    assert found and [(row.time or 0, row.cpu, row.process, row.thread, row.address, row.code, row.message)
                      for row in found] == [
        (int(time.replace(".", "")), int(cpu), int(pid), int(tid), int(ip, 16), int(code), message)
        for time, cpu, pid, tid, ip, code, message
        in re.findall(r"time (\S+) cpu (\S+) pid (\S+) tid (\S+) ip (\S+) code (\d+): (.*)", listed)]
    assert rows(broken, "gaps", thread=1) == [row for row in found if row.thread == -1]


def test_marks(rows, requests):
    found = [{"number": row.number, "time": row.time, "pid": row.process, "tid": row.thread, "comm": row.thread_name}
             for row in rows(requests, "marks")]
    assert found == as_json("marks", requests)["marks"]
    assert sorted(mark["number"] for mark in found) == [*range(50), *range(1000, 1050)]


def test_counts_are_those_of_annotate(rows, requests):
    annotated = as_json("annotate", requests, "--percent-limit", 0)
    functions = rows(requests, "functions")
    assert [row[:3] for row in functions] == [
        (one["function"], one["binary"], one["instructions"]) for one in annotated["functions"]]
    assert [row.nanoseconds for row in functions] == pytest.approx([one["time"] for one in annotated["functions"]],
                                                                   abs=0.5)
    assert [row[:6] for row in rows(requests, "lines")] == [
        (one["function"], one["binary"], line["file"], line["line"], line["count"], line["instructions"])
        for one in annotated["functions"] for line in one["lines"] if line["count"] is not None]
    assert rows(requests, "functions", function="reply") == [row for row in functions if row.function == "reply"]

    edges = rows(requests, "edges")
    code = [row for one in annotated["functions"] for row in one["code"]]
    for kind in "taken", "not taken":
        key = kind.replace(" ", "_")
        assert {row.from_address: row.count for row in edges if row.kind == kind} == {
            int(row["address"], 16): row[key] for row in code if row.get(key)}
    # The program is static, so its addresses are those of objdump.
    taken = collections.Counter((row.from_address, row.to_address, row.to_function) for row in rows(requests, "branches")
                                if row.from_function in ("handle_request", "ping") and row.kind in ("call", "jmp", "jcc"))
    assert {(row.from_address, row.to_address, row.to_function): row.count for row in edges
            if row.from_function in ("handle_request", "ping") and row.kind != "not taken"} == taken


def check_calls(rows, path, names):
    calls = rows(path, "calls")
    own = collections.Counter()
    for row in calls:
        own[row.function] += row.self_instructions
    expected = collections.Counter()
    for stack, count in folded(path).items():
        expected[stack.split(";")[-1]] += count
    assert +own == +expected
    for name in names:
        chosen = rows(path, "calls", function=name)
        assert chosen == [row for row in calls if row.function == name]
        latency = as_json("latency", path, name, "-n", 10_000)
        lengths = [row.duration if row.start_time else row.instructions for row in chosen if row.complete]
        assert sorted(lengths, reverse=True) == [call["duration"] for call in latency["slowest"]]
        assert chosen and len(lengths) == latency["calls"]
    return calls


def test_calls_last_through_their_tail_calls(rows, requests):
    calls = check_calls(rows, requests, ["handle_request", "reply", "ping", "pong"])
    counts = collections.Counter((row.caller, row.function) for row in calls)
    assert [counts["serve", name] for name in ("handle_request", "reply", "ping", "pong")] == [100, 100, 12, 10]
    assert counts["handle_request", "get"] == 96
    assert {row.end_time for row in calls if row.function == "handle_request"} == {
        row.end_time for row in calls if row.function == "reply"}

    slow = next(row for row in calls if row.function == "refill_cache")
    middle = slow.start_time + slow.duration // 2
    cut, = rows(requests, "calls", function="refill_cache", time=(middle, None))
    assert (cut.complete, cut.duration, cut.end_time) == (False, None, slow.end_time) and cut.start_time >= middle


@pytest.mark.parametrize("case", ["gaps", "unusual", "coroutines", "moving", "longjmp", "untimed", "coresight"])
def test_calls_are_those_of_latency_and_flame(rows, case):
    check_calls(rows, test_index.traced(case), [test_index.CASES[case][1]])


@pytest.mark.parametrize("case", ["threads", "coroutines", "untimed"])
def test_a_search_by_the_index_gives_the_same_calls(tmp_path, case):
    def calls(cache, name, *options):
        result = test_index.ask(cache, "export", "--table", "calls", "-i", test_index.traced(case), "-S", name, "--stats",
                                *options)
        return result.stdout, int(re.search(r"trace bytes: (\d+)", result.stderr)[1])
    for name in test_index.CASES[case][1], "exit":
        expected, whole = calls(None, name, *test_index.NO_CHECKPOINTS)
        found, read = calls(tmp_path, name, *test_index.DENSE)
        assert found == expected and found.count("\n") > 1
    assert read < whole / 2 or case == "untimed"


def test_the_columns_are_as_released_and_documented(reader, requests):
    """Users keep these in files and queries."""
    released = {"calls": "iinnnniqqqqllb", "branches": "qiiinnunnunn", "ranges": "qiiinuuuinn",
                "samples": "qiiinnuunnnuuuunu", "gaps": "qiiiuin", "marks": "qiiinuu", "threads": "iinll",
                "functions": "nnldd", "lines": "nnnllldd", "edges": "nunnunnl"}
    types = {"i": "int32", "l": "int64", "q": "int64?", "u": "uint64", "d": "double?", "b": "bool",
             "n": "dictionary<values=string, indices=int32, ordered=0>"}
    page = (ROOT / "docs/tables.md").read_text().split("| Table | Columns |")[1]
    for name in TABLES:
        assert reader("types", str(requests), name) == [types[letter] for letter in released[name]]
        assert exported(requests, name, "--tid", 1)[0] == re.findall(r"`(\w+)`", re.search(rf"\| `{name}` \|(.*)", page)[1])


@pytest.mark.parametrize("name", ["calls", "branches", "functions", "gaps"])
def test_polars_and_pandas(reader, rows, requests, name):
    assert reader("frames", str(requests), name) == (rows(requests, name),) * 2


def exported(path, name, *options):
    return list(csv.reader(io.StringIO(branchline("export", "-i", path, "--table", name, *options).stdout)))


@pytest.mark.parametrize("name", TABLES)
def test_csv(rows, requests, broken, name):
    path = broken if name == "gaps" else requests
    found, (header, *lines) = rows(path, name), exported(path, name)
    assert tuple(header) == found[0]._fields

    def parsed(text, like):
        if like is None:
            return text or None
        return text.removeprefix("'") if isinstance(like, str) else json.loads(text)
    assert [tuple(map(parsed, line, row)) for line, row in zip(lines, found, strict=True)] == found


@pytest.mark.threads
@pytest.mark.parametrize("name", TABLES)
def test_csv_does_not_depend_on_the_jobs(broken, name):
    assert exported(broken, name, "-j3", "--chunk-size", 700) == exported(broken, name, "-j1")


def test_no_name_becomes_a_formula(requests, tmp_path):
    assert "'" + ODD_NAME in {line[2] for line in exported(requests, "threads")}
    (tmp_path / "a; =1+1;").symlink_to("/bin/true")
    text = branchline("export", "-i", record(tmp_path / "data", tmp_path / "a; =1+1;").path, "--table", "threads").stdout
    assert "' =1+1" in {cell for line in csv.reader(io.StringIO(text), delimiter=";") for cell in line}


@pytest.mark.parametrize("name", ["calls", "branches"])
def test_a_file_that_was_never_mapped_is_an_error(requests, name):
    result = branchline("export", "-i", requests, "--table", name, "--dsos", "./requests", status=1)
    assert "no file './requests' was mapped" in result.stderr


@pytest.mark.parametrize("name", ["calls", "branches", "gaps"])
def test_parquet(reader, rows, requests, tmp_path, name):
    environment = {**ENVIRONMENT, "BRANCHLINE_PYTHON": str(PYTHON)}
    (tmp_path / "pyarrow.py").write_text("raise SystemExit('a file in the current folder was run')")
    branchline("export", "-i", "-", "--table", name, "--format", "parquet", "-j1", env=environment, cwd=tmp_path,
               input=requests.read_bytes())
    assert reader("parquet", str(first := tmp_path / f"{name}.parquet")) == rows(requests, name)
    if name == "branches":
        branchline("export", "-i", requests, "--table", name, "-o", second := tmp_path / "second.parquet", "-j3",
                   "--chunk-size", 700, env=environment)
        assert first.read_bytes() == second.read_bytes()


def test_a_failed_export_leaves_the_earlier_file(requests, tmp_path):
    require_python()
    (output := tmp_path / "calls.parquet").write_text("earlier")
    (bare := tmp_path / "bare-python").write_text(f'#!/bin/sh\nexec {PYTHON} -S "$@"\n')
    bare.chmod(0o755)
    for python, options, text in [(bare, [], f"with the module pyarrow, but {bare} lacks it"),
                                  ("/nonexistent", [], "/nonexistent cannot be run"),
                                  (PYTHON, ["-S", "handle_requests"], "the nearest names are: handle_request")]:
        result = branchline("export", "-i", requests, "--table", "calls", "-o", output, *options, status=1,
                            env={**ENVIRONMENT, "BRANCHLINE_PYTHON": str(python)})
        assert text in result.stderr and result.stderr.count("\n") == 1
        assert output.read_text() == "earlier" and sorted(tmp_path.iterdir()) == [bare, output]
    result = branchline("export", "-i", requests, "--table", "calls", "--format", "parquet", "-o", "/dev/full", status=1,
                        env={**ENVIRONMENT, "BRANCHLINE_PYTHON": str(PYTHON)})
    assert "No space left" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("options, text", [
    ("", "with --table one of calls, branches"), ("--format csv", "--table"), ("--table call", "no table 'call'"),
    ("--table calls --format json", "csv or parquet"), ("--table calls --sqlite x", "exclude each other"),
    ("--table calls --format csv -o x.parquet", "what its name says"), ("--table calls -o x.json", "what its name says"),
    ("--table calls --itrace=b", "itrace is for the table of samples"), ("--table marks -S main", "by function"),
    ("--table calls -o perf.data", "is the input")])
def test_wrong_usage(requests, options, text):
    assert text in branchline("export", *options.split(), cwd=requests.parent, status=2).stderr


def test_a_table_that_the_trace_cannot_give(tmp_path):
    path = test_spe.busy_recording().write(tmp_path / "perf.data")
    result = branchline("export", "-i", path, "--table", "calls", status=1)
    assert result.stdout == "" and "holds no trace of control flow" in result.stderr
