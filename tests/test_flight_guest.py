"""The flight recorder on a real kernel's AUX rings. One boot makes all the recordings."""

import re

import pytest

from support import guest
from support.emulated import record
from support.flight import ask, flight, kept, marks_during, numbers, trigger_of
from support.run import branchline, perf

PT = "-e intel_pt/mtc=0/u"
CONTROL = "--control fifo:/commands,/acks"
# For each recording: its options, and what runs.
RUNS = {
    "slow": (f"{PT} --per-thread --trigger-slower handle=200ms", "FLIGHT play /server"),
    "crash": (f"{PT} -m ,64K --trigger-crash", "taskset -c 1 FLIGHT play /short crash 11"),
    "place": (f"{PT} --trigger landmark --keep 2 {CONTROL}",
              "taskset -c 1 FLIGHT play /short pass 0 wait / pass 0 wait / pass 0"),
    "asked": (f"{PT} --per-thread -T -S {CONTROL}", "FLIGHT play /short ask 0 wait / play /short"),
    "switched": (f"{PT} --switch-output {CONTROL}", "taskset -c 1 FLIGHT wait / signal 12 wait / play /short"),
    "overwritten": (f"{PT} --overwrite --snapshot=e", "taskset -c 1 FLIGHT play /short"),
    "threads": (f"{PT} --threads",
                "taskset -c 0 sh -c 'taskset -c 1 FLIGHT play /short & taskset -c 2 FLIGHT play /short; wait'"),
}
SHORT = 4000  # requests


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    guest.find_kernel()
    work = tmp_path_factory.mktemp("guest")
    root, program = work / "root", flight("-static")
    guest.install(root, program, program)
    for name, steps in {"server": "serve 5000", "short": f"slow 1 serve {SHORT}"}.items():
        emulated = record(work / name, program, *steps.split(), terms="mtc=0,psb_period=0", options=["--per-thread"], noise=False)
        (root / name).write_bytes(b"".join(piece for _, _, piece in guest.trace_pieces(emulated.path)))
    script = "".join(f"branchline record -o {name}.data {options} {command} >{name}.text 2>&1\n"
                     for name, (options, command) in RUNS.items())
    return guest.boot(root, script.replace("FLIGHT", str(program)))


def test_one_slow_request_in_5000_is_kept_whole_and_explained(out):
    """A busy host can stall the guest, and so make other requests slow too. With coarse times, the mark of 3777 can
    seem to lie in one just before it, but never in one after it."""
    assert "warning" not in (out / "slow.text").read_text()
    path = next(path for path in reversed(kept(out / "slow.data")) if 3777 in marks_during(path, trigger_of(path)))
    latency = ask("latency handle --explain", path)
    assert latency["max"] > 200_000_000 and "rehash" in latency["cause"]
    assert "rehash" in perf("script", "-f", "-i", path, "--itrace=b", "-F", "ip,sym").stdout


def test_a_crash_keeps_the_end_of_a_ring_that_has_wrapped(out):
    (path,) = kept(out / "crash.data")
    assert trigger_of(path)["signal"] == 11
    assert numbers(path)[-1] == SHORT - 1
    assert len(guest.trace_pieces(path)[0][2]) <= 64 << 10


def test_each_file_has_all_the_trace_that_led_up_to_it(out):
    assert re.search(r"in 3 snapshots .* the oldest 1 file deleted", (out / "place.text").read_text())
    assert [numbers(path) for path in kept(out / "place.data")] == [list(range(SHORT))] * 2


def test_the_program_asks_for_a_snapshot(out):
    assert "in 1 snapshot " in (out / "asked.text").read_text()
    assert numbers(out / "asked.data") == list(range(SHORT))


def test_a_switched_file_has_the_maps_of_the_one_before(out):
    assert numbers(kept(out / "switched.data")[1]) == list(range(SHORT))


def test_overwrite_with_trace(out):
    assert numbers(out / "overwritten.data") == list(range(SHORT))


def test_threads_drain_trace_into_one_file(out):
    path = out / "threads.data"
    assert sorted(numbers(path)) == sorted([*range(SHORT)] * 2)
    view = ["script", "-f", "-i", path, "--itrace=c", "-F", "cpu,addr"]
    assert sorted(branchline(*view).stdout.splitlines()) == sorted(perf(*view).stdout.splitlines())
