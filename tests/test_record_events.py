"""What `record` makes of tracepoints, hybrid processors, modifiers and owners, on this machine's kernel."""

import collections
import os
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from support.attrs import attrs, opened_events
from support.emulated import program
from support.other_pmus import machine_with, needs_root_and_two_cpus
from support.run import BUILD, ENVIRONMENT, branchline, perf
from support.sysfs import make_sysfs

pytestmark = needs_root_and_two_cpus

EXECS = ["sh", "-c", "/bin/true; /bin/false; exit 0"]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def record(data, options, *command, pmus=(), **settings):
    environment = machine_with(data.parent, *pmus) if pmus else ENVIRONMENT
    return branchline("record", "-o", data, *options.split(), *command, env=environment, **settings).stderr


def same_as_perf(*arguments, **options):
    ours, theirs = branchline(*arguments, **options), perf(*arguments, **options)
    assert ours.stdout == theirs.stdout
    return ours.stdout


def programs_in(text):
    return re.findall(r"filename=/\S*?(\w+) ", text)


def test_tracepoints_have_their_formats_in_a_file_and_in_a_pipe(data):
    options = "-e sched:sched_process_ex?? -e cpu-clock/period=1000000000/"
    record(data, options, *EXECS)
    assert programs_in(same_as_perf("script", "-i", data, "-F", "trace:event,trace")) == ["sh", "true", "false"]
    piped = subprocess.run([BUILD / "branchline", "record", "-o", "-", *options.split(), *EXECS],
                           capture_output=True, check=True, env=ENVIRONMENT).stdout
    for tool in (perf, branchline):
        assert programs_in(tool("script", "-i", "-", input=piped).stdout) == ["sh", "true", "false"]


def test_a_killed_recorder_leaves_the_formats(data):
    # On one CPU, the sample of true is in the file once false is. The patterns keep the header's command line
    # from being found instead.
    record(data, "-e sched:sched_process_exec", "taskset", "-c", 0, "sh", "-c",
           f"/bin/true; /bin/fals?; until grep -qa '/bin/fals[e]' {data}; do sleep 0.1; done; kill -9 $PPID",
           status=-signal.SIGKILL)
    assert "true" in programs_in(branchline("script", "-i", data).stdout)
    branchline("repair", "-i", data, "-o", data.with_name("repaired"))
    assert "true" in programs_in(perf("script", "-i", data.with_name("repaired")).stdout)


def test_all_filters_of_a_tracepoint_hold(data):
    record(data, '-e sched:sched_process_exec --filter filename~"/bin/*"||pid<0 --filter filename~"*e"', *EXECS)
    assert programs_in(branchline("script", "-i", data).stdout) == ["true", "false"]
    assert "refuses the filter" in record(data, "-e sched:sched_switch --filter nothing==1", "true", status=1)


@pytest.mark.parametrize("options", ["-e cycles:u --per-thread", "-e r3c:u", "-e {cycles,faults}:u"])
def test_an_event_is_opened_on_each_kind_of_core(data, options):
    events = opened_events(record(data, f"-vv {options}", "true", pmus=["cpu_core", "cpu_atom"]))
    cores = [(int(attr["type"]) if "type" in attr else int(attr["config"], 16) >> 32, [cpu for _, cpu, _ in places])
             for attr, places in events if attr.get("type") != "1"]
    assert cores == ([(100, [-1]), (4, [-1])] if "thread" in options else [(100, [1]), (4, [0])])
    assert re.search(r"cpu_atom/\w+/.*cpu_core/\w+/", same_as_perf("evlist", "-i", data), re.DOTALL)


def test_both_kinds_of_core_give_samples(data):
    spin = program("spin.c", "-O0")
    record(data, "-e cycles:u --sample-cpu", "sh", "-c", f"taskset -c 0 {spin} 30; taskset -c 1 {spin} 30",
           pmus=["cpu_core", "cpu_atom"])
    assert set(same_as_perf("script", "-i", data, "-F", "cpu,event").replace(" ", "").split()) == {
        "[000]cpu_core/cycles/u:", "[001]cpu_atom/cycles/u:"}


def test_an_event_that_one_kind_of_core_lacks_is_left_to_the_other(data):
    assert "there is no cpu_atom/LLC-loads/" in record(data, "-e LLC-loads", "true", pmus=["cpu_core", "cpu_atom"])
    assert perf("evlist", "-i", data).stdout.split() == ["cpu_core/LLC-loads/", "dummy:u"]


def test_the_cpus_choose_among_the_kinds_of_core(data):
    record(data, "-e cycles -C 1", "true", pmus=["cpu_core", "cpu_atom"])
    assert perf("evlist", "-i", data).stdout.split() == ["cpu_atom/cycles/", "dummy:u"]


def test_a_weak_group_that_does_not_fit_falls_apart(data):
    events = "{cycles,instructions,branches,branch-misses}"
    assert "Invalid argument" in record(data, f"-e {events}", "true", pmus=["cpu"], status=1)
    log = record(data.parent / "weak" / "data", f"-vv -e {events}:SW", "true", pmus=["cpu"])
    assert "each member stands alone" in log
    for attr, places in opened_events(log)[-4:]:
        assert attr["enable_on_exec"] == attr["freq"] == "1" and "GROUP" not in attr["read_format"]
        assert not any(has_leader for _, _, has_leader in places)


def test_a_leaders_samples_hold_the_counts_of_its_group(data):
    closing_line = record(data, "-e {faults/period=1/,minor-faults}:Su --per-thread", "true")
    names = collections.Counter(same_as_perf("script", "-i", data, "-F", "event").split())
    assert len(names) == 2 and f"recorded {names['faults/period=1/:']} samples" in closing_line


def test_levels_alone_keep_their_meaning_in_a_branch_filter(data):
    """perf forgets them."""
    assert attrs(record(data, "-vv -e cycles -j u", "true", pmus=["cpu"]))[0]["branch_sample_type"] == "USER|ANY"
    header = perf("report", "-i", data, "--header-only").stdout
    assert "contains samples with branch stack" in header and "cpu pmu capabilities: branches=32" in header


@pytest.mark.parametrize("terms, stored", [("low=1", ()), ("third=3", (0x30,)), ("config3=1,fourth=7", (1, 7))])
def test_terms_in_config3_and_config4_make_the_stored_attr_longer(data, terms, stored):
    log = record(data, f"-vv -e wide/{terms}/", "true", pmus=["wide"])
    assert tuple(int(word, 16) for word in re.findall(r"config[34] +(0x\w+)", log)) == tuple(filter(None, stored))
    contents = data.read_bytes()
    size, start = struct.unpack_from("QQ", contents, 16)
    assert size - 16 == 128 + 8 * len(stored) and struct.unpack_from(f"{len(stored)}Q", contents, start + 128) == stored
    assert branchline("evlist", "-i", data).stdout == f"wide/{terms}/\n"


def test_the_newest_perf_reads_the_longer_attr(data, newest_perf):
    record(data, "-e wide/fourth=7/", "true", pmus=["wide"])
    assert "size: 144" in newest_perf("evlist", "-v", "-i", data).stdout


def test_data_addresses_are_resolved_in_maps_that_were_there_before(data):
    with subprocess.Popen(["sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idle:
        idle.stdout.readline()
        record(data, f"-e faults -d -p {idle.pid}", "true")
    assert re.search(r"rw-p \[stack\]", same_as_perf("script", "-i", data, "--show-mmap-events"))


def test_all_build_ids_go_into_the_header(data):
    record(data, "-e dummy:u --buildid-all", "true")
    assert "BUILD_ID" not in re.search("missing features:.*", perf("report", "-i", data, "--header-only").stdout)[0]
    assert "/libc.so" in same_as_perf("buildid-list", "-i", data)


def test_a_users_processes_and_no_others(data):
    user = 3_000_000 + os.getpid()
    with subprocess.Popen(["sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, user=user) as idle:
        idle.stdout.readline()
        log = record(data, f"-vv -e cpu-clock -u {user}", "true")
    assert set(re.findall(r"pid (\d+) ", log)) == {str(idle.pid)}
    assert "has no process" in record(data, f"-e cpu-clock -u {user}", "true", status=1)


def test_a_cgroup_and_nothing_else(data):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = ([path for _, path, kind, options, *_ in mounts if kind == "cgroup" and "perf_event" in options] +
             [path for _, path, kind, *_ in mounts if kind == "cgroup2"])
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("no cgroup can be made here")
    (cgroup := Path(roots[0]) / f"branchline-test-{os.getpid()}").mkdir()
    try:
        record(data, f"-e faults -c 1 -a -G {cgroup.name}", "sh", "-c",
               f"/bin/false; echo $$ >{cgroup}/cgroup.procs; exec /bin/true")
    finally:
        cgroup.rmdir()
    assert set(same_as_perf("script", "-i", data, "-F", "comm").split()) - {"sh"} == {"true"}


@pytest.mark.parametrize("options, status, message", [
    ("-e sched:nothing", 2, "no tracepoint sched:nothing"),
    ("-e cpu-clock:W", 2, "is for a {GROUP}"),
    ("-e cpu-clock -G .", 2, "needs whole CPUs"),
    ("-e cpu-clock -a -G no/such", 1, "no cgroup no/such"),
    ("-e cpu-clock -a -G .,.", 2, "more cgroups than events"),
    ("-e cpu-clock -u no-such-user", 2, "no user no-such-user"),
    ("-e cpu-clock --all-user --all-kernel", 2, "exclude each other"),
    ("-e cpu-clock -b", 1, "branch stacks need a hardware event"),
    ("-e cpu-clock -j sideways", 2, "unknown kind of branch 'sideways'"),
    ("-e cpu-clock -b -j any", 2, "only once"),
    ("--emulate -d", 2, "--data does not work with --emulate"),
    ("-e intel_pt//u -b", 2, "--itrace=l"),
    ("-e intel_pt/ptw/u", 2, "lacks the capability ptwrite"),
    ("-e intel_pt/fup_on_ptw/u", 2, "needs ptw"),
    ("-e intel_pt//u -e cycles/aux-output/u", 2, "needs the modifier p"),
    ("-e intel_pt//u --filter start~0x1000", 2, "intel_pt has no 'start', only filter and tracestop"),
    ("-e intel_pt//u --filter stop~0x1000", 2, "intel_pt has no 'stop'"),
    ("-e cs_etm//u --filter tracestop~0x1000/8", 2, "cs_etm has no 'tracestop'"),
    ("-e cs_etm//u --filter filter~0x1000/8,stop~0x2000", 2, "cannot mix"),
    ("-e cs_etm/contextid/u -C 1", 1, "CPU 1's trace unit cannot do contextid"),
    ("-e cs_etm/timestamp=2/u -C 1", 1, "ETMv3 takes only"),
    ("-e cs_etm//u --per-thread -T", 1, "CPU 0's trace unit cannot do timestamp"),
    ("-e arm_spe//u -F 99", 2, "not a frequency"),
    ("-e arm_spe/event_filter=1/u", 2, "filters only by the bits"),
    ("-e arm_spe//u --filter filter~0x1000/8", 2, "no address filters"),
    ("-e arm_spe//u -S -m ,1", 2, "at least 2 pages"),
])
def test_refusals(data, options, status, message):
    make_sysfs(data.parent, "intel_pt", "cs_etm", "arm_spe_0")
    words = [word.replace("~", " ") for word in options.split()]
    assert message in branchline("record", "-o", data, *words, "true", status=status,
                                 env={**ENVIRONMENT, "SYSFS_PATH": str(data.parent)}).stderr
