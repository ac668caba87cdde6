"""Recordings that were cut short or never finished, `repair`, and the safety of inputs."""

import itertools
import os
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import etm, pt, specimens
from support.emulated import program, record
from support.host import repeated_if_stalled
from support.perfdata import Feature, PerfData, ToolType, Type
from support.run import BUILD, ENVIRONMENT, branchline, perf

SAMPLES = ["script", "-f", "--ns", "-G", "-F", "tid,time,ip"]
AUXTRACE_SIZE = 48


def addresses(result):
    return [int(line.split()[-1], 16) for line in result.stdout.splitlines()]


def numbered(count, **options):
    """Samples whose addresses count up from 1."""
    data = PerfData(**options)
    data.event("cycles")
    data.build_id("/demo", bytes(range(20)))
    for i in range(1, count + 1):
        data.sample(ip=i, pid=7, time=i, cpu=i % 4)
    return data


def saved(path, contents):
    path.write_bytes(contents)
    return path


def unfinished(contents, end):
    """As perf leaves a file when it is killed: the header names features, but gives no size."""
    return contents[:48] + bytes(8) + contents[56:end]


def repaired(path, **options):
    copy = path.with_name("repaired.data")
    branchline("repair", "-i", path, "-o", copy, **options)
    return copy


def the_warning(result):
    (line,) = result.stderr.splitlines()
    assert line.startswith("branchline: warning: ")
    return line


def forms(data, form):
    """Where the records start in that form of file, and a function that ends it at an offset."""
    contents = data.as_pipe() if form == "pipe" else data.as_file()
    start = contents.index(b"".join(data.records))
    if form == "killed":
        return start, lambda end: unfinished(contents, end)
    return start, lambda end: contents[:end]


def cuts(records, inside):
    """Pairs of how many records are whole and how many bytes of the next are there."""
    for whole, record_ in enumerate(records):
        for kept in sorted({0, *(at % len(record_) for at in inside(record_))}):
            yield whole, kept
    yield len(records), 0


@pytest.mark.parametrize("form", ["file", "killed", "pipe"])
def test_samples_cut_at_and_inside_every_record(tmp_path, form):
    data = numbered(2)
    data.finished_round()
    data.comm("demo", pid=7, time=2)
    data.sample(ip=3, pid=7, time=3)
    start, ended = forms(data, form)
    for whole, kept in cuts(data.records, lambda _: [3, 8, -1]):
        path = saved(tmp_path / "perf.data", ended(start + sum(map(len, data.records[:whole])) + kept))
        expected = list(range(1, 1 + sum(one[0] == Type.SAMPLE for one in data.records[:whole])))
        result = branchline(*SAMPLES, "-i", path)
        assert addresses(result) == expected
        # Nothing marks the end of a pipe.
        assert result.stderr == "" if form == "pipe" and kept == 0 else "missing" in the_warning(result)
        theirs = perf(*SAMPLES, "-i", repaired(path))
        assert (addresses(theirs), theirs.stderr) == (expected, "")


def pt_laps(folder):
    """Two buffers, in which each byte after the first packets is a branch."""
    code = pt.assemble("loop: nop; jnz loop")
    data = pt.empty_recording(code)
    head = pt.start(code.loop)
    for lap in range(2):
        trace = (head if lap == 0 else b"") + pt.tnt("T") * (16 - len(head) % 8 * (lap == 0))
        data.auxtrace(trace, reference=pt.START, tid=pt.PID)
        data.finished_round()
    return data


def etm_laps(folder):
    data = etm.Recording(folder, etm.a64(etm.NOP, etm.b_eq(-1)), cpus=1)
    for _ in range(2):
        data.collect(etm.frames((etm.trace_id(0), etm.start(etm.BASE, 7) + etm.atoms("E" * 90))))
    return data


def well_formed(data, whole, kept, unit, path):
    """A finished file with just the trace that a cut leaves, padded if the hardware allows."""
    records = data.records
    data.records = records[:whole]
    trace = records[whole][AUXTRACE_SIZE:kept] if kept and records[whole][0] == ToolType.AUXTRACE else b""
    if trace := trace[:len(trace) // unit * unit]:
        _, offset, reference, index, tid, cpu = struct.unpack_from("QQQIii", records[whole], 8)
        if data.records[-1][0] == Type.AUX:
            data.records[-1] = data.records[-1][:16] + data.words([len(trace)]) + data.records[-1][24:]
        data.auxtrace(trace, offset, reference, index, tid, cpu)
    data.write(path)
    data.records = records
    return path


@pytest.mark.parametrize("form", ["file", "killed", "pipe"])
@pytest.mark.parametrize("laps, unit", [(pt_laps, 1), (etm_laps, 16)], ids=["pt", "etm"])
def test_trace_cut_at_and_inside_every_record(tmp_path, form, laps, unit):
    data = laps(tmp_path)
    start, ended = forms(data, form)
    view = ["script", "--itrace=i1i", "-F", "ip"]
    counts = []
    for whole, kept in cuts(data.records,
                            lambda one: [20, AUXTRACE_SIZE, -11, -3] if one[0] == ToolType.AUXTRACE else [-1]):
        path = saved(tmp_path / "perf.data", ended(start + sum(map(len, data.records[:whole])) + kept))
        result = branchline(*view, "-i", path)
        copy = repaired(path)
        assert result.stdout == perf(*view, "-i", copy).stdout, (whole, kept)
        counts.append(result.stdout.count("\n"))
        if counts[-1] != 0:
            reference = well_formed(data, whole, kept, unit, tmp_path / "reference.data")
            assert result.stdout == perf(*view, "-i", reference).stdout, (whole, kept)
            again = branchline(*view, "-i", copy)
            assert again.stdout == result.stdout
            if form != "pipe" or kept != 0:
                assert "missing" in the_warning(result) and again.stderr == ""
    assert counts == sorted(counts) and len(set(counts)) >= 5


def test_repair_does_not_complete_a_cut_packet(tmp_path):
    code = pt.assemble("main: jmp *%rax; next: jmp *%rax")
    data = pt.empty_recording(code)
    trace = pt.start(code.main) + bytes(3) + pt.tip(code.next) + pt.tip(code.main, 2)
    assert len(trace) % 8 not in (0, 1)
    data.auxtrace(trace, reference=pt.START, tid=pt.PID)
    contents = data.as_file()
    path = saved(tmp_path / "perf.data", contents[:contents.index(trace) + len(trace) - 1])
    expected = ["tr strt 0 main", "jmp main next", "error 3 next"]
    assert pt.flow(pt.decode(path, *pt.FLOW), code) == expected
    assert pt.flow(pt.same_as_perf(repaired(path), *pt.FLOW), code) == expected


def test_coresight_trace_whose_aux_record_was_cut_off_is_decoded(tmp_path):
    data = etm_laps(tmp_path)
    whole = branchline("script", "--itrace=i1i", "-F", "ip", "-i", data.save()).stdout
    late = data.records.pop(-2)
    data.records.append(late)
    contents = data.as_file()
    path = saved(tmp_path / "cut.data", contents[:contents.index(late)])
    for file in (path, repaired(path)):
        assert branchline("script", "--itrace=i1i", "-F", "ip", "-i", file).stdout == whole


@pytest.mark.parametrize("kind", [ToolType.COMPRESSED, ToolType.COMPRESSED2])
@pytest.mark.parametrize("form", ["file", "killed", "pipe"])
def test_a_cut_compressed_record_gives_the_whole_ones_inside(tmp_path, form, kind):
    data = numbered(8)
    plain = list(data.records)
    data.compress(piece=3 * len(plain[0]) + 20, kind=kind)
    start, ended = forms(data, form)
    stored = b"".join(data.records)
    for whole in (1, 3, 5):
        end = start + stored.index(plain[whole - 1]) + len(plain[0]) + 5
        path = saved(tmp_path / "perf.data", ended(end))
        result = branchline(*SAMPLES, "-i", path)
        assert addresses(result) == list(range(1, whole + 1)) and the_warning(result)
        assert perf(*SAMPLES, "-i", repaired(path)).stdout == result.stdout


@pytest.mark.parametrize("killed", [False, True])
def test_a_directory_with_cut_parts(tmp_path, killed):
    data = numbered(9)
    records, data.records = data.records, []
    data.comm("demo", pid=7)
    folder = data.write_directory(tmp_path / "perf.data", [records[0::2], records[1::2]])
    os.truncate(folder / "data.0", (folder / "data.0").stat().st_size - 1)
    if killed:
        head = data.as_file()
        saved(folder / "data", unfinished(head, head.index(data.records[0]) + len(data.records[0])))
    result = branchline(*SAMPLES, "-i", folder)
    assert addresses(result) == list(range(1, 9))
    assert ("did not finish" if killed else "data.0: offset") in the_warning(result)
    assert perf(*SAMPLES, "-i", repaired(folder)).stdout == result.stdout


def test_a_directory_that_lacks_a_part(tmp_path):
    data = numbered(4)
    records, data.records = data.records, []
    data.comm("demo", pid=7)
    folder = data.write_directory(tmp_path / "perf.data", [records[:1], records[1:2], records[2:]])
    (folder / "data.1").unlink()
    result = branchline(*SAMPLES, "-i", folder)
    assert addresses(result) == [1, 3, 4]
    assert "data.1 is missing" in the_warning(result)


def test_the_warning_says_what_is_missing(tmp_path):
    data = numbered(3)
    contents = data.as_file()
    end = contents.index(data.records[2]) + len(data.records[2])

    def warning(kept):
        path = saved(tmp_path / "perf.data", kept)
        assert "cut short" in branchline("check", "-i", path, status=1).stdout
        return the_warning(branchline("buildid-list", "-i", path)).partition("missing are ")[2]

    header = "the build IDs, facts about the machine and the names of events"
    assert warning(contents[:end - 10]) == "the last 10 bytes of data, " + header
    assert warning(contents[:end - 56].ljust(len(contents), b"\0")) == "the last 56 bytes of data, " + header
    assert warning(contents[:end]) == header
    assert warning(contents[:-1]) == "the names of events"
    assert warning(unfinished(contents, end)) == "the records that it had not yet written, " + header
    assert warning(data.as_pipe()[:-1]) == "the records from there on"


def test_a_recorder_killed_while_it_wrote_the_features(tmp_path):
    contents = numbered(3).as_file()
    path = saved(tmp_path / "perf.data", unfinished(contents, len(contents)))
    assert addresses(branchline(*SAMPLES, "-i", path)) == addresses(perf(*SAMPLES, "-i", repaired(path))) == [1, 2, 3]


def test_perf_can_choose_a_cpu_in_the_repaired_file(tmp_path):
    start, ended = forms(data := numbered(7), "killed")
    path = saved(tmp_path / "perf.data", ended(start + sum(map(len, data.records))))
    assert addresses(perf(*SAMPLES, "-C", 3, "-i", repaired(path))) == [3, 7]


def kill_when_written(command, path):
    """Kills a recorder, and its program, once it has written plenty."""
    def size():
        return sum(file.stat().st_size for file in [path, *path.glob("data.*")] if file.is_file())

    with subprocess.Popen([str(word) for word in command], env=ENVIRONMENT, start_new_session=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as recorder:
        deadline = time.monotonic() + 300
        while size() < 30_000 and recorder.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        os.killpg(recorder.pid, signal.SIGKILL)
    assert recorder.returncode == -signal.SIGKILL


@pytest.mark.parametrize("recorder, options", [("perf", []), ("perf", ["-z"]), ("perf", ["--threads"]),
                                               (BUILD / "branchline", [])],
                         ids=["perf", "compressed", "directory", "ours"])
@repeated_if_stalled
def test_a_recorder_that_is_really_killed(tmp_path, recorder, options):
    path = Path(tempfile.mkdtemp(dir=tmp_path)) / "perf.data"
    kill_when_written([recorder, "record", "-e", "cpu-clock:u", "-F", 10000, "-m", 8, *options, "-o", path,
                       "--", "sh", "-c", "while :; do :; done"], path)
    view = ["script", "--ns", "-F", "comm,tid,time,ip,dso"]
    result = branchline(*view, "-i", path)
    assert result.stdout.count("\n") > 100 and "did not finish" in the_warning(result)
    if recorder == "perf":
        assert perf(*view, "-i", path, status=None).stdout == ""
    theirs = perf(*view, "-i", repaired(path))
    assert (theirs.stdout, theirs.stderr) == (result.stdout, "")


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    return record(tmp_path_factory.mktemp("emulated") / "perf.data", program("calls.c", "-static"), 2)


def test_our_own_files_keep_their_header_and_records_past_the_last_round(tmp_path, emulated):
    contents = emulated.path.read_bytes()
    attrs, attrs_size, start, size = struct.unpack_from("4Q", contents, 24)
    first = attrs + attrs_size
    as_of_first_commit = (contents[:40] + struct.pack("QQ", first, start - first) + bytes(48)
                          + contents[104:start + size])
    for damaged in (contents[:start + size], as_of_first_commit):
        path = saved(tmp_path / "perf.data", damaged)
        for file in (path, repaired(path)):
            verdict = branchline("check", "--json", "-i", file, status=int(file == path)).stdout
            assert f'"instructions": {emulated.instructions},' in verdict and "simulated" in verdict


def test_a_hardware_recording_without_its_index_and_features(tmp_path, corpus):
    original = corpus / "intel-pt" / "perf.data.intel_pt-4.14"
    contents = original.read_bytes()
    path = saved(tmp_path / "perf.data", unfinished(contents, sum(struct.unpack_from("QQ", contents, 40))))
    view = ["script", "-f", "--ns", "--itrace=qi", "-F", "tid,time,ip",
            "--kallsyms", "/dev/null"]  # without a build ID, perf would take this kernel for that one
    expected = sorted(branchline(*view, "-i", original).stdout.splitlines())
    assert len(expected) > 100
    assert sorted(branchline(*view, "-i", path).stdout.splitlines()) == expected
    assert perf(*view, "-i", repaired(path)).stdout == perf(*view, "-i", original).stdout


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("big_endian", [False, True])
def test_repair_keeps_all_of_a_sound_recording(tmp_path, pipe, big_endian):
    data = specimens.rich_samples(big_endian=big_endian)
    data.build_id("/demo", bytes(range(20)))
    data.build_id("/guest", bytes(range(16)), misc=5, pid=44)
    path = data.write(tmp_path / "perf.data", pipe)
    copy = repaired(path)
    view = ["script", "-F", "+addr,+brstack,+uregs,+weight"]
    assert branchline(*view, "-i", copy).stdout == branchline(*view, "-i", path).stdout != ""
    assert branchline("buildid-list", "-i", copy).stdout.split() == [
        bytes(range(20)).hex(), "/demo", bytes(range(16)).hex(), "/guest"]
    assert "# arch : x86_64" in perf("report", "--header-only", "-i", copy).stdout
    assert copy.stat().st_mode & 0o777 == 0o600


def test_tracepoints_without_their_formats_stay_readable(tmp_path):
    data = specimens.tracepoints()
    assert "who=world" in perf("script", "-i", repaired(data.write(tmp_path / "perf.data"))).stdout
    contents = data.as_file()
    path = saved(tmp_path / "perf.data", contents[:contents.index(data.records[0]) + len(data.records[0])])
    result = branchline("script", "-i", path)
    assert "formats of tracepoints" in the_warning(result) and result.stdout.count("\n") == 1
    assert "tracepoint_77" in perf("script", "-i", repaired(path)).stdout


def test_repair_leaves_out_damaged_records(tmp_path):
    data = numbered(4)
    data.records[1:1] = [data.framed(Type.SAMPLE, bytes(16)), data.framed(Type.MMAP2, bytes(40))]
    data.records.insert(-1, data.pack("IHH", Type.SAMPLE, 0, 3))
    path, copy = data.write(tmp_path / "perf.data"), tmp_path / "copy"
    message = branchline("repair", "-i", path, "-o", copy).stderr
    assert "2 damaged records" in message and "size 3; leaving out all from there on" in message
    assert addresses(perf(*SAMPLES, "-i", copy)) == [1, 2, 3]


@pytest.mark.parametrize("kind", [Type.NAMESPACES, ToolType.AUXTRACE_ERROR, ToolType.THREAD_MAP, ToolType.CPU_MAP,
                                  ToolType.EVENT_UPDATE], ids=lambda kind: kind.name)
def test_repair_leaves_out_whatever_record_would_stop_a_command(tmp_path, kind):
    data = numbered(2)
    data.record(kind, {Type.NAMESPACES: data.words([0, 2**40]), ToolType.CPU_MAP: data.pack("4H", 0, 9, 0, 0)}
                .get(kind, data.words([9])))
    path = data.write(tmp_path / "perf.data")
    assert "too short" in branchline("script", "-D", "-i", path, status=1).stderr
    copy = repaired(path)
    assert branchline("script", "-D", "-i", copy).stderr == ""
    assert addresses(perf(*SAMPLES, "-i", copy)) == [1, 2]


def test_repair_leaves_out_a_damaged_feature(tmp_path):
    data = numbered(2)
    data.features[Feature.PMU_MAPPINGS] = data.pack("II", 9, 9)
    path = data.write(tmp_path / "perf.data")
    assert "too short" in the_warning(branchline(*SAMPLES, "-i", path))
    copy = repaired(path)
    for result in branchline(*SAMPLES, "-i", copy), perf(*SAMPLES, "-i", copy):
        assert (addresses(result), result.stderr) == ([1, 2], "")


def test_a_repair_that_fails_leaves_the_old_output(tmp_path):
    path, output = saved(tmp_path / "perf.data", numbered(1).as_file()[:150]), saved(tmp_path / "out", b"old")
    assert "past the end" in branchline("repair", "-i", path, "-o", output, status=1).stderr
    assert "-o" in branchline("repair", "-i", path, status=2).stderr
    assert output.read_bytes() == b"old" and len(list(tmp_path.iterdir())) == 2


# Inputs

def writers(binary):
    return {"repair": ["repair"], "inject": ["inject", "--itrace=i100i"], "flame": ["flame"],
            "archive": ["archive"], "export": ["export", "--table", "threads"], "latency": ["latency", "main"],
            "timeline": ["timeline"], "profile": ["profile", "--binary", binary, "--format", "bolt"]}


def test_every_command_that_writes_is_listed():
    commands = re.findall(r"^  (\S+)", branchline("--help").stdout, re.MULTILINE)
    writing = {name for name in commands if "--output" in branchline(name, "--help").stdout}
    assert writing - {"record", "fleet"} == set(writers(""))  # those two take no -i, and have their own tests


@pytest.mark.parametrize("command", writers(""))
def test_no_command_writes_over_its_input(tmp_path, emulated, command):
    words = writers(program("calls.c", "-static"))[command]
    (tmp_path / "folder" / "kcore_dir").mkdir(parents=True)
    path = tmp_path / "folder" / "data"
    shutil.copy(emulated.path, path)
    symbols = saved(tmp_path / "folder" / "kcore_dir" / "kallsyms", b"")
    (tmp_path / "soft").symlink_to(path)
    (tmp_path / "hard").hardlink_to(path)
    (tmp_path / "way").symlink_to(tmp_path / "folder")

    def refused(*options, **how):
        assert "is the input" in branchline(*words, *options, cwd=tmp_path, status=2, **how).stderr

    for source, output in itertools.product(["soft", "folder"], ["soft", "hard", "way/../folder/data"]):
        refused("-i", source, "-o", output)
    refused("-i", "folder", "-o", "way/data.7")
    refused("-i", "way", "-o", symbols)
    with path.open("rb") as file:
        refused("-i", "-", "-o", "hard", stdin=file)
    with path.open("ab") as file:
        assert subprocess.run([BUILD / "branchline", *words, "-i", path, "-o", "-"], stdout=file,
                              stderr=subprocess.DEVNULL).returncode == 2
    assert path.read_bytes() == emulated.path.read_bytes()
    for _ in range(2):
        branchline(*words, "-i", "folder", "-o", "folder/result", cwd=tmp_path)


def test_other_inputs_are_safe_too(tmp_path, emulated, corpus):
    binary = shutil.copy(program("calls.c", "-static"), tmp_path / "binary")
    snapshot = shutil.copytree(corpus / "coresight" / "snapshots" / "ete_spec_1", tmp_path / "snapshot",
                               copy_function=shutil.copyfile)
    attempts = [["flame", "-i", snapshot, "-o", snapshot / name]
                for name in ("session1.bin", "cpu_0.ini", "bindir_64/OTHERS_exec")]
    attempts += [["timeline", "-i", emulated.path, option, binary, "-o", binary] for option in ("--vmlinux", "--kallsyms")]
    attempts += [["flame", "--raw-pt", emulated.path, "--image", binary, "-o", binary],
                 [*writers(binary)["profile"], "-i", emulated.path, "-o", binary]]
    for words in attempts:
        assert "is the input" in branchline(*words, status=2).stderr
    assert "exists already" in branchline("export", "-i", emulated.path, "--sqlite", emulated.path, status=1).stderr
