"""Decoding a pipe while it is written: `script -i -` and `top`."""

import re
import struct
import subprocess
import threading
import time

import pytest

from support import pt
from support.emulated import program, recorded_instructions
from support.host import repeated_if_stalled
from support.perfdata import ToolType
from support.run import BUILD, ENVIRONMENT, SANITIZER, branchline, run

pytestmark = pytest.mark.threads

PIPE = subprocess.PIPE


def start(*arguments, **streams):
    return subprocess.Popen([BUILD / "branchline", *map(str, arguments)], env=ENVIRONMENT, **streams)


@pytest.fixture
def processes():
    """Kills what a test started, also if it hangs."""
    started = []
    timer = threading.Timer(300, lambda: [process.kill() for process in started])
    timer.start()
    yield started
    timer.cancel()
    for process in started:
        process.kill()
        process.wait()


def test_script_prints_while_the_program_waits(processes):
    recorder = start("record", "--emulate", "-o", "-", "--", program("phases.c"), stdin=PIPE,
                     stdout=PIPE, stderr=subprocess.DEVNULL)
    script = start("script", "-i", "-", "--itrace=ce", "-F", "addr,sym", stdin=recorder.stdout, stdout=PIPE)
    processes += [recorder, script]
    calls = 0
    while calls < 1000:
        line = script.stdout.readline()
        assert line and b"trace error" not in line and b"after_the_wait" not in line
        calls += line.endswith(b" before_the_wait\n")
    assert recorder.poll() is None
    recorder.stdin.close()
    rest = script.stdout.read()
    assert (rest.count(b" after_the_wait\n"), b"trace error" in rest) == (1000, False)
    assert (script.wait(), recorder.wait()) == (0, 3)


def rounds_of(stream):
    start_of_round, at = 0, 16
    while at < len(stream):
        kind, _, size = struct.unpack_from("IHH", stream, at)
        at += size + (struct.unpack_from("Q", stream, at + 8)[0] if kind == ToolType.AUXTRACE else 0)
        if kind == ToolType.FINISHED_ROUND:
            yield stream[start_of_round:at]
            start_of_round = at
    yield stream[start_of_round:]


def trickle(processes, pieces, *arguments, gap):
    """The output of a command whose input comes slowly, and with its records cut in two."""
    process = start(*arguments, "-i", "-", stdin=PIPE, stdout=PIPE)
    processes.append(process)

    def feed():
        for piece in pieces:
            for half in piece[:len(piece) // 2], piece[len(piece) // 2:]:
                process.stdin.write(half)
                process.stdin.flush()
                time.sleep(gap / 2)
        process.stdin.close()

    threading.Thread(target=feed).start()
    output = process.stdout.read().decode()
    assert process.wait() == 0
    return output


@pytest.fixture(scope="module", params=[[], ["--per-thread"]], ids=["per-cpu", "per-thread"])
def layout(request):
    return request.param


def record_threads(folder, layout, turns):
    """A recording in pipe format, and its count of instructions."""
    result = subprocess.run([BUILD / "branchline", "record", "--emulate", "-o", "-", *layout, "--",
                             program("threads.c"), str(turns)], capture_output=True, check=True,
                            env=ENVIRONMENT)
    path = folder / "pipe.data"
    path.write_bytes(result.stdout)
    return path, recorded_instructions(result.stderr.decode())


@pytest.fixture(scope="module")
def piped(layout, tmp_path_factory):
    """A round ends only when every thread has passed it, so their number depends on the host."""
    folder = tmp_path_factory.mktemp("live")
    attempts = (record_threads(folder, layout, 30000) for _ in range(10))
    return next(one for one in attempts if len(list(rounds_of(one[0].read_bytes()))) > 6)


def test_a_slow_pipe_gives_the_same_as_a_file(processes, piped):
    path, _ = piped
    view = ["script", "--ns", "--itrace=i10007ipeg", "--show-switch-events", "--show-task-events"]
    pieces = list(rounds_of(path.read_bytes()))
    whole = sorted(branchline(*view, "-i", path).stdout.splitlines())
    for jobs in 1, 3:
        assert sorted(trickle(processes, pieces, *view, "--jobs", jobs, gap=0.08).splitlines()) == whole


def overlapping_rounds():
    """CPU 0 runs ahead in the first round, so CPU 1's records in the second are older than CPU 0's."""
    code = pt.assemble("loop: nop; jnz loop")
    data = pt.empty_recording(code, per_cpu=True, switches=2)

    def at(ticks):
        return pt.nanoseconds(pt.START + ticks)

    def turns(*times):
        return b"".join(pt.tsc(pt.START + ticks) + pt.enable(code.loop) + pt.tnt("T") + pt.fup(code.loop)
                        + pt.disable() for ticks in times)

    def trace(cpu, packets):
        data.auxtrace(packets, reference=pt.START, index=cpu, cpu=cpu)

    for tid in 8, 9:
        data.fork(pt.PID, pt.PID, tid=tid, ptid=pt.PID, time=at(0))
    for cpu, tid in enumerate([pt.PID, 8]):
        data.itrace_start(pid=pt.PID, tid=tid, cpu=cpu, time=at(100))
    data.comm("ahead", pid=pt.PID, cpu=0, time=at(9000))
    trace(0, pt.psb() + pt.mode(64) + turns(1000, 8000, 10000))
    trace(1, pt.psb() + pt.mode(64) + turns(1000))
    data.finished_round()
    data.switch(False, pid=pt.PID, tid=9, cpu=1, time=at(2000))
    data.comm("behind", pid=pt.PID, tid=9, cpu=1, time=at(4000))
    trace(1, turns(3000, 5000, 11000))
    data.finished_round()
    return data


def test_records_from_before_a_pause_keep_their_times(processes, tmp_path):
    data = overlapping_rounds()
    view = ["script", "--ns", "--itrace=i2ie", "-F", "comm,tid,cpu,time,ip,sym", "--show-switch-events"]
    first, *rest = rounds_of(data.as_pipe())
    process = start(*view, "-i", "-", stdin=PIPE, stdout=PIPE)
    processes.append(process)
    process.stdin.write(first)
    process.stdin.flush()
    live = [process.stdout.readline().decode()]  # only a pause lets the first round out
    process.stdin.write(b"".join(rest))
    process.stdin.close()
    live += process.stdout.read().decode().splitlines(keepends=True)
    saved = branchline(*view, "-i", data.write(tmp_path / "perf.data")).stdout.splitlines(keepends=True)

    def of_cpu(cpu, lines):
        return [line for line in lines if f"[00{cpu}]" in line]

    assert [line.split()[:2] for line in of_cpu(1, live) if "loop" in line] == [
        ["demo", "8"], ["demo", "9"], ["behind", "9"], ["behind", "9"]]
    assert [of_cpu(cpu, live) for cpu in (0, 1)] == [of_cpu(cpu, saved) for cpu in (0, 1)]


def test_true_stacks_come_while_the_program_waits(processes):
    recorder = start("record", "--emulate", "-o", "-", "--", program("phases.c"), stdin=PIPE,
                     stdout=PIPE, stderr=subprocess.DEVNULL)
    script = start("script", "-i", "-", "--itrace=i1ig2", "--true-stacks", "-S", "before_the_wait",
                   "-F", "ip,sym", stdin=recorder.stdout, stdout=PIPE)
    processes += [recorder, script]
    lines = (line.split()[-1] for line in script.stdout if line.strip())
    assert [next(lines), next(lines)] == [b"before_the_wait", b"main"]
    assert recorder.poll() is None
    recorder.stdin.close()
    assert set(lines) == {b"before_the_wait", b"main"}


def test_live_stacks_of_coroutines_lack_only_what_is_not_known_yet(processes):
    stream = subprocess.run([BUILD / "branchline", "record", "--emulate", "-o", "-", "--",
                             program("coroutines.c"), "late"], capture_output=True, check=True,
                            env=ENVIRONMENT).stdout
    view = ["script", "--itrace=i1ig", "-S", "yield,only_alpha,only_beta", "-F", "ip,sym"]
    output = trickle(processes, [stream[:-8], stream[-8:]], *view, gap=1)
    chains = {" ".join(chain.split()[1::2]) for chain in output.strip().split("\n\n")}
    assert chains - {"yield request [unknown]"} == {
        "yield request alpha", "yield request beta", "only_alpha alpha", "only_beta beta"}


def tables(output):
    """Each table's total, dropped share and counts by function."""
    for table in output.strip().split("\n\n"):
        heading, _, *rows = table.splitlines()
        total, dropped = re.match(r"(\d+) instructions, .* ([\d.]+)% of the trace dropped", heading).groups()
        yield int(total), float(dropped), {row.split()[4]: int(row.split()[2]) for row in rows}


@repeated_if_stalled
def test_top_counts_as_report_does(processes, piped):
    path, instructions = piped
    output = trickle(processes, rounds_of(path.read_bytes()), "top", gap=0.15)
    first, *_, (total, dropped, counts) = tables(output)
    assert first[0] < total and (total, dropped) == (instructions, 0)
    report = branchline("report", "-i", path, "-n", "-q", "--sort", "symbol").stdout
    assert counts["collatz_steps"] == int(re.search(r"(\d+) +\[\.\] collatz_steps", report)[1])


def test_top_counts_no_other_event_as_instructions(tmp_path):
    code = pt.assemble("start: nop; jz start; end: hlt")
    data = pt.empty_recording(code)
    data.sample(data.event("cycles"), ip=code.start, pid=pt.PID, time=pt.nanoseconds(pt.START), period=1000)
    data.auxtrace(pt.start(code.start) + pt.tnt("TTN") + pt.fup(code.end) + pt.disable(),
                  reference=pt.START * 2, tid=pt.PID)
    top = ["top", "-i", data.write(tmp_path / "perf.data")]
    assert branchline(*top).stdout.startswith("6 instructions")
    assert branchline(*top, "--itrace=i1ib").stdout.startswith("6 instructions")
    assert branchline(*top, "--no-itrace").stdout.startswith("1000 events")
    assert re.match(r"100\d events", branchline(*top, "--itrace=b").stdout)


def test_top_runs_a_program_and_passes_its_status_on():
    result = branchline("top", "--emulate", "--", program("phases.c"), 5000, input=b"", status=3)
    total, _, counts = list(tables(result.stdout))[-1]
    assert total == recorded_instructions(result.stderr)
    assert min(counts["before_the_wait"], counts["after_the_wait"]) > 5 * 5000


@pytest.mark.skipif(SANITIZER != "", reason="sized for the speed of a plain build")
def test_top_drops_what_it_cannot_keep_up_with(processes):
    """Each bit of this trace stands for 4,000 instructions, and each of those becomes a sample."""
    c = pt.assemble("loop: .rept 3999; nop; .endr; jnz loop")
    data = pt.empty_recording(c)
    for number in range(60):
        ticks = pt.START + 1000 * number
        trace = pt.psb(c.loop, ticks) + pt.tnt("T") * 2000 + bytes(2 << 20) + pt.psb(c.loop, ticks + 500)
        data.aux(0, len(trace), pid=pt.PID, time=pt.nanoseconds(ticks + 900))
        data.auxtrace(trace, reference=ticks + 900, tid=pt.PID)
        data.finished_round()
    process = start("top", "-i", "-", "--itrace=i1ig", "--jobs", 1, stdin=PIPE, stdout=PIPE)
    processes.append(process)
    process.stdin.write(data.as_pipe())
    process.stdin.flush()
    while not (match := re.search(rb"([\d.]+)% of", process.stdout.readline())) or float(match[1]) == 0:
        assert process.poll() is None
    assert float(match[1]) < 100


def test_top_in_a_terminal(tmp_path):
    def tmux(*words):
        return run("tmux", "-S", tmp_path / "socket", "-f", "/dev/null", *words).stdout

    def wait_for(pattern):
        deadline = time.monotonic() + 300
        while not re.search(pattern, screen := tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)
        return screen

    command = f"sleep 600 | {{ {BUILD}/branchline top --emulate -- {program('phases.c')} 90000; echo ended $?; }}"
    tmux("new-session", "-d", "-x", 90, "-y", 12, command)
    try:
        lines = wait_for(r"\A.*\n.*\n.*before_the_wait\n(.+\n){8}").splitlines()
        assert "instructions" in lines[0] and lines[1].split()[0] == "Share"
        tmux("send-keys", "q")
        wait_for("ended 0")
    finally:
        tmux("kill-server")


@pytest.mark.parametrize("arguments, status, complaint", [
    ([], 2, "name a program"), (["-i", "x", "--", "true"], 2, "not both"),
    (["--emulate", "--", "/no/such/program"], 1, "/no/such/program")])
def test_top_refusals(arguments, status, complaint):
    result = branchline("top", *arguments, status=status, stdin=subprocess.DEVNULL)
    assert complaint in result.stderr and result.stdout == ""
