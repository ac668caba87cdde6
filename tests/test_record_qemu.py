"""Where versions and builds of QEMU differ. scripts/check-qemu-10 runs these with another."""

from support.emulated import arm_program, perf_instructions, program, record, record_arm
from support.run import ENVIRONMENT, branchline


def test_the_clock_is_read_without_a_vdso(tmp_path):
    for made in (record(tmp_path / "x86.data", program("clock.c", "-static")),
                 record_arm(tmp_path / "arm.data", arm_program("clock.c", "-static"))):
        assert made.stdout == "tick\n" and "generated code" not in made.stderr
        assert perf_instructions(made.path) == made.instructions


def test_a_program_that_runs_itself_from_another_folder_stays_traced(tmp_path):
    binary = program("clock.c", "-static")
    once = record(tmp_path / "once.data", binary)
    twice = record(tmp_path / "twice.data", "./clock", "again", cwd=binary.parent)
    assert twice.stdout == "tick\ntick\n" and twice.instructions > 1.9 * once.instructions


def test_a_qemu_without_plugins_is_named(tmp_path):
    qemu = tmp_path / "qemu-x86_64"
    qemu.write_text("#!/bin/sh\necho \"qemu: unknown option 'plugin'\" >&2\nexit 1\n")
    qemu.chmod(0o755)
    result = branchline("record", "--emulate", "/bin/true", status=1, cwd=tmp_path,
                        env={**ENVIRONMENT, "PATH": str(tmp_path)})
    assert f"{qemu} did not load the plugin" in result.stderr
