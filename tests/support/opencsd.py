"""Has OpenCSD's own lister decode an emulated CoreSight recording, through a snapshot folder."""

import re
import struct
from pathlib import Path

from support.perfdata import ToolType, Type
from support.run import run

REGISTERS = "TRCCONFIGR TRCTRACEIDR TRCIDR0 TRCIDR1 TRCIDR2 TRCIDR8 TRCAUTHSTATUS".split()


def _records(path):
    """Each record's type and body. That of an AUXTRACE record is its trace."""
    data = Path(path).read_bytes()
    at, size = struct.unpack_from("QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("IHH", data, at)
        start, at = at + 8, at + size
        if kind == ToolType.AUXTRACE:
            start, at = at, at + struct.unpack_from("Q", data, start)[0]
        yield kind, data[start:at]


def _write_ini(path, sections):
    path.write_text("".join(f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in entries.items())
                            for name, entries in sections.items()))


def write_snapshot(path, folder):
    """No two files of the recording may share an address."""
    trace, dumps, units = b"", {}, []
    for kind, body in _records(path):
        if kind == ToolType.AUXTRACE:
            trace += body
        elif kind == Type.MMAP2:
            address, length, offset = struct.unpack_from("QQQ", body, 8)
            code = Path(body[64:].split(b"\0")[0].decode()).read_bytes()[offset:offset + length]
            (folder / f"{address:x}.bin").write_bytes(code)
            dumps[f"dump{address}"] = {"file": f"{address:x}.bin", "address": hex(address)}
        elif kind == ToolType.AUXTRACE_INFO:
            units = [dict(zip(REGISTERS, map(hex, words[3:])))
                     for words in struct.iter_unpack("11Q", body[32:])]
    (folder / "trace.bin").write_bytes(trace)
    cores = {f"cpu{n}": f"etm{n}" for n in range(len(units))}
    for (core, unit), registers in zip(cores.items(), units):
        _write_ini(folder / f"{core}.ini",
                   {"device": {"name": core, "class": "core", "type": "ARMv8.3-A"}, **dumps})
        _write_ini(folder / f"{unit}.ini",
                   {"device": {"name": unit, "class": "trace_source", "type": "ETM4"},
                    "regs": registers})
    devices = {f"device{n}": f"{name}.ini" for n, name in enumerate([*cores, *cores.values()])}
    _write_ini(folder / "snapshot.ini", {"snapshot": {"version": "1.0"}, "device_list": devices,
                                         "trace": {"metadata": "trace.ini"}})
    _write_ini(folder / "trace.ini", {
        "trace_buffers": {"buffers": "buffer0"},
        "buffer0": {"name": "sink", "file": "trace.bin", "format": "coresight"},
        "source_buffers": dict.fromkeys(cores.values(), "sink"), "core_trace_sources": cores})


def opencsd_listing(path):
    """Every packet, and what it decodes to."""
    folder = Path(path).with_suffix(".snapshot")
    folder.mkdir(exist_ok=True)
    write_snapshot(path, folder)
    listing = run("trc_pkt_lister", "-ss_dir", folder, "-decode", "-logstdout", cwd=folder).stdout
    assert re.findall(".*(?:ADDR_NACC|I_BAD|I_RESERVED|OCSD_ERR).*", listing)[:3] == []
    return listing


def listed_instructions(listing):
    return sum(map(int, re.findall(r"num_i\((\d+)\)", listing)))
