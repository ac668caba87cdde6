"""`record --emulate` for AArch64: perf and OpenCSD must decode exactly what the plugin counted."""

import collections
import re
import shutil
import signal

import pytest

from support.emulated import arm_program, perf_instructions, program, record_arm
from support.opencsd import listed_instructions, opencsd_listing
from support.run import branchline, perf, run

both_layouts = pytest.mark.parametrize("cpus", [None, "0-3"], ids=["per-thread", "cpu-wide"])


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def checked_listing(recording):
    listing = opencsd_listing(recording.path)
    assert listed_instructions(listing) == recording.instructions
    assert perf_instructions(recording.path) == recording.instructions
    return listing


@both_layouts
@pytest.mark.parametrize("source, flags, terms", [
    ("calls.c", [], ""), ("calls.c", ["-static"], "retstack,cycacc"),
    ("threads.c", ["-static"], "@tmc_etr0,timestamp")])
def test_plugin_perf_and_opencsd_agree(data, source, flags, terms, cpus):
    recording = record_arm(data, arm_program(source, *flags), 2, terms=terms, cpus=cpus)
    assert recording.stdout == run(program(source), 2).stdout
    checked_listing(recording)


def test_a_program_counted_in_its_source(data):
    recording = record_arm(data, arm_program("counted_arm.S"), status=128 + signal.SIGILL,
                           cwd=data.parent)
    assert recording.instructions == 963
    exceptions = re.findall(r"I_EXCEPT : Exception.; +([\w ]+);", checked_listing(recording))
    assert exceptions[:2] == ["Call", "Data Fault"]


def test_signal_handlers_return(data):
    recording = record_arm(data, arm_program("signals.c", "-static"), terms="retstack", cpus="0-1")
    assert "generated code" not in recording.stderr
    exceptions = re.findall(r"I_EXCEPT : Exception.; +([\w ]+);", checked_listing(recording))
    assert exceptions.count("Data Fault") == 1 and "IRQ" in exceptions


def test_packets_are_those_of_hardware(data):
    def counted(terms, binary=arm_program("calls.c", "-static")):
        recording = record_arm(data, binary, 4, terms=terms, cpus="0")
        return collections.Counter(re.findall(r"\tI_(\w+) :", opencsd_listing(recording.path)))

    plain = counted("")
    expected = """ASYNC TRACE_INFO TRACE_ON TIMESTAMP EXCEPT ADDR_CTXT_L_64IS0 ADDR_MATCH ADDR_S_IS0
        ADDR_L_32IS0 ATOM_F1 ATOM_F2 ATOM_F3 ATOM_F4 ATOM_F5 ATOM_F6""".split()
    assert set(plain) >= set(expected)
    other = counted("retstack,cycacc")
    assert other["ADDR_S_IS0"] < plain["ADDR_S_IS0"]
    assert other["CCNT_F2"] and other["CCNT_F3"]
    assert counted("cycacc", arm_program("long_block_arm.S"))["CCNT_F1"]


def test_threads_migrate_over_cpus_that_share_a_sink(data):
    recording = record_arm(data, arm_program("threads.c"), 1500, cpus="2,5-7")
    lines = perf("script", "-i", data, "--itrace=i1000i", "-F", "tid,cpu").stdout.splitlines()
    places = {tuple(line.split()) for line in lines}
    assert {cpu for _, cpu in places} == {"[002]", "[005]", "[006]", "[007]"}
    assert len({tid for tid, _ in places}) == 7 and len(places) > 7
    assert recording.instructions // 1000 - 4 <= len(lines) <= recording.instructions // 1000
    dump = branchline("script", "-i", data, "--no-itrace", "--show-switch-events").stdout
    assert "PERF_RECORD_SWITCH_CPU_WIDE OUT" in dump


def test_cpus_beyond_the_fixed_trace_ids(data):
    checked_listing(record_arm(data, arm_program("calls.c", "-static"), 1, cpus="47-48,200"))


def test_the_program_chooses_the_protocol_and_the_sysroot_its_libraries(data, tmp_path):
    (tmp_path / "lib").mkdir()
    for name in ["ld-linux-aarch64.so.1", "libc.so.6"]:
        found = run("aarch64-linux-gnu-gcc", f"-print-file-name={name}").stdout.strip()
        shutil.copy(found, tmp_path / "lib")
    branchline("record", "--emulate", "-o", data, "--sysroot", tmp_path, arm_program("calls.c"))
    assert "name = cs_etm//u" in perf("report", "-i", data, "--header-only").stdout
    assert f"{tmp_path}/lib/libc.so.6" in perf("buildid-list", "-i", data).stdout


@pytest.mark.parametrize("arguments, status, message", [
    (["-e", "intel_pt//u"], 2, "must be cs_etm/TERMS/u"),
    (["-e", "cs_etm/cyc/u"], 2, "unknown term 'cyc'"),
    (["-e", "cs_etm/timestamp=0/u", "-C", "0"], 2, "needs timestamp and contextid"),
    (["-C", "0-200"], 2, "IDs for 111 CPUs"),
    (["--sysroot", "missing"], 1, "cannot use the sysroot missing"),
])
def test_refusals(data, arguments, status, message):
    result = branchline("record", *arguments, arm_program("calls.c"), status=status, cwd=data.parent)
    assert message in result.stderr and not data.exists()
