"""A kernel's files, and the records that change its code."""

import struct

from folder import Folder, reading
from support import pt, specimens
from support.perfdata import KERNEL, Feature, Type
from support.run import run

TEXT, MODULE, BPF = 0xffffffff81000000, 0xffffffffc0100000, 0xffffffffc0000000
SOURCE = b""".globl _text
_text: .byte 0x0f, 0x1f, 0x44, 0, 0; call *%rax; sysretq
.type __switch_to, @function; __switch_to: jz _text; ret
"""
CODE = bytes.fromhex("0f1f440000 ffd0 480f07 74f4 c3")
BPF_NAME = f"bpf_prog_{bytes(range(8)).hex()}_short"
KALLSYMS = (f"{TEXT:x} T _text\n{TEXT + 10:x} t __switch_to\n{TEXT + 10:x} W weak\n"
            f"{TEXT + 0x80:x} r constant\n{MODULE:x} t play\t[snd]\n{BPF:x} t {BPF_NAME}\t[bpf]\n")
VIEW = "script --itrace=i1ibe -F ip,sym,symoff,dso,srcline"


def core() -> bytes:
    header = struct.pack("<4s5B7xHHIQQQI6H", b"\x7fELF", 2, 1, 1, 0, 0, 4, 62, 1, 0, 64, 0, 0, 64, 56,
                         3, 0, 0, 0)
    return header + b"".join(struct.pack("<II6Q", 1, 7, 64 + 3 * 56, address, 0, len(CODE), 64, 1)
                             for address in (TEXT, MODULE, BPF)) + CODE


def recording() -> bytes:
    data = pt.empty_recording(pt.assemble("nop"))
    data.events[0].attr["exclude_kernel"] = 0
    data.features[Feature.BPF_PROG_INFO] = data.pack("I", 1) + specimens.bpf_program(data, 9, 1, 0)
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x1000, TEXT, misc=KERNEL, pid=-1)
    data.mmap("/snd.ko", MODULE, 0x1000, misc=KERNEL, pid=-1)
    data.record(Type.KSYMBOL, data.pack("QIHH", BPF, 13, 1, 0) + BPF_NAME.encode() + b"\0", misc=0)
    data.record(Type.TEXT_POKE, data.pack("QHH", TEXT, 5, 5) + CODE[:5] + b"\xe8\5\0\0\0",
                misc=KERNEL, time=pt.nanoseconds(pt.START + 150))
    data.auxtrace(pt.psb() + b"".join(
        pt.tsc(pt.START + 100 * number) + pt.mode(64) + pt.enable(TEXT) + pt.tip(target + 10)
        + pt.tnt("NT") + pt.disable() for number, target in enumerate([MODULE, BPF, TEXT])),
        reference=pt.START * 1000, tid=pt.PID)
    return bytes(data.as_pipe())


def add(folder: Folder) -> None:
    folder.write("kernel/data", recording())
    folder.write("kernel/kcore_dir/kcore", core())
    folder.write("kernel/kcore_dir/kallsyms", KALLSYMS)
    for name in "data", "kcore_dir/kcore", "kcore_dir/kallsyms":
        folder.subject(f"kernel/{name}", reading("-i kernel", VIEW))
    folder.subject("names", reading("-i kernel/data --kallsyms names", VIEW), [KALLSYMS])

    run("gcc", "-xassembler", "-", "-g", "-c", "-o", folder.path / "snd.ko", input=SOURCE)
    run("ld", "-n", f"-Ttext={TEXT - 0x200000:#x}", "-e_text", "snd.ko", "-o", "vmlinux",
        cwd=folder.path)
    for name in "vmlinux", "snd.ko":
        folder.subject(name, reading("-i kernel/data --vmlinux vmlinux", VIEW))
