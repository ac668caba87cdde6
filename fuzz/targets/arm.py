"""CoreSight frames, ETMv4 and ETE, and SPE, through the engine, over real code."""

import random
from typing import Any

from folder import Folder, reading
from support import etm, spe
from support.etm import at, atoms, frames, trace_id
from targets import views

THUMB = 16  # the index at which the T32 code starts
CODE = (etm.a64(etm.NOP, etm.NOP, etm.b_eq(-2), etm.bl(3), etm.BLR, etm.SVC, etm.ISB, etm.RET,
                etm.BR, etm.ERET, etm.b(0), etm.bl(0), 0xe1a00000, 0x0afffffd, 0xe12fff1e, 0)
        + bytes.fromhex("00bf 08bf fcd0 00f0 01f8 00bd 7047 00df"))
TIMED = etm.CONTEXT_IDS | etm.TIMESTAMPS


def packets() -> list[bytes]:
    return [etm.timestamp(100), atoms("EENEEE"), etm.address(at(4)), atoms("E"), etm.address(at(0)),
            etm.cycles(7), etm.exception(etm.IRQ, at(1)), etm.place(at(8), 8, level=1), atoms("EN"),
            etm.MISPREDICT, etm.cancel(1), etm.commit(2), etm.timestamp(200),
            etm.TRACE_ON + etm.place(at(THUMB) | 1, 9, wide=False), atoms("ENEE"),
            etm.place(at(12), 7, 1, wide=False), atoms("ENE"), etm.OVERFLOW, etm.sync(1)]


def coresight(folder: Folder) -> list[Any]:
    laps = etm.start(at(0), 7) + atoms("E" * 30)
    trace = etm.start(at(0), 7) + b"".join(packets()) + laps
    recordings = []
    for settings in [{"config": TIMED}, {"config": TIMED | etm.RETURN_STACK | 1 << 4, "depth": 8},
                     {"config": etm.VMIDS, "magic": etm.ETE}]:
        data = etm.Recording(folder.path, CODE, **settings)
        # The record claims more than there is, so that it still covers trace that has grown.
        data.aux(0, 1 << 16, etm.UNFRAMED, cpu=0, pid=7, time=5)
        data.auxtrace(trace, cpu=0)
        recordings.append(data)
    both = frames((trace_id(0), trace[:50]), (trace_id(1), laps), (trace_id(0), trace[50:]))
    shared = etm.Recording(folder.path, CODE, TIMED, version=2)
    shared.time_conv(1, 3, 5)
    for cpu in 0, 1:
        shared.hardware_id(cpu, 1 << 56 | 0xaa00 | trace_id(cpu))
        shared.switch(False, (7, 8), cpu=cpu, pid=7, time=2)
    shared.collect(both + etm.BARRIER + both, flags=etm.TRUNCATED).collect(both, 1, etm.OVERWRITE)
    undescribed = etm.Recording(folder.path, CODE, version=0)
    undescribed.auxtrace(both, tid=7)
    return [*recordings, shared, undescribed,
            etm.Recording(folder.path, CODE, magic=etm.ETM3).collect(frames((0x10, laps)))]


def sampled(version: int, timed: bool) -> Any:
    chance, data = random.Random(version), spe.recording(version, (spe.NEOVERSE_N1,) * 2, timed)
    data.mmap2("/code", etm.BASE, 0x1000, pid=7, time=1)
    data.switch(True, (7, 7), cpu=0, time=2)
    for cpu in 0, 1:
        data.auxtrace(b"".join(
            spe.record(at(n), operation, chance.getrandbits(11), 9, 100 + n if timed else None, 7,
                       at(n), 1 << 30, at(0), 8 + n) for n, operation in enumerate(spe.OPERATIONS)),
            index=cpu, **({"cpu": cpu} if timed else {"tid": 7 + cpu}))
    return data


def fill(folder: Folder) -> None:
    folder.compile("program", prefix="aarch64-linux-gnu-")
    built = coresight(folder)
    forms = [data.as_pipe() for data in built] + [built[3].as_file()]
    seeds = [folder.relocated(form, folder.path / "code") for form in forms]
    folder.subject("perf.data", reading("-i perf.data", *views.TRACE),
                   [*seeds, folder.record("program", "cs_etm/retstack,cycacc/u", "-C", "0")])
    folder.subject("perf.data", reading("-i perf.data", *views.TRACE[:3], "report --mem-mode",
                                        "script --itrace=i1iM -F +data_src,+weight,+phys_addr",
                                        "inject --itrace -o out"),
                   [sampled(1, True).as_pipe(), sampled(2, False).as_pipe()])
    folder.write("sound.data", seeds[0])
    folder.subject("code", reading("-i sound.data", views.TRACE[1], "script --insn-trace=disasm"))
    folder.suggest([*packets(), etm.SYNC, etm.BARRIER, etm.start(at(0), 7),
                    *(etm.address(at(index)) for index in range(THUMB))])
