"""A sysfs tree with Arm's trace hardware and BTS, laid out as Linux's drivers lay it out."""

import os

ETM4 = {"trcidr/trcidr0": 0x28000ea1, "trcidr/trcidr1": 0x4100f403, "trcidr/trcidr2": 0x488,
        "trcidr/trcidr8": 0, "mgmt/trcauthstatus": 0xcc, "mgmt/trcdevarch": 0x47704a13}
ETE = {**ETM4, "trcidr/trcidr0": 0x2801cea1, "trcidr/trcidr1": 0x4100fff0,
       "trcidr/trcidr2": 0xd0001088, "mgmt/trcdevarch": 0x47705a13}
ETM3 = {"mgmt/etmccer": 0x344008f2, "mgmt/etmidr": 0x410cf250}
WITHOUT_TIMESTAMPS = {**ETM4, "trcidr/trcidr0": 0x20000ea1}
UNITS = [WITHOUT_TIMESTAMPS, ETM3, ETM4, ETE]  # by CPU
SINKS = {"20070000.etr": 0x3fa9c21b, "tmc_etf0": 0xa6509eae}

FORMATS = {
    "cs_etm": {"branch_broadcast": "config:8", "cycacc": "config:12", "contextid": "config:14",
               "contextid1": "config:14", "contextid2": "config:15", "timestamp": "config:28",
               "retstack": "config:29", "preset": "config:0-3", "sinkid": "config2:0-31",
               "configid": "config2:32-63"},
    "arm_spe_0": {"ts_enable": "config:0", "pa_enable": "config:1", "pct_enable": "config:2",
                  "jitter": "config:16", "branch_filter": "config:32", "load_filter": "config:33",
                  "store_filter": "config:34", "event_filter": "config1:0-63",
                  "min_latency": "config2:0-11"},
    "intel_bts": {},
}


def make_sysfs(root, pmu):
    """A tree with one PMU, whose type is 8. Returns the path of the file that holds the type."""
    def write(path, text):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")

    def link(path, target):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(os.path.relpath(root / target, (root / path).parent))

    write("devices/system/cpu/online", f"0-{len(UNITS) - 1}")
    write("devices/system/cpu/possible", f"0-{len(UNITS) - 1}")
    write(f"devices/{pmu}/type", 8)
    link(f"bus/event_source/devices/{pmu}", f"devices/{pmu}")
    for term, place in FORMATS[pmu].items():
        write(f"devices/{pmu}/format/{term}", place)
    if pmu == "arm_spe_0":
        write(f"devices/{pmu}/cpumask", "0-1")
        write(f"devices/{pmu}/caps/min_interval", 1024)
    if pmu == "cs_etm":
        write(f"devices/{pmu}/nr_addr_filters", 4)
        for name, number in SINKS.items():
            write(f"devices/{pmu}/sinks/{name}", f"0x{number:016x}")
        for cpu, registers in enumerate(UNITS):
            folder = f"devices/platform/{0x22040000 + (cpu << 20):x}.etm/etm{cpu}"
            for name, value in registers.items():
                write(f"{folder}/{name}", hex(value))
            link(f"devices/{pmu}/cpu{cpu}", folder)
    return root / f"devices/{pmu}/type"
