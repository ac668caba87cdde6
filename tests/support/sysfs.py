"""sysfs trees with PMUs that this machine lacks, laid out as Linux's drivers lay them out."""

import os

ETM4 = {"trcidr/trcidr0": 0x28000ea1, "trcidr/trcidr1": 0x4100f403, "trcidr/trcidr2": 0x488,
        "trcidr/trcidr8": 0, "mgmt/trcauthstatus": 0xcc, "mgmt/trcdevarch": 0x47704a13}
ETE = {**ETM4, "trcidr/trcidr0": 0x2801cea1, "trcidr/trcidr1": 0x4100fff0,
       "trcidr/trcidr2": 0xd0001088, "mgmt/trcdevarch": 0x47705a13}
ETM3 = {"mgmt/etmccer": 0x344008f2, "mgmt/etmidr": 0x410cf250}
WITHOUT_TIMESTAMPS = {**ETM4, "trcidr/trcidr0": 0x20000ea1}
UNITS = [WITHOUT_TIMESTAMPS, ETM3, ETM4, ETE]  # by CPU
SINKS = {"20070000.etr": 0x3fa9c21b, "tmc_etf0": 0xa6509eae}
BIG_CORE, SMALL_CORE = 0x410fd480, 0x410fd460  # MIDR_EL1 of Cortex-X2 and Cortex-A510


def formats(**places):
    return {f"format/{term}": place for term, place in places.items()}


def core(cpus):
    return {**formats(event="config:0-7", umask="config:8-15", ldlat="config1:0-15"), "caps/branches": 32,
            "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3", **({"cpus": cpus} if cpus else {})}


def spe(cpus, interval):
    return {**formats(ts_enable="config:0", pa_enable="config:1", pct_enable="config:2", jitter="config:16",
                      branch_filter="config:32", load_filter="config:33", store_filter="config:34",
                      event_filter="config1:0-63", min_latency="config2:0-11", inv_event_filter="config3:0-63",
                      inv_data_src_filter="config4:0-63"),
            "cpumask": cpus, "caps/min_interval": interval, "caps/event_filter": "0xffff0000ff0ff0aa"}


# For each PMU: its type, and its files.
PMUS = {
    "cpu": (4, core("")),
    "cpu_core": (4, core("0")),
    "cpu_atom": (100, core("1")),
    "cs_etm": (101, {**formats(preset="config:0-3", timestamp="config:4-7", branch_broadcast="config:8",
                               cycacc="config:12", contextid="config:14", contextid1="config:14",
                               contextid2="config:15", retstack="config:29", sinkid="config2:0-31",
                               configid="config2:32-63", cc_threshold="config3:0-11"),
                     "nr_addr_filters": 4, **{f"sinks/{name}": f"0x{id:016x}" for name, id in SINKS.items()}}),
    "arm_spe_0": (102, spe("0-1", 1024)),
    "arm_spe_1": (103, spe("2-3", 512)),
    "intel_bts": (104, {}),
    "intel_pt": (105, {**formats(pt="config:0", cyc="config:1", fup_on_ptw="config:5", mtc="config:9",
                                 tsc="config:10", noretcomp="config:11", ptw="config:12", branch="config:13",
                                 mtc_period="config:14-17", cyc_thresh="config:19-22", psb_period="config:24-27"),
                       "caps/mtc": 1, "caps/psb_cyc": 1, "caps/mtc_periods": 249, "caps/cycle_thresholds": "3fff",
                       "caps/psb_periods": "3f", "caps/topa_multiple_entries": 1, "caps/ptwrite": 0,
                       "nr_addr_filters": 2}),
    "wide": (106, formats(low="config:0-7", third="config3:4-11", fourth="config4:0-63")),
    "software": (1, {}),
    "tracepoint": (2, {}),
    "breakpoint": (5, {}),
}


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")


def make_sysfs(root, *pmus, cpus=len(UNITS)):
    """A tree with those PMUs. Returns the path of the file that holds the first one's type."""
    def link(path, target):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(os.path.relpath(root / target, (root / path).parent))

    write(root / "devices/system/cpu", {name: f"0-{cpus - 1}" for name in ("online", "possible", "present")})
    for pmu in pmus:
        number, files = PMUS[pmu]
        write(root / "devices" / pmu, {"type": number, **files})
        link(f"bus/event_source/devices/{pmu}", f"devices/{pmu}")
    for cpu, registers in enumerate(UNITS if "cs_etm" in pmus else []):
        folder = f"devices/platform/{0x22040000 + (cpu << 20):x}.etm/etm{cpu}"
        write(root / folder, {name: hex(value) for name, value in registers.items()})
        if registers is not ETM3:
            write(root / folder, {"ts_source": -1 if registers is WITHOUT_TIMESTAMPS else 1})
        link(f"devices/cs_etm/cpu{cpu}", folder)
    return root / f"devices/{pmus[0]}/type"


def name_cores(root, *cores):
    write(root / "devices/system/cpu",
          {f"cpu{cpu}/regs/identification/midr_el1": f"{midr:#018x}" for cpu, midr in enumerate(cores)})
