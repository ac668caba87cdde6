"""Intel BTS, against perf on files built from the branches of an emulated run."""

import re
import struct

import pytest

from support.emulated import record
from support.names import program_without_stubs
from support.perfdata import PerfData
from support.run import branchline, perf

PMU_TYPE = 6
KERNEL_ENTRY = 0xFFFFFFFF81000000
TRUNCATED = 1
EMPTY = bytes(24)  # a record that is no branch


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    """Records of real branches, with the kernel in place of every other gap, and some oddities."""
    path = tmp_path_factory.mktemp("bts") / "pt.data"
    record(path, program_without_stubs("calls.c"), 1)
    text = perf("script", "-i", path, "--itrace=b", "-F", "ip,addr").stdout
    pairs = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"(\w+) => +(\w+)", text)]
    pairs = [(a, b or KERNEL_ENTRY * (n % 2)) for n, (a, b) in enumerate(pairs)]
    plain = pairs[0][1]
    pairs[10:10] = [(0, 0), (0x1000, plain), (plain, KERNEL_ENTRY), (KERNEL_ENTRY, plain),
                    (plain, plain)]
    return [struct.pack("<3Q", *pair, 0x10 * (n % 2)) for n, pair in enumerate(pairs)]


def recording(buffers, snapshots=False, timed=False):
    data = PerfData()
    data.event("intel_bts//", sample_type="IP TID IDENTIFIER" + " TIME" * timed, type=PMU_TYPE)
    data.auxtrace_info(2, [PMU_TYPE, 0, 1, 0, 1, snapshots])
    data.comm("calls", pid=7, time=1)
    data.mmap2(str(program_without_stubs("calls.c")), 0x400000, 0x100000, pid=7, time=2)
    offset = 0
    for number, records in enumerate(buffers, 1):
        data.auxtrace(trace := b"".join(records), offset, reference=100 * number, tid=7)
        data.aux(offset, len(trace), TRUNCATED * (number == 1), pid=7, time=100 * number - 10)
        data.comm(f"part{number}", pid=7, time=100 * number + 10)
        offset += len(trace)
    data.exit(7, time=1000)
    return data


def assert_same(*arguments):
    """No buffer may end with a branch, since perf would leave that out."""
    ours = branchline(*arguments).stdout
    assert ours and ours.splitlines() == perf(*arguments).stdout.splitlines()


@pytest.mark.parametrize("arguments", [
    [], ["--itrace=be"], ["--itrace=cr", "-F", "+flags"], ["--itrace=bs5", "-F", "+flags,+insnlen"],
    ["--call-ret-trace"], ["--itrace=b", "--show-task-events"], ["-D"]], ids=str)
@pytest.mark.parametrize("timed", [False, True])
def test_script(tmp_path, branches, arguments, timed):
    data = recording([[*branches[:700], EMPTY], [*branches[700:1500], EMPTY], [*branches[-900:], b"cut off!"]],
                     timed=timed)
    assert_same("script", "-i", data.write(tmp_path / "perf.data"), *arguments)


def test_snapshots_lose_their_overlap(tmp_path, branches):
    data = recording([[*branches[:300], EMPTY], [*branches[200:300], EMPTY, *branches[300:600], EMPTY],
                      [*branches[900:1000], EMPTY]], snapshots=True)
    assert_same("script", "-i", data.write(tmp_path / "perf.data"), "--itrace=b")


def test_the_record_that_ends_a_buffer_counts_though_perf_leaves_it_out(tmp_path, branches):
    path = recording([branches[:3]]).write(tmp_path / "perf.data")
    for tool, count in ((branchline, 3), (perf, 2)):
        assert tool("script", "-i", path, "--itrace=b").stdout.count("\n") == count


def test_report_counts_branches(tmp_path, branches):
    path = recording([[*branches, EMPTY]]).write(tmp_path / "perf.data")
    ours, theirs = (sorted(tool("report", "-i", path, "--no-children", "-q", "-n").stdout.split())
                    for tool in (branchline, perf))
    assert "fibonacci" in ours and ours == theirs
    assert "only branches" in branchline("script", "-i", path, "--itrace=i1i").stderr


@pytest.mark.threads
def test_any_jobs_and_chunk_size(tmp_path, branches):
    path = recording([branches[:999], [b"cut off!"], branches[999:]]).write(tmp_path / "perf.data")
    arguments = ["script", "-i", path, "--itrace=be", "-F", "+flags,+callindent"]
    expected = branchline(*arguments, "-j1").stdout
    for jobs, size in [(1, 50), (2, 1), (3, 333), (4, 4800)]:
        assert branchline(*arguments, "-j", jobs, "--chunk-size", size).stdout == expected


def test_a_short_description_is_refused(tmp_path):
    data = recording([])
    data.auxtrace_info(2, [PMU_TYPE])
    result = branchline("script", "-i", data.write(tmp_path / "perf.data"), status=1)
    assert "Intel BTS description is damaged" in result.stderr
