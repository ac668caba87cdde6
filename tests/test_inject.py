"""inject: perf must read our file as it reads its own."""

import itertools
import resource
import signal
import subprocess
import tempfile
import time

import pytest

from support import spe
from support.emulated import arm_program, program, record, record_arm
from support.run import BUILD, ENVIRONMENT, branchline, perf

LAYOUTS = {"per-cpu": ["-C", "0-2"], "per-thread": ["--per-thread"]}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inject")
    return {name: record(folder / name, program("threads.c" if name == "per-cpu" else "calls.c"),
                         terms="cyc", options=options).path for name, options in LAYOUTS.items()}


def by_cpu(text):
    """Each sample or error, with its call chain and branch stack, under its CPU."""
    cpus = {}
    cpu = None
    for line in text.splitlines():
        words = line.split()
        if "error" in words:
            cpu = "errors"
        elif line and not line.startswith(("\t", " 0x")):
            cpu = next((word for word in words[:4] if word.startswith("[")), None)
        cpus.setdefault(cpu, []).append(line)
    return cpus


def inject_both(tmp_path, recording, *options, **run_options):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    branchline("inject", "-i", recording, "-o", ours, *options, **run_options)
    perf("inject", "-f", "-i", recording, "-o", theirs, *options, **run_options)
    return ours, theirs


def assert_read_alike(ours, theirs, *options):
    expected = perf("script", "-i", theirs, *options)
    actual = perf("script", "-i", ours, *options)
    assert expected.stdout
    assert by_cpu(actual.stdout) == by_cpu(expected.stdout)
    assert actual.stderr == expected.stderr
    return actual.stdout


@pytest.mark.parametrize("itrace", ["i1usle", "i10usl4", "i3000il", "i500il16"])
def test_branch_stacks_equal_perfs(tmp_path, recordings, itrace):
    files = inject_both(tmp_path, recordings["per-cpu"], f"--itrace={itrace}", "--strip")
    text = assert_read_alike(*files, "-F", "cpu,tid,ip,brstack")
    assert len(by_cpu(text)) > 1 and "/0x" in text
    assert len({perf("evlist", "-v", "-i", file).stdout for file in files}) == 1
    ours, theirs = (set(perf("buildid-list", "-i", file).stdout.splitlines()) for file in files)
    assert ours >= theirs  # perf drops the files without samples


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [["--itrace=cri2000i"], ["--itrace=cp", "--strip"]])
def test_samples_and_records_equal_perfs(tmp_path, recordings, layout, options):
    files = inject_both(tmp_path, recordings[layout], *options)
    assert_read_alike(*files, "--ns", "--show-task-events", "--show-mmap-events",
                      "--show-switch-events")


@pytest.mark.parametrize("itrace", ["cri2000ig", "i500il16g"])
def test_call_chains_equal_perfs_without_migration_or_longjmp(tmp_path, itrace):
    recording = record(tmp_path / "perf.data", program("crash.c"), options=["--per-thread"], status=139)
    files = inject_both(tmp_path, recording.path, f"--itrace={itrace}")
    assert "\n\t" in assert_read_alike(*files, "--ns")


@pytest.mark.parametrize("options", [["--itrace"], ["--itrace=be", "--strip"]])
def test_errors_and_recorded_samples_of_a_hardware_recording(tmp_path, corpus, options):
    files = inject_both(tmp_path, corpus / "intel-pt" / "perf.data.intel_pt-4.14", *options)
    ours, theirs = (by_cpu(perf("script", "-i", file, "--ns", "-F", "tid,time,event,ip").stdout)
                    for file in files)
    assert ours[None] == theirs[None]
    # perf inject reports a missing file once more than perf script does.
    assert len(ours["errors"]) == 114 and set(ours["errors"]) <= set(theirs["errors"])


def test_hardware_recording_with_its_binaries(tmp_path, external):
    folder = external / "skylake" / "zombie-1f4bb222"
    options = ["--itrace=i100ile", "-i", folder / "perf.data", "--symfs", folder / "symfs"]
    branchline("inject", "--strip", *options, "-o", tmp_path / "ours")
    fields = ["-F", "cpu,tid,ip,brstack"]
    expected = perf("script", "-f", *options, *fields).stdout
    assert by_cpu(perf("script", "-i", tmp_path / "ours", *fields).stdout) == by_cpu(expected)


@pytest.mark.parametrize("cpus, fields", [(None, "tid,ip,brstack"), ("0-1", "cpu,tid,ip,brstack")])
def test_coresight(tmp_path, cpus, fields):
    recording = record_arm(tmp_path / "data", arm_program("profiled.c", "-static"), cpus=cpus).path
    files = inject_both(tmp_path, recording, "--itrace=i1000il64", "--strip")
    ours, theirs = (perf("script", "-i", file, "-F", fields).stdout for file in files)
    if cpus is None:  # perf repeats the sample at the end of each buffer
        ours, theirs = ("\n".join(line for line, _ in itertools.groupby(text.splitlines()))
                        for text in (ours, theirs))
    assert "/P/" in ours and by_cpu(ours) == by_cpu(theirs)


@pytest.mark.parametrize("itrace", ["--itrace", "--itrace=i1iM"])
def test_spe(tmp_path, itrace):
    data = spe.recording()
    data.comm("task", pid=7, tid=7, time=5001)
    data.auxtrace(b"".join(
        spe.record(0x400000 + 4 * i, ["load", "store"][i % 2], events=i * 37 % 2048, latency=i,
                   time=100 + i, context=7, address=0x7000 + 8 * i, physical=i << 12, source=8 + i % 7)
        for i in range(60)), 0, index=1, cpu=1)
    data.write(tmp_path / "data")
    branchline("inject", itrace, "-i", tmp_path / "data", "-o", tmp_path / "ours")
    fields = ["--ns", "-F", "hw:cpu,tid,time,event,ip,addr,weight,data_src"]
    expected = perf("script", "-i", tmp_path / "data", itrace, *fields).stdout
    actual = perf("script", "-i", tmp_path / "ours", *fields).stdout
    assert "memory" in expected and actual.split() == expected.split()


def test_perfs_configuration_can_mark_every_branch_mispredicted(tmp_path, recordings):
    (tmp_path / "config").write_text("[intel-pt]\n\tmispred-all = on\n")
    files = inject_both(tmp_path, recordings["per-thread"], "--itrace=i1000il", "--strip",
                        env={**ENVIRONMENT, "PERF_CONFIG": str(tmp_path / "config")})
    assert "/M/" in assert_read_alike(*files, "-F", "ip,brstack")


@pytest.mark.threads
def test_jobs_pipes_and_our_own_reader_agree(tmp_path, recordings):
    options = ["inject", "--itrace=i2000ilg", "-i", recordings["per-cpu"]]
    branchline(*options, "-j1", "-o", tmp_path / "one")
    branchline(*options, "-j3", "--chunk-size=512", "-o", tmp_path / "three")
    (tmp_path / "pipe").write_bytes(branchline(*options).stdout.encode(errors="surrogateescape"))
    fields = ["-F", "cpu,tid,time,ip,sym,brstack"]
    expected = perf("script", "-i", tmp_path / "one", *fields).stdout
    assert "/0x" in expected
    assert perf("script", "-i", tmp_path / "three", *fields).stdout == expected
    # perf names a caller by the address after its call, which may be in the next function.
    unnamed = ["script", "-i", tmp_path / "one", "-F", "cpu,tid,time,ip,brstack"]
    assert branchline(*unnamed).stdout == perf(*unnamed).stdout
    with open(tmp_path / "pipe", "rb") as pipe:
        assert perf("script", "-i", "-", *fields, stdin=pipe).stdout == expected
    assert branchline("script", "-i", tmp_path / "pipe", *fields).stderr == ""


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, recordings):
    output = tmp_path / "out"
    output.write_text("old")
    result = branchline("inject", "--itrace=b", "-i", recordings["per-cpu"], "-o", output, status=1,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000)))
    assert f"cannot write {output}: File too large\n" in result.stderr
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old"


def test_a_link_to_a_file_without_a_name_is_written_through(tmp_path, recordings):
    command = ["inject", "--itrace=i1000i", "-i", recordings["per-cpu"], "-o"]
    branchline(*command, tmp_path / "named")
    with tempfile.TemporaryFile() as file:
        link = tmp_path / "link"
        link.symlink_to(f"/proc/self/fd/{file.fileno()}")
        branchline(*command, link, pass_fds=[file.fileno()])
        assert link.is_symlink()
        assert branchline("script", "-i", "-", stdin=file).stdout == branchline(
            "script", "-i", tmp_path / "named").stdout != ""


def test_a_signal_leaves_nothing(tmp_path, recordings):
    with subprocess.Popen([BUILD / "branchline", "inject", "--itrace=i1il1024", "-i",
                           recordings["per-cpu"], "-o", tmp_path / "out"], env=ENVIRONMENT) as process:
        while not any(file.stat().st_size for file in tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.001)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def test_wrong_usage(tmp_path, recordings):
    recording = recordings["per-thread"]
    assert "--itrace" in branchline("inject", "-i", recording, "-o", tmp_path / "x", status=2).stderr
    assert "input" in branchline("inject", "--itrace", "-i", recording, "-o", recording,
                                 status=2).stderr
    branchline("inject", "--itrace", "-i", tmp_path / "absent", "-o", tmp_path / "x", status=1)
    assert list(tmp_path.iterdir()) == []
