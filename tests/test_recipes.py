"""The commands of docs/recipes.md and docs/layout.md, as they stand there."""

import re
import shutil

import pytest

from support.consumers import LLVM
from support.emulated import record
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, perf, run

pytestmark = pytest.mark.skipif(bool(SANITIZER), reason="the time goes to the compilers")


def commands(page, heading):
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^## {heading}\n.*?^```sh\n(.*?)^```", text, re.M | re.S)[1].splitlines()


def shell(folder, lines):
    result = run("sh", "-ec", "\n".join(lines), cwd=folder,
                 env=ENVIRONMENT | {"PATH": f"{BUILD}:{LLVM}:{ENVIRONMENT['PATH']}"})
    assert "warning" not in result.stderr.lower()
    return result.stdout


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples" / "pgo", tmp_path / "a project")


def behaviour(binary):
    """Its output on a file that it was not trained on, and the jumps that it takes for that."""
    recording = record(binary.with_suffix(".judged"), binary, ROOT / "tests" / "programs" / "skewed.c")
    lines = perf("script", "-i", recording.path, "--itrace=b", "-F", "flags,ip,dso").stdout.splitlines()
    return recording.stdout, sum(line.split()[0] in ("jcc", "jmp") and binary.name in line for line in lines)


def follow(project, heading, result="tokens"):
    """The jumps taken before the recipe's profile and with it."""
    lines = commands("recipes.md", heading)
    first_trace = next(index for index, line in enumerate(lines) if line.startswith("branchline record"))
    shell(project, lines[:first_trace])
    output, before = behaviour(project / "build" / "tokens")
    shell(project, lines[first_trace:])
    new_output, after = behaviour(project / "build" / result)
    assert " words, " in output and new_output == output
    return before, after


def symbols(binary):
    return [line.split()[-1] for line in run("nm", "-n", "--defined-only", binary).stdout.splitlines()]


def is_taken_for_hot(project):
    """Without counts, neither compiler takes any function for hot."""
    (lexer,) = project.rglob("lexer.c.o")
    return re.search(r"\.text\.hot\S*\s.* next_token$", run("objdump", "-t", lexer).stdout, re.M)


def test_cmake_with_clang_and_then_propeller(project):
    follow(project, "CMake with clang")
    assert is_taken_for_hot(project)
    before, after = follow(project, "Then Propeller")
    assert after < before
    assert "next_token.cold" in symbols(project / "build" / "tokens")

    for name, rebuilds in ("tokens.prof", "Building"), ("tokens.clusters", "Building"), ("tokens.order", "Linking"):
        assert rebuilds not in shell(project, ["cmake --build build"])
        (project / name).touch()
        assert rebuilds in shell(project, ["cmake --build build"])


def test_a_function_order_for_start_up(project):
    follow(project, "A function order for start-up")
    expected = ["_start", "main", "next_token"]
    assert [name for name in (project / "tokens.order").read_text().split() if name in expected] == expected
    names = symbols(project / "build" / "tokens")
    assert [name for name in names if name in expected] == expected


def test_cmake_with_gcc(project):
    follow(project, "CMake with GCC")
    assert is_taken_for_hot(project)


def test_bolt(project):
    before, after = follow(project, "BOLT", "tokens.bolt")
    assert after < before


@pytest.mark.parametrize("heading", ["Propeller", "Function order"])
def test_the_commands_for_one_file(tmp_path, heading):
    shutil.copy(ROOT / "tests" / "programs" / "skewed.c", tmp_path / "app.c")
    shell(tmp_path, commands("layout.md", heading))
    names = symbols(tmp_path / "app")
    assert names.index("work") + 1 == names.index("leaf")
    assert ("work.cold" in names) == (heading == "Propeller")
