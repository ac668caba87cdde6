"""profile: exact counts, in forms that the real consumers accept."""

import gzip
import json
import re
import shutil
from collections import Counter

import pytest

from support.consumers import CLANG_FLAGS, LLVM, PROFILED, by_clang, profiled
from support.emulated import arm_program, program, record, record_arm
from support.run import ENVIRONMENT, branchline, perf, run

LINKS = {
    "pie": ("-pie",),
    "fixed": ("-no-pie",),
    "lld": (f"-B{LLVM}", "-fuse-ld=lld", "-Wl,-z,max-page-size=65536"),
    "mold": ("-fuse-ld=mold",),
}


def by_gcc(link="pie"):
    return profiled("gcc", "-O1", "-gdwarf-4", *LINKS[link])


def profile(binary, recording, form, *options, **run_options):
    return branchline("profile", "--binary", binary, "-i", recording, "--format", form, *options,
                      **run_options)


def written(tmp_path, binary, recording, form):
    assert "warning" not in profile(binary, recording, form, "-o", tmp_path / form).stderr
    return tmp_path / form


def parse_autofdo(text):
    """The ranges and the branches."""
    lines = iter(text.splitlines())
    sections = []
    for _ in range(3):
        rows = [re.split("->|-|:", next(lines)) for _ in range(int(next(lines)))]
        sections.append({(int(row[0], 16), int(row[1], 16)): int(row[2]) for row in rows})
    assert next(lines, None) is None
    return sections[0], sections[2]


def perf_offsets(binary, recording, itrace, fields, *options):
    """Counts perf's samples whose addresses are all in the binary, by their file offsets."""
    text = perf("script", "-f", "-i", recording, f"--itrace={itrace}", "-F", fields,
                "--show-mmap-events", *options).stdout
    mapped = re.findall(rf"\[(0x\w+)\((0x\w+)\) @ (\w+) .*r-xp \S*/{binary.name}$", text, re.M)
    (start, size, offset), = {tuple(int(number, 16) for number in one) for one in mapped}
    lines = Counter(line for line in text.splitlines() if "PERF_RECORD" not in line)
    counts = {tuple(int(word, 16) - start for word in line.replace("=>", "").split()): count
              for line, count in lines.items()}
    return {tuple(place + offset for place in places): count for places, count in counts.items()
            if all(0 <= place < size for place in places)}


def assert_counts_equal_perfs(binary, recording, *options):
    ranges, branches = parse_autofdo(profile(binary, recording, "autofdo", *options).stdout)
    assert branches and branches == perf_offsets(binary, recording, "b", "ip,addr", *options)
    instructions = perf_offsets(binary, recording, "i1i", "ip", *options)
    for (at,), count in instructions.items():
        assert sum(times for (first, last), times in ranges.items() if first <= at <= last) == count
    assert all((first,) in instructions and (last,) in instructions for first, last in ranges)


def test_autofdo_counts_equal_perfs():
    assert_counts_equal_perfs(*by_gcc("lld"))


@pytest.mark.parametrize("source", ["threads.c", "faults.c"])
def test_counts_are_exact_across_threads_and_interruptions(tmp_path, source):
    binary = program(source)
    recording = record(tmp_path / "data", binary, options=["-C", "0-1"]).path
    assert_counts_equal_perfs(binary, recording)
    assert len({profile(binary, recording, "bolt", *options).stdout
                for options in (["-j1"], ["-j3", "--chunk-size=256"])}) == 1


def test_counts_of_a_hardware_recording(external):
    folder = external / "skylake" / "bubblesort-93a75dfd"
    (binary,) = (folder / "symfs").rglob("*_unchanged")
    assert_counts_equal_perfs(binary, folder / "perf.data", "--symfs", folder / "symfs")


def test_coresight_counts_are_exact(tmp_path):
    binary = arm_program("profiled.c")
    recording = record_arm(tmp_path / "data", binary).path
    assert_counts_equal_perfs(binary, recording)
    assert "FNDA:998,common\n" in profile(binary, recording, "lcov").stdout
    assert re.search(r"^common:\d+:998$", profile(binary, recording, "llvm").stdout, re.M)


@pytest.mark.parametrize("data, text, name", [
    ("perf_etm.data", "perf_inject.txt", "etm_test_loop"),
    ("perf_for_small_binary.data", "perf_inject_small.txt", "etm_test_loop_small")])
def test_autofdo_branches_equal_simpleperfs(corpus, external, data, text, name):
    folder, symfs = corpus / "coresight" / "simpleperf", external / "simpleperf" / "symfs"
    ours = profile(next(symfs.rglob(name)), folder / data, "autofdo", "--symfs", symfs).stdout
    _, branches = parse_autofdo((folder / text).read_text().split("//")[0])
    ours = parse_autofdo(ours)[1]
    # simpleperf lists a branch that leaves the file, or whose target it has not seen, as going to 0.
    assert {edge: count for edge, count in branches.items() if edge[1]}.items() <= ours.items()
    assert {source for source, _ in ours} <= {source for source, _ in branches}


def address_of(binary, function):
    return int(re.search(rf"^(\w+) [Tt] {function}$", run("nm", binary).stdout, re.M)[1], 16)


def calls_in_bolt(text, address):
    return sum(int(words[3]) for words in map(str.split, text.splitlines())
               if words[0] == "B" and int(words[2], 16) == address)


@pytest.mark.parametrize("link", LINKS)
def test_addresses_are_those_of_the_linker(link):
    binary, recording = by_gcc(link)
    text = profile(binary, recording, "bolt").stdout
    assert [calls_in_bolt(text, address_of(binary, name))
            for name in ("common", "rare", "never")] == [998, 2, 0]
    assert "FNDA:998,common\n" in profile(binary, recording, "lcov").stdout


def test_a_shared_library(tmp_path):
    library = tmp_path / "libprofiled.so"
    run("gcc", "-O1", "-g", "-shared", "-fPIC", *LINKS["lld"], "-Wl,--build-id", PROFILED, "-o", library)
    run("gcc", library, "-o", tmp_path / "program")
    recording = record(tmp_path / "data", tmp_path / "program").path
    text = profile(library, recording, "bolt").stdout
    assert calls_in_bolt(text, address_of(library, "common")) == 998


@pytest.mark.parametrize("link, form", [("pie", "autofdo"), ("fixed", "autofdo"),
                                        ("lld", "autofdo-0.19")])
def test_autofdo_converts_it(tmp_path, link, form):
    binary, recording = by_gcc(link)
    run("create_gcov", "--profiler=text", f"--binary={binary}", f"--gcov={tmp_path / 'gcov'}",
        f"--profile={written(tmp_path, binary, recording, form)}")
    text = run("dump_gcov", tmp_path / "gcov").stdout
    assert re.search(r"^common total:\d+ head:998$", text, re.M) and "common:998" in text


def test_gcc_applies_its_profile(tmp_path):
    path = written(tmp_path, *profiled("gcc", "-O2", "-g"), "gcc")
    result = run("gcc", "-O2", "-g", f"-fauto-profile={path}", "-fdump-ipa-afdo=dump", PROFILED,
                 cwd=tmp_path)
    counts = re.findall(r"<bb \d+> \[count: (\d+)\]", (tmp_path / "dump").read_text())
    assert result.stderr == "" and {"998", "2"} <= set(counts)
    assert run(tmp_path / "a.out").stdout.startswith("rare 499\n")


def test_llvm_profile_equals_llvm_profgens_and_clang_applies_it(tmp_path):
    binary, recording = by_clang()
    ours = written(tmp_path, binary, recording, "llvm")
    run(LLVM / "llvm-profgen", "--binary", binary, "--format=text", "-o", tmp_path / "theirs",
        "--unsymbolized-profile", written(tmp_path, binary, recording, "llvm-profgen"))
    # llvm-profgen does not see calls from other files, and takes line 0 for a line.
    theirs = re.sub(r"(?m)^ +65\d{3}: \d+\n", "", (tmp_path / "theirs").read_text())
    assert ours.read_text() == re.sub(r"(?m)^(main:\d+):0", r"\1:1", theirs)

    result = run(LLVM / "clang", *CLANG_FLAGS, f"-fprofile-sample-use={ours}", "-S", "-emit-llvm",
                 "-Rpass-analysis=sample-profile", PROFILED, "-o", "-")
    assert "Applied 1000 samples from profile" in result.stderr
    assert '"function_entry_count", i64 999' in result.stdout  # clang adds one


def test_llvm_profgen_takes_the_ranges_of_a_binary_with_pseudo_probes(tmp_path):
    binary, recording = by_clang("-fpseudo-probe-for-profiling", "-fno-debug-info-for-profiling")
    run(LLVM / "llvm-profgen", "--binary", binary, "--format=text", "-o", tmp_path / "out",
        "--unsymbolized-profile", written(tmp_path, binary, recording, "llvm-profgen"))
    assert "!CFGChecksum" in (tmp_path / "out").read_text()


def test_bolt_rewrites_a_binary_that_still_runs(tmp_path):
    binary, recording = by_clang()
    run(LLVM / "perf2bolt", binary, "--pa", "-p", written(tmp_path, binary, recording, "bolt"),
        "-o", tmp_path / "fdata")
    assert re.search(r"^1 main \w+ 1 common 0 0 998$", (tmp_path / "fdata").read_text(), re.M)
    result = run(LLVM / "llvm-bolt", binary, "--data", tmp_path / "fdata", "-o", tmp_path / "bolted",
                 "--reorder-blocks=ext-tsp", "--reorder-functions=hfsort", "--split-functions")
    assert re.search(r"reordering modified layout of [1-9]", result.stdout)
    assert "invalid (possibly stale) profile" not in result.stdout + result.stderr
    assert run(tmp_path / "bolted").stdout == run(binary).stdout


def test_coverage_agrees_with_gcov_and_genhtml_renders_it(tmp_path):
    tracefile = written(tmp_path, *profiled("gcc", "-O0", "-g"), "lcov")
    text = tracefile.read_text()
    assert text.count("SF:") == 1
    ours = {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)", text, re.M)}

    run("gcc", "-O0", "--coverage", PROFILED, "-o", "covered", cwd=tmp_path)
    run(tmp_path / "covered")
    (theirs,) = json.loads(run("gcov", "-bjt", *tmp_path.glob("*.gcda"), cwd=tmp_path).stdout)["files"]
    counts = {line["line_number"]: line["count"] for line in theirs["lines"]}
    source = PROFILED.read_text().splitlines()
    # gcov counts a line twice if an inlined call is in the middle of it.
    counts[source.index("    sum ^= scramble(sum + i);") + 1] //= 2
    assert 0 in counts.values() and {line: ours.get(line) for line in counts} == counts
    assert {source[line - 1] for line in ours.keys() - counts.keys()} == {"}"}
    taken = [one["count"] for line in theirs["lines"] for one in line["branches"]]
    assert sorted(map(int, re.findall(r"^BRDA:.*,(\d+)$", text, re.M))) == sorted(taken)
    for function in theirs["functions"]:
        assert f"FNDA:{function['execution_count']},{function['name']}\n" in text

    result = run("genhtml", "--branch-coverage", tracefile, "-o", tmp_path / "html")
    assert "(3 of 4 functions)" in result.stdout and result.stderr == ""
    assert list((tmp_path / "html").rglob("profiled.c.gcov.html"))


def test_pprof_prints_the_top_functions(tmp_path):
    binary, recording = by_gcc("lld")
    path = written(tmp_path, binary, recording, "pprof")
    assert b"profiled.c" in gzip.decompress(path.read_bytes())

    def top(*options):
        text = run("go", "tool", "pprof", "-top", "-nodefraction=0", *options, path,
                   env={**ENVIRONMENT, "HOME": str(tmp_path)}).stdout
        return {row[5]: int(row[0]) for row in map(str.split, text.splitlines())
                if len(row) > 5 and row[0].isdigit()}

    assert list(top())[:3] == ["common", "main", "scramble"]
    report = perf("report", "-i", recording, "--itrace=i1i", "--stdio", "-q", "-F", "period,sym",
                  "--dsos", binary.name, "-S", "main,common,rare").stdout
    expected = {row[2]: int(row[0]) for row in map(str.split, report.splitlines()) if row}
    assert len(expected) == 3 and expected.items() <= top("-noinlines").items()


def test_recordings_add_up_and_are_matched_by_build_id(tmp_path):
    binary, first = by_gcc()
    elsewhere = shutil.copy(binary, tmp_path / "renamed")
    second = record(tmp_path / "second", elsewhere, "500").path
    (tmp_path / "renamed").unlink()
    _, of_another = by_gcc("fixed")
    result = profile(binary, first, "lcov", "-i", second, "-i", of_another)
    assert "FNDA:1497,common\n" in result.stdout and "FNDA:2,main\n" in result.stdout
    assert result.stderr.count("warning") == 1 and str(of_another) in result.stderr


def test_a_binary_without_a_build_id_is_matched_by_its_code(tmp_path):
    binary, recording = profiled("gcc", "-O1", "-g", "-Wl,--build-id=none")
    assert "FNDA:998,common\n" in profile(shutil.copy(binary, tmp_path), recording, "lcov").stdout
    run("gcc", "-O2", "-g", "-Wl,--build-id=none", PROFILED, "-o", tmp_path / binary.name)
    assert "wrong binary" in profile(tmp_path / binary.name, recording, "lcov", status=1).stderr


def test_a_profile_is_never_silently_empty(tmp_path):
    binary, recording = by_gcc()

    def failure(*arguments):
        result = profile(*arguments, "-o", tmp_path / "out", status=1)
        assert not list(tmp_path.glob("out*"))
        return result.stderr

    branchline("inject", "--itrace=i1000i", "-i", recording, "-o", tmp_path / "samples")
    assert "has no trace" in failure(binary, tmp_path / "samples", "bolt")
    assert "has no trace" in failure(binary, recording, "bolt", "--tid", "1")
    assert re.search("wrong binary .* another build", failure(by_gcc("fixed")[0], recording, "bolt"))
    assert re.search("wrong binary .* no code", failure("/bin/true", recording, "bolt"))
    assert "not an ELF" in failure(PROFILED, recording, "bolt")

    run("strip", "-g", binary, "-o", tmp_path / "stripped")
    for form in ("llvm", "lcov"):
        assert "no line information" in failure(tmp_path / "stripped", recording, form)
    assert "no line information" in profile(tmp_path / "stripped", recording, "autofdo").stderr
    assert "unknown format" in profile(binary, recording, "gprof", status=2).stderr
