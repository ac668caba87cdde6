"""branchline under the name perf, perf's filters, and buildid-list."""

import re
import shutil
from pathlib import Path

import pytest

from support.consumers import LLVM, by_clang
from support.emulated import program, record
from support.names import program_without_stubs
from support.run import BUILD, ENVIRONMENT, branchline, perf, run


@pytest.fixture
def link(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "perf").symlink_to(BUILD / "branchline")
    return tmp_path / "bin" / "perf"


def with_path(*folders):
    return {**ENVIRONMENT, "PATH": ":".join(map(str, folders))}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("drop-in") / "data", program_without_stubs("profiled.c"), "20",
                  terms="cyc", options=["-C", "0"]).path


def test_the_version_reads_as_perfs(link):
    for word in ("--version", "version"):
        assert re.fullmatch(r"perf version 6\.1\.\S*branchline\S*\n", run(link, word).stdout)


def test_other_commands_go_to_the_real_perf(tmp_path, link):
    shutil.copy(link, tmp_path / "perf")  # a second branchline must not hand them back
    path = with_path(link.parent, tmp_path, ENVIRONMENT["PATH"])
    assert "memcpy" in run(link, "bench", "mem", env=path).stdout == perf("bench", "mem").stdout
    assert "'bench'" in run(link, "bench", env=with_path(link.parent, tmp_path), status=2).stderr
    assert "unknown command" in branchline("bench", status=2).stderr


@pytest.mark.parametrize("line", [
    "--ns --itrace=bep -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period",
    "--ns --itrace=b -F-event,-period,+tid,+cpu,+time,+addr,-comm,+flags,-dso",
    "--itrace=i1usg127",
], ids=["magic-trace", "pt_perf", "pt_perf's flame graph"])
def test_the_command_lines_of_tracing_tools(link, recording, line):
    words = ["script", "-i", recording, *line.split()]
    expected = perf(*words).stdout
    assert expected and run(link, *words).stdout == expected


def outputs_with_each_perf(tmp_path, link, *command):
    for name, path in ("ours", link.parent), ("theirs", ENVIRONMENT["PATH"]):
        run(*command, "-o", tmp_path / name, env=with_path(path), cwd=tmp_path)
    return [sorted((tmp_path / name).read_text().splitlines()) for name in ("ours", "theirs")]


def test_llvm_profgen_runs_with_it(tmp_path, link):
    binary, trace = by_clang()
    run(link, "inject", "--itrace=i100il", "--strip", "-i", trace, "-o", tmp_path / "injected")
    ours, theirs = outputs_with_each_perf(tmp_path, link, LLVM / "llvm-profgen", "--binary", binary,
                                          "--perfdata", tmp_path / "injected", "--format=text")
    assert ours == theirs and any(line.startswith("common:") for line in ours)


@pytest.mark.parametrize("options", [["--itrace=i100il"], ["--itrace=i100i", "--nl"], []],
                         ids=["trace", "without branches", "injected"])
def test_perf2bolt_runs_with_it(tmp_path, link, options):
    # perf2bolt 19 misplaces a PIE that lld linked, with either perf.
    binary, data = by_clang("-fuse-ld=bfd")
    if options != ["--itrace=i100il"]:
        run(link, "inject", *(options[:1] or ["--itrace=i100il"]), "-i", data, "-o", tmp_path / "injected")
        data, options = tmp_path / "injected", options[1:]
    ours, theirs = outputs_with_each_perf(tmp_path, link, LLVM / "perf2bolt", binary, "-p", data, *options)
    assert ours == theirs and any(" common " in line for line in ours)


@pytest.fixture(scope="module")
def dlfilter():
    return program("dlfilter.c", "-shared", "-fPIC")


@pytest.mark.parametrize("options", [["--itrace=be"], ["--itrace=i1igl4p", "-S", "main,common"]])
def test_a_filter_learns_what_perf_would_tell_it(recording, dlfilter, options):
    words = ["script", "-i", recording, *options, "--dlfilter", dlfilter, "--dlarg", "one", "--dlarg", "2 3"]
    expected = perf(*words).stdout
    assert expected.startswith("argument one\nargument 2 3\n") and "profiled.c:" in expected
    assert branchline(*words).stdout.splitlines() == expected.splitlines()


def test_a_filter_that_comes_with_perf(recording):
    words = ["script", "-i", recording, "--itrace=cr", "--dlfilter", "dlfilter-show-cycles.so"]
    expected = perf(*words).stdout.splitlines()
    assert expected and branchline(*words).stdout.splitlines() == expected


def test_a_filter_that_fails(recording, dlfilter):
    words = ["script", "-i", recording, "--dlfilter"]
    result = branchline(*words, dlfilter, "--dlarg", "fail", status=1)
    assert "status -5" in result.stderr and result.stdout.endswith("saw 10\n")
    assert "absent.so" in branchline(*words, "absent.so", status=1).stderr


def test_buildid_list_of_a_recording_and_of_a_binary():
    for path in by_clang():
        expected = perf("buildid-list", "-i", path).stdout
        assert expected and branchline("buildid-list", "-i", path).stdout == expected


def test_buildid_list_of_the_kernel():
    expected = perf("buildid-list", "-k", status=None)
    assert branchline("buildid-list", "-k", status=expected.returncode).stdout == expected.stdout


@pytest.mark.parametrize("options", [[], ["--with-hits"]])
def test_buildid_list_of_public_recordings(corpus, options):
    compared = 0
    for path in sorted(filter(Path.is_file, (corpus / "containers").rglob("*"))):
        expected = perf("buildid-list", "-f", "-i", path, *options, status=None)
        if expected.returncode == 0 and expected.stdout:
            # For a vDSO without an ID, perf names a temporary copy of its own.
            text = re.sub(r"/tmp/perf-vdso.so-\w+", "[vdso]", expected.stdout)
            assert branchline("buildid-list", "-i", path, *options).stdout == text, path
            compared += 1
    assert compared > 5
