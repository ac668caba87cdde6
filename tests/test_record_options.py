"""Each option of `record` works or is refused, and names are taken as `latency` takes them."""

import re

import pytest

from support.emulated import arm_program, perf_instructions, program, record, record_arm
from support.run import ENVIRONMENT, branchline, perf, run
from support.sysfs import make_sysfs

SOURCE = """
#define APART __attribute__((noipa))
volatile int sink;
APART __attribute__((cold)) void complain() { sink = 0; }
namespace store {
APART void put(int) { sink = 1; }
APART void put(long, char) { sink = 2; }
template <int N> APART void many() { sink = N; }
}
extern "C" {
APART void split(int rare) { if (rare) { complain(); sink = 3; complain(); } sink = 4; }
APART void plain() { sink = 5; }
void other_name() __attribute__((alias("plain")));
APART static void chosen() { sink = 6; }
static void* choose() { return (void*)chosen; }
void indirect() __attribute__((ifunc("choose")));
}
int main() { using namespace store; many<1>(), many<2>(), many<3>(), many<4>(), many<5>(); indirect(); }
"""


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


@pytest.mark.parametrize("option", ["-T", "--switch-events"])
def test_an_option_that_needs_times_turns_them_on(data, option):
    record_arm(data, arm_program("calls.c", "-static"), 1, options=[option])
    assert len(set(branchline("script", "-i", data, "--itrace=c", "--ns", "-F", "time").stdout.split())) > 10


def test_switch_records_can_be_left_out(data):
    record(data, "sleep", "0.01", options=["--per-thread", "--no-switch-events"])
    assert "SWITCH" not in branchline("script", "-i", data, "--no-itrace", "--show-switch-events").stdout


def test_emulated_records_are_compressed_and_attrs_are_shown(data):
    recording = record(data, program("threads.c", "-static"), 2, options=["-z", "-vv"])
    assert "perf_event_attr:" in recording.stderr and "warning" not in recording.stderr
    assert "COMPRESSED events" in perf("report", "--stats", "-i", data).stdout
    assert perf_instructions(data) == recording.instructions
    assert branchline("check", "-i", data).stderr == ""


@pytest.mark.parametrize("options, message", [
    ("-T --per-thread -e intel_pt/tsc=0/u", "need times"),
    ("--switch-events --per-thread -e intel_pt/tsc=0/u", "need times"),
    ("--emulate --per-thread --sample-cpu", "does not tell its CPU"),
    ("--emulate --no-switch-events", "needs --per-thread"),
    ("--emulate --filter=", "empty"),
    ("--emulate --trigger=", "empty"),
    ("-e cpu-clock:u -m 8,8", "needs a trace event"),
    ("-e mem:0x1000:rx", "for execution or for data"),
    ("-e cs_etm//u -F 99", "traces every branch"),
    ("-e cs_etm//u -c 99", "traces every branch"),
])
def test_refusals(tmp_path, options, message):
    make_sysfs(tmp_path, "cs_etm").write_text("1")
    result = branchline("record", *options.split(), "true", status=2, cwd=tmp_path,
                        env={**ENVIRONMENT, "SYSFS_PATH": str(tmp_path)})
    assert message in result.stderr


@pytest.fixture(scope="module")
def filtered(tmp_path_factory):
    """The symbols that a filter covers. The PMU is the kernel's software one, so nothing is recorded."""
    folder = tmp_path_factory.mktemp("filter@home")
    make_sysfs(folder, "cs_etm").write_text("1")
    run("g++", "-O2", "-xc++", "-", "-o", folder / "app", input=SOURCE.encode())
    symbols = {f"{int(start, 16):#x}/{int(size, 16):#x}": name for start, size, name in
               re.findall(r"^(\w+) (\w+) [Tt] (?!other_name)(.*)$", run("nm", "-SC", folder / "app").stdout, re.M)}

    def covered(name):
        text = branchline("record", "-e", "cs_etm//u", "--per-thread", "--filter", f"filter {name} @{folder}/app",
                          "-vv", "true", status=1, cwd=folder, env={**ENVIRONMENT, "SYSFS_PATH": str(folder)}).stderr
        return [symbols[place] for place in re.findall(r"filter (0x\w+/0x\w+)@", text.partition("\n")[0])] or text

    return covered


@pytest.mark.parametrize("name, symbols", [
    ("put", ["store::put(int)", "store::put(long, char)"]), ("store::put #2", ["store::put(long, char)"]),
    ("put(long, char)", ["store::put(long, char)"]), ("other_name", ["plain"]), ("plain@app", ["plain"]),
    ("indirect", ["chosen"]), ("split", ["split", "split.cold"]), ("split #1", ["split"])])
def test_a_filter_covers_all_that_its_name_means(filtered, name, symbols):
    assert filtered(name) == symbols


def test_a_name_that_needs_too_many_filters_is_refused(filtered):
    assert "4 address filters on this machine, and these names mean 5" in filtered("many")
