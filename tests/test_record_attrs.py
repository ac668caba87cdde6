"""`record` opens what the newest perf opens for the same command line.

newest_attrs.txt holds what perf 7.2 opened. With $BRANCHLINE_NEWEST_PERF that file is checked
against the perf that it names, and with $BRANCHLINE_UPDATE too it is written anew.
"""

import os
import subprocess
from pathlib import Path

import pytest

from support.attrs import opened_events
from support.other_pmus import machine_with, needs_root_and_two_cpus
from support.run import BUILD, branchline, perf, run

pytestmark = needs_root_and_two_cpus

TABLE = Path(__file__).with_name("newest_attrs.txt")
SECTIONS = [section.splitlines() for section in TABLE.read_text().split("\n\n")]
EXPECTED = {lines[0]: [line.strip() for line in lines[1:]] for lines in SECTIONS}


def summary(attr, places):
    """What is the same on every machine."""
    if attr.get("type") == "2":
        attr["config"] = "ID"
    where = {f"{'task' if task else 'all'}@{cpu}{'+leader' * led}" for task, cpu, led in places if cpu < 2}
    names = {"{ sample_period, sample_freq }": "period", "{ bp_addr, config1 }": "config1",
             "{ bp_len, config2 }": "config2"}
    fields = [names.get(name, name) + (f"={value}" if value != "1" else "") for name, value in attr.items()]
    return " ".join(fields + sorted(where))


def opened_by(tool, line, folder):
    pmus, _, options = line.partition(": ")
    environment = machine_with(folder, *pmus.split())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle:
        words = options.replace("IDLE", str(idle.pid)).split()
        log = run(*tool, "record", "-vv", "-N", "--no-bpf-event", "-o", folder / "perf.data", *words, "true",
                  status=None, env=environment).stderr
    # A weak group is opened twice.
    return [summary(*event) for event in opened_events(log.rpartition("error -22" if ":W" in line else "\0")[2])]


@pytest.mark.parametrize("line", EXPECTED)
def test_attrs_equal_the_newest_perfs_and_perf_reads_the_file(line, tmp_path):
    assert opened_by([BUILD / "branchline"], line, tmp_path) == EXPECTED[line]
    # Trace needs an AUX ring, which only the guest has.
    if "intel_" in line:
        return
    data = max(tmp_path.glob("perf.data*"))  # --switch-output adds the time
    theirs, ours = (sorted(tool("script", "-i", data, "-F", "tid,event").stdout.splitlines())
                    for tool in (perf, branchline))
    assert ours == theirs


def test_the_table_is_what_the_newest_perf_opens(newest_perf, tmp_path):
    # It mounts tracefs, which is not to outlast it.
    tool = ["unshare", "--mount", *newest_perf.args]
    theirs = {line: opened_by(tool, line, tmp_path / str(number)) for number, line in enumerate(EXPECTED)}
    if "BRANCHLINE_UPDATE" in os.environ:
        TABLE.write_text("\n".join("\n  ".join([line, *events]) + "\n" for line, events in theirs.items()))
    else:
        assert theirs == EXPECTED
