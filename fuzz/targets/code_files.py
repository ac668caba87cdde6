"""Files about code: ELF with its symbols, PLT, unwind and line tables; kallsyms; perf maps."""

from folder import Folder, reading
from support.perfdata import KERNEL, PerfData, Type
from support.run import run

TEXT = 0xffffffff81000000
KALLSYMS = (f"{TEXT:x} T _text\n{TEXT + 0x40:x} t local\n{TEXT + 0x40:x} W weak\n"
            f"{TEXT + 0x80:x} r constant\n{TEXT + 0x100000:x} t play\t[snd_pcm]\n")
NAMES = "script --itrace=i5i -F ip,sym,symoff,dso"


def kernel_samples() -> bytes:
    data = PerfData()
    data.event("cycles")
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x10000, TEXT, pid=-1, misc=KERNEL)
    data.mmap("/lib/modules/snd-pcm.ko", TEXT + 0x100000, 0x1000, pid=-1, misc=KERNEL)
    data.record(Type.KSYMBOL, data.pack("QIHH", TEXT + 0x200000, 32, 1, 0) + b"bpf\0", misc=0)
    for offset in 0, 0x44, 0x90, 0x100004, 0x200000:
        data.sample(ip=TEXT + offset, misc=KERNEL, pid=7, time=10)
    return bytes(data.as_file())


def add_programs(folder: Folder) -> None:
    others = [folder.compile("other", "-m32"), folder.compile("other", "-s"),
              folder.compile("other", "-gdwarf-4", "-gz"),
              folder.compile("other", prefix="aarch64-linux-gnu-")]
    folder.compile("program")
    folder.write("perf.data", folder.record("program", "intel_pt//u", "--per-thread"))
    profiles = [f"profile --binary program --format {name}"
                for name in ("autofdo", "gcc", "llvm", "llvm-profgen", "lcov", "pprof")]
    folder.subject("program", [
        *reading("-i perf.data", NAMES, "script --itrace=i20ig -F ip,sym,srcline --inline",
                 "flame --folded", "flame --folded --inline", "last --lines", *profiles),
        "buildid-list -i program"], others)

    run("objcopy", "--only-keep-debug", "program", "split.debug", cwd=folder.path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", "program", "split",
        cwd=folder.path)
    folder.write("split.data", folder.record("split", "intel_pt//u", "--per-thread"))
    for name in "split", "split.debug":
        folder.subject(name, reading("-i split.data", f"{NAMES},srcline"))


def add_kernel(folder: Folder) -> None:
    folder.write("kernel.data", kernel_samples())
    folder.subject("kallsyms", reading("-i kernel.data --kallsyms kallsyms", "script"), [KALLSYMS])
    run("gcc", "-xassembler", "-", "-g", "-nostdlib", "-static", "-o", folder.path / "vmlinux",
        f"-Wl,-n,-Ttext={TEXT - 0x200000:#x},-e_text",
        input=b".globl _text; _text: .fill 64; .type schedule, @function; schedule: ret\n")
    folder.subject("vmlinux", reading("-i kernel.data --vmlinux vmlinux", "script -F +srcline"))


def fill(folder: Folder) -> None:
    add_programs(folder)
    add_kernel(folder)
