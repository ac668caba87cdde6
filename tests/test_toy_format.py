"""A kind of trace that is added as one folder and one row works with every command.

branchline-toy is the program with tests/toy_format. Its results must equal those for Intel PT of the same run.
"""

import contextlib
import json
import re
import sqlite3
import struct
from pathlib import Path

import pytest

from support import pt
from support.perfdata import PerfData
from support.run import BUILD, ENVIRONMENT, branchline, run
from support.viewer import serving

TOY, PMU, LAPS = 99, 42, 50
PROGRAM = """
.type main, @function; main: nop
lap: call work
back: jnz lap
last: jmp main; .size main, . - main
.type work, @function; work: nop; nop; ret; .size work, . - work
"""


def toy(*arguments, **options):
    return run(BUILD / "branchline-toy", *arguments, **options)


@pytest.fixture(scope="module")
def code():
    return pt.assemble(PROGRAM)


@pytest.fixture(scope="module")
def recording(tmp_path_factory, code):
    blocks = [0, code.main, code.work, code.back, *[code.lap, code.work, code.back] * (LAPS - 1), code.last, 0]
    data = PerfData()
    data.event("toy//", sample_type="IP TID IDENTIFIER", type=PMU, exclude_kernel=1)
    data.auxtrace_info(TOY, [PMU])
    data.comm("demo", pid=pt.PID)
    data.mmap2(str(code.path), pt.BASE, 0x1000, 0x1000, pid=pt.PID)
    data.auxtrace(b"".join(struct.pack("<2Q", *pair) for pair in zip(blocks, blocks[1:])), tid=pt.PID)
    return data.write(tmp_path_factory.mktemp("toy") / "perf.data")


def test_the_program_itself_does_not_know_it(recording):
    assert f"trace of type {TOY} is not supported" in branchline("script", "-i", recording, status=1).stderr


@pytest.fixture(scope="module")
def same_run(tmp_path_factory, code):
    trace = pt.start(code.main) + (pt.tnt("TT") * (LAPS - 1) + pt.tnt("TN")) + pt.fup(code.last) + pt.disable()
    return pt.recording(tmp_path_factory.mktemp("pt"), code, trace, config=1 | pt.BRANCH)


def test_every_command_has_a_test_here():
    """The others read no recording."""
    commands = set(re.findall(r"^  ([a-z-]+) {2,}", toy("--help").stdout, re.MULTILINE)) - {"record", "list", "doctor"}
    assert "script" in commands
    assert {name for name in commands if not re.search(rf'["]{name}[ "]', Path(__file__).read_text())} == set()


@pytest.mark.parametrize("command, words", [
    ("script --itrace=i1i -F ip,sym", "work"),
    ("script --itrace=i1i -F ip,sym --chunk-size 100 -j 3", "work"),
    ("script --itrace=cr -F ip,addr,sym", "work"),
    ("report --stdio -q -n --sort sym", "work"),
    ("top", "work"),
    ("flame --folded", f"main;work {3 * LAPS}"),
    ("last", "work"),
    ("marks --json", '"marks":[]'),
    ("latency work --json", f": {LAPS},"),
    ("timeline --format speedscope -o -", "work"),
    ("profile --format autofdo --binary {program} -o -", f":{LAPS - 1}"),
    ("annotate main", f"({LAPS - 1} of {LAPS})"),
    ("branches --json", f'"taken": {LAPS - 1},'),
    ("diff perf.data", "Nothing changed"),
    ("buildid-list", ""),
])
def test_results_equal_those_for_intel_pt(recording, same_run, code, command, words):
    def output(path):
        text = toy(*command.format(program=code.path).split(), "-i", path.name, cwd=path.parent).stdout
        return re.sub(r"\S+ M/s", "", text)  # how fast `top` happened to run

    assert words in output(recording) == output(same_run)


def test_fleet(recording):
    assert f"main;work {3 * LAPS}" in toy("fleet", "--flame", "--folded", recording).stdout


def test_evlist(recording):
    assert toy("evlist", "-i", recording).stdout == "toy//\n"


def test_check(recording):
    verdict = json.loads(toy("check", "--json", "-i", recording).stdout)
    assert (verdict["ok"], verdict["instructions"]) == (True, 1 + 5 * LAPS)
    assert verdict["timing_fix"] == "buy a toy with a clock"


def test_index(recording, tmp_path):
    toy("index", "-i", recording, env={**ENVIRONMENT, "XDG_CACHE_HOME": str(tmp_path)})
    assert len(list(tmp_path.glob("branchline/*"))) == 1


def test_view(recording, tmp_path):
    assert "--port" in toy("view", "--help").stdout
    with serving(tmp_path, "-i", recording, program="branchline-toy") as server:
        assert server.ask("flame", weight="instructions")["total"] == 1 + 5 * LAPS


def test_packets_are_listed(recording, code):
    assert toy("script", "-D", "-i", recording).stdout.count(f"BLOCK {code.work:#x} NEXT {code.back:#x}") == LAPS


@pytest.mark.parametrize("command", ["inject --itrace=i1i", "repair", "archive"])
def test_a_copy_has_the_same_instructions(recording, tmp_path, command):
    toy(*command.split(), "-i", recording, "-o", tmp_path / "copy")
    view = ["script", "--itrace=i1i", "-F", "ip,sym", "-i"]
    assert toy(*view, tmp_path / "copy").stdout == toy(*view, recording).stdout != ""


def test_export(recording, tmp_path):
    toy("export", "--sqlite", tmp_path / "toy.db", "-i", recording)
    with contextlib.closing(sqlite3.connect(tmp_path / "toy.db")) as database:
        assert database.execute("SELECT count(*) FROM calls_view WHERE symbol = 'work'").fetchone() == (LAPS,)
