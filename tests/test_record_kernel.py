"""Records software events from this machine's kernel. perf must read each without a warning."""

import collections
import contextlib
import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.attrs import attrs
from support.emulated import program
from support.run import BUILD, ENVIRONMENT, branchline, perf, run
from support.sysfs import make_sysfs

FIELDS = ["-F", "comm,pid,tid,ip,sym,dso"]
# A timer's sample can fall anywhere, also where perf has the wrong name.
PLACES = ["-F", "comm,pid,tid,ip,dso"]


def allowed(*options):
    """Only root may count on being allowed. Others skip what their kernel forbids."""
    if os.geteuid() != 0 and perf("record", "-e", "dummy:u", "-o", "/dev/null", *options, "true",
                                  status=None).returncode != 0:
        pytest.skip("kernel.perf_event_paranoid forbids this")


@pytest.fixture(scope="module", autouse=True)
def may_record():
    allowed()


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


@pytest.fixture(scope="module")
def spin():
    return program("spin.c", "-O0")


def record(data, *arguments, event="cpu-clock:u", **options):
    return branchline("record", "-e", event, "-o", data, *arguments, **options).stderr


@contextlib.contextmanager
def running(*command, **options):
    """A process in a group of its own, once the program that spins has started."""
    with subprocess.Popen([str(word) for word in command], env=ENVIRONMENT, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True,
                          **options) as process:
        try:
            assert process.stdout.readline() == "spinning\n"
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def recorder(data, *arguments, **options):
    return running(BUILD / "branchline", "record", "-e", "cpu-clock:u", "-o", data, *arguments,
                   **options)


def samples(data, *options):
    """What perf prints. We must print the same places."""
    result = perf("script", "-i", data, *PLACES, *options)
    ours = branchline("script", "-i", data, *PLACES, *options)
    assert (result.stderr, ours.stderr) == ("", "")
    assert ours.stdout == result.stdout
    return perf("script", "-i", data, *FIELDS, *options).stdout


def unfinished_samples(data):
    """perf stops at the last round that the header counts. We read on, and warn."""
    result = perf("script", "-i", data, *PLACES)
    ours = branchline("script", "-i", data, *PLACES)
    assert result.stderr == "" and ours.stderr.count("\n") == 1
    assert "the recorder did not finish" in ours.stderr
    assert collections.Counter(result.stdout.splitlines()) <= collections.Counter(ours.stdout.splitlines())
    return perf("script", "-i", data, *FIELDS).stdout


def threads_in(text, function="turn"):
    return set(re.findall(rf"^ *spin +\d+/(\d+) +\w+ {function} ", text, re.MULTILINE))


def count(what, closing_line):
    return int(re.search(rf"(\d+) {what}", closing_line)[1])


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


@pytest.mark.parametrize("options", ["", "-m 1 -F 200", "-m 256K", "-z", "-z9", "-c 500000", "-B"])
def test_every_sample_is_in_the_file(data, spin, options):
    closing_line = record(data, *options.split(), spin, 100)
    text = samples(data)
    assert len(threads_in(text)) == 2 and text.count("\n") == count("samples", closing_line)


def test_records_wrap_around_a_ring_of_one_page(data, spin):
    closing_line = record(data, "-m", 1, "-F", 1000, "-g", spin, 200)
    text = perf("script", "-i", data, "-F", "tid").stdout
    assert text.count("\n") == count("samples", closing_line) and data.stat().st_size > 3 * 4096


def test_compression_shrinks_the_file(data, spin):
    closing_line = record(data, "-z", "-F", 20000, spin)
    assert data.stat().st_size < count("samples", closing_line) * 40 / 2
    assert "compressed : Zstd, level = 1" in perf("report", "-i", data, "--header-only").stdout


def test_call_chains(data, spin):
    record(data, "-g", spin)
    assert re.search(r" turn \(.*\n.* spin \(.*\n.* main \(", samples(data))


def test_kernel_samples_have_names(data):
    allowed("-a")
    record(data, "dd", "if=/dev/urandom", "of=/dev/null", "count=50000", event="cpu-clock")
    kernel = [line for line in samples(data).splitlines() if "kernel.kallsyms" in line]
    assert kernel and not any("[unknown]" in line for line in kernel)


def test_a_group_is_in_the_header(data, spin):
    record(data, spin, event="faults:u,{cpu-clock,task-clock}:u")
    assert "# group: {cpu-clock,task-clock}" in perf("report", "-i", data, "--header-only").stdout


def test_emulation_can_leave_out_build_ids(data, spin):
    branchline("record", "--emulate", "-B", "-o", data, spin, 0)
    assert bytes.fromhex(build_id(spin)) not in data.read_bytes()


def test_per_thread_follows_one_thread(data, spin):
    record(data, "--per-thread", spin)
    assert len(threads_in(samples(data))) == 1


@pytest.mark.parametrize("option, threads", [("-p", 2), ("--per-thread -p", 2), ("-t", 1)])
def test_attaching_finds_threads_and_maps(data, spin, option, threads):
    with running(spin, 60000) as process:
        record(data, *option.split(), process.pid, "sleep", 0.3)
    assert len(threads_in(samples(data))) == threads
    assert f"{build_id(spin)} {spin}" in perf("buildid-list", "-i", data).stdout


def test_attaching_ends_with_the_process(data, spin):
    with running(spin, 500) as process:
        assert count("samples", record(data, "-p", process.pid)) > 0


@pytest.mark.parametrize("option", ["-a", "-C"])
def test_whole_cpus(data, spin, option):
    allowed("-a")
    cpu = min(os.sched_getaffinity(0))
    with running("taskset", "-c", cpu, spin, 60000):
        record(data, *([option, cpu] if option == "-C" else [option]), "sleep", 0.3)
    result = perf("script", "-i", data, *FIELDS)
    assert len(threads_in(result.stdout)) == 2 and result.stderr == ""


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_pipe(spin, options):
    piped = subprocess.run([BUILD / "branchline", "record", "-e", "cpu-clock:u", "-o", "-",
                            *options, spin], capture_output=True, check=True,
                           env=ENVIRONMENT)
    assert piped.stderr.startswith(b"spinning\n")
    for tool in (perf, branchline):
        result = tool("script", "-i", "-", *FIELDS, input=piped.stdout)
        assert result.stdout.count("\n") == count("samples", piped.stderr.decode())
        assert len(threads_in(result.stdout)) == 2 and result.stderr == ""


@pytest.mark.parametrize("options, has_ids",
                         [([], True), (["--buildid-mmap"], True), (["-B"], False)])
def test_build_ids_are_in_map_records(data, spin, options, has_ids):
    record(data, *options, spin)
    maps = perf("script", "-i", data, "--show-mmap-events").stdout
    assert (f"<{build_id(spin)}>" in maps) == has_ids
    assert (bytes.fromhex(build_id(spin)) in data.read_bytes()) == has_ids


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_the_file_is_valid_while_recording_and_after_sigkill(data, spin, options):
    with recorder(data, "-F", 200, *options, spin, 60000) as process:
        unfinished_samples(data)
        time.sleep(1.2)
        process.kill()
    assert len(threads_in(unfinished_samples(data))) == 2
    times = [float(word[:-1]) for word in perf("script", "-i", data, "-F", "time").stdout.split()]
    assert times[-1] - times[0] > 0.2
    assert perf("report", "-i", data, "--stdio").stderr == ""


def test_a_file_that_cannot_grow_keeps_what_it_has(data, spin):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    message = record(data, "-m", 8, spin, 5000, preexec_fn=limit, status=1)
    assert re.search(r"File too large; its first \d+ bytes are a valid recording", message)
    assert threads_in(perf("script", "-i", data, *FIELDS).stdout)


def test_many_rings_share_one_limit_on_locked_memory(data):
    """A ring for each of many threads is charged as one for each of many CPUs would be."""
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 0:
        pytest.skip("the kernel sets no limit")
    rings = 63 + os.cpu_count()
    limit = rings * 2 * resource.getpagesize()  # enough for the smallest rings
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"] * (os.geteuid() == 0)
    idle = (f"import threading, time\nfor _ in range({rings - 1}): "
            "threading.Thread(target=time.sleep, args=[60]).start()\nprint('spinning', flush=True); time.sleep(60)")
    with running(*unprivileged, sys.executable, "-c", idle) as process:
        def attach(*options, status):
            return run("prlimit", f"--memlock={limit}", *unprivileged, BUILD / "branchline", "record", "-o", data,
                       "-e", "cpu-clock:u", "--per-thread", "-p", process.pid, *options, "true", status=status).stderr

        refusal = attach("-m", "64M", status=1)
        assert f"{limit >> 10} KiB more (RLIMIT_MEMLOCK)" in refusal and not data.exists()
        assert "the rings were shrunk" in attach(status=0)
    assert samples(data, "--show-task-events").count("PERF_RECORD_COMM") == rings


def has_zombie_child(pid):
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if path.read_bytes().rpartition(b")")[2].startswith(b" Z %d " % pid):
                return True
    return False


def test_losses_just_before_the_end_are_counted_and_in_the_file(data, spin):
    with recorder(data, "-m", 1, spin, 100) as process:
        process.send_signal(signal.SIGSTOP)
        while not has_zombie_child(process.pid):
            time.sleep(0.05)
        process.send_signal(signal.SIGCONT)
        closing_line = process.communicate()[1]
    lost = count("records lost", closing_line)
    assert lost > 50 and "(-m)" in closing_line
    for tool in (perf, branchline):
        lines = tool("script", "-i", data, "--show-lost-events").stdout
        assert sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", lines))) == lost
    branchline("check", "-i", data, status=1)


@pytest.mark.parametrize("command, status", [(["sh", "-c", "kill"], 2), (["false"], 1),
                                             (["sh", "-c", "kill -ABRT $$"], 134)])
def test_a_command_that_fails_at_once(data, command, status):
    data.write_text("earlier")
    record(data, *command, status=status)
    assert "PERF_RECORD_EXIT" in samples(data, "--show-task-events")
    assert Path(f"{data}.old").read_text() == "earlier"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_recording_and_the_command(data, spin, number):
    with recorder(data, spin, 60000) as process:
        time.sleep(0.2)
        process.send_signal(number)
        assert process.wait(60) == 128 + signal.SIGTERM
    assert threads_in(samples(data))


def test_control_descriptors(data, spin):
    (commands_in, commands), (acks, acks_out) = os.pipe(), os.pipe()

    def ask(command):
        os.write(commands, command)
        assert os.read(acks, 5) == b"ack\n\0"

    with recorder(data, "-D", -1, "--control", f"fd:{commands_in},{acks_out}", spin, 60000,
                  pass_fds=(commands_in, acks_out)) as process:
        time.sleep(0.6)
        assert unfinished_samples(data) == ""
        ask(b"enable\n")
        time.sleep(0.2)
        ask(b"bogus\n")
        ask(b"stop")
        assert process.wait(60) == 0
        assert "ignoring 'bogus'" in process.stderr.read()
    assert threads_in(samples(data))
    for descriptor in (commands_in, commands, acks, acks_out):
        os.close(descriptor)


def test_verbose_text_is_perfs(data):
    ours, theirs = (
        tool("record", "-vv", "-o", data, "--buildid-mmap", "-e", "cpu-clock:u", "true").stderr
        for tool in (branchline, perf))
    # The two fields in which the newest perf differs from 6.1.
    theirs = re.sub(r"  exclude_guest +1\n", "", re.sub(r"(  size +)128\n", r"\g<1>144\n", theirs))
    assert ours[:ours.index("sys_perf_event_open")] in theirs


def old_kernel(version):
    return {**ENVIRONMENT, "OLD_KERNEL": str(version),
            "LD_PRELOAD": str(program("old_kernel.c", "-shared", "-fPIC"))}


NEWEST_FIRST = ["PERF_FORMAT_LOST support", "build_id", "bpf_event", "ksymbol", "comm_exec",
                "mmap2"]


@pytest.mark.parametrize("version, dropped", [(600, 0), (519, 1), (511, 2), (419, 4), (312, 6)])
def test_features_are_dropped_newest_first_and_only_once(data, spin, version, dropped):
    log = record(data, "-vv", spin, event="cpu-clock:u,task-clock:u", env=old_kernel(version))
    assert re.findall("switching off (.*)", log) == NEWEST_FIRST[:dropped]
    assert log.count("sys_perf_event_open failed, error -22") == dropped
    assert ("build_id" in attrs(log)[0]) == (version >= 512)
    assert threads_in(samples(data))
    assert f"{build_id(spin)} {spin}" in perf("buildid-list", "-i", data).stdout
    header = perf("report", "-i", data, "--header-only").stdout
    assert version >= 512 or "BUILD_ID" not in re.search("missing features:.*", header)[0]


def test_a_kernel_that_refuses_everything(data):
    assert "cannot record cpu-clock:u" in record(data, "true", env=old_kernel(206), status=1)
    assert not data.exists()


def test_filters_by_number_range_and_file(tmp_path, spin):
    """The PMU here is the kernel's software one, so the recording fails after -vv has spoken."""
    make_sysfs(tmp_path, "cs_etm").write_text("1")
    symbols = {name: (int(start, 16), int(size, 16)) for start, size, name in
               re.findall(r"^(\w+) (\w+) T (\w+)$", run("nm", "-S", spin).stdout, re.MULTILINE)}
    turn, main = symbols["turn"], symbols["main"]

    def resolved(text):
        log = branchline("record", "-e", "cs_etm//u", "--per-thread", "--filter", text, "-vv", "true", status=1,
                         cwd=tmp_path, env={**ENVIRONMENT, "SYSFS_PATH": str(tmp_path)}).stderr
        return re.search("Address filter: (.*)", log)[1]

    assert resolved(f"filter turn #1 / main @ {spin} filter 0x10/32, filter * @{spin}") == (
        f"filter {turn[0]:#x}/{sum(main) - turn[0]:#x}@{spin},filter 0x10/0x20,"
        f"filter 0x0/{spin.stat().st_size:#x}@{spin}")
    assert resolved(f"start 0x10,stop spin #g@{spin}") == f"start 0x10,stop {symbols['spin'][0]:#x}@{spin}"


def test_list_explains_what_is_missing(tmp_path):
    text = branchline("list", env={**ENVIRONMENT, "SYSFS_PATH": str(tmp_path)}).stdout
    assert len(re.findall(r"(intel_pt|intel_bts|cs_etm|arm_spe) .*not available: \S", text)) == 4
    assert "cpu-clock" in text
    make_sysfs(tmp_path, "cs_etm")
    text = branchline("list", env={**ENVIRONMENT, "SYSFS_PATH": str(tmp_path)}).stdout
    assert "sinks: 20070000.etr tmc_etf0\n" in text


@pytest.mark.parametrize("arguments, status, message", [
    ("-e nothing true", 2, "unknown event 'nothing'"),
    ("-e cpu-clock:x true", 2, "unknown modifier 'x'"),
    ("-e cpu-clock, true", 2, "unknown event ''"),
    ("-e {cpu-clock true", 2, "lacks the }"),
    ("-e arm_spe// true", 1, "no PMU named arm_spe"),
    ("-e cpu-clock", 2, "no program"),
    ("-e cpu-clock ./missing", 1, "cannot run ./missing"),
    ("-e cpu-clock -p 99999999", 1, "no process or thread 99999999"),
    ("-e cpu-clock -C 4000 true", 1, "no CPU 4000"),
    ("-e cpu-clock -m 0 true", 2, "not a number from 1"),
    ("-e cpu-clock -F 10 -c 10 true", 2, "exclude each other"),
    ("-e cpu-clock -S true", 2, "need a trace event"),
    ("-e cpu-clock --aux-sample true", 2, "no trace event"),
    ("-e cpu-clock --control pipe true", 2, "--control takes"),
    ("-e cpu-clock --call-graph dwarf true", 2, "only fp"),
    ("--emulate --overwrite true", 2, "--overwrite does not work with --emulate"),
    ("-e cs_etm/@nowhere/ true", 1, "this machine has: 20070000.etr tmc_etf0"),
    ("-e cs_etm/cycac/ true", 2, "cs_etm has branch_broadcast, cc_threshold, configid"),
    ("-e cs_etm/preset=16/ true", 2, "from 0 to 15"),
    ("-e cs_etm// -C 0 true", 1, "CPU 0's trace unit cannot do timestamp"),
    ("-e cs_etm//,cs_etm// true", 2, "only one trace event"),
    ("-e cs_etm// -m ,1 true", 2, "at least 2 pages"),
    ("-e cs_etm// -m ,1 -S1M true", 2, "do not fit"),
    ("-e cs_etm//,cs -S --aux-sample true", 2, "exclude each other"),
    ("-e cs_etm/aux-action=pause/ true", 2, "start-paused"),
    ("-e cs_etm// -e cs --filter start~1 true", 2, "must follow the -e of a trace"),
    ("-e cs_etm// --filter only true", 2, "not filter, start, stop or tracestop"),
    ("-e cs_etm// --filter filter~nothing@/bin/sh true", 1, "no function nothing"),
    ("-e cs_etm// --filter filter~0x1000 true", 2, "needs a size"),
])
def test_refusals_leave_the_old_file_alone(data, arguments, status, message):
    data.write_text("earlier")
    environment = ENVIRONMENT
    if "cs_etm" in arguments:
        make_sysfs(data.parent, "cs_etm")
        environment = {**ENVIRONMENT, "SYSFS_PATH": str(data.parent)}
    words = [word.replace("~", " ") for word in arguments.split()]
    result = branchline("record", *words, status=status, cwd=data.parent, env=environment)
    assert message in result.stderr and data.read_text() == "earlier"
