"""Reads what `record -vv` prints."""

import re


def opened_events(log):
    """Each event's attr as a dict, and its places as (has a thread or cgroup, CPU, has a leader)."""
    events = []
    for block in log.split("perf_event_attr:\n")[1:]:
        # A recent perf explains some values in parentheses, and prints some that are 0.
        fields = re.findall(r"^  (\{.*\}|\w+) +(\S+)(?: \(.*\))?$", block.split("-----")[0], re.MULTILINE)
        attr = {name: value for name, value in fields if value != "0"}
        places = [(pid != "-1", int(cpu), leader != "-1") for pid, cpu, leader in re.findall(
            r"^sys_perf_event_open: pid (\S+)  cpu (\S+)  group_fd (\S+)  flags 0x[8c] = \d+$", block,
            re.MULTILINE)]
        # perf also probes the kernel, and watches BPF programs from a thread of its own.
        if places and "sample_id_all" in attr and "watermark" not in attr:
            events.append((attr, places))
    return events


def attrs(log):
    return [attr for attr, _ in opened_events(log)]
