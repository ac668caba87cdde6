"""Every filter and option works or is refused, also when it is repeated."""

import json
import re

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.perfdata import PerfData
from support.run import branchline
from support.stacks import folded

READERS = [["report"], ["script"], ["check"], ["flame", "--folded"], ["last"], ["latency", "main"], ["top"],
           ["timeline", "-o", "/dev/null"], ["inject", "--itrace", "-o", "/dev/null"]]


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    return record(tmp_path_factory.mktemp("threads") / "perf.data", program("threads.c", "-static"), "3")


def count(path, *options):
    return int(re.search(r"Event count \(approx.\): (\d+)", branchline("report", "-i", path, *options).stdout)[1])


def refusal(*arguments, **options):
    return branchline(*arguments, status=2, **options).stderr


def test_an_option_with_one_value_refuses_two():
    commands = re.findall(r"^  (\S+)", branchline("--help").stdout, re.M)
    adding = {"time", "itrace", "image", "event", "filter", "dlarg", "process", "thread", "binary"}
    tried = 0
    for command in commands:
        for name, value in re.findall(r"--([\w-]+) ([A-Z]+)  ", branchline(command, "--help").stdout):
            if value == "LIST" or name in adding or f"{command} {name}" in (
                    "profile input", "profile raw-pt", "profile weight", "record output"):
                continue
            # The first value may be refused too, and then the message names the option as well.
            assert refusal(command, f"--{name}=1", f"--{name}=2").startswith(f"branchline: --{name}: ")
            tried += 1
    assert tried > 80


def test_what_replaces_an_earlier_value_says_so(threads, tmp_path):
    view = ["script", "-i", threads.path, "--itrace=e"]
    assert "'time' replaces 'ip'" in branchline(*view, "-F", "ip", "-F", "time").stderr
    assert branchline(*view, "-F", "ip", "-F", "hw:time", "-F", "+tid").stderr == ""
    assert "replaces" in record(tmp_path / "a", "/bin/true", options=["-o", tmp_path / "b"]).stderr


@pytest.mark.parametrize("words", [
    "script --itrace=i1i --itrace=i9i", "script --itrace=g4 --itrace=g5",
    "script --reltime --deltatime", "script -D --pid 1", "script -D --itrace=b",
    "script --no-itrace --call-trace", "report --no-itrace --itrace=b", "report -s sym -s dso",
    "script --raw-pt x --header", "script --raw-pt x --cpuid skylake", "buildid-list -k -i x",
    "archive --list --all x", "timeline -o t.html", "timeline -o t.pftrace.gz", "flame -o f.svg",
    "flame -o f.folded", "flame --folded -o f.HTML"])
def test_what_would_be_dropped_is_refused(tmp_path, words):
    assert "--help" in refusal(*words.split(), cwd=tmp_path) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("option, first, second", [
    ("-C", "0", "1"), ("--time", "0%-10%", "50%-60%"), ("-S", "main", "work"), ("--comms", "threads", "worker")])
def test_repeated_filters_add_up(threads, option, first, second):
    def lines(*values):
        options = [word for value in values for word in (option, value)]
        return branchline("script", "-i", threads.path, "--itrace=i1i", "-F", "tid", *options).stdout.count("\n")
    assert lines(first, second) == lines(first) + lines(second) > max(lines(first), lines(second))


def test_shares_of_time_add_up_in_every_command(threads):
    parts = []
    for share in ("0%-30%", "30%-100%"):
        parts.append(count(threads.path, "--time", share))
        verdict = json.loads(branchline("check", "--json", "-i", threads.path, "--time", share).stdout)
        assert parts[-1] == verdict["instructions"] == sum(folded(threads.path, "--time", share).values())
    assert sum(parts) == threads.instructions and min(parts) > 0


@pytest.mark.parametrize("arm", [False, True])
def test_a_filter_is_refused_if_the_trace_lacks_its_subject(tmp_path, arm):
    path = tmp_path / "perf.data"
    if arm:
        record_arm(path, arm_program("counted_arm.S"), status=None)
    else:
        record(path, program("counted.S"), terms="tsc=0", options=["--per-thread"], status=None)
    for command in READERS:
        assert "no CPUs" in refusal(*command, "-i", path, "-C", "0")
        assert "no times" in refusal(*command, "-i", path, "--time", "5,6")


def test_a_filter_is_refused_if_samples_lack_its_subject(tmp_path):
    data = PerfData()
    data.event("cycles", sample_type="IP PERIOD")
    data.sample(ip=1)
    path = data.write(tmp_path / "perf.data")
    for option in ("--cpu=0", "--time=1,2", "--pid=1"):
        assert "samples of 'cycles' have no" in refusal("report", "-i", path, option)
    assert "has no trace" in branchline("report", "-i", path, "--itrace=b").stderr


@pytest.mark.parametrize("text", [b"main\nwork\n", b"\xef\xbb\xbfmain \r\n\r\nwork", b"main\rwork\r"])
def test_names_from_a_file(threads, tmp_path, text):
    (tmp_path / "names").write_bytes(text)
    view = ["script", "-i", threads.path, "--itrace=b", "-S"]
    assert branchline(*view, f"file://{tmp_path}/names").stdout == branchline(*view, "main,work").stdout != ""


def test_a_file_of_names_must_be_text(tmp_path):
    (tmp_path / "wide").write_text("main\n", encoding="utf-16")
    (tmp_path / "empty").write_text("\n")
    for name, words in [("wide", "save it as UTF-8"), ("empty", "no names"), ("absent", "can be read")]:
        assert words in refusal("script", "-S", f"file://{tmp_path}/{name}")


def test_a_comma_within_brackets_is_part_of_its_name(tmp_path):
    code = pt.assemble("start: nop; _Z1fIiiEvv: nop; _Zlt1AS_: nop; last: ret")
    path = pt.recording(tmp_path, code, pt.start(code.start) + pt.disable())
    shown = pt.decode(path, "--itrace=i1i", "-F", "ip,sym", "-S", "operator<,f<int, int>,last")
    assert [line.split(None, 1)[1] for line in shown.splitlines()] == ["f<int, int>", "operator<", "last"]


def test_inject_filters_recorded_samples_by_code(tmp_path):
    code = pt.assemble("first: nop; second: ret")
    data = PerfData()
    data.event("cycles")
    data.mmap2(str(code.path), pt.BASE, 0x1000, 0x1000, pid=7)
    for address in (code.first, code.second):
        data.sample(ip=address, pid=7, time=5)
    branchline("inject", "--itrace", "-S", "second", "-i", data.write(tmp_path / "in"), "-o", tmp_path / "out")
    assert pt.decode(tmp_path / "out", "-F", "ip,sym").split()[1:] == ["second"]
