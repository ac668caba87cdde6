"""The sanitized runs of this suite can fail."""

import shutil
import sys

import pytest

from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, run

pytestmark = [pytest.mark.threads,
              pytest.mark.skipif(not SANITIZER, reason="for 'make test-asan' and 'make test-tsan'")]

# The thread sanitizer can miss two accesses of the same instant. A relaxed flag keeps these apart in
# time, and still leaves them a race.
FAULTY = """
#include <pthread.h>
#include <stdlib.h>
long shared, done;
void* add(void* unused) { return ++shared, __atomic_store_n(&done, 1, __ATOMIC_RELAXED), unused; }
int main(int count, char** words) {
  pthread_t thread;
  pthread_create(&thread, 0, add, 0);
  while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) continue;
  ++shared;
  pthread_join(thread, 0);
  return count > 1 ? 1 << 16 * count : ((char*)malloc(1))[count];
}
"""
CARELESS_TEST = """
from support.run import run
def test_overrun(): run("./faulty", status=None)
def test_shift(): run("./faulty", "shift", status=None, env={})
"""


def test_a_report_fails_a_test_that_accepts_any_status(tmp_path):
    flag = "-fsanitize=thread" if SANITIZER == "thread" else "-fsanitize=address,undefined"
    run("clang-19", flag, "-xc", "-", "-o", tmp_path / "faulty", input=FAULTY.encode())
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_careless.py").write_text(CARELESS_TEST)
    output = run(sys.executable, "-m", "pytest", cwd=tmp_path, status=1,
                 env={**ENVIRONMENT, "PYTHONPATH": ROOT / "tests", "BRANCHLINE_BUILD": BUILD}).stdout
    assert "2 errors" in output
    for fault in ["data race"] if SANITIZER == "thread" else ["heap-buffer-overflow", "shift exponent"]:
        assert fault in output


def test_the_program_is_instrumented():
    hook = "__tsan_func_entry" if SANITIZER == "thread" else "__asan_report_load8"
    assert hook in run("nm", "--undefined-only", BUILD / "libperfdata.a").stdout
