"""Runs branchline and its references."""

import os
import resource
import subprocess
from pathlib import Path

from support import sanitizers

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BRANCHLINE_BUILD", ROOT / "build")).resolve()

# Keeps the user's ~/.perfconfig and ~/.debug out of the results. A traced program's start-up reads
# every variable, so few are passed on, and its trace is much the same on any machine.
ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/nonexistent", "PERF_CONFIG": "/dev/null",
               "LC_ALL": "C", "TZ": "UTC", "DEBUGINFOD_URLS": ""}
if "BRANCHLINE_QEMU" in os.environ:  # a folder with another QEMU to record with
    ENVIRONMENT["PATH"] = f"{os.environ['BRANCHLINE_QEMU']}:{ENVIRONMENT['PATH']}"

SANITIZER = sanitizers.sanitizer_of(BUILD)
_REPORTING = sanitizers.settings() if SANITIZER else {}
ENVIRONMENT.update(_REPORTING)
os.environ.update(_REPORTING)
# Programs that crash on purpose would leave their cores in the checkout.
resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def run(*command, status=0, **options):
    """Runs a command, checks its exit status (unless None), and returns the result as text."""
    if options.setdefault("env", ENVIRONMENT) is not None:
        options["env"] = {**options["env"], **_REPORTING}
    options.setdefault("timeout", 300)
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    result.stdout = result.stdout.decode(errors="surrogateescape")
    result.stderr = result.stderr.decode(errors="surrogateescape")
    if result.returncode < 0 and status not in (None, result.returncode):
        # Not an AssertionError, for which some tests are repeated.
        raise RuntimeError(f"{command}: signal {-result.returncode}: {result.stderr}")
    assert status in (None, result.returncode), f"{command}: {result.returncode}: {result.stderr}"
    return result


def branchline(*arguments, **options):
    return run(BUILD / "branchline", *arguments, **options)


def perf(*arguments, **options):
    return run("perf", *arguments, **options)
