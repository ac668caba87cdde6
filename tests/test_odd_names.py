"""Names with a character that some list takes for a separator."""

import re
import sys

import pytest

from support.python import WITH_PACKAGE
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, run
from test_tables import requests  # noqa: F401 (a fixture)

pytestmark = pytest.mark.skipif(SANITIZER != "", reason="a sanitized build is neither packed nor loaded by Python")


@pytest.mark.parametrize("keyword", ["thread_name", "dso"])
def test_a_name_with_a_comma_is_not_taken_for_two(requests, keyword):
    code = f"import branchline, sys; branchline.open(sys.argv[1]).calls({keyword}=['pool-1,worker'])"
    result = run(sys.executable, "-c", code, requests, env=WITH_PACKAGE, status=1)
    assert f"UsageError: {keyword} cannot choose a name with a comma" in result.stderr


def test_the_tarball_keeps_to_its_libraries_in_a_folder_with_a_colon(tmp_path):
    (folder := tmp_path / "at 08:30").mkdir()
    tarball = run(ROOT / "packaging/make-tarball", BUILD, tmp_path).stdout.strip()
    run("tar", "--extract", "--strip-components", 1, "--file", tarball, cwd=folder)
    log = run(folder / "bin/branchline", "--version", env={**ENVIRONMENT, "LD_DEBUG": "libs"}).stderr
    loaded = re.findall("calling init: (.*)", log)
    assert len(loaded) > 2 and all(path.startswith(str(folder)) for path in loaded)
