"""Reads what `record -vv` prints."""

import re


def opened_events(log):
    """Each event's attr as a dict, and its places as (has a thread, CPU, has a leader)."""
    events = []
    for block in log.split("perf_event_attr:\n")[1:]:
        attr = dict(re.findall(r"^  (\S.*?) +(\S+)$", block.split("-----")[0], re.MULTILINE))
        places = [(pid != "-1", int(cpu), leader != "-1") for pid, cpu, leader in re.findall(
            r"^sys_perf_event_open: pid (\S+)  cpu (\S+)  group_fd (\S+)  flags 0x8 = \d+$", block,
            re.MULTILINE)]
        # perf also watches BPF programs from a thread of its own, with a watermark.
        if places and "watermark" not in attr:
            events.append((attr, places))
    return events


def attrs(log):
    return [attr for attr, _ in opened_events(log)]
