"""libbranchline, against perf, OpenCSD's listings and the commands."""

import collections
import gzip
import random
import re
import shutil

import pytest

from support import spe
from support.emulated import arm_program, program, record, record_arm
from support.names import is_stub
from support.run import BUILD, ROOT, SANITIZER, branchline, perf, run
from support.stacks import folded

pytestmark = pytest.mark.threads

LIBRARY = BUILD / "libbranchline.so"
OK, FAILED, BAD_ARGUMENT, UNAVAILABLE = 0, -1, -2, -3
BRANCHES, RANGES, CALLS, TIMES, SIMULATED = 1, 2, 4, 8, 16
FLAG_NAMES = {0x1: "jmp", 0x3: "call", 0x5: "return", 0x9: "jcc", 0x101: "tr strt"}


def compiled(folder, source, standard):
    """A program of tests/programs that uses the library. It must compile without a warning."""
    in_c = source.endswith(".c")
    compiler = ["gcc" if in_c else "g++"]
    if SANITIZER:
        compiler = ["clang-19" if in_c else "clang++-19",
                    "-fsanitize=" + SANITIZER.replace("address", "address,undefined")]
        compiler += ["-fsanitize-link-c++-runtime"] * in_c
    run(*compiler, f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/include",
        ROOT / "tests" / "programs" / source, LIBRARY, f"-Wl,-rpath,{BUILD}", "-o", folder / "client",
        *["-lstdc++"] * bool(SANITIZER))
    return folder / "client"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Gives the client's rows. The library must have returned to it, and have printed nothing."""
    binary = compiled(tmp_path_factory.mktemp("client"), "library_client.c", "c11")

    def rows(how, letters, path, *options, status=OK, **others):
        result = run(binary, how, letters, path, *options, **others)
        found = [line.split("\t") for line in result.stdout.split("\n")[:-1]]
        assert result.stderr == "" and found[-1][0] == "end"
        assert {row[0] for row in found} <= {"range", "branch", "gap", "call", "warning", "end"}
        assert status in (None, int(found[-1][1])), found[-1]
        return found
    return rows


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    return record(tmp_path_factory.mktemp("threads") / "perf.data", program("threads.c", "-static"), 2,
                  terms="cyc,psb_period=0", options=["--per-thread"])


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return record(tmp_path_factory.mktemp("calls") / "perf.data", program("calls.c"), 3)


def only(kind, rows):
    return [row[1:] for row in rows if row[0] == kind]


def nanoseconds(text):
    return int(text.replace(".", "").rstrip(":"))


def test_branches_and_their_symbols_are_perfs(client, calls):
    listed = perf("script", "-i", calls.path, "--itrace=b", "--ns", "-F",
                  "comm,pid,tid,cpu,time,flags,ip,sym,symoff,dso,addr").stdout
    line = re.compile(r" *(\S+) +(\d+)/(\d+) +\[(\d+)\] +([\d.]+): +(\D+?) +(\w+) (\S+) \((\S+)\) => +(\w+) .*")
    expected = [line.fullmatch(text).groups() for text in listed.splitlines()]
    found = only("branch", client("walk", "b", calls.path))
    assert len(found) == len(expected) > 10_000
    for ours, theirs in zip(found, expected):
        tid, cpu, time, source, target, flags, comm, pid, name, offset, file, _, _ = ours
        assert (comm, pid, tid, int(cpu), int(time), source, target) == (
            *theirs[:3], int(theirs[3]), nanoseconds(theirs[4]), theirs[6], theirs[9])
        assert (f"{name}+0x{offset}" if name else "[unknown]") == theirs[7] or is_stub(name)
        assert (file or "[unknown]") == theirs[8]
        assert FLAG_NAMES.get(int(flags, 16), theirs[5]) == theirs[5]


def test_symbols_have_the_size_and_the_place_that_the_file_gives(client, calls):
    binary = program("calls.c")
    listed = {name: (int(start, 16), int(size, 16)) for start, size, name
              in re.findall(r"(\w+) (\w+) T (\w+)", run("nm", "-S", binary).stdout)}
    found = {name: (int(place, 16) - int(offset, 16), int(size, 16)) for *_, name, offset, file, size, place
             in only("branch", client("walk", "b", calls.path)) if file == str(binary) and name in listed}
    assert {"main", "fibonacci"} < found.keys() and found.items() <= listed.items()


def test_ranges_are_perfs_instructions(client, threads):
    listed = perf("script", "-i", threads.path, "--itrace=i1i", "--ns", "-F", "tid,time,ip,insnlen").stdout
    expected = collections.defaultdict(collections.deque)
    for tid, time, address, _, length in map(str.split, listed.splitlines()):
        expected[tid].append((int(address, 16), int(length), nanoseconds(time)))
    ranges = only("range", client("walk", "r", threads.path))
    assert len(expected) > 1 and sum(int(row[-1]) for row in ranges) == threads.instructions
    for tid, _, time, start, last, end, count in ranges:
        address = int(start, 16)
        for _ in range(int(count)):
            instruction = expected[tid].popleft()
            assert instruction[0] == address
            address += instruction[1]
        assert (instruction[0], address, instruction[2]) == (int(last, 16), int(end, 16), int(time))


def test_a_branch_follows_the_range_that_it_ends(client, tmp_path):
    made = record_arm(tmp_path / "perf.data", arm_program("calls.c", "-static"), 1)
    rows = client("walk", "rb", made.path)
    assert sum(int(row[-1]) for row in only("range", rows)) == made.instructions
    pairs = [(before, row) for before, row in zip(rows, rows[1:]) if row[0] == "branch" and int(row[6], 16) < 16]
    assert len(pairs) > 1000 and all(before[0] == "range" and before[5] == row[4] for before, row in pairs)


def test_ranges_of_a_snapshot_are_those_that_opencsd_lists(client, corpus):
    snapshot = corpus / "coresight" / "snapshots" / "juno_r1_1"
    listing = gzip.decompress(snapshot.with_suffix(".expected.gz").read_bytes()).decode()
    expected, found = collections.defaultdict(list), collections.defaultdict(list)
    for source, start, end in re.findall(r"ID:(\w+); \w+INSTR_RANGE\(exec range=0x(\w+):\[0x(\w+)\]", listing):
        expected[source] += range(int(start, 16), int(end, 16), 4)
    for _, cpu, _, start, _, end, _ in only("range", client("parallel", "r", snapshot)):
        found[cpu] += range(int(start, 16), int(end, 16), 4)
    assert expected and sorted(found.values()) == sorted(expected.values())


def test_a_parallel_walk_gives_the_same_in_the_same_order(client, threads):
    expected = client("walk", "rbg", threads.path, "jobs=1")
    for how, jobs in ("walk", 3), ("parallel", 1), ("parallel", 4):
        assert client(how, "rbg", threads.path, f"jobs={jobs}") == expected

    def by_thread(rows):  # among threads, the order within one instant depends on the kinds asked for
        return sorted(only("branch", rows), key=lambda row: row[0])

    assert by_thread(client("parallel", "b", threads.path)) == by_thread(expected)


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "from the middle"])
def test_calls_give_the_stacks_of_flame(client, threads, calls, cut):
    path, time = threads.path, []
    if cut:
        path, times = calls.path, [row[2] for row in only("branch", client("walk", "b", calls.path))]
        time = [f"time={int(times[-3000]) / 1e9:.9f},"]
    stacks, seen, weights = collections.defaultdict(list), {}, collections.Counter()
    for track, _, _, count, depth, leaves, _, _, name in only("call", client("calls", "-", path, *time)):
        stack = stacks[track]
        if stack:
            weights[";".join(stack)] += int(count) - seen[track]
        seen[track] = int(count)
        if leaves == "1":
            assert (stack.pop(), len(stack)) == (name, int(depth))
        else:
            assert len(stack) == int(depth)
            stack.append(name)
    assert not any(stacks.values())
    expected = folded(path, *[f"--{option}" for option in time])
    assert expected and +weights == expected


def test_options_select_as_on_the_command_line(client, threads):
    everything = only("branch", client("walk", "b", threads.path))
    middle = everything[len(everything) // 2]
    for option in f"tid={everything[-1][0]}", f"time={int(middle[2]) / 1e9:.9f},", "comms=none", "pid=1":
        listed = branchline("script", "-i", threads.path, "--itrace=b", "-F", "ip", f"--{option}").stdout.split()
        assert len(listed) < len(everything)
        assert [row[3] for row in only("branch", client("walk", "b", threads.path, option))] == listed


def test_a_missing_binary_is_a_gap_and_a_warning_until_symfs_has_it(client, tmp_path):
    binary = shutil.copy(program("calls.c", "-static"), tmp_path / "gone")
    made = record(tmp_path / "perf.data", binary, 6, terms="psb_period=0")
    kept = tmp_path / "root" / binary.relative_to("/")
    kept.parent.mkdir(parents=True)
    binary.rename(kept)
    rows = client("walk", "rg", made.path)
    listed = branchline("script", "-i", made.path, "--itrace=e").stdout
    gaps = [tuple(row[3:]) for row in only("gap", rows)]
    assert gaps[:2] == re.findall(r"ip 0x(\w+) code (\d+): (.*)", listed)
    assert len(gaps) > 2 and any(f"has {len(gaps)} gaps" in text for text, in only("warning", rows))
    for found in rows, client("calls", "-", made.path):
        assert any(str(binary) in text for text, in only("warning", found))
    rows = client("walk", "rg", made.path, f"symfs={tmp_path}/root")
    assert sum(int(row[-1]) for row in only("range", rows)) == made.instructions
    assert only("gap", rows) + only("warning", rows) == []


def test_contents(client, calls, tmp_path):
    flow = BRANCHES | RANGES | CALLS
    assert int(client("walk", "g", calls.path)[-1][2]) == flow | TIMES | SIMULATED
    timeless = record(tmp_path / "timeless.data", program("counted.S"), terms="tsc=0", options=["--per-thread"],
                      status=None)
    rows = client("walk", "rb", timeless.path) + client("calls", "-", timeless.path)
    assert int(rows[-1][2]) == flow and {row[3] for row in rows if row[0] != "end"} == {"0"}
    sampled = spe.recording().write(tmp_path / "spe.data")
    for how in "walk", "parallel", "calls":
        assert client(how, "b", sampled, status=UNAVAILABLE)[-1][2:] == [
            "0", f"{sampled}: holds no trace of control flow"]


def test_standard_input(client, calls):
    assert client("walk", "b", "-", input=calls.path.read_bytes()) == client("walk", "b", calls.path)


@pytest.mark.parametrize("option", ["jobs=0", "jobs", "colour=red", "demangle=1", "time=soon", "tid=", "cpu=x"])
def test_a_wrong_option_is_refused(client, calls, option):
    assert option.split("=")[0] in client("walk", "b", calls.path, option, status=BAD_ARGUMENT)[-1][3]


def test_messages_have_no_control_characters(client, calls, tmp_path):
    path = tmp_path / "\x1b[2J"
    assert client("walk", "b", path, status=FAILED)[-1][3].startswith(rf"{tmp_path}/\x1b[2J: ")
    path.write_bytes(calls.path.read_bytes()[:20_000])
    assert only("warning", client("walk", "g", path))[0][0].startswith(rf"{tmp_path}/\x1b[2J: ")


def test_bad_input_neither_exits_nor_prints(client, tmp_path, corpus):
    for path in tmp_path / "missing", tmp_path, ROOT / "LICENSE":
        assert str(path) in client("walk", "b", path, status=FAILED)[-1][3]
    whole = record(tmp_path / "perf.data", program("calls.c", "-static"), 0).path.read_bytes()
    chance, outcomes = random.Random(1), set()
    for number in range(24):
        data = bytearray(whole)
        for _ in range(20):
            data[chance.randrange(len(data) if number % 2 else 400)] = chance.randrange(256)
        (tmp_path / "bad.data").write_bytes(data)
        rows = client(("walk", "parallel", "calls")[number % 3], "rbg", tmp_path / "bad.data", status=None)
        outcomes |= {int(rows[-1][1]), *(row[0] for row in rows)}
    assert {OK, FAILED, "gap"} <= outcomes
    # OpenCSD decodes these, and has a logger of its own.
    snapshot = shutil.copytree(corpus / "coresight" / "snapshots" / "TC2", tmp_path / "TC2")
    trace = bytearray((snapshot / "cstrace.bin").read_bytes())
    for _ in range(200):
        trace[chance.randrange(len(trace))] = chance.randrange(256)
    (snapshot / "cstrace.bin").chmod(0o644)
    (snapshot / "cstrace.bin").write_bytes(trace)
    assert only("gap", client("walk", "rg", snapshot))


def test_stopping_exceptions_lifetimes_and_misuse(tmp_path):
    made = record(tmp_path / "perf.data", program("calls.c", "-static"), 10)
    result = run(compiled(tmp_path, "library_contract.cpp", "c++17"), made.path)
    assert (result.stdout, result.stderr) == ("ok\n", "")


def test_arrow_streams_keep_their_contract(tmp_path):
    made = record(tmp_path / "perf.data", program("calls.c", "-static"), 40)
    result = run(compiled(tmp_path, "library_tables.cpp", "c++17"), made.path.name, cwd=tmp_path)
    assert (result.stdout, result.stderr) == (f"{made.instructions} instructions\n", "")


def dynamic_symbols(which):
    return {line.split()[-1] for line in run("nm", "-D", which, LIBRARY).stdout.splitlines()}


def test_exactly_the_headers_functions_are_exported():
    declared = re.findall(r"^\w[\w *]* (branchline_\w+)\(", (ROOT / "include/branchline/branchline.h").read_text(),
                          re.MULTILINE)
    released = "close contents last_error open resolve version walk walk_calls walk_parallel warning"
    exported = {name for name in dynamic_symbols("--defined-only") if "@@" in name}
    assert {name.split("@")[0] for name in exported} == set(declared)
    assert {f"branchline_{name}@@BRANCHLINE_1" for name in released.split()} <= exported
    assert {f"branchline_{name}@@BRANCHLINE_2" for name in ("interrupt", "table", "table_name")} <= exported
    assert dynamic_symbols("--defined-only") - exported == {name.split("@@")[1] for name in exported}
    assert "[libbranchline.so.1]" in run("readelf", "-d", LIBRARY).stdout


@pytest.mark.skipif(SANITIZER != "", reason="the standard library's assertions abort")
def test_nothing_that_prints_exits_or_takes_signals_is_linked():
    forbidden = re.compile(r"(_?_?exit|_Exit|quick_exit|abort|__assert_fail|raise|kill|signal|sigaction|setenv|"
                           r"std(out|err)|_ZSt4c(out|err|log)|(__)?v?[fd]?printf(_chk)?|puts|perror|v?errx?|"
                           r"v?warnx?|error|_ZN3fmt\w+vprint\w+)(@.*)?")
    imported = dynamic_symbols("--undefined-only")
    assert any(name.startswith("mmap") for name in imported)
    assert sorted(filter(forbidden.fullmatch, imported)) == []
