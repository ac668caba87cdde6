"""The installed tree, after it has been moved, and the Debian package."""

import collections
import os
import pty
import re
import select
import shutil

import pytest

from support.emulated import program, recorded_instructions
from support.names import is_stub
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, branchline, perf, run

pytestmark = pytest.mark.skipif(SANITIZER != "", reason="a sanitized build is not for installing")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def recording(prefix, tmp_path_factory):
    """Made by the installed program, with the installed plugin, in a folder of its own."""
    folder = tmp_path_factory.mktemp("work")
    result = run(prefix / "bin/branchline", "record", "--emulate", program("calls.c", "-static"), 2, cwd=folder)
    report = run(prefix / "bin/branchline", "report", "--stdio", cwd=folder).stdout
    assert f"Event count (approx.): {recorded_instructions(result.stderr)}\n" in report
    return folder / "perf.data"


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run("cmake", "-S", prefix / "share/doc/branchline/examples/library", "-B", folder, "-G", "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror",
        "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def commands():
    """Each command's options, as its --help lists them."""
    names = re.findall(r"^  ([a-z-]+) ", branchline("--help").stdout, re.MULTILINE)
    assert {"record", "script", "buildid-list"} < set(names)
    return {name: re.findall(r"^(?:  -\w, | {6})(--[\w.-]+)", branchline(name, "--help").stdout, re.MULTILINE)
            for name in names}


def test_nothing_installed_leads_back_to_the_build(prefix):
    for path in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert not re.search(f"{BUILD}|{ROOT}|{prefix.parent}|/usr/local", path.read_text()), path
    for path in prefix / "bin/branchline", next(prefix.rglob("libbranchline.so")):
        assert not re.search("RPATH|RUNPATH", run("readelf", "-d", path).stdout)


def test_the_example_in_cpp_counts_as_perf_does(examples, recording):
    expected = collections.Counter(perf("script", "-i", recording, "--itrace=i1i", "-F", "ip,sym").stdout.split()[1::2])
    rows = [line.split() for line in run(examples / "hot_functions", recording, "jobs=3").stdout.splitlines()]
    found = {name: int(count) for count, name in rows}
    assert sum(found.values()) == sum(expected.values()) and expected["fibonacci"] > 1000
    assert all(count == expected[name] for name, count in found.items()
               if not is_stub(name) and name not in ("_init", "[unknown]"))
    assert run(examples / "hot_functions", "/nonexistent", status=1).stderr.startswith("/nonexistent: ")


def test_the_example_in_c_finds_every_call(prefix, examples, recording, tmp_path):
    folder = next(prefix.rglob("pkgconfig"))
    flags = run("pkg-config", "--cflags", "--libs", "branchline", env={**ENVIRONMENT, "PKG_CONFIG_PATH": folder})
    run("gcc", "-std=c99", "-Wpedantic", "-Werror", ROOT / "examples/library/call_trace.c", *flags.stdout.split(),
        "-o", tmp_path / "call_trace")
    found = run(tmp_path / "call_trace", recording, "fibonacci", env={"LD_LIBRARY_PATH": folder.parent}).stdout
    assert found == run(examples / "call_trace", recording, "fibonacci").stdout

    def depths(n, depth=0):
        return [depth] + (depths(n - 1, depth + 1) + depths(n - 2, depth + 1) if n >= 2 else [])
    rows = re.findall(r"^(\d+) (\d+) ( *)fibonacci$", found, re.MULTILINE)
    assert [len(indent) // 2 for _, _, indent in rows] == depths(12) * 2
    listed = perf("script", "-i", recording, "--itrace=c", "--ns", "-F", "tid,time,ip,addr,sym").stdout
    assert [(tid, int(time)) for tid, time, _ in rows] == [
        (tid, int(time.replace(".", ""))) for tid, time in re.findall(r"(\d+) +([\d.]+):.*=> +\w+ fibonacci", listed)]


def test_man_pages_have_every_command_and_option(prefix, commands):
    def page(name):
        result = run("man", "--warnings", "-M", prefix / "share/man", name, env={**ENVIRONMENT, "MANWIDTH": "1000"})
        assert result.stderr == ""
        return result.stdout
    assert re.findall(r"branchline-([a-z-]+)\(1\)", page("branchline")) == list(commands)
    for name, options in commands.items():
        text = page(f"branchline-{name}")
        assert re.findall(r"^ {7}(?:-\w, )?(--[\w.-]+)", text.partition("\nOPTIONS\n")[2], re.MULTILINE) == options
        usage = branchline(name, "--help").stdout.removeprefix("usage:")
        assert [line for line in usage.splitlines() if " ".join(line.split()) not in " ".join(text.split())] == []


@pytest.fixture
def files(tmp_path):
    (tmp_path / "trace.data").touch()
    (tmp_path / "tree").mkdir()
    return tmp_path


def test_bash_completion(prefix, commands, files):
    def complete(*words):
        script = '. "$0"; COMP_WORDS=(branchline "$@"); COMP_CWORD=$#; _branchline; echo "${COMPREPLY[@]}"'
        return sorted(run("bash", "-c", script, prefix / "share/bash-completion/completions/branchline", *words,
                          cwd=files).stdout.split())
    assert complete("") == sorted([*commands, "--help", "--version"])
    for name, options in commands.items():
        assert complete(name, "--") == sorted([*options, "--help"])
    assert complete("script", "-i", "tr") == complete("script", "--input", "=", "tr") == ["trace.data", "tree"]
    assert complete("script", "--symfs", "tr") == ["tree"]
    assert complete("script", "--jobs", "") == []
    assert "sha256sum" in complete("record", "--", "sha256s")


def test_zsh_completion(prefix, commands, files):
    """Types into a real zsh. Ctrl-B puts the line into a file."""
    typed = {"scri": "script ", "script --symf": "script --symfs=", "script --symfs tr": "script --symfs tree/",
             "report -i tra": "report -i trace.data ", "record -- sha256s": "record -- sha256sum ",
             **{f"{name} --help": f"{name} --help " for name in commands}}
    (files / ".zshrc").write_text(f"""
        fpath=({prefix}/share/zsh/site-functions $fpath)
        autoload -Uz compinit && compinit -u -D
        keep() {{ print -r -- "$BUFFER" >>{files}/lines; BUFFER=; }}
        zle -N keep && bindkey -e '^B' keep
        PS1='ready> '""")
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(files)
        os.execve(shutil.which("zsh"), ["zsh", "-d", "-i"], {**ENVIRONMENT, "ZDOTDIR": str(files), "TERM": "xterm"})
    shown = b""

    def read_until(text):
        nonlocal shown
        while text not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)
    try:
        read_until(b"ready> ")
        os.write(terminal, "".join(f"branchline {line}\t\x02" for line in typed).encode() + b"echo $((6*7))end\n")
        read_until(b"42end")
    finally:
        os.close(terminal)
        os.waitpid(pid, 0)
    assert (files / "lines").read_text().splitlines() == [f"branchline {line}" for line in typed.values()]
    assert b"_arguments" not in shown


def test_the_debian_package(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    package, = tmp_path.glob("branchline_*.deb")
    depends = set(re.findall(r"(?:^|, )([\w.+-]+)", run("dpkg-deb", "--field", package, "Depends").stdout))
    run("dpkg-deb", "--extract", package, root := tmp_path / "root")
    needed = {name for path in ("bin/branchline", "lib/branchline/branchline-qemu.so")
              for name in re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", root / "usr" / path).stdout)}
    provided = {os.path.basename(path) for path in run("dpkg-query", "--listfiles", *depends).stdout.splitlines()}
    assert "qemu-user" in depends and len(needed) > 5 and needed <= provided
    for path in "man/man1/branchline-script.1.gz", "zsh/vendor-completions/_branchline", "doc/branchline/copyright":
        assert (root / "usr/share" / path).is_file()
    assert "recorded" in run(root / "usr/bin/branchline", "record", "--emulate", "true", cwd=tmp_path).stderr
    code = "import branchline; print(branchline.open('perf.data').calls().columns[1])"
    environment = {"PYTHONPATH": root / "usr/lib/python3/dist-packages"}
    assert run("/usr/bin/python3", "-B", "-c", code, cwd=tmp_path, env=environment).stdout == "thread\n"


def test_the_tarball_runs_where_nothing_is_installed(tmp_path, recording):
    root = tmp_path / "root"
    for folder in "opt", "proc", "var/tmp":
        (root / folder).mkdir(parents=True)
    tarball = run(ROOT / "packaging/make-tarball", BUILD, tmp_path).stdout.strip()
    run("tar", "--extract", "--strip-components", 1, "--file", tarball, "-C", root / "opt")
    (root / "perf").symlink_to("opt/bin/branchline")
    branchline("archive", "-z", 1, "-i", recording, "-o", root / "calls.bla")

    def inside(*words):
        return run("unshare", "--map-root-user", "--mount", "sh", "-c",
                   'mount --rbind /proc "$0/proc" && exec chroot "$0" "$@"', root, *words).stdout

    for question in "flame --folded", "script --itrace=i1000i -F ip,sym,insn,srcline", "latency main":
        expected = branchline(*question.split(), "-i", recording).stdout
        assert expected and inside("/opt/bin/branchline", *question.split(), "-i", "/calls.bla") == expected
    assert inside("/perf", "version").startswith("perf version")
    assert (root / "opt/share/doc/branchline/licences/libc6").is_file()


def test_the_build_names_all_that_is_missing(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    message = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *hidden, status=1).stderr
    packages = run(ROOT / "scripts/install-packages", "--list", "libraries").stdout.split()
    assert sorted(re.findall(r"Debian's ([\w-]+)", message)) == sorted(packages)
    assert "Zydis 4: Zydis/Zydis.h (" in message
