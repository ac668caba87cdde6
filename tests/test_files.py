"""No file is lost: outputs are whole or absent, and inputs and earlier recordings stay as they are."""

import os
import resource
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support.emulated import arm_program, program, record, record_arm
from support.run import BUILD, ENVIRONMENT, branchline, run
from test_library import compiled
from test_record_kernel import allowed

# Each ends with the option that names the output. The recording is perf.data, of ./app.
WRITERS = {"flame": ["flame", "-o"], "timeline": ["timeline", "-o"],
           "profile": ["profile", "--binary", "app", "--format", "llvm", "-o"],
           "inject": ["inject", "--itrace=i100i", "-o"], "archive": ["archive", "-z1", "-o"],
           "repair": ["repair", "-o"], "export": ["export", "--sqlite"]}
RESULTS = ["flame", "timeline", "profile"]
RECORDINGS = ["inject", "archive", "repair"]
SAMPLING = ["-e", "cpu-clock:u"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    record(folder / "perf.data", shutil.copy(program("calls.c", "-static"), folder / "app"), 1)
    return folder


@pytest.fixture
def here(tmp_path, original, monkeypatch):
    shutil.copy(original / "perf.data", tmp_path)
    (tmp_path / "app").symlink_to(original / "app")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def mode_of(path):
    return os.stat(path).st_mode & 0o7777


def size_limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def status_without_reader(*words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        return subprocess.run([BUILD / "branchline", *words], stdout=pipe, env=ENVIRONMENT).returncode


# Outputs

@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_cannot_grow_changes_nothing(here, command):
    if command != "export":
        Path("out").write_text("earlier")
    before = files_in(here)
    assert "cannot write out" in branchline(*WRITERS[command], "out", preexec_fn=size_limit(100), status=1).stderr
    assert files_in(here) == before


@pytest.mark.parametrize("command", RESULTS + RECORDINGS)
def test_a_full_device_is_a_failure(here, command):
    assert "No space left" in branchline(*WRITERS[command], "/dev/full", status=1).stderr


@pytest.mark.parametrize("words", [["--version"], ["--help"], ["flame", "--help"], ["check"], ["report"]], ids=str)
def test_so_is_a_full_standard_output(here, words):
    with open("/dev/full", "wb") as full:
        assert subprocess.run([BUILD / "branchline", *words], stdout=full, env=ENVIRONMENT).returncode == 1


@pytest.mark.parametrize("command", [*RESULTS, "inject", "archive"])
def test_a_result_that_no_one_reads_is_a_failure(here, command):
    assert status_without_reader(*WRITERS[command], "-") in (1, 128 + signal.SIGPIPE)


def test_only_a_listing_may_be_cut_short(here):
    assert status_without_reader("script") == 0
    assert status_without_reader("check") == 128 + signal.SIGPIPE


def test_a_file_needs_no_reader_of_standard_output(here):
    """The input comes so late that the progress bar is due."""
    os.mkfifo("slow")
    data = Path("perf.data").read_bytes()
    feeder = threading.Timer(0.6, Path("slow").write_bytes, [data])
    feeder.start()
    assert status_without_reader("flame", "-i", "slow", "--folded", "-o", "out") == 0
    feeder.join()
    assert Path("out").read_text() == branchline("flame", "--folded").stdout


def test_messages_do_not_land_in_the_output_when_standard_error_is_closed(here):
    Path("cut.data").write_bytes(Path("perf.data").read_bytes()[:-50])
    words = ["flame", "--folded", "-i", "cut.data"]
    expected = branchline(*words)
    branchline(*words, "-o", "out", preexec_fn=lambda: os.close(2))
    assert "warning" in expected.stderr and Path("out").read_text() == expected.stdout


@pytest.mark.parametrize("command", WRITERS)
def test_a_new_file_is_private_and_a_replaced_result_keeps_its_mode(here, command):
    name = "n" * 255
    branchline(*WRITERS[command], name, umask=0)
    assert mode_of(name) == 0o600
    if command != "export":
        os.chmod(name, 0o640)
        inode = os.stat(name).st_ino
        branchline(*WRITERS[command], name)
        assert mode_of(name) == (0o640 if command in RESULTS else 0o600) and os.stat(name).st_ino != inode


def test_links_pipes_and_descriptors_are_written_through(here):
    words = ["flame", "--folded", "-o"]
    expected = branchline(*words, "-").stdout
    Path("link").symlink_to("target")
    for _ in ("dangling", "not dangling"):
        branchline(*words, "link")
        assert Path("link").is_symlink() and Path("target").read_text() == expected
    os.mkfifo("fifo")
    with subprocess.Popen([BUILD / "branchline", *words, "fifo"], env=ENVIRONMENT):
        assert Path("fifo").read_text() == expected
    with open("target", "a") as log:
        subprocess.run([BUILD / "branchline", *words, "/dev/stdout"], stdout=log, env=ENVIRONMENT, check=True)
    assert Path("target").read_text() == expected * 2


def test_inject_writes_pipe_format_to_a_named_pipe(here):
    os.mkfifo("fifo")
    branchline(*WRITERS["inject"], "file")
    with subprocess.Popen([BUILD / "branchline", *WRITERS["inject"], "fifo"], env=ENVIRONMENT):
        assert branchline("script", "-i", "fifo").stdout == branchline("script", "-i", "file").stdout != ""


# Inputs

@pytest.mark.parametrize("build, recorder", [(program, record), (arm_program, record_arm)])
@pytest.mark.parametrize("cached", [False, True])
def test_no_output_replaces_the_code_that_ran(tmp_path, build, recorder, cached):
    app = Path(shutil.copy(build("calls.c", "-static"), tmp_path / "app"))
    how = {"cwd": tmp_path, "env": {**ENVIRONMENT, "HOME": str(tmp_path)} if cached else ENVIRONMENT}
    recorder(tmp_path / "perf.data", app, 1, **how)
    (tmp_path / "soft").symlink_to(app)
    (tmp_path / "hard").hardlink_to(app)
    for command, output in zip(["flame", "timeline", "inject", "archive"], ["app", "soft", "hard", "app"]):
        assert "is the input" in branchline(*WRITERS[command], output, status=2, **how).stderr
    assert app.read_bytes() == build("calls.c", "-static").read_bytes() and app.stat().st_nlink == 2


def test_nor_its_debug_file(tmp_path):
    app = shutil.copy(program("calls.c", "-static"), tmp_path / "app")
    run("objcopy", "--only-keep-debug", app, "app.debug", cwd=tmp_path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", app, cwd=tmp_path)
    record(tmp_path / "perf.data", app, 1)
    before = files_in(tmp_path)
    for command in ("flame", "profile", "archive"):
        assert "is the input" in branchline(*WRITERS[command], "app.debug", cwd=tmp_path, status=2).stderr
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("command", ["script", "report", "check"])
def test_text_is_not_appended_to_the_recording(here, original, command):
    with open("perf.data", "ab") as file:
        assert subprocess.run([BUILD / "branchline", command], stdout=file, env=ENVIRONMENT).returncode == 2
    assert Path("perf.data").read_bytes() == (original / "perf.data").read_bytes()


# Recording

@pytest.mark.parametrize("output, command", [("app", ["./app"]), ("library", ["./app"]), ("script", ["./script"]),
                                             ("script", ["sh", "script"]), ("perf.data", ["./perf.data.old"])])
def test_a_recording_displaces_no_program(here, output, command):
    shutil.copy("app", "library")
    shutil.copy("app", "perf.data.old")
    Path("script").write_text("#!/bin/sh\n")
    os.chmod("script", 0o755)
    before = files_in(here)
    assert "is a program" in branchline("record", "--emulate", "-o", output, "--", *command, status=2).stderr
    assert files_in(here) == before


@pytest.mark.parametrize("source", [["--emulate"], SAMPLING], ids=str)
def test_a_recording_in_which_nothing_ran_changes_nothing(here, source):
    if source == SAMPLING:
        allowed()
    Path("perf.data.old").write_text("older")
    before = files_in(here)
    for output in ("perf.data", "new.data"):
        branchline("record", *source, "-o", output, program("calls.c", "-Wl,--dynamic-linker=/no/loader"), status=1)
        assert files_in(here) == before


def test_a_recording_that_fails_halfway_gives_way_to_the_earlier_ones(here):
    allowed()
    Path("perf.data.old").write_text("older")
    before = files_in(here)
    message = branchline("record", *SAMPLING, "-m", 8, program("spin.c", "-O0"), 5000,
                         preexec_fn=size_limit(40_000), status=1).stderr
    assert "a valid recording, in perf.data.failed" in message
    assert "spin" in branchline("script", "-i", "perf.data.failed").stdout
    os.remove("perf.data.failed")
    assert files_in(here) == before


def test_a_finished_recording_is_private_and_keeps_one_earlier(here):
    Path("perf.data.old").write_text("older")
    Path("empty").touch(0o644)
    before = files_in(here)
    for output in ("perf.data", "empty"):
        record(output, "./app", 1)
        assert mode_of(output) == 0o600
    assert files_in(here).keys() == before.keys() and Path("perf.data.old").read_bytes() == before["perf.data"]


def test_a_running_program_may_have_a_newline_in_its_path(tmp_path):
    allowed()
    (tmp_path / "a\nb").mkdir()
    app = shutil.copy(program("spin.c", "-O0"), tmp_path / "a\nb")
    with subprocess.Popen([app, "60000"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            branchline("record", *SAMPLING, "-p", process.pid, "true", cwd=tmp_path)
        finally:
            process.kill()
    assert "/a\\x0ab/spin" in branchline("script", "--show-mmap-events", cwd=tmp_path).stdout


# Truncation

@pytest.fixture
def own_recording(tmp_path):
    record(tmp_path / "perf.data", shutil.copy(program("calls.c", "-static"), tmp_path / "app"), 100)
    return tmp_path / "perf.data"


@pytest.mark.parametrize("victim", ["perf.data", "app"])
def test_a_file_truncated_under_a_command_is_an_error(own_recording, victim):
    victim = own_recording.with_name(victim)
    with subprocess.Popen([BUILD / "branchline", "script", "-i", own_recording, "--itrace=b", "--chunk-size", "256"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT) as process:
        process.stdout.read(1)  # the rest does not fit in the pipe
        os.truncate(victim, 0)
        message = process.communicate()[1].decode()
    assert process.returncode == 1 and f"{victim}: was truncated" in message


@pytest.fixture(scope="module")
def truncator(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("truncator"), "library_truncation.c", "c11")


@pytest.mark.parametrize("victim, words", [("perf.data", ["before"]), ("perf.data", ["before", "copy=no"]),
                                           ("perf.data", ["during"]), ("app", ["during", "jobs=3"])])
@pytest.mark.threads
def test_and_under_the_library(own_recording, truncator, victim, words):
    victim = own_recording.with_name(victim)
    assert f"{victim}: was truncated" in run(truncator, own_recording, victim, *words).stdout
