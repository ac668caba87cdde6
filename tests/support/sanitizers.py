"""Collects what the sanitizers report, so that no exit status or closed stream can hide it."""

import os
import re
import tempfile
from pathlib import Path

_REPORTS = tempfile.TemporaryDirectory(prefix="branchline-reports-")
os.chmod(_REPORTS.name, 0o1777)  # some tests run as another user
REPORTS = Path(_REPORTS.name)
KNOWN_LEAKS = f"suppressions='{Path(__file__).with_name('leaks.txt')}':print_suppressions=0"


def sanitizer_of(build):
    """"address", "thread", or "" for a plain build."""
    cache = build / "CMakeCache.txt"
    found = cache.exists() and re.search(r"^BRANCHLINE_SANITIZE:\w+=(\w+)", cache.read_text(), re.MULTILINE)
    return found[1] if found else ""


def settings(folder=REPORTS):
    """The environment variables that send reports to a folder."""
    # The sanitizers stop core dumps with a limit of one byte, which QEMU inherits and then writes.
    common = f"log_path={folder}/sanitizer:print_cmdline=1:handle_abort=1:exitcode=86:disable_coredump=0"
    return {"ASAN_OPTIONS": f"{common}:malloc_context_size=8:quarantine_size_mb=32",
            "LSAN_OPTIONS": KNOWN_LEAKS,
            "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
            "TSAN_OPTIONS": f"{common}:atexit_sleep_ms=0"}


def take_reports():
    """Those since the last call."""
    reports = []
    for path in sorted(REPORTS.iterdir()):
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    return "".join(reports)
