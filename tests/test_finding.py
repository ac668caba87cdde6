"""Finding the code that ran: by build ID, wherever it is now, and never another build."""

import gzip
import http.server
import lzma
import os
import re
import shutil
import subprocess
import threading

import pytest

from support.binaries import build, build_id, describe, id_path, put, samples_in, split
from support.emulated import arm_program, program, record, record_arm
from support.names import without_stub_names
from support.run import ENVIRONMENT, branchline, perf, run


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    return build(tmp_path_factory.mktemp("right") / "demo")


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return build(tmp_path_factory.mktemp("wrong") / "demo", name="impostor")


@pytest.fixture(scope="module")
def expected(right):
    """What the whole program gives in its recorded place."""
    text = describe(samples_in(right, build_id(right)).write(right.parent / "perf.data")).stdout
    assert " hidden+0x0" in text and "source.c:3" in text and " inlined_square" in text
    return text


@pytest.fixture
def recording(right, tmp_path):
    """Of the right program, as tmp_path/bin/demo."""
    return samples_in(tmp_path / "bin/demo", build_id(right)).write(tmp_path / "perf.data")


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return {**ENVIRONMENT, "HOME": str(tmp_path / "home")}


class Server(http.server.ThreadingHTTPServer):
    """A debuginfod server on loopback."""

    def __init__(self, cache):
        files, requests = self.files, self.requests = {}, []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                body = files.get(self.path, b"")
                self.send_response(200 if body else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.settings = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}",
                         "DEBUGINFOD_CACHE_PATH": cache}

    def offer(self, identifier, kind, path):
        self.files[f"/buildid/{identifier.hex()}/{kind}"] = path.read_bytes()


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "downloads") as one:
        threading.Thread(target=one.serve_forever, args=[0.01]).start()
        yield one
        one.shutdown()


# The places

PLACES = ["symfs{tmp}/bin/demo", "symfs/.debug/{id}/elf", "symfs/usr/lib/debug/{id}",
          "symfs/usr/lib/debug/{id}.debug", "bin/demo", "home/.debug/{id}/elf"]


@pytest.mark.parametrize("place", PLACES)
def test_the_right_build_is_found_among_wrong_ones(place, right, wrong, recording, expected, tmp_path):
    for each in PLACES:
        put(tmp_path / each.format(tmp=tmp_path, id=id_path(build_id(right))),
            (right if each == place else wrong).read_bytes())
    result = describe(recording, "--symfs", tmp_path / "symfs", HOME=tmp_path / "home")
    assert (result.stdout, result.stderr) == (expected, "")


def test_the_order_of_places(right, server, tmp_path):
    """Each copy has the same build ID, and a mark in its code."""
    identifier, original = build_id(right), right.read_bytes()
    data = samples_in(tmp_path / "bin/demo", identifier).write(tmp_path / "perf.data")
    copies = [put(tmp_path / place.format(tmp=tmp_path, id=id_path(identifier)),
                  original[:0x1000] + bytes([0x50 + number]) + original[0x1001:])
              for number, place in enumerate([*PLACES, "served"])]
    server.offer(identifier, "executable", copies[-1])
    symfs = ["--symfs", tmp_path / "symfs"]
    branchline("archive", "-i", data, *symfs)

    def mark(path):
        text = describe(path, *symfs, "-G", "-F", "ip,insn", HOME=tmp_path / "home", **server.settings)
        return int(re.search(r"insn: (\w+)", text.stdout)[1], 16) - 0x50

    for number, copy in enumerate(copies):
        assert server.requests == [] and mark(data) == number
        assert mark(f"{data}.bla") == 0
        copy.unlink()


def test_without_a_build_id_symfs_hides_this_machines_files(right, tmp_path):
    data = samples_in(right).write(tmp_path / "perf.data")
    assert " hidden+" in describe(data).stdout
    assert " hidden+" not in describe(data, "--symfs", tmp_path).stdout


@pytest.mark.parametrize("linker", ["bfd", "gold", "mold"])
def test_a_debug_file_alone_gives_names_but_no_code(linker, tmp_path):
    path = build(tmp_path / "demo", f"-fuse-ld={linker}")
    recording = samples_in(path, build_id(path), start=0x400).write(tmp_path / "perf.data")
    truth = re.findall(r"\w+ hidden\+\w+", describe(recording).stdout)
    split(shutil.copy(path, tmp_path / "whole"), tmp_path / "stripped", path)
    assert truth and re.findall(r"\w+ hidden\+\w+", describe(recording).stdout) == truth
    assert not re.search(r"insn: \w", describe(recording, "-G", "-F", "ip,insn").stdout)


def test_a_vmlinux_of_another_build_is_named(wrong, tmp_path):
    data = samples_in("/gone")
    data.build_id("[kernel.kallsyms]", bytes(range(1, 21)), misc=1)
    data.mmap("[kernel.kallsyms]_text", 0xFFFFFFFF81000000, 0x3000, misc=1, pid=-1)
    data.sample(ip=0xFFFFFFFF81000010, misc=1, pid=7, time=9)
    result = describe(data.write(tmp_path / "perf.data"), "-G", "--vmlinux", wrong)
    assert f"{wrong} is another build" in result.stderr


# debuginfod

def test_debuginfod_gives_code_and_debug_file(right, recording, expected, server, tmp_path):
    split(right, tmp_path / "code", tmp_path / "debug")
    server.offer(build_id(right), "executable", tmp_path / "code")
    server.offer(build_id(right), "debuginfo", tmp_path / "debug")
    assert "was not found" in describe(recording).stderr and server.requests == []
    for _ in range(2):
        result = describe(recording, **server.settings)
        assert (result.stdout, result.stderr) == (expected, "")
    assert sorted(server.requests) == sorted(server.files)


def test_debuginfod_is_not_believed(right, wrong, recording, server):
    for kind in "executable", "debuginfo":
        server.offer(build_id(right), kind, wrong)
    result = describe(recording, **server.settings)
    assert len(server.requests) == 2 and "impostor" not in result.stdout
    assert "no debuginfod server gave it" in result.stderr


def test_debuginfod_is_not_asked_for_what_is_here(right, recording, expected, server, tmp_path):
    put(tmp_path / "bin/demo", right.read_bytes())
    assert describe(recording, **server.settings).stdout == expected and server.requests == []


# Debug files

def installed(tmp_path, identifier):
    return tmp_path / "usr/lib/debug" / f"{id_path(identifier)}.debug"


@pytest.mark.parametrize("method", ["none", "zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_sections(method, right, recording, expected, tmp_path):
    split(right, tmp_path / "bin/demo", installed(tmp_path, build_id(right)),
          f"--compress-debug-sections={method}")
    assert describe(recording, "--symfs", tmp_path).stdout == expected


@pytest.mark.parametrize("compress", [lzma.compress, gzip.compress, lambda data: subprocess.run(
    ["zstd", "-c"], input=data, stdout=subprocess.PIPE, check=True).stdout], ids=["xz", "gzip", "zstd"])
def test_compressed_debug_file(compress, right, recording, expected, tmp_path):
    debug = installed(tmp_path, build_id(right))
    split(right, tmp_path / "bin/demo", debug)
    whole = debug.read_bytes()
    debug.write_bytes(compress(whole))
    assert describe(recording, "--symfs", tmp_path).stdout == expected
    # Cut short, and past the limit.
    for damaged in compress(whole)[:-40], compress(whole + bytes(17 << 20)):
        debug.write_bytes(damaged)
        text = describe(recording, "--symfs", tmp_path).stdout
        assert " exported+0x0" in text and " hidden+" not in text


@pytest.mark.parametrize("place", ["absolute", "relative", "build ID", "server", "archive", "stale"])
def test_debug_file_that_dwz_has_shrunk(place, right, wrong, recording, expected, server, tmp_path):
    def shrink(binary, folder):
        debug, twin, shared = folder / "demo.debug", folder / "twin", folder / "shared"
        split(binary, folder / "demo", debug)
        shutil.copy(debug, twin)
        run("dwz", "-m", shared, *(["-r"] if place == "relative" else []), debug, twin)
        run("objcopy", f"--add-gnu-debuglink={debug}", folder / "demo")
        assert b"inlined_square" not in debug.read_bytes()
        return shared

    shared = shrink(right, tmp_path / "bin")
    if place == "stale":
        other = shrink(wrong, tmp_path / "other").read_bytes()
        shared.write_bytes(other.replace(b"inlined_square", b"inlined_LIAR!!"))
        text = describe(recording).stdout
        assert "source.c:3" in text and "inlined_" not in text
        return
    if place == "build ID":
        put(installed(tmp_path, build_id(shared)), shared.read_bytes())
    elif place == "server":
        server.offer(build_id(shared), "debuginfo", shared)
    elif place == "archive":
        branchline("archive", recording)
        recording = f"{recording}.bla"
    if place not in ("absolute", "relative"):
        shared.unlink()
    assert describe(recording, "--symfs", tmp_path, **server.settings).stdout == expected


def test_mini_debug_info(right, recording, tmp_path):
    stripped, mini = tmp_path / "bin/demo", tmp_path / "mini"
    split(right, stripped, mini)
    assert " hidden+" not in describe(recording).stdout
    run("objcopy", "--strip-all", "--keep-symbol=hidden", mini)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={mini}", stripped)
    text = describe(recording).stdout
    assert " hidden+0x0" in text and " exported+0x0" in text and " getc@plt+0x0" in text


def test_without_a_build_id_the_links_checksum_tells_a_stale_debug_file(tmp_path):
    stripped, debug = tmp_path / "demo", tmp_path / "demo.dbg"
    split(build(tmp_path / "first", "-Wl,--build-id=none"), stripped, debug)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    data = samples_in(stripped).write(tmp_path / "perf.data")
    assert " hidden+0x0" in describe(data).stdout
    split(build(tmp_path / "second", "-Wl,--build-id=none", name="impostor"), tmp_path / "unused", debug)
    text = describe(data).stdout
    assert " exported+0x0" in text and "impostor" not in text


# Trace

def functions(path, *options, **others):
    """Those that the trace ran, in order. It must decode without an error or a warning."""
    result = branchline("script", "-i", path, "--itrace=be", "-F", "ip,sym", *options, **others)
    assert result.stderr == "" and " error " not in result.stdout
    names = [name for name in result.stdout.split()[1::2] if name != "[unknown]"]
    return [name for name, before in zip(names, [None, *names]) if name != before]


def library(path, name, *flags):
    """One for loader.c, whose entry calls the function `name`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-xc", "-", "-O0", "-shared", "-fPIC", "-o", path, *flags, input=(
        f"static int {name}(int n) {{ for (int i = 0; i < {len(name)}; ++i) {{ {'n += i;' * len(name)} }} return n; }}"
        f"int entry(int n) {{ return {name}(n); }}").encode())
    return path


def test_trace_through_the_vdso_of_another_kernel(home, tmp_path):
    """A library plays that vDSO: the recording is given its name afterwards."""
    vdso = library(tmp_path / "vdso.so", "read_clock", "-Wl,-z,noseparate-code")
    data = record(tmp_path / "perf.data", program("loader.c"), vdso).path
    truth = functions(data)
    assert "read_clock" in truth
    name = bytes(vdso)
    data.write_bytes(data.read_bytes().replace(name, b"[vdso]".ljust(len(name), b"\0")))
    result = branchline("script", "-i", data, "--itrace=e", env=home)
    assert f"[vdso] with build ID {build_id(vdso).hex()} was not found" in result.stderr
    put(tmp_path / "home/.debug" / id_path(build_id(vdso)) / "vdso", vdso.read_bytes())
    assert functions(data, env=home) == truth
    branchline("archive", data, env=home)
    assert functions(f"{data}.bla") == truth


@pytest.mark.parametrize("linker, page", [("lld", 0x10000), ("lld", 0x1000), ("mold", 0x10000)])
def test_two_code_segments_whose_offsets_are_not_their_addresses(linker, page, tmp_path):
    source, binary = tmp_path / "far.c", tmp_path / "far"
    source.write_text('__attribute__((section("distant"), noinline)) int far(int n) { return n - 1; }\n'
                      "int main(int count, char** words) { return far(count); }\n")
    layout = []
    if linker == "lld":
        (tmp_path / "layout").write_text("SECTIONS { distant : { *(distant) } } INSERT AFTER .data;")
        layout = [f"-Wl,-T,{tmp_path / 'layout'}"]
    run("clang-19", "-g", "-pie", "-fPIE", f"-fuse-ld={linker}", f"-Wl,--build-id,-z,max-page-size={page}",
        *layout, source, "-o", binary)
    segments = re.findall(r"LOAD +(\w+) (\w+) .* R E ", run("readelf", "-lW", binary).stdout)
    assert len(segments) == 1 + len(layout) and all(int(a, 16) != int(b, 16) for a, b in segments)
    data = record(tmp_path / "perf.data", binary).path
    assert "main far main" in " ".join(functions(data))
    lines = branchline("script", "-i", data, "--itrace=i1i", "-F", "ip,sym,srcline", "-S", "far,main").stdout
    assert set(re.findall(r" (\w+)\n  (\S+)", lines)) >= {("far", "far.c:1"), ("main", "far.c:2")}
    assert ("far", "far.c:2") not in re.findall(r" (\w+)\n  (\S+)", lines)


@pytest.mark.parametrize("loader", ["loader.c", "late_loader.c"])
def test_libraries_unloaded_and_loaded_at_one_address(tmp_path, loader):
    # QEMU does not hand out a freed address again unless it is asked for.
    first, second = (library(tmp_path / file, name, "-Wl,-Ttext-segment=0x50000000")
                     for file, name in [("a.so", "one"), ("b.so", "another")])
    data = record(tmp_path / "perf.data", program(loader), first, second, first).path
    maps = branchline("script", "-i", data, "--no-itrace", "--show-mmap-events").stdout
    starts = re.findall(r"\[(0x\w+)\(.*/[ab]\.so", maps)
    assert len(starts) == 3 and len(set(starts)) == 1
    calls = branchline("script", "-i", data, "--itrace=ce", "-F", "flags,addr,sym")
    assert calls.stderr == "" and " error " not in calls.stdout
    assert re.findall(r"call .* (entry|one|another)$", calls.stdout, re.MULTILINE) == [
        "entry", "one", "entry", "another", "entry", "one"]


@pytest.mark.parametrize("output", ["file", "pipe"])
def test_a_program_that_is_rebuilt_at_its_path_while_recorded(output, right, wrong, home, tmp_path):
    path, data = shutil.copy(right, tmp_path / "demo"), tmp_path / "perf.data"
    command = ["sh", "-c", f"{path}; cp {wrong} {path}; {path}; rm {path}"]
    result = branchline("record", "--emulate", "-o", data if output == "file" else "-", "--", *command,
                        env=home, stdin=subprocess.DEVNULL)
    if output == "pipe":
        data.write_bytes(result.stdout.encode(errors="surrogateescape"))
    names = functions(data, env=home)
    assert names.index("hidden") < names.index("impostor")


def test_a_deleted_path_is_followed_only_with_a_build_id(right, wrong, expected, tmp_path):
    path = shutil.copy(right, tmp_path / "demo")
    with_id = samples_in(f"{path} (deleted)", build_id(right)).write(tmp_path / "with.data")
    assert describe(with_id).stdout == expected
    shutil.copy(wrong, path)
    without = samples_in(f"{path} (deleted)").write(tmp_path / "without.data")
    for data, reason in (with_id, "another build"), (without, "no build ID shows"):
        result = describe(data)
        assert "impostor" not in result.stdout and reason in result.stderr


def test_coresight_trace_against_a_rebuilt_program(tmp_path):
    path = shutil.copy(arm_program("calls.c", "-static"), tmp_path / "calls")
    data = record_arm(tmp_path / "perf.data", path).path
    assert "main" in functions(data)
    shutil.copy(arm_program("calls.c", "-static", "-O2"), path)
    result = branchline("script", "-i", data, "--itrace=be", "-F", "ip,sym")
    assert " main\n" not in result.stdout and "the file there is another build" in result.stderr
    assert "another build" in branchline("check", "-i", data, status=1).stdout


def test_paths_with_spaces_and_other_letters(home, tmp_path):
    folder = tmp_path / "mes programmes/größe 日本"
    path = build(folder / "dé mo")
    split(path, path, folder / "dé mo.dbg")
    run("objcopy", f"--add-gnu-debuglink={folder / 'dé mo.dbg'}", path)
    data = record(folder / "ü 1.data", path, env=home, stdin=subprocess.DEVNULL).path
    arguments = ["--itrace=b", "-F", "ip,sym,dso,srcline"]
    text = branchline("script", "-i", data, *arguments).stdout
    assert f" hidden ({path})\n  source.c:3" in text
    assert (tmp_path / "home/.debug" / path.relative_to("/") / build_id(path).hex() / "elf").is_file()
    branchline("archive", "-i", data, "-o", tmp_path / "é à.bla")
    shutil.rmtree(folder)
    assert branchline("script", "-i", tmp_path / "é à.bla", *arguments).stdout == text


# The cache that `record` fills

def test_perf_decodes_from_the_cache_that_we_filled(right, wrong, home, tmp_path):
    path = shutil.copy(right, tmp_path / "demo")
    data = record(tmp_path / "perf.data", path, env=home, stdin=subprocess.DEVNULL).path
    arguments = ["script", "-i", data, "--itrace=be", "-F", "ip,sym"]
    text = branchline(*arguments).stdout
    assert f"{build_id(right).hex()} {path}" in perf("buildid-cache", "--list", env=home).stdout
    shutil.copyfile(wrong, path)  # into the same inode
    assert " hidden\n" in text and text == branchline(*arguments, env=home).stdout
    ours, theirs = without_stub_names(text.splitlines(), perf(*arguments, env=home).stdout.splitlines())
    assert ours == theirs


@pytest.mark.parametrize("source", [["--emulate"], ["-e", "cpu-clock:u"]], ids=" ".join)
def test_when_the_cache_is_left_alone(source, home, tmp_path):
    def warnings(*options, **settings):
        result = branchline("record", "-q", *source, "-o", tmp_path / "perf.data", *options, "true",
                            env={**home, **settings}, cwd=tmp_path / "home", status=None)
        if result.returncode != 0 and os.geteuid() != 0:
            pytest.skip("kernel.perf_event_paranoid forbids this")
        assert result.returncode == 0
        return result.stderr

    assert warnings("-N") == warnings("-B") == warnings(HOME=str(tmp_path / "home/none")) == ""
    assert list((tmp_path / "home").iterdir()) == []
    (tmp_path / "home/.debug").write_text("in the way")
    assert warnings().count("cannot keep the recorded binaries") == 1


def sample(tmp_path, home, *arguments):
    """Records from the kernel. Returns the file."""
    result = branchline("record", "-e", "cpu-clock:u", "-c", "200000", "-o", tmp_path / "perf.data",
                        *arguments, env=home, status=None)
    if result.returncode != 0 and os.geteuid() != 0:
        pytest.skip("kernel.perf_event_paranoid forbids this")
    assert result.returncode == 0, result.stderr
    if "-" in arguments:
        (tmp_path / "perf.data").write_bytes(result.stdout.encode(errors="surrogateescape"))
    return tmp_path / "perf.data"


@pytest.mark.parametrize("options", [[], ["-o", "-"], ["-z", "-o", "-"]], ids=" ".join)
def test_record_saves_the_vdso(options, home, tmp_path):
    data = sample(tmp_path, home, *options, program("clock_loop.c"))
    [saved] = (tmp_path / "home/.debug/[vdso]").glob("*/vdso")
    assert f"{build_id(saved).hex()} [vdso]" in branchline("buildid-list", "-i", data).stdout
    # Under --symfs, perf has no vDSO but the cache's.
    arguments = ["script", "-i", data, "-F", "ip,sym,dso", "--symfs", tmp_path / "home"]
    ours, theirs = (re.findall(r"(\w+ \S+) \(\[vdso\]\)", tool(*arguments).stdout) for tool in (branchline, perf))
    assert len(ours) > 10 and ours == theirs


def spinner(tmp_path, name):
    """A program that says when it has started, and then spins in the function `name`."""
    run("gcc", "-xc", "-", "-o", tmp_path / name, input=(
        f"#include <unistd.h>\nvoid {name}(void) {{ alarm({600 + len(name)}); write(1, \"\\n\", 1); for (;;); }}"
        f"int main(void) {{ {name}(); }}").encode())
    return tmp_path / name


@pytest.fixture
def start():
    processes = []

    def one(*command):
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        assert processes[-1].stdout.readline() == b"\n"
        return processes[-1]

    yield one
    for process in processes:
        process.kill()
        process.communicate()


def names_in(data, **options):
    return set(branchline("script", "-i", data, "-F", "ip,sym", **options).stdout.split()[1::2])


def test_a_running_program_that_was_replaced(start, home, tmp_path):
    path = spinner(tmp_path, "old_build")
    process = start(path)
    spinner(tmp_path, "the_new_build").replace(path)
    data = sample(tmp_path, home, "-p", process.pid, "sleep", "0.3")
    assert names_in(data) == {"old_build"}  # from the process itself
    process.kill()
    process.wait()
    assert names_in(data, env=home) == {"old_build"} and names_in(data) == {"[unknown]"}


def test_two_containers_with_different_programs_at_one_path(start, home, tmp_path):
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("no mount namespaces")
    (tmp_path / "app").mkdir()
    processes = [start(*unshare, "sh", "-c", 'mount -t tmpfs none "$1" && cp "$2" "$1/run" && exec "$1/run"',
                       "sh", tmp_path / "app", spinner(tmp_path, name)) for name in ("red", "blue")]
    data = sample(tmp_path, home, "-p", ",".join(str(one.pid) for one in processes), "sleep", "0.5")
    assert not (tmp_path / "app/run").exists() and names_in(data) == {"red", "blue"}
    for process in processes:
        process.kill()
        process.wait()
    assert names_in(data, env=home) == {"red", "blue"} and names_in(data) == {"[unknown]"}
