"""Boots Debian's kernel in QEMU with the stand-in PMU of tests/guest, and runs a script there."""

import os
import re
import shutil
import struct
import tarfile
from pathlib import Path

import pytest

from support.run import BUILD, ROOT, SANITIZER, run

CPUS = 4
SOURCES = ROOT / "tests" / "guest"
# A folder with the kernel. If it has standin.ko too, that is not built here.
KERNELS = Path(os.environ.get("BRANCHLINE_GUEST", BUILD / "guest"))

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/nonexistent
mkdir -p /proc /sys /dev /tmp /out
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
set -- $(grep -m2 -e ' perf_output_copy_aux$' -e ' perf_report_aux_output_id$' /proc/kallsyms | sort -k3)
insmod /standin.ko copy_aux=0x$1 report_id=0x$4
mkfifo -m 666 /commands /acks
chmod 777 /out /tmp
cd /out
sh /script
dmesg >dmesg
tar cf /dev/nvme0n1 .
sync
poweroff -f
"""


def find_kernel():
    if SANITIZER:
        pytest.skip("an instrumented program is too slow and too large for the emulated machine")
    kernels = list(KERNELS.glob("vmlinuz-*"))
    if not kernels:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("'make test' fetches the kernel")
    return kernels[0]


def kernel_version():
    return tuple(map(int, re.findall(r"\d+", find_kernel().name)[:2]))


def build_module(kernel, folder):
    if (KERNELS / "standin.ko").exists():
        return KERNELS / "standin.ko"
    folder.mkdir()
    shutil.copy(SOURCES / "standin.c", folder)
    (folder / "Kbuild").write_text("obj-m := standin.o\n")
    headers = Path("/usr/src") / kernel.name.replace("vmlinuz", "linux-headers")
    run("make", "-C", headers, f"M={folder}", "modules", env={"PATH": "/usr/bin:/bin"})
    return folder / "standin.ko"


def install(root, source, path):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def boot(root, script):
    """Runs a script, with the files under `root`, in the folder /out. Returns a copy of that."""
    kernel, work = find_kernel(), root.parent
    install(root, build_module(kernel, work / "module"), "standin.ko")
    install(root, shutil.which("busybox"), "bin/busybox")
    for program in (BUILD / "branchline", Path("/usr/bin/perf")):
        install(root, program, f"usr/bin/{program.name}")
        for library in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout):
            install(root, library, library)
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    root.chmod(0o755)
    run("sh", "-c", "find . | busybox cpio -o -H newc >../initramfs", cwd=root)
    with (work / "disk").open("wb") as disk:
        disk.truncate(64 << 20)

    # perf takes a PMU for Intel PT only on an Intel processor, and times need a trusted counter.
    console = run("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,vendor=GenuineIntel",
                  "-smp", CPUS, "-m", 768, "-nic", "none", "-nodefaults", "-display", "none",
                  "-serial", "stdio", "-no-reboot", "-kernel", kernel,
                  "-initrd", work / "initramfs",
                  "-append", "console=ttyS0 quiet panic=-1 tsc=reliable mitigations=off "
                             "no_timer_check cryptomgr.notests",
                  "-drive", f"file={work / 'disk'},format=raw,if=none,id=disk",
                  "-device", "nvme,drive=disk,serial=0", input=b"", timeout=600).stdout
    with tarfile.open(work / "disk") as results:
        results.extractall(work / "out")
    assert (work / "out" / "dmesg").exists(), console
    return work / "out"


def records(path):
    """The (type, body, trace that follows) of each record in a file that is not compressed."""
    data = path.read_bytes()
    at, size = struct.unpack_from("QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("IHH", data, at)
        body = data[at + 8:at + size]
        trace_size = struct.unpack_from("Q", body)[0] if kind == 71 else 0
        yield kind, body, data[at + size:at + size + trace_size]
        at += size + trace_size


def trace_pieces(path):
    """The (CPU, offset, bytes) of each AUXTRACE record."""
    return [(*struct.unpack_from("8xQ16xi", body)[::-1], trace)
            for kind, body, trace in records(path) if kind == 71]
