"""Output is the same for any number of jobs and any chunk size, even from damaged trace."""

import hashlib
import random
import re
import resource
import struct

import pytest

from support import pt
from support.emulated import program, record
from support.perfdata import ToolType
from support.run import branchline

pytestmark = pytest.mark.threads

VIEWS = [
    "script --ns --itrace=bxwpe -F +flags,+insnlen --show-switch-events",
    "script --itrace=pe --ns",
    "script --call-ret-trace",
    "script --ns --itrace=i13ieg4l4s50 -F +brstack",
    "script --ns --itrace=i64te",
    "script --itrace=i1ieZ -F tid,ip",
    "script --ns --itrace=qibe",
    "script --itrace=be -F +ipc",
    "report --stdio -n --sort pid,dso,symbol",
]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    setups = [("calls.c", "cyc", ["--per-thread"]), ("threads.c", "mtc_period=0", []),
              ("threads.c", "cyc,noretcomp", ["-C", "0,1"])]
    return [record(folder / f"{number}.data", program(source), 6, terms=f"{terms},psb_period=0",
                   options=options).path for number, (source, terms, options) in enumerate(setups)]


def trace_extents(data):
    at, size = struct.unpack_from("QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, length, payload = struct.unpack_from("IHHQ", data, at)
        at += length
        if kind == ToolType.AUXTRACE:
            yield at, payload
            at += payload


def damaged(data, seed):
    """Overwrites bits of trace with noise, overflows, and packets that are out of place."""
    chance = random.Random(seed)
    data = bytearray(data)
    extents = [extent for extent in trace_extents(data) if extent[1] > 64]
    for _ in range(chance.choice([0, 3, 40])):
        start, size = chance.choices(extents, [size for _, size in extents])[0]
        patch = chance.choice([pt.OVERFLOW, pt.OVERFLOW, pt.BAD, pt.PSB, pt.TRACE_STOP, pt.cbr(31),
                               pt.tsx("begin"), pt.mode(32), pt.tnt("TN" * 20), pt.disable(),
                               chance.randbytes(chance.randint(1, 30))])
        at = start + chance.randrange(size - len(patch))
        if chance.random() < 0.3:  # seams are just after a PSB
            at = max(start, min(data.find(pt.PSB, at) + chance.randrange(40), start + size - 32))
        data[at:at + len(patch)] = patch
    return data


@pytest.mark.parametrize("seed", range(18))
def test_output_is_the_same_for_any_jobs_and_chunks(tmp_path, recordings, seed):
    path = tmp_path / "perf.data"
    path.write_bytes(damaged(recordings[seed % len(recordings)].read_bytes(), seed))
    chance = random.Random(seed)
    for view in VIEWS:
        def digest(*options):
            result = branchline(*view.split(), "-i", path, *options)
            assert result.stdout != ""
            return hashlib.sha256(result.stdout.encode()).hexdigest(), result.stderr

        options = ["--jobs", chance.choice([1, 2, 3, 8, 32]), "--chunk-size", chance.choice([50, 700, 3000])]
        assert digest(*options) == digest("--jobs", 1, "--chunk-size", 1 << 24), (view, options)


@pytest.fixture(scope="module")
def long_recordings(tmp_path_factory):
    """With enough between two rare packets for the decoder to sprint."""
    folder = tmp_path_factory.mktemp("sprints")
    setups = [("calls.c", "mtc_period=0"), ("threads.c", "noretcomp"), ("calls.c", "cyc"), ("threads.c", "mtc"),
              ("threads.c", "cyc,mtc_period=0"), ("threads.c", "defer_tips,long_tnt")]
    # Where the damage falls depends on how the threads ran, and it must leave some whole periods.
    rounds = {"calls.c": 12, "threads.c": 200}
    return [record(folder / f"{number}.data", program(source), rounds[source], terms=f"{terms},psb_period=0").path
            for number, (source, terms) in enumerate(setups)]


@pytest.mark.parametrize("seed", range(18))
def test_sprints_give_what_single_steps_give(tmp_path, long_recordings, seed):
    """Asking for branches, or for a time that leaves nothing out, makes the decoder take each block."""
    source = long_recordings[seed % len(long_recordings)]
    path = tmp_path / "perf.data"
    path.write_bytes(damaged(source.read_bytes(), seed))
    chunks = ["--jobs", 1 + seed % 3, "--chunk-size", random.Random(seed).choice([900, 5000, 1 << 20])]

    def output(command, *options):
        return branchline(*command.split(), "-i", path, *options).stdout

    events = [line for line in output("script --ns --itrace=bpe").splitlines() if " branches:" not in line]
    # Among CPUs, the order within one instant depends on the steps in between.
    assert sorted(map(str.split, output("script --ns --itrace=pe", *chunks).splitlines())) == sorted(
        map(str.split, events))
    loader = re.search(r"/\S+/ld-linux\S*", output("script --no-itrace --show-mmap-events"))[0]
    for command in (f"profile --format bolt --binary {loader}",
                    "script --ns --itrace=i8192il40 -F time,ip,period,brstack",
                    "script --ns --itrace=i8192tl9 -F time,ip,period,brstack",
                    "script --ns --itrace=i32768tl9 -F cpu,time,ip,period,brstack"):
        assert output(command, *chunks) == output(command, "--time", "0,") != "", command


def statistics(path):
    stderr = branchline("script", "-i", path, "--itrace=e", "--jobs", 2, "--chunk-size", 1000, "--stats").stderr
    return [int(re.search(rf"{name}: (\d+)", stderr)[1]) for name in ("chunks", "chunks decoded twice")]


def test_statistics_split_the_cpu_time_into_parallel_and_serial(recordings):
    def times(*options):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        stderr = branchline("script", "-i", recordings[0], "--jobs", 2, "--stats", *options).stderr
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        parallel, serial = (float(re.search(rf"{kind} CPU time: (\S+) s", stderr)[1]) for kind in ("parallel", "serial"))
        assert serial > 0 and parallel + serial <= sum(after[:2]) - sum(before[:2]) + 0.001
        return parallel

    assert times("--itrace=b") > 0
    assert times("--no-itrace", "--reltime") == 0  # nothing to decode, and text that is made in order


def test_sound_trace_is_decoded_once(recordings):
    for path in recordings:
        chunks, twice = statistics(path)
        assert chunks > 3 and twice == 0


def test_trace_without_times_is_decoded_once(tmp_path):
    path = record(tmp_path / "perf.data", program("calls.c"), 6, terms="tsc=0,mtc=0,psb_period=0",
                  options=["--per-thread"]).path
    chunks, twice = statistics(path)
    assert chunks > 3 and twice == 0


def test_a_wrong_guess_is_decoded_again(tmp_path):
    """A TSC far ahead holds every later time back, which a worker that starts after it cannot know."""
    c = pt.assemble("loop: jnz loop")
    laps = b"".join(pt.psb(c.loop, pt.START + 100 * lap) + pt.tnt("T") * 1500 for lap in range(1, 9))
    path = pt.recording(tmp_path, c, pt.start(c.loop) + pt.tsc(pt.START + 50_000) + laps)
    assert statistics(path)[1] > 0
    pt.same_as_perf(path, "--itrace=b")
    times = pt.decode(path, "--itrace=b", "-F", "time", "--jobs", 2, "--chunk-size", 1000).split()
    assert set(times[1:]) == {"1.000525000:"}
