"""Trace of a small made-up kernel: kcore, modules, BPF, patches and context switches."""

import random
import re
import struct

import pytest

from support import pt
from support.perfdata import KERNEL, Feature, Type
from support.pt import (PID, START, TSC, decode, disable, enable, mode, nanoseconds, psb,
                        same_as_perf, tip, tnt, tsc)
from support.run import branchline, run
from support.texts import SAVED_AS

TEXT, MODULE, BPF = 0xFFFFFFFF81000000, 0xFFFFFFFFC0000000, 0xFFFFFFFFC0100000
SOURCE = """
.globl _text, _stext, _etext, entry, __switch_to, __perf_event_task_sched_out
_text: _stext: int3
entry:    call work
site:     .byte 0x0f, 0x1f, 0x44, 0, 0
dispatch: call *%rax
leave:    sysretq
tracing:  jmp dispatch
work:     ret
schedule: call __perf_event_task_sched_out
prepared: jz switch
switch:   jmp __switch_to
__perf_event_task_sched_out: ret
__switch_to: jz resume
resume:   jmp *%rax
_etext:   .fill 64, 1, 0xcc
"""
MODULE_CODE = bytes.fromhex("90 eb00 c3")  # nop; jmp; ret
BPF_CODE = bytes.fromhex("31c0 7400 c3")  # xor; jz; ret
TAG = bytes(range(8))
BPF_NAME = f"bpf_prog_{TAG.hex()}_filter"
FLOW = ["--itrace=be", "-F", "tid,ip,sym,symoff,dso,addr,flags"]


class Kernel(pt.Code):
    def __init__(self, folder):
        (folder / "kernel.s").write_text(SOURCE)
        run("gcc", "-g", folder / "kernel.s", "-nostdlib", "-static", f"-Wl,-Ttext={TEXT:#x},-eentry",
            "-o", folder / "vmlinux")
        run("objcopy", "-Obinary", "-j.text", folder / "vmlinux", folder / "text")
        super().__init__(folder / "vmlinux")
        self.bytes = (folder / "text").read_bytes()
        symbols = run("nm", "-n", self.path).stdout.splitlines(True)
        self.kallsyms = "".join(line for line in symbols if line.split()[1] in "tT")
        self.kallsyms += f"{MODULE:x} t play\t[snd]\n"


@pytest.fixture(scope="module")
def k(tmp_path_factory):
    return Kernel(tmp_path_factory.mktemp("kernel"))


def core_file(segments):
    """An ELF core file of {address: bytes}, a page each."""
    header = struct.pack("<4s5B7xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 0, 0, 4, 62, 1, 0, 64, 0, 0,
                         64, 56, len(segments), 0, 0, 0)
    for number, address in enumerate(segments, 1):
        header += struct.pack("<IIQQQQQQ", 1, 7, 0x1000 * number, address, 0, 0x1000, 0x1000, 0x1000)
    return b"".join(part.ljust(0x1000, b"\xcc") for part in (header, *segments.values()))


def kernel_recording(k, text=TEXT, **settings):
    data = pt.empty_recording(pt.assemble("nop"), **settings)
    data.events[0].attr["exclude_kernel"] = 0
    data.mmap("[kernel.kallsyms]_text", text, 0x1000, text, misc=KERNEL, pid=-1)
    data.mmap("/lib/modules/snd.ko", MODULE, 0x1000, misc=KERNEL, pid=-1)
    return data


def with_kcore(tmp_path, k, data, bpf=None):
    """Writes a recording as `perf record --kcore` does."""
    copies = tmp_path / "recording/kcore_dir"
    copies.mkdir(parents=True)
    (copies / "kcore").write_bytes(core_file({TEXT: k.bytes, MODULE: MODULE_CODE, **(bpf or {})}))
    (copies / "kallsyms").write_text(k.kallsyms + (f"{BPF:x} t {BPF_NAME}\t[bpf]\n" if bpf else ""))
    (copies / "modules").write_text(f"snd 4096 0 - Live {MODULE:#x}\n")
    data.write(copies.parent / "data")
    return copies.parent


def system_call(k, ticks, target, bits="T"):
    """From `entry`, through a call to `target`."""
    return tsc(ticks) + mode(64) + enable(k.entry) + tnt("T") + tip(target) + tnt(bits) + disable()


def add_trace(data, *parts):
    data.auxtrace(psb() + b"".join(parts), reference=START * 1000, tid=PID)
    return data


def poke(data, ticks, address, old, new):
    data.record(Type.TEXT_POKE, data.pack("QHH", address, len(old), len(new)) + old + new,
                misc=KERNEL, time=nanoseconds(ticks))


def ksymbol(data, ticks, address, size, name, kind=1, flags=0):
    data.record(Type.KSYMBOL, data.pack("QIHH", address, size, kind, flags) + name.encode() + b"\0",
                misc=0, time=ticks and nanoseconds(ticks))


def branches(output):
    """Such as "call entry work", with offsets left out, and "error 5"."""
    return [f"error {re.search(r'code (.)', line)[1]}" if "error" in line
            else " ".join([" ".join(re.match(r" *\d+ +(.*?)  +[0-9a-f]+ ", line)[1].split()),
                           *re.findall(r"(\w+)\+0x", line)])
            for line in output.splitlines()]


def test_kcore_with_a_module(tmp_path, k):
    path = with_kcore(tmp_path, k, add_trace(kernel_recording(k), system_call(k, START + 100, MODULE)))
    output = same_as_perf(path, *FLOW)
    assert branches(output)[1:6] == ["call entry work", "return work site", "call dispatch play",
                                     "jmp play play", "return play leave"]
    same_as_perf(path, "--itrace=i1ie", "-F", "time,ip,sym,insn")
    # The older way to name a copy.
    assert same_as_perf(path / "data", *FLOW, "--kallsyms", path / "kcore_dir/kallsyms") == output


def test_a_repaired_copy_has_the_kernels_code(tmp_path, k):
    path = with_kcore(tmp_path, k, add_trace(kernel_recording(k), system_call(k, START + 100, MODULE)))
    expected = branchline("script", "-i", path, *FLOW).stdout
    damaged = path.rename(f"{path}.old")
    for output in (damaged, f"{path}/"):
        assert "is the input" in branchline("repair", "-i", damaged, "-o", output, status=2).stderr
    branchline("repair", "-i", damaged, "-o", tmp_path / "copy")
    assert same_as_perf(tmp_path / "copy", *FLOW) == expected and "play" in expected
    assert all(file.stat().st_mode & 0o77 == 0 for file in (tmp_path / "copy").rglob("*"))


def test_kcore_without_times(tmp_path, k):
    data = kernel_recording(k, config=pt.DEFAULT_CONFIG & ~TSC)
    trace = pt.PSB + pt.PSBEND + system_call(k, 0, MODULE)[len(tsc(0)):]
    data.auxtrace(trace, reference=START * 1000, tid=PID)
    assert "jmp play play" in branches(same_as_perf(with_kcore(tmp_path, k, data), *FLOW))


def test_kcore_that_cannot_be_used(tmp_path, k):
    path = with_kcore(tmp_path, k, add_trace(kernel_recording(k), system_call(k, START + 100, MODULE)))
    kcore, kallsyms = path / "kcore_dir/kcore", path / "kcore_dir/kallsyms"
    whole = kcore.read_bytes()
    for file, contents, problem in [(kcore, whole[:0x2000], "is cut short"),
                                    (kcore, b"text", "holds no kernel's code"),
                                    (kallsyms, k.kallsyms.replace("f81", "f82").encode(), "another boot")]:
        kcore.write_bytes(whole)
        file.write_bytes(contents)
        result = branchline("script", "-i", path, *FLOW)
        assert problem in result.stderr and "error 5" in branches(result.stdout)


def test_relocated_vmlinux_with_a_patch(tmp_path, k):
    moved = 0x200000
    data = kernel_recording(k, text=TEXT + moved)
    poke(data, START + 50, k.site + moved, k.bytes[6:11], b"\xe9" + struct.pack("<i", k.tracing - k.dispatch))
    add_trace(data, tsc(START + 100), mode(64), enable(k.entry + moved), tnt("T"), disable())
    output = decode(data.write(tmp_path / "perf.data"), *FLOW, "--vmlinux", k.path)
    assert branches(output)[1:5] == ["call entry work", "return work site", "jmp site tracing",
                                     "jmp tracing dispatch"]


def test_source_lines_of_a_relocated_kcore(tmp_path, k):
    moved = 0x200000
    data = pt.PerfData()
    data.event("cycles")
    data.mmap("[kernel.kallsyms]_text", TEXT + moved, 0x1000, TEXT + moved, misc=KERNEL, pid=-1)
    data.sample(ip=k.work + moved, misc=KERNEL, pid=PID, time=10)
    path = with_kcore(tmp_path, k, data)
    (path / "kcore_dir/kcore").write_bytes(core_file({TEXT + moved: k.bytes}))
    (path / "kcore_dir/kallsyms").write_text(k.kallsyms.replace("f8100", "f8120"))
    line = SOURCE[:SOURCE.index("work: ")].count("\n") + 1
    assert decode(path, "-F", "ip,sym,srcline", "--vmlinux", k.path).split()[1:] == [
        "work", f"kernel.s:{line}"]


def test_patches_come_and_go(tmp_path, k):
    nop, jump = k.bytes[6:11], b"\xe9" + struct.pack("<i", k.tracing - k.dispatch)
    data = kernel_recording(k)
    poke(data, START + 200, k.site, nop, jump)
    poke(data, START + 400, k.site, jump, nop)
    # A probe takes one byte of an instruction, and later gives it back.
    poke(data, START + 600, k.site, nop[:1], b"\xcc")
    poke(data, START + 610, k.site, b"\xcc", nop[:1])
    # Only the operand of the call, which now leads into the module.
    poke(data, START + 800, k.entry + 1, k.bytes[2:6], struct.pack("<i", MODULE - k.site))
    add_trace(data, *(system_call(k, START + ticks, k.work) for ticks in range(100, 1000, 200)))
    path = with_kcore(tmp_path, k, data)
    calls = " ".join(branches(same_as_perf(path, *FLOW))).split("tr strt")[1:]
    assert ["tracing" in call for call in calls] == [False, True, False, False, False]
    assert ["call entry play" in call for call in calls] == [False] * 4 + [True]
    assert "error" not in same_as_perf(path, "--itrace=i1ie", "-F", "time,ip,sym,insn")


def test_random_patches_agree_with_plain_bytes(tmp_path, k):
    """Each makes a stretch of no-ops anew, and the trace runs through them all."""
    chooser, start, size = random.Random(1), TEXT + 0x100, 80
    nops = [bytes.fromhex(nop) for nop in ("90", "6690", "0f1f00", "0f1f4000", "660f1f440000")]
    data, trace, expected = kernel_recording(k), [], []
    code = [nops[0]] * size
    poke(data, START + 1, start, b"", b"".join(code) + b"\x48\x0f\x07")
    for turn in range(1, 60):
        first = chooser.randrange(len(code))
        old, new = b"".join(code[first:first + 3]), []
        while left := len(old) - len(b"".join(new)):
            new.append(chooser.choice([nop for nop in nops if len(nop) <= left]))
        poke(data, START + 100 * turn, start + len(b"".join(code[:first])), old, b"".join(new))
        code[first:first + 3] = new
        trace.append(tsc(START + 100 * turn + 50) + mode(64) + enable(start) + disable())
        expected += [nop.hex(" ") for nop in code] + ["48 0f 07"]
    output = decode(with_kcore(tmp_path, k, add_trace(data, *trace)), "--itrace=i1ie", "-F", "ip,insn")
    assert [line.split("insn: ")[1].strip() for line in output.splitlines()] == expected


def program_info(data):
    """The BPF_PROG_INFO feature, for one program of one function."""
    arrays = BPF_CODE.ljust(8, b"\0") + data.pack("QI4x", BPF, len(BPF_CODE)) + TAG
    info = data.pack("II8sIIQQQIIQ16sIIQQIIQQ", 1, 1, TAG, len(BPF_CODE), 0, 0, 0, 0, 0, 0, 0, b"filter",
                     0, 0, 0, 0, 1, 1, 8, 16).ljust(180, b"\0") + data.pack("IQ", 1, 24)
    return data.pack("IIIQ", 1, len(info), len(arrays), 0b100011001) + info + arrays


def test_bpf_code_that_the_kcore_lacks(tmp_path, k):
    data = kernel_recording(k)
    data.features[Feature.BPF_PROG_INFO] = program_info(data)
    ksymbol(data, START + 50, BPF, len(BPF_CODE), BPF_NAME)
    poke(data, START + 200, BPF + 2, BPF_CODE[2:4], b"\x66\x90")
    ksymbol(data, START + 400, BPF, len(BPF_CODE), BPF_NAME, flags=1)
    add_trace(data, system_call(k, START + 100, BPF, "TT"), system_call(k, START + 300, BPF),
              system_call(k, START + 500, BPF))
    found = branches(decode(with_kcore(tmp_path, k, data), *FLOW))
    assert [line for line in found if "bpf" in line or "error" in line] == [
        f"call dispatch {BPF_NAME}", f"jcc {BPF_NAME} {BPF_NAME}", f"return {BPF_NAME} leave",
        f"call dispatch {BPF_NAME}", f"return {BPF_NAME} leave", "error 5"]


def test_bpf_code_in_the_kcore_only_if_it_was_there_then(tmp_path, k):
    data = kernel_recording(k)
    ksymbol(data, 0, BPF, len(BPF_CODE), BPF_NAME)
    ksymbol(data, START + 200, BPF, len(BPF_CODE), BPF_NAME, flags=1)
    ksymbol(data, START + 210, BPF, len(BPF_CODE), "bpf_prog_later")
    add_trace(data, system_call(k, START + 100, BPF, "TT"), system_call(k, START + 300, BPF, "TT"))
    found = branches(decode(with_kcore(tmp_path, k, data, {BPF: BPF_CODE}), *FLOW))
    assert f"return {BPF_NAME} leave" in found
    assert found[-2:] == ["call dispatch bpf_prog_later", "error 5"]


def test_a_trampoline_that_only_a_patch_fills(tmp_path, k):
    data = kernel_recording(k)
    ksymbol(data, START + 50, BPF, 0x100, "ftrace_trampoline", kind=2)
    poke(data, START + 60, BPF, b"", MODULE_CODE)
    path = with_kcore(tmp_path, k, add_trace(data, system_call(k, START + 100, BPF)))
    assert "return ftrace_trampoline leave" in branches(same_as_perf(path, *FLOW))


def module_samples(data):
    for time, address in enumerate((MODULE + 1, MODULE + 0x1001), 10):
        data.sample(ip=address, misc=KERNEL, pid=PID, time=time)
    return data


def test_two_modules_with_one_build_id(tmp_path, k):
    run("gcc", "-xassembler", "-", "-nostdlib", "-r", "-Wl,--build-id=0x" + "ab" * 20, "-o",
        tmp_path / "snd.ko", input=b".type play, @function; play: nop; ret; .size play, 2\n")
    (tmp_path / "usb.ko").write_bytes((tmp_path / "snd.ko").read_bytes().replace(b"\xab" * 20, b"\xcd" * 20))
    (tmp_path / "kallsyms").write_text(k.kallsyms + f"{MODULE + 0x1000:x} t probe\t[usb]\n")
    data = pt.PerfData()
    data.event("cycles")
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x1000, TEXT, misc=KERNEL, pid=-1)
    for name, start in ("snd", MODULE), ("usb", MODULE + 0x1000):
        data.mmap2(f"/{name}.ko", start, 0x1000, build_id=b"\xab" * 20, misc=KERNEL, pid=-1)
    path = module_samples(data).write(tmp_path / "perf.data")

    def names(*options):
        return decode(path, "-F", "ip,sym,symoff", *options).split()[1::2]

    assert names("--kallsyms", tmp_path / "kallsyms") == ["play+0x1", "probe+0x1"]
    assert names("--symfs", tmp_path) == ["play+0x1", "[unknown]"]


def test_kallsyms_as_people_save_it(tmp_path, k):
    data = pt.PerfData()
    data.event("cycles")
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x1000, TEXT, misc=KERNEL, pid=-1)
    data.mmap("[snd]", MODULE, 0x1000, misc=KERNEL, pid=-1)
    for address in k.work, MODULE:
        data.sample(ip=address, misc=KERNEL, pid=PID, time=10)
    path = data.write(tmp_path / "perf.data")
    text = f"{TEXT:x} T _text\n{k.work:x} t work\n{MODULE:x} t play\t[snd]\n"

    def read(contents):
        (tmp_path / "symbols").write_bytes(contents)
        result = branchline("script", "-i", path, "-F", "ip,sym", "--kallsyms", tmp_path / "symbols")
        return result.stdout.split()[1::2], result.stderr

    for save in SAVED_AS.values():
        assert read(save(text)) == (["work", "play"], "")
    names = ["script", "-i", path, "-F", "ip,sym", "--kallsyms"]
    assert branchline(*names, "/dev/stdin", input=text.encode()).stdout.split()[1::2] == ["work", "play"]
    assert f"{tmp_path}: it cannot be read as a file" in branchline(*names, tmp_path).stderr
    for contents, problem in [(text.encode("utf-16"), 'line 1 is not "ADDRESS TYPE NAME" in UTF-8'),
                              (text.replace(" ", ",").encode(), 'line 1 is not "ADDRESS TYPE NAME"'),
                              (text.replace("_text", "other").encode(), "it lacks _text"),
                              (re.sub(r"f\w{15}", "0" * 16, text).encode(), "it has no addresses")]:
        assert f"symbols: {problem}" in read(contents)[1]


def switching_recording(k, turns, lag):
    """Threads 7 and 8 take turns on a CPU. The trace's time at each switch is `lag` after its record."""
    data = kernel_recording(k, per_cpu=True, switches=3)
    data.comm("other", pid=8)
    data.itrace_start(pid=PID, time=nanoseconds(START - 100))
    trace = psb() + mode(64) + enable(k.schedule)
    for turn in range(turns):
        old, new, ticks = 7 + turn % 2, 8 - turn % 2, START + 1000 * (turn + 1)
        data.switch(True, (new, new), pid=old, time=nanoseconds(ticks))
        data.switch(False, (old, old), pid=new, time=nanoseconds(ticks + 400))
        trace += (tsc(ticks + lag(turn)) + tnt("TT") + tsc(ticks + lag(turn) + 20) + tnt("T")
                  + tsc(ticks + 500) + tip(k.schedule))
        trace += psb(k.schedule, ticks + 600) if turn % 7 == 6 else b""
    data.auxtrace(trace, reference=START * 1000, cpu=0)
    return data


SWITCHES = ["--itrace=be", "-F", "tid,time,ip,sym,addr"]


def threads_at(output, name):
    return [int(line.split()[0]) for line in output.splitlines() if f" {name} =>" in line]


@pytest.mark.parametrize("lag", [100, -100])
def test_a_thread_changes_at_the_branch_into_switch_to(tmp_path, k, lag):
    output = same_as_perf(with_kcore(tmp_path, k, switching_recording(k, 4, lambda _: lag)), *SWITCHES)
    assert threads_at(output, "prepared") == threads_at(output, "switch") == [7, 8, 7, 8]
    assert threads_at(output, "__switch_to") == [8, 7, 8, 7]


def test_switches_do_not_depend_on_chunks(tmp_path, k):
    chooser = random.Random(2)
    data = switching_recording(k, 300, lambda _: chooser.randrange(-300, 300, 2))
    path = with_kcore(tmp_path, k, data)
    output = same_as_perf(path, *SWITCHES)
    result = branchline("script", "-i", path, "--ns", *SWITCHES, "--jobs=3", "--chunk-size=700", "--stats")
    assert result.stdout == output
    assert "chunks decoded twice: 0" in result.stderr and "chunks: 1\n" not in result.stderr


def test_trace_that_stops_over_a_switch(tmp_path, k):
    """As when only one process is traced, so that __switch_to is never seen."""
    data = kernel_recording(k, per_cpu=True, switches=3)
    data.comm("other", pid=8)
    data.itrace_start(pid=PID, time=nanoseconds(START - 100))
    data.switch(True, (8, 8), pid=7, time=nanoseconds(START + 200))
    data.switch(False, (7, 7), pid=8, time=nanoseconds(START + 400))
    trace = psb() + system_call(k, START + 100, k.work) + system_call(k, START + 300, k.work)
    data.auxtrace(trace, reference=START * 1000, cpu=0)
    assert threads_at(same_as_perf(with_kcore(tmp_path, k, data), *SWITCHES), "dispatch") == [7, 8]
