"""`record --emulate`: a program behaves as it does natively, and signals are where they came."""

import itertools
import re
import resource
import shutil
import signal
import subprocess

import pytest

from support.emulated import arm_program, libipt_instructions, program, record, record_arm
from support.run import BUILD, ENVIRONMENT, branchline, run

both_architectures = pytest.mark.parametrize("build, recorder", [(program, record), (arm_program, record_arm)],
                                             ids=["x86-64", "AArch64"])

# Some of these would act on QEMU.
VARIABLES = {"B": "1", "LD_BIND_NOW": "1,2", **ENVIRONMENT, "QEMU_STRACE": "a,b", "BRANCHLINE_HIDES_X": "",
             "A": "2"}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def calls_to(function, path):
    output = branchline("script", "-i", path, "--itrace=c", "-F", "addr,sym").stdout
    return output.count(f" {function}\n")


@both_architectures
@pytest.mark.parametrize("what", ["cancel", "handlers", "surroundings", "children", "stack"])
def test_a_program_behaves_as_it_does_natively(data, build, recorder, what):
    native = run(program("native.c"), what, env=VARIABLES)
    recording = recorder(data, build("native.c"), what, env=VARIABLES, noise=False)
    assert recording.stdout == native.stdout != ""
    assert recording.stderr.startswith("branchline: recorded")


@both_architectures
def test_children_ignore_the_signals_that_the_recorder_was_told_to(data, build, recorder):
    def as_a_shell_does():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    native = run(program("native.c"), "children", preexec_fn=as_a_shell_does).stdout
    assert "2 is ignored" in native
    assert recorder(data, build("native.c"), "children", preexec_fn=as_a_shell_does).stdout == native


@both_architectures
def test_execveat_is_followed(data, build, recorder):
    recording = recorder(data, build("native.c"), "execveat")
    assert recording.stdout == run(program("native.c"), "execveat").stdout
    assert recording.stdout.count("executed") == 4 and "warning" not in recording.stderr
    # The fourth program was in no file.
    assert calls_to("executed", data) == 3


@pytest.mark.parametrize("build", [program, arm_program], ids=["x86-64", "AArch64"])
def test_a_child_outlives_the_recording(data, build):
    with subprocess.Popen([BUILD / "branchline", "record", "--emulate", "-o", data, build("native.c"),
                           "background"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, env=ENVIRONMENT) as recorder:
        assert recorder.wait(60) == 0
        output, errors = recorder.communicate("")
    assert "left processes running" in errors
    assert output == run(program("native.c"), "handlers").stdout + "executed\n"


def test_a_program_whose_recorder_has_just_gone_still_runs(data, tmp_path):
    """This QEMU's plugin is told of a channel that no longer exists."""
    qemu = tmp_path / "qemu-x86_64"
    real = shutil.which("qemu-x86_64", path=ENVIRONMENT["PATH"])
    qemu.write_text(f'#!/bin/bash\nexec {real} "${{@/channel=/channel={tmp_path}}}"\n')
    qemu.chmod(0o755)
    result = branchline("record", "--emulate", "-o", data, program("native.c"), "executed", status=1,
                        env={**ENVIRONMENT, "PATH": str(tmp_path)})
    assert result.stdout == "executed\n"


@both_architectures
def test_a_signal_is_where_its_frame_says(data, build, recorder):
    recording = recorder(data, build("interrupted.c", "-static"), noise=False)
    steps, *places = recording.stdout.split()
    assert calls_to("step", data) == int(steps)
    output = branchline("script", "-i", data, "--itrace=be", "-F", "flags,ip,addr,sym").stdout
    assert "trace error" not in output
    starts = [line.split()[-1] for line in output.splitlines() if line.split()[:2] == ["tr", "strt"]]
    assert starts.count("detour") == len(places)
    if recorder is record:
        assert libipt_instructions(data) == recording.instructions
        ends = [line.split()[3] for line in output.splitlines() if "async" in line]
    else:
        ends = re.findall(r"IRQ;.*\n.*Addr=0x(\w+)", branchline("script", "-D", "-i", data).stdout)
    # A signal can also come while the thread is still in the kernel, at first or from the last one.
    remaining = (int(end, 16) for end in ends)
    assert all(int(place, 16) in remaining for place, _ in list(itertools.groupby(places))[1:])


def test_a_small_recording_fits_a_limit_on_file_sizes(data):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    record(data, program("native.c"), "execveat", preexec_fn=limit)
    assert calls_to("executed", data) == 3


def test_code_in_a_folder_with_a_newline_is_found(data, tmp_path):
    folder = tmp_path / "two\nlines"
    folder.mkdir()
    library = shutil.copy(program("library.c", "-shared", "-fPIC"), folder)
    record(data, shutil.copy(program("loader.c"), folder), library)
    assert calls_to("entry", data) == 1


def test_nothing_ran_so_the_old_recording_stays(data):
    data.write_text("earlier")
    binary = program("native.c", "-Wl,--dynamic-linker=/no/loader")
    assert "could not run" in branchline("record", "--emulate", "-o", data, binary, status=1).stderr
    assert data.read_text() == "earlier"
