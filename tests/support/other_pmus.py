"""Lets a recorder on this machine see and open PMUs that it lacks, though not their AUX rings."""

import os

import pytest

from support.emulated import program
from support.run import ENVIRONMENT
from support.sysfs import make_sysfs

needs_root_and_two_cpus = pytest.mark.skipif(os.geteuid() != 0 or not {0, 1} <= os.sched_getaffinity(0),
                                             reason="it records CPUs 0 and 1, the kernel and tracepoints")


def machine_with(folder, *pmus):
    """The environment for a machine with two CPUs and those PMUs of support.sysfs."""
    make_sysfs(folder / "sys", *pmus, "software", "tracepoint", "breakpoint", cpus=2)
    return {**ENVIRONMENT, "SYSFS_PATH": str(folder / "sys"), **({"HYBRID": "1"} if "cpu_atom" in pmus else {}),
            "LD_PRELOAD": str(program("other_pmus.c", "-shared", "-fPIC"))}
