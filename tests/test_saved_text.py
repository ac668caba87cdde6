"""Snapshot files and option values, as editors and scripts leave them."""

import re
import shutil

import pytest

from support import pt
from support.run import branchline

VIEW = ["script", "--itrace=i1ie", "-F", "cpu,ip"]


def edited(corpus, folder, edit, name="ete_spec_1", **saving):
    shutil.copytree(corpus / "coresight" / "snapshots" / name, folder, copy_function=shutil.copyfile)
    for file in folder.glob("*.ini"):
        file.write_text(edit(file.read_text()), **saving)
    return folder


def each(pattern, change):
    return lambda text: re.sub(pattern, change, text, flags=re.MULTILINE)


FORMS = {
    "carriage returns": each("\n", "\r"),
    "blank lines": each("\n", "\n \t\n\n"),
    "stray spaces": lambda text: each(r"^\[(.*)\]", r"[ \1 ]")(each("^(.*)=(.*)$", r"\t\1 = \2  ")(text)),
    "upper hex": each(r"0x\w+", lambda found: found[0].upper()),
    "upper keys": each(r"^[^=\n]*(?==|\])|(?<=class=).*|(?<=format=).*",
                       lambda found: found[0] if found[0] == "cpu_0" else found[0].upper()),
    "lower registers": each(r"^TRC\w+|(?<=type=).*", lambda found: found[0].lower()),
    "backslashes": each("/", r"\\"),
    "quotes": each("=(.*)$", r'="\1"'),
    "comments": each("$", " ; é"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_snapshot(corpus, tmp_path, form):
    expected = branchline(*VIEW, "-i", edited(corpus, tmp_path / "plain", str)).stdout
    result = branchline(*VIEW, "-i", edited(corpus, tmp_path / "Mes données 测试", FORMS[form], encoding="utf-8"))
    assert (result.stdout, result.stderr) == (expected, "") and expected


def test_names_of_a_snapshots_files_may_have_spaces_and_accents(corpus, tmp_path):
    expected = branchline(*VIEW, "-i", edited(corpus, tmp_path / "plain", str)).stdout
    folder = edited(corpus, tmp_path / "copy", each("session1|bindir_64", r"\g<0> (é)"), encoding="utf-8")
    (folder / "session1.bin").rename(folder / "session1 (é).bin")
    (folder / "bindir_64").rename(folder / "bindir_64 (é)")
    assert branchline(*VIEW, "-i", folder).stdout == expected


def test_utf_16_is_named(corpus, tmp_path):
    folder = edited(corpus, tmp_path / "copy", str, encoding="utf-16")
    assert "save it as UTF-8" in branchline(*VIEW, "-i", folder, status=1).stderr


@pytest.mark.parametrize("old, new, message", [
    ("cpu_0=", "cpu0=", "names the core 'cpu0', but the snapshot has only cpu_0"),
    ("^name=ETE_0_s1", "name=ete_0", "names the trace source 'ETE_0_s1', but the snapshot has only ete_0"),
    ("s1=ETB_1", "s1=ETB_2", "names the buffer 'ETB_2', but the snapshot has only ETB_1"),
    ("^ETE_0_s1=", "ETE_0=", "gives no buffer for 'ETE_0_s1'"),
    ("^cpu_0=ETE_0_s1", "cpu_0=ETE_0", "gives no core for 'ETE_0_s1'"),
    ("class=core", "class=cpu", "needs a core, but 'cpu_0' has the class 'cpu'"),
    ("type=ETE", "type=STM", "no buffer with instruction trace; 'ETE_0_s1' has the type 'STM'"),
    ("metadata=.*", "metadata=", "[trace] lacks metadata"),
    ("buffers=buffer1", "buffers=buffer2", "the buffer 'buffer2' has no section"),
])
def test_a_name_that_matches_nothing_is_named(corpus, tmp_path, old, new, message):
    assert message in branchline(*VIEW, "-i", edited(corpus, tmp_path / "copy", each(old, new)), status=1).stderr


def test_one_core_with_a_wrong_name_is_not_lost_silently(corpus, tmp_path):
    assert "that trace is skipped" not in branchline(*VIEW, "-i", edited(corpus, tmp_path / "plain", str, "juno_r1_1")).stderr
    result = branchline(*VIEW, "-i", edited(corpus, tmp_path / "copy", each("^cpu_1 *=", "cpu1="), "juno_r1_1"))
    assert result.stdout and re.search("names the core 'cpu1'.*that trace is skipped", result.stderr)


@pytest.fixture
def recording(tmp_path):
    code = pt.assemble(".type loop, @function; loop: nop; jnz loop; .size loop, . - loop")
    (folder := tmp_path / "Mes données").mkdir()
    return pt.recording(folder, code, pt.start(code.loop) + b"".join(pt.mtc(n) + pt.tnt("T") for n in range(1, 9)))


@pytest.mark.parametrize("command, option, plain, others", [
    ("script --itrace=b", "--time", "1.0005001,1.0005002", ["1.0005001, 1.0005002", "1.0005001 ,\t1.0005002"]),
    ("script --itrace=b", "--time", ",1.0005001 1.0005003,", [", 1.0005001\r\n1.0005003 ,"]),
    ("script --itrace=b", "-F", "tid,ip", ["tid , ip,", "tid,\r\nip"]),
    ("script --itrace=b", "--tid", "7,8", ["7 ,\r\n8", "0X7"]),
    ("script --itrace=b", "-S", "0x401001", ["0X401001"]),
    ("script --itrace=b", "--comms", "demo", ["other, demo"]),
    ("script", "--itrace", "i2i", ["i 2 i"]),
    ("report --stdio", "--sort", "comm,sym", ["comm, sym"]),
    ("report --stdio", "--percent-limit", "0.5", []),
    ("flame --folded", "--weight", "instructions", []),
    ("timeline -o -", "--format", "speedscope", []),
    ("timeline -o -", "--max-size", "4K", ["4k", "4 K"]),
])
def test_forms_of_an_options_value(recording, command, option, plain, others):
    def output(value):
        words = [f"{option}={value}"] if option.startswith("--") else [option, value]
        return branchline(*command.split(), "-i", recording, *words).stdout

    expected = output(plain)
    assert expected
    for value in [f" {plain} ", f"\ufeff{plain}\r\n", *others]:
        assert output(value) == expected, repr(value)


def test_a_path_is_taken_as_it_is(recording):
    assert r"perf.data\x0d: No such file" in branchline("script", "-i", f"{recording}\r", status=1).stderr
    assert branchline("script", "--itrace=b", "-i", recording.rename(f"{recording} ")).stdout
