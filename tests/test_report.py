"""`branchline report` against `perf report --stdio`."""

import difflib
import random
import re

import pytest

from support.perfdata import CONTEXT_KERNEL, CONTEXT_USER, KERNEL, Feature, PerfData, Type
from support.run import branchline, perf, run

BASE = 0x400000

SOURCE = r"""
volatile int sink;
static void leaf(int n) { while (n--) sink += n; }
static void recurse(int depth) { depth ? recurse(depth - 1) : leaf(40); }
static void left(void) { leaf(100); recurse(3); }
static void right(void) { leaf(30); left(); }
int main(int argc, char** argv) {
  for (int i = 20; i--;) left(), right();
  return 0;
}
"""


TIP = re.compile(r"#\n# \(.*\)\n#\n\Z")
ROW = re.compile(r" {1,5}\d+\.\d\d%")
GRAPH_LINES = re.compile(r"^[ |]+")
# perf never initialises the symbol that stands for the rest of a fractal graph.
INLINED_REST = re.compile(r"(?<=\[\.\.\.\]) \(inlined\)")


def canonical(report):
    """The report's lines, with the rows of each run of equal percentages sorted. The lines of a
    row's graph are sorted too, and lose the bars, which depend on the order of ties."""
    blocks = []
    for line in TIP.sub("", report).split("\n"):
        if ROW.match(line) or line.startswith("#") or not blocks:
            blocks.append([line])
        elif line:
            blocks[-1].append(GRAPH_LINES.sub(lambda bars: " " * len(bars[0]), line))
    run, previous, keyed = 0, None, []
    for head, *graph in blocks:
        figure = ROW.match(head) and ROW.match(head)[0]
        run += not figure or figure != previous
        previous = figure
        keyed.append((run, head, sorted(graph)))
    return [line for _, head, graph in sorted(keyed) for line in (head, *graph)]


def difference(ours, theirs):
    lines = difflib.unified_diff(canonical(theirs), canonical(ours), "perf", "ours", n=1, lineterm="")
    return "\n".join(list(lines)[:40])


def same_report(*arguments, **options):
    """Checks that both tools give one report, and returns it."""
    ours = branchline("report", "--stdio", *arguments, **options).stdout
    theirs = INLINED_REST.sub("", perf("report", "--stdio", "-f", *arguments, **options).stdout)
    assert not (lines := difference(ours, theirs)), lines
    assert ours.count("\n") == TIP.sub("", theirs).count("\n")
    return ours


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "calls"
    run("gcc", "-xc", "-", "-no-pie", "-o", path, input=SOURCE.encode())
    return path


@pytest.fixture(scope="module")
def functions(program):
    table = run("nm", program).stdout
    return {name: int(value, 16) for value, name in re.findall(r"(\w+) [tT] ([a-z]\w+)", table)}


def new_recording(program, sample_type):
    data = PerfData()
    data.event("cycles", sample_type=f"IP TID TIME CPU PERIOD IDENTIFIER {sample_type}")
    data.mmap("[kernel.kallsyms]_text", 2**63, 0x1000, 2**63, misc=KERNEL, pid=-1)
    data.build_id("[kernel.kallsyms]", bytes(range(1, 21)), misc=KERNEL)
    data.comm("demo", pid=7, time=1)
    data.mmap2(str(program), BASE, 0x2000, pid=7, time=2)
    data.mmap2("/missing/libnothing.so", 0x700000, 0x1000, pid=7, time=2)
    data.fork(7, 7, tid=8, time=3)
    data.comm("long worker name", pid=7, tid=8, time=4)
    return data


@pytest.fixture(scope="module")
def stacks(program, functions):
    """Samples with call chains. Their periods are random, so that there are next to no ties."""
    data, chance = new_recording(program, "CALLCHAIN"), random.Random(1)
    frames = [functions[name] + 4 for name in ("left", "right", "recurse", "leaf")] + [0x700010, 0x99]
    for time in range(10, 600):
        chain = [CONTEXT_USER, *chance.choices(frames, [9, 5, 9, 5, 1, 1], k=chance.randint(1, 5)),
                 functions["main"] + 4]
        if in_kernel := time % 9 == 0:
            chain = [CONTEXT_KERNEL, 2**63 + 8, *chain]
        data.sample(ip=chain[1], callchain=chain, misc=KERNEL if in_kernel else 2, pid=7,
                    tid=7 + time % 2, cpu=time % 3, time=time * 10**9,
                    period=chance.randrange(10**6))
    data.record(Type.LOST_SAMPLES, data.words([5]), time=5)
    return data.write(program.with_name("stacks.data"))


@pytest.mark.parametrize("options", [
    "", "--no-children", "-g", "-g none -n", "-g fractal", "-g fractal,5,callee --no-children",
    "-g graph,0,2,count", "-g flat,1", "-g folded,0,period --no-children", "-g folded -t |",
    "-s sym -g callee", "-s symbol,dso", "-s pid,cpu -n -t ,", "-s +cpu -q", "--percent-limit 4",
    "--max-stack 2", "--max-stack 2 --no-children", "-C 1", "--time 100,200", "--comms demo",
    "--tid 8", "--dsos calls --no-children", "-S leaf,left --no-children", "--header"])
def test_call_chains(stacks, options):
    assert "leaf" in same_report("-i", stacks, *options.split()) or "pid" in options


def test_header_only(stacks):
    assert "Samples" not in same_report("-i", stacks, "--header-only")


def test_filtered_samples_count_in_the_total_only(stacks):
    def figures(*options):
        text = branchline("report", "-i", stacks, "-s", "dso", "-n", "-g", "none", *options).stdout
        return re.search(r"Event count.*", text)[0], sum(map(int, re.findall(r"% +(\d+) ", text)))
    total, samples = figures()
    assert figures("--tid", "8") == (total, samples // 2)


def test_first_name_covers_earlier_samples(program, functions, tmp_path):
    data = new_recording(program, "")
    for time, name in (10, "first"), (20, "second"):
        data.sample(ip=functions["main"], pid=7, tid=9, time=time)
        data.comm(name, pid=7, tid=9, time=time + 1)
    text = same_report("-i", data.write(tmp_path / "perf.data"), "-s", "comm")
    assert re.search(r"100\.00% +first", text)


def test_a_column_cuts_a_name_between_characters(program, functions, tmp_path):
    data = new_recording(program, "")
    data.comm("éééé", pid=7, time=10)
    data.sample(ip=functions["main"], pid=7, time=11)
    data.comm("short", pid=7, time=12)
    text = branchline("report", "-i", data.write(tmp_path / "perf.data"), "-s", "comm", "-q").stdout
    assert text.split() == ["100.00%", "ééé"]


@pytest.mark.parametrize("options", ["", "-n -t ,", "--percent-limit 20"])
def test_group_and_single_event(options, program, functions, tmp_path):
    data = new_recording(program, "")
    data.event("instructions")
    data.event("faults")
    data.features[Feature.GROUP_DESC] = data.pack("I", 1) + data.string("pair") + data.pack("II", 0, 2)
    for time, address in enumerate(sorted(functions.values()) * 2, 10):
        data.sample(data.events[time % 5 % 3], ip=address, pid=7, time=time, period=time * time)
    text = same_report("-i", data.write(tmp_path / "perf.data"), *options.split())
    assert "events 'pair { cycles, instructions }'" in text and "event 'faults'" in text


@pytest.fixture(scope="module")
def branches(program, functions):
    data, chance = new_recording(program, "BRANCH_STACK"), random.Random(2)
    data.features[Feature.BRANCH_STACK] = b""
    ends = [functions["left"], functions["leaf"] + 4, 0x700010, 2**63 + 8, 0x99]
    for time in range(10, 60):
        stack = [(*chance.choices(ends, k=2), {"cycles": i % 2, ("mispred", "predicted")[i % 2]: 1})
                 for i in range(4)]
        data.sample(ip=ends[0], pid=7, time=time, period=1000, branch_stack=stack)
    return data.write(program.with_name("branches.data"))


@pytest.mark.parametrize("options", ["", "-s dso_from,dso_to -n", "-s dso,sym", "--no-branch-stack"])
def test_branch_stacks(branches, options):
    assert "%" in same_report("-i", branches, *options.split())


def test_one_row_for_each_prediction(branches):
    text = branchline("report", "-i", branches, "-s", "mispredict", "-q").stdout
    assert text.split() == ["50.00%", "Y", "50.00%", "N"]


def test_children_in_pipe_format_only_on_request(program, functions, tmp_path):
    data = new_recording(program, "CALLCHAIN")
    chain = [CONTEXT_USER, functions["leaf"], functions["main"]]
    data.sample(ip=chain[1], callchain=chain, pid=7, time=10)
    path = data.write(tmp_path / "perf.data", pipe=True)
    assert "Children" not in same_report("-i", path)
    assert "Children" in branchline("report", "-i", "-", "--children", input=path.read_bytes()).stdout


def test_no_samples(program, tmp_path):
    result = branchline("report", "-i", new_recording(program, "").write(tmp_path / "perf.data"))
    assert "no samples" in result.stderr and "Samples" not in result.stdout


@pytest.mark.parametrize("options, word", [
    ("-s nonsense", "nonsense"), ("-s symbol_to", "branch stacks"), ("-g sideways", "sideways"),
    ("--percent-limit 200", "200"), ("-t .", "separator"), ("--tui", "--tui")])
def test_wrong_usage(stacks, options, word):
    assert word in branchline("report", "-i", stacks, *options.split(), status=2).stderr


def test_asking_for_what_was_not_recorded(stacks, branches):
    assert "branch stacks" in branchline("report", "-i", stacks, "-b", status=1).stderr
    assert "call chains" in branchline("report", "-i", branches, "-g", status=1).stderr


def test_containers(corpus, tmp_path):
    compared = 0
    for path in sorted((corpus / "containers").glob("*/*")):
        arguments = ["report", "--stdio", "-f", "-i", path, "--symfs", tmp_path]
        ours, theirs = branchline(*arguments).stdout, perf(*arguments, status=None).stdout
        assert "# Samples" in ours, path
        if "# Samples" in theirs:  # the others are too new for perf 6.1
            assert not (lines := difference(ours, theirs)), f"{path}\n{lines}"
            compared += 1
    assert compared >= 25


def test_recording_made_by_perf(program, tmp_path):
    path = tmp_path / "perf.data"
    # A breakpoint, since a timer can strike where perf has the wrong name, as in the loader.
    leaf = re.search(r"(\w+) t leaf", run("nm", program).stdout)[1]
    recorded = perf("record", "-N", "-g", "-e", f"mem:{int(leaf, 16) + 4:#x}:xu", "-c", 1, "-o", path, program,
                    status=None)
    if recorded.returncode != 0:
        pytest.skip("this kernel does not let perf record")
    assert "recurse" in same_report("-i", path, "--no-children")


def trace_of(binary, *flags):
    """Without the C library, whose stubs, split parts and namesakes perf shows otherwise."""
    start = 'void _start(void) { main(1, 0); __asm__("syscall" :: "a"(60), "D"(0)); }'
    run("gcc", "-xc", "-", "-nostdlib", "-static", *flags, "-o", binary, input=(SOURCE + start).encode())
    branchline("record", "--emulate", "-o", binary.with_suffix(".data"), "--", binary)
    return binary.with_suffix(".data")


@pytest.fixture(scope="module")
def trace(program):
    return trace_of(program.with_name("bare"))


@pytest.mark.parametrize("options", [
    "--itrace=i1i -n", "--itrace=i1ig", "--itrace=i1ig --no-children -g folded", "--itrace=i100il",
    "--itrace=b -s sym,cpu"])
def test_trace(trace, options):
    assert "leaf" in same_report("-i", trace, *options.split())


@pytest.fixture(scope="module")
def stripped_trace(program):
    return trace_of(program.with_name("stripped"), "-s", "-fno-asynchronous-unwind-tables")


@pytest.mark.parametrize("options", ["--itrace=i1i -n", "--itrace=i7i -s sym,cpu,dso",
                                     "--itrace=i1i -s dso", "--itrace=i1i --dsos stripped"])
def test_code_without_symbols(stripped_trace, options):
    report = same_report("-i", stripped_trace, *options.split())
    assert "stripped" in report and "leaf" not in report


def test_trace_is_counted_exactly_by_default(trace):
    assert (branchline("report", "-i", trace).stdout
            == branchline("report", "-i", trace, "--itrace=i1i").stdout)


@pytest.mark.parametrize("itrace", ["i1i", "i1ig"])
@pytest.mark.threads
def test_same_text_for_any_jobs(trace, itrace):
    texts = {branchline("report", "-i", trace, f"--itrace={itrace}", "--jobs", jobs).stdout
             for jobs in (1, 2, 5)}
    assert len(texts) == 1
