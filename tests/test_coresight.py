"""CoreSight trace from hardware, from Arm's models, and from the emulator."""

import collections
import gzip
import re
import shutil

import pytest

from support.emulated import arm_program, perf_instructions, record_arm
from support.names import without_stub_names
from support.run import branchline, perf

RANGE = re.compile(r"ID:(\w+); OCSD_GEN_TRC_ELEM_INSTR_RANGE\(exec range=0x(\w+):\[0x(\w+)\]")


def rows(path, itrace, fields, *options, tool=branchline):
    output = tool("script", "-i", path, f"--itrace={itrace}", "-F", fields, *options).stdout
    return [line.split() for line in output.splitlines()]


def profile_total(path, *options):
    report = branchline("report", "-i", path, "--stdio", "--itrace=i1i", *options).stdout
    return int(re.search(r"Event count \(approx.\): (\d+)", report)[1])


def test_snapshots_give_the_ranges_that_opencsd_lists(corpus):
    listings = sorted((corpus / "coresight" / "snapshots").glob("*.expected.gz"))
    assert listings
    for listing in listings:
        expected, found = collections.defaultdict(list), collections.defaultdict(list)
        for source, first, end in RANGE.findall(gzip.decompress(listing.read_bytes()).decode()):
            expected[source] += range(int(first, 16), int(end, 16), 4)
        for cpu, address in rows(str(listing).removesuffix(".expected.gz"), "i1i", "cpu,ip"):
            found[cpu].append(int(address, 16))
        assert sorted(found.values()) == sorted(expected.values()), listing.name


@pytest.mark.parametrize("name, count", [("bugfix-exact-match", 7_581_461), ("TC2", 26_171),
                                         ("tc2-ptm-rstk-t32", 192_073)])
def test_snapshots_without_a_listing_give_their_count(corpus, name, count):
    for options in (["--jobs", 1], ["--jobs", 2, "--chunk-size", 999]):
        assert profile_total(corpus / "coresight" / "snapshots" / name, *options) == count


def test_other_sessions_of_a_snapshot_are_named_and_can_be_chosen(corpus):
    folder = corpus / "coresight" / "snapshots" / "ete-ite-instr"
    assert "session1.bin is another session" in branchline("script", "-i", folder).stderr
    assert (profile_total(folder), profile_total(folder / "session1.bin")) == (29, 36)


def test_a_snapshot_lists_its_packets(corpus):
    dump = branchline("script", "-D", "-i", corpus / "coresight" / "snapshots" / "a57_single_step")
    assert "Idx:37; ID:10;\tI_EXCEPT" in dump.stdout


def test_a_snapshot_saved_on_windows(corpus, tmp_path):
    original = corpus / "coresight" / "snapshots" / "ete_spec_1"
    folder = shutil.copytree(original, tmp_path / "copy", copy_function=shutil.copyfile)
    for file in folder.glob("*.ini"):
        file.write_text(file.read_text().lstrip(), encoding="utf-8-sig", newline="\r\n")
    assert profile_total(folder) == profile_total(original) > 0


@pytest.mark.parametrize("file, old, new, message", [
    ("trace.ini", "session1.bin", "gone.bin", "gone.bin: the snapshot lacks this file"),
    ("trace.ini", "source_data", "dstream", "the format 'dstream' are not supported"),
    ("ETE_0_s1.ini", "TRCIDR0=0x", "TRCIDR0=x", "TRCIDR0 in [regs] is not a number"),
    ("snapshot.ini", "metadata", "other", "[trace] lacks metadata")])
def test_a_broken_snapshot_is_refused(corpus, tmp_path, file, old, new, message):
    folder = shutil.copytree(corpus / "coresight" / "snapshots" / "ete_spec_1", tmp_path / "copy",
                             copy_function=shutil.copyfile)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert message in branchline("script", "-i", folder, status=1).stderr


@pytest.mark.parametrize("name, count", [("perf_etm", 944), ("four-cpus", 944),
                                         ("perf_with_unformatted_trace", 944),
                                         ("perf_for_small_binary", 49_387)])
def test_simpleperf_files_give_their_count(corpus, external, name, count):
    assert profile_total(corpus / "coresight" / "simpleperf" / f"{name}.data",
                         "--symfs", external / "simpleperf" / "symfs") == count


@pytest.mark.parametrize("name, message", [
    ("perf_with_missing_aux_data", "the trace of 6 AUX records is not in the file"),
    ("perf_kernel", "give --vmlinux"), ("perf_etm", "etm_test_loop with build ID")])
def test_simpleperf_files_say_what_is_missing(corpus, name, message):
    path = corpus / "coresight" / "simpleperf" / f"{name}.data"
    assert message in branchline("script", "-i", path).stderr


@pytest.fixture(scope="module", params=["", "retstack,cycacc"])
def migrating(request, tmp_path_factory):
    return record_arm(tmp_path_factory.mktemp("arm") / "perf.data", arm_program("threads.c"), 60,
                      terms=request.param, cpus="0-3")


def test_the_plugin_perf_and_we_count_the_same(migrating):
    path = migrating.path
    assert migrating.instructions == perf_instructions(path) == profile_total(path)
    assert len(rows(path, "i1000ie", "ip")) == pytest.approx(migrating.instructions / 1000, abs=4)


def test_each_cpu_has_perfs_branches_and_threads(migrating):
    def by_cpu(tool):
        lines = sorted(rows(migrating.path, "be", "tid,cpu,ip,addr", tool=tool),
                       key=lambda row: row[1])
        # perf 6.1 gives the end of a thread's trace to the thread that runs next.
        return [row[1:] if row[-1] == "0" else row for row in lines]

    ours = by_cpu(branchline)
    assert ours == by_cpu(perf)
    placed = {tuple(row[:2]) for row in ours if len(row) == 5}
    assert len({cpu for _, cpu in placed}) == 4 and len(placed) > len({tid for tid, _ in placed})


def test_times_never_decrease(migrating):
    times = [float(time[:-1]) for time, in rows(migrating.path, "bT", "time", "--ns")]
    assert times == sorted(times) and len(set(times)) > 100


def test_call_chains_survive_migration(migrating):
    output = branchline("script", "-i", migrating.path, "--itrace=i500ig", "-F", "ip,sym").stdout
    chains = [chain.split()[1::2] for chain in output.split("\n\n") if "collatz_steps" in chain]
    assert len(chains) > 100 and {tuple(chain[:2])
                                  for chain in chains} == {("collatz_steps", "work")}


def test_call_trace_names_the_calls(migrating):
    output = branchline("script", "-i", migrating.path, "--call-trace").stdout
    assert len(re.findall(r"\bcollatz_steps\b", output)) >= 6 * 60


def test_a_thread_of_its_own_equals_perfs_text(tmp_path):
    path = record_arm(tmp_path / "perf.data", arm_program("calls.c"), 2).path
    for itrace in ("b", "i100i"):
        ours, perfs = (tool("script", "-i", path, f"--itrace={itrace}").stdout
                       for tool in (branchline, perf))
        ours, perfs = without_stub_names(ours.splitlines(), perfs.splitlines())
        assert ours == perfs


@pytest.mark.parametrize("itrace", ["i257i", "i9001il40", "i70000il8", "i3us"])
def test_trails_give_what_single_steps_give(migrating, itrace):
    """Asking for branches too makes the decoder write a step for each block."""
    def samples(letters, *options):
        fields = "event,cpu,tid,time,ip,addr,period" + (",brstack" if "l" in itrace else "")
        output = branchline("script", "-i", migrating.path, "--ns", f"--itrace={letters}", "-F", fields, *options)
        return [line.split() for line in output.stdout.splitlines() if " instructions" in line]

    assert samples(itrace, "--jobs", 2, "--chunk-size", 3000) == samples(f"b{itrace}") != []
