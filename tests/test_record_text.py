"""The text of headers, records, dumps and the rarer sample fields, compared with perf."""

import re

import pytest

from support import specimens
from support.perfdata import Feature, PerfData
from support.run import branchline, perf

SHOW_ALL = [f"--show-{kind}-events"
            for kind in "task mmap switch namespace cgroup lost bpf text-poke".split()]

RECORDINGS = """autofdo/perf-kernel.data linux-perf-data/sleep.compressed.pipe.data
    linuxtracepoints/pipe.data quipper/perf.data.branch_stack_hw_index
    quipper/perf.data.branch_stack_spec quipper/perf.data.group_desc-4.14
    quipper/perf.data.hybrid_topology quipper/perf.data.i686-3.4 quipper/perf.data.numatopology-3.2
    quipper/perf.data.piped.ctx_switch_namespaces-4.14 quipper/perf.data.piped.lost_samples-4.4
    quipper/perf.data.piped.header_features_aligned-6.12
    quipper/perf.data.piped.target.throttled-3.4 quipper/perf.data.raw_callgraph_branch-3.4
    """.split()


def assert_as_perf(path, *options):
    command = ["script", "-f", "-i", path, *options]
    # perf names the vDSO by its own temporary copy.
    expected = re.sub(r"/tmp/perf-vdso.so-\w+", "[vdso]", perf(*command).stdout).splitlines()
    assert expected
    assert branchline(*command).stdout.splitlines() == expected


@pytest.mark.parametrize("options", [
    ["--header", "-F", "tid"],
    ["--header", "-I", "-F", "tid"],
    ["-F", "comm,pid,tid,time,misc", *SHOW_ALL],
    ["-D", "-F", "tid"],
], ids=["header", "topology", "records", "dump"])
def test_public_recordings(corpus, options):
    for name in RECORDINGS:
        assert_as_perf(corpus / "containers" / name, *options)


def test_showing_rounds_keeps_samples_in_order(corpus):
    """perf stops sorting."""
    command = ["script", "-f", "-F", "tid,time", "-i", corpus / "containers" / RECORDINGS[0]]
    ours, theirs = (run(*command, "--show-round-events").stdout for run in (branchline, perf))
    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())
    assert ours.replace("PERF_RECORD_FINISHED_ROUND\n", "") == perf(*command).stdout


@pytest.mark.parametrize("name", ["perf.data.intel_pt-4.14", "ubench-ptw.data"])
def test_dump_of_intel_pt(corpus, name):
    assert_as_perf(corpus / "intel-pt" / name, "-D", "-F", "tid")


def test_rare_features(tmp_path):
    assert_as_perf(specimens.rare_features().write(tmp_path / "perf.data"), "--header-only")


def test_every_record_line(tmp_path):
    assert_as_perf(specimens.sideband().write(tmp_path / "perf.data"), "-F", "+misc", *SHOW_ALL)


@pytest.mark.parametrize("data", [
    specimens.sideband(), specimens.rich_samples(),
    specimens.counter_samples(group=False), specimens.counter_samples(group=True),
], ids=["sideband", "samples", "counter", "group"])
def test_dump(tmp_path, data):
    assert_as_perf(data.write(tmp_path / "perf.data"), "-D", "-F", "tid")


@pytest.mark.parametrize("group", [False, True])
def test_each_counter_that_moved_is_a_sample(tmp_path, group):
    assert_as_perf(specimens.counter_samples(group).write(tmp_path / "perf.data"))


@pytest.mark.parametrize("fields", ["misc,weight,ins_lat,phys_addr", "iregs,uregs",
                                    "data_page_size,code_page_size"])
def test_sample_fields(tmp_path, fields):
    assert_as_perf(specimens.rich_samples().write(tmp_path / "perf.data"), "-F", fields)


def test_data_source(tmp_path):
    """perf pads it to the longest so far."""
    path = specimens.rich_samples().write(tmp_path / "perf.data")

    def lines(run):
        output = run("script", "-F", "data_src", "-i", path).stdout
        return [line.rstrip() for line in output.splitlines()]

    assert lines(branchline) == lines(perf)


@pytest.mark.parametrize("arch", ["x86_64", "i686", "aarch64", "armv7l", "ppc64le", "s390x"])
def test_register_names(tmp_path, arch):
    data = PerfData(arch=arch)
    data.event("cycles", "TID TIME REGS_INTR", sample_regs_intr=2**64 - 1)
    data.sample(time=1, regs_intr=range(64))
    assert_as_perf(data.write(tmp_path / "perf.data"), "-F", "iregs")


def test_bpf_output(tmp_path):
    data = PerfData()
    data.event("bpf-output", "IP TID TIME CPU PERIOD RAW", type=1, config=10)
    for time, raw in enumerate([b"hello, world!", b"\1\2\3", b"a\0b", b"full"], 1):
        data.sample(time=time, raw=raw)
    assert_as_perf(data.write(tmp_path / "perf.data"))


@pytest.mark.parametrize("pipe", [False, True])
def test_a_tracepoint_is_named_and_printed_by_its_format(tmp_path, pipe):
    assert_as_perf(specimens.tracepoints().write(tmp_path / "perf.data", pipe))


def test_public_tracepoints(corpus):
    assert_as_perf(corpus / "containers/linuxtracepoints/pipe.data")


def test_a_tracepoint_string_outside_its_payload_is_not_followed(tmp_path):
    path = specimens.tracepoints(place=6 << 16 | 0xfff0).write(tmp_path / "perf.data")
    assert branchline("script", "-i", path).stdout.endswith("demo:greet: [damaged payload]\n")


def test_header_only_shows_the_features_of_a_pipe(tmp_path):
    """perf script stops before it has read them."""
    path = specimens.sideband().write(tmp_path / "perf.data", pipe=True)
    assert "# hostname : test\n" in branchline("script", "--header-only", "-i", path).stdout


def test_a_damaged_feature_does_not_hide_the_later_ones(tmp_path):
    data = specimens.sideband()
    data.features[Feature.HOSTNAME] = data.pack("I", 1000)
    result = branchline("script", "--header-only", "-i", data.write(tmp_path / "perf.data"))
    assert "hostname" not in result.stdout and "# arch : x86_64\n" in result.stdout
    assert "a feature is too short" in result.stderr


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    data = PerfData()
    data.event("\x1b[1m")
    data.features[Feature.HOSTNAME] = data.string("\x1b[2J")
    data.comm("\x1b[3m", pid=7, time=1)
    data.mmap2("/a\x1b[4m", 0x1000, 0x1000, pid=7, time=2)
    data.sample(ip=0x1000, pid=7, time=3)
    path = data.write(tmp_path / "perf.data")
    output = branchline("script", "--header", "-D", *SHOW_ALL, "-i", path).stdout
    assert "\x1b" not in output and r"\x1b[2J" in output
