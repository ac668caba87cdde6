"""report's columns, source lines and inlined functions; script's brstackinsn and srccode; --itrace=G and L."""

import json
import re

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.run import branchline, perf

PASSES = 4 * 500


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return record(tmp_path_factory.mktemp("pt") / "perf.data", program("inlined_lines.c", "-static")).path


@pytest.fixture(scope="module")
def arm_path(tmp_path_factory):
    return record_arm(tmp_path_factory.mktemp("arm") / "perf.data", arm_program("inlined_lines.c", "-static")).path


@pytest.fixture(params=["path", "arm_path"])
def either(request):
    return request.getfixturevalue(request.param)


def report(path, *options, tool=branchline):
    return tool("report", "--stdio", "-i", path, *options).stdout


def rows(text):
    return [line.split() for line in text.splitlines() if line.strip() and not line.startswith("#")]


@pytest.mark.parametrize("options", [
    "-S work,main --percentage relative -n", "-S work,main --percentage absolute --show-total-period -n",
    "-S work,main -F period,sym,overhead", "-S work,main -F +period", "-S work,main -F sample,dso -s sym",
    "-S work,main -F sym,sample -t ,", "-F overhead,comm", "-s dso -U"])
def test_columns_equal_perfs(path, options):
    ours, theirs = (report(path, "--itrace=i1i", *options.split(), tool=tool) for tool in (branchline, perf))
    assert ours == re.sub(r"#\n# \(.*\)\n#\n\Z", "", theirs)


def test_source_lines_equal_perfs(path):
    ours, theirs = (sorted(row for row in rows(report(path, "--itrace=i97i", "-ns", "srcline", tool=tool))
                           if "inlined_lines.c" in row[-1]) for tool in (branchline, perf))
    assert ours == theirs and len(ours) >= 4


def test_source_lines_are_exact(either):
    [function] = json.loads(branchline("annotate", "work", "--json", "-i", either).stdout)["functions"]
    assert {row[1]: int(row[0]) for row in rows(report(either, "-S", "work", "-F", "period,srcline"))} == {
        f"inlined_lines.c:{line['line']}": line["instructions"] for line in function["lines"] if line["count"]}


def test_inlined_functions_have_rows_and_frames(either):
    def periods(*options):
        return {row[2]: int(row[0]) for row in rows(report(either, "-F", "period,sym", *options))}

    whole, parts = periods(), periods("--inline")
    assert parts["inner"] + parts["outer"] + parts["work"] == whole["work"] and parts["inner"] >= 6 * PASSES
    stacks = report(either, "--inline", "--no-children", "-s", "sym", "-g", "folded,0,callee,period", "-G")
    assert re.search(rf"^{parts['inner']} .*;main;work;outer \(inlined\);inner \(inlined\)$", stacks, re.M)


def test_unresolved_code_can_be_hidden(tmp_path):
    stripped = record(tmp_path / "perf.data", program("inlined_lines.c", "-s")).path
    binaries = [[row[1] for row in rows(report(stripped, "-s", "dso", *hide))] for hide in ([], ["-U"])]
    assert "inlined_lines" in binaries[0] and "libc.so.6" in binaries[1]
    assert "inlined_lines+0x" in report(stripped) and "inlined_lines+0x" not in report(stripped, "-U")


@pytest.mark.threads
@pytest.mark.parametrize("command", ["report -s srcline,sym --inline -n", "report --inline --children -s sym",
                                     "script --itrace=i500il4 -F ip,brstackinsn,srccode"])
def test_output_does_not_depend_on_jobs(either, command):
    words = [*command.split(), "-i", either]
    assert branchline(*words, "-j1").stdout == branchline(*words, "-j3", "--chunk-size", "200").stdout


@pytest.mark.parametrize("itrace", ["i499i", "b"])
def test_srccode_equals_perfs(path, itrace):
    assert "\n|" in pt.same_as_perf(path, f"--itrace={itrace}", "-S", "work,main", "-F", "ip,sym,srccode")


@pytest.mark.parametrize("fields", ["ip,brstackinsn", "ip,sym,brstackinsn,srccode"])
def test_brstackinsn_equals_perfs(path, fields):
    assert "\tinsn: " in pt.same_as_perf(path, "--itrace=i499il4", "-S", "work", "-F", fields)


def test_brstackinsn_lists_what_ran_before_the_sample(either):
    """perf 6.1 stops at a branch that was not taken; later releases do not."""
    ran = branchline("script", "-i", either, "--itrace=i1i", "-F", "ip").stdout.split()
    samples = branchline("script", "-i", either, "--itrace=i1000il6", "-F", "ip,brstackinsn", "--xed").stdout
    listings = [re.findall(r"^\t0*([0-9a-f]+)\t", sample, re.M) for sample in samples.split("\n\n")]
    flow = " ".join(ran)
    whole = [listing for listing in listings if len(listing) > 6 and " ".join(listing) in flow]
    assert len(whole) >= 0.8 * (len(ran) // 1000)  # all but those with a system call
    assert "needs every branch" in branchline("script", "-i", either, "-F", "ip,brstackinsn", status=1).stderr


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """A sample is taken in `leaf`, which main has called by way of `middle`."""
    code = pt.assemble("""
        .type main, @function; main: call middle; nop; last: jmp main; .size main, . - main
        .type middle, @function; middle: call leaf; ret; .size middle, . - middle
        .type leaf, @function; leaf: nop; here: nop; ret; .size leaf, . - leaf""")
    data = pt.empty_recording(code)
    cycles = data.event("cycles", "IP TID TIME PERIOD IDENTIFIER")
    data.auxtrace(pt.start(code.main) + pt.tsc(pt.START + 100) + pt.fup(code.here) + pt.disable() +
                  pt.tsc(pt.START + 2000) + pt.enable(code.here) + pt.tnt("TT") + pt.fup(code.last) + pt.disable(),
                  reference=pt.START * 1000, tid=pt.PID)
    data.sample(cycles, ip=code.here, pid=pt.PID, tid=pt.PID, time=pt.nanoseconds(pt.START + 1000), period=7)
    return data.write(tmp_path_factory.mktemp("sampled") / "perf.data"), code


def test_recorded_samples_get_call_chains(sampled):
    """perf leaves out the sample's own frame."""
    path, _ = sampled
    ours, theirs = (tool("script", "-i", path, "--itrace=Ge", "-F", "ip,sym").stdout.split()
                    for tool in (branchline, perf))
    assert ours[1::2] == ["leaf", "middle", "main"] and ours[2:] == theirs
    assert "main;middle;leaf" in report(path, "--itrace=G", "--no-children", "-g", "folded,0,caller")


def test_recorded_samples_get_branch_stacks(sampled):
    path, code = sampled
    branches = re.findall(r"0x(\w+)/0x(\w+)/", pt.same_as_perf(path, "--itrace=L2e", "-F", "ip,brstack"))
    assert branches[0] == (f"{code.middle:x}", f"{code.leaf:x}")


def test_added_stacks_are_refused_where_they_would_be_dropped(sampled, arm_path, tmp_path):
    assert "with times" in branchline("script", "-i", arm_path, "--itrace=G", status=2).stderr
    assert "script and report" in branchline(
        "inject", "-i", sampled[0], "--itrace=G", "-o", tmp_path / "out", status=2).stderr
