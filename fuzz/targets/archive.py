"""An archive: its frame, its index, and the members that the index hands to their readers."""

from folder import NO_FILE, Folder, reading
from support import archive
from targets import jit, kernel

VIEW = "script --itrace=be -F ip,sym,dso"


def fill(folder: Folder) -> None:
    folder.compile("program")
    members = [
        ("recording", "data", kernel.recording()), ("recording", "jit", jit.recording()),
        ("recording", "perf.data", folder.record("program", "intel_pt//u", "--per-thread")),
        ("kcore", "", kernel.core()), ("kallsyms", "kcore", kernel.KALLSYMS.encode()),
        ("jitdump", "/jit-7.dump", jit.dump()), ("perf-map", "/tmp/perf-7.map", jit.PERF_MAP.encode()),
        ("code", "/program", folder.read("program"))]
    blocks, files = b"", []
    for *_, contents in members:
        parts = [(archive.block(part), part) for part in (contents[:40], contents[40:])]
        blocks += b"".join(stored for stored, _ in parts)
        files.append((0, [(len(stored), len(part)) for stored, part in parts]))
    keys = [(role, name, b"", number) for number, (role, name, _) in enumerate(members)]
    indexes = [archive.index_of(files, [recording, *keys[3:]]) for recording in keys[:3]]

    wholes = [archive.assemble(blocks, index) for index in indexes]
    folder.write("blocks", wholes[0][:wholes[0].index(blocks)] + blocks)
    commands = [*reading("-i sealed", VIEW), "archive --list sealed", "archive --unpack out sealed"]
    folder.subject("index", [f"seal-archive {command}" for command in commands], indexes)
    folder.subject("sealed", commands, wholes)
    folder.subject(NO_FILE, reading("-i {pipe}", VIEW), wholes[:1])
    folder.subject("perf.data", reading("-i perf.data", "archive -z 1 -o out"),
                   [contents for *_, contents in members[:3]])
    folder.suggest(["recording", "code", "symbols", "lines", "kallsyms", "kcore", "data.1"])
