"""`doctor` on copies of the /proc and /sys of machines that cannot trace. The guest tests have one that can."""

import gzip
import os
import re
import shutil

import pytest

from support.emulated import program
from support.run import BUILD, ENVIRONMENT, branchline, run
from support.sysfs import make_sysfs, write

INTEL = "vendor_id: GenuineIntel\nmodel name: Core\nflags: fpu {}"
ARM = "CPU implementer: 0x41"
QEMU = {"sys/class/dmi/id/sys_vendor": "QEMU"}
PTI = {"sys/devices/system/cpu/vulnerabilities/meltdown": "Mitigation: PTI"}
MODULES = "CORESIGHT=m CORESIGHT_SOURCE_ETM4X=m CORESIGHT_TRBE=m ARM_SPE_PMU=m"
BUILT_IN = MODULES.replace("=m", "=y")


def report(folder, cpuinfo, config="PERF_EVENTS=y", files={}, pmus=(), remove=(), prefix=(), **variables):
    make_sysfs(folder / "sys", "software", *pmus)
    write(folder, {"proc/cpuinfo": cpuinfo, "proc/sys/kernel/perf_event_paranoid": 2,
                   "proc/sys/kernel/perf_event_mlock_kb": 516, "proc/sys/kernel/osrelease": "6.1.0-test",
                   "proc/self/status": "CapEff: 0\nSeccomp: 0", **files})
    (folder / "proc/config.gz").write_bytes(gzip.compress("".join(f"CONFIG_{line}\n" for line in config.split()).encode()))
    for pattern in remove:
        for path in list(folder.glob(pattern)):
            path.unlink()
    # With no PATH there is no QEMU, and so no trial.
    environment = {**ENVIRONMENT, "PATH": "/nonexistent", "SYSFS_PATH": str(folder / "sys"),
                   "PROCFS_PATH": str(folder / "proc"), **variables}
    text = run(*prefix, BUILD / "branchline", "doctor", env=environment, status=1).stdout
    assert text.endswith("This machine cannot trace with hardware, for the reasons above.\n")
    return text


def about(pmu, text):
    return re.search(rf"^  {pmu}\b.*(\n    fix: .*)?", text, re.MULTILINE)[0]


@pytest.mark.parametrize("pmu, machine, cause, fix", [
    ("intel_pt", dict(cpuinfo="vendor_id: AuthenticAMD"), "not an Intel processor", None),
    ("intel_pt", dict(cpuinfo=INTEL.format("")), "this processor lacks it", None),
    ("intel_pt", dict(cpuinfo=INTEL.format("hypervisor"), files=QEMU), "hypervisor (QEMU)", "pt_mode=1"),
    ("intel_pt", dict(cpuinfo=INTEL.format("intel_pt")), "built without its driver", "CONFIG_CPU_SUP_INTEL"),
    ("intel_pt", dict(cpuinfo=INTEL.format("intel_pt"), config="CPU_SUP_INTEL=y"), "has not enabled it", "dmesg"),
    ("intel_pt", dict(cpuinfo=INTEL.format("intel_pt"), remove=["proc/sys/kernel/perf*"]), "no perf events",
     "CONFIG_PERF_EVENTS"),
    ("intel_pt", dict(cpuinfo=INTEL.format("intel_pt"), remove=["sys/bus/*/*/*"]), "no PMU at all", "mount sysfs"),
    ("intel_bts", dict(cpuinfo=INTEL.format("bts"), config="CPU_SUP_INTEL=y", files=PTI), "page tables", "nopti"),
    ("cs_etm", dict(cpuinfo=INTEL), "not an Arm processor", None),
    ("cs_etm", dict(cpuinfo=ARM), "built without", "CONFIG_CORESIGHT CONFIG_CORESIGHT_SOURCE_ETM4X"),
    ("cs_etm", dict(cpuinfo=ARM, config=MODULES), "not loaded", "modprobe -a coresight coresight_etm4x'"),
    ("cs_etm", dict(cpuinfo=ARM, config=MODULES, files=QEMU), "hypervisor (QEMU)", "bare-metal"),
    ("cs_etm", dict(cpuinfo=ARM, config=BUILT_IN, pmus=["cs_etm"], remove=["sys/devices/cs_etm/cpu*"]),
     "firmware does not describe it", "device tree"),
    ("cs_etm", dict(cpuinfo=ARM, config=MODULES, pmus=["cs_etm"], remove=["sys/devices/cs_etm/sinks/*"]),
     "no sink", "modprobe -a coresight_trbe'"),
    ("arm_spe", dict(cpuinfo=ARM, config=BUILT_IN, files=PTI), "page tables", "kpti=off"),
])
def test_the_cause_and_its_fix(tmp_path, pmu, machine, cause, fix):
    said, _, advice = about(pmu, report(tmp_path, **machine)).partition("fix: ")
    assert cause in said and (fix in advice if fix else advice == "")


@pytest.mark.parametrize("files, cause, fix", [
    ({"proc/sys/kernel/perf_event_paranoid": 4}, "kernel.perf_event_paranoid is 4", "perf_event_paranoid=2"),
    ({"proc/self/status": "CapEff: 0\nSeccomp: 2", "proc/self/root/.dockerenv": ""}, "seccomp", "--cap-add PERFMON"),
    ({}, "security module", "SELinux")])
def test_who_denies_permission(tmp_path, files, cause, fix):
    preload = str(program("old_kernel.c", "-shared", "-fPIC"))
    text = report(tmp_path, INTEL, files=files, pmus=["intel_pt"], LD_PRELOAD=preload, OLD_KERNEL="0", REFUSAL="1")
    said, _, advice = about("intel_pt", text).partition("fix: ")
    assert cause in said and fix in advice
    assert ("container       Docker" in text) == (cause == "seccomp")


def test_limits_that_leave_tracing_possible(tmp_path):
    text = report(tmp_path, ARM, pmus=["cs_etm"], remove=["sys/devices/cs_etm/sinks/*"],
                  prefix=["/usr/bin/prlimit", "--memlock=65536"])
    wanted, limit = map(int, re.search(r"they want (\d+) KiB, and this user may lock 2128\n.*'ulimit -l (\d+)'", text).groups())
    assert wanted == limit + 4 * 516 > 4 * 4608
    assert "CONFIG_PID_IN_CONTEXTIDR" in text and "neither the kernel nor whole CPUs" in text


def test_the_known_program_is_counted_under_emulation_and_leaves_nothing(tmp_path):
    make_sysfs(tmp_path / "sys", "software")
    (temporary := tmp_path / "tmp").mkdir()
    text = branchline("doctor", status=1, env={**ENVIRONMENT, "SYSFS_PATH": str(tmp_path / "sys"),
                                               "TMPDIR": str(temporary)}).stdout
    assert "  emulation\n    full          ok: 2000 of 2000 direct calls, 1000 of 1000 indirect\n" in text
    assert not list(temporary.iterdir()) and os.uname().release in text


def test_the_emulator_that_the_build_brings_is_found(tmp_path):
    for name in "branchline", "branchline-qemu.so":
        shutil.copy(BUILD / name, tmp_path)
    (tmp_path / "qemu").mkdir()
    (tmp_path / "qemu/qemu-aarch64").symlink_to("/bin/true")
    text = run(tmp_path / "branchline", "list", env={**ENVIRONMENT, "PATH": "/nonexistent"}).stdout
    assert re.search(r"x86_64 +not available.*\n +aarch64 +available", text)


def test_the_causes_are_given_also_where_nothing_can_be_written():
    result = branchline("doctor", status=1, env={**ENVIRONMENT, "TMPDIR": "/nonexistent"})
    assert "intel_pt" in result.stdout and "set TMPDIR" in result.stderr
