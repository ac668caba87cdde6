"""Names with a character that some list takes for a separator."""

import re
import shutil

import pytest

from support.emulated import record
from support.python import TableReader
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, run

pytestmark = pytest.mark.skipif(SANITIZER != "", reason="a sanitized build is neither packed nor loaded by Python")


@pytest.mark.parametrize("keyword", ["thread_name", "dso"])
def test_a_name_with_a_comma_is_not_taken_for_two(tmp_path, keyword):
    recording = record(tmp_path / "data", shutil.copy("/bin/true", tmp_path / "pool-1,worker")).path
    with TableReader() as ask:
        columns, rows = ask("rows", str(recording), "ranges", **{keyword: ["pool-1,worker"]})
    assert {row[columns.index(keyword)].rpartition("/")[2] for row in rows} == {"pool-1,worker"}


def test_the_tarball_keeps_to_its_libraries_in_a_folder_with_a_colon(tmp_path):
    (folder := tmp_path / "at 08:30").mkdir()
    tarball = run(ROOT / "packaging/make-tarball", BUILD, tmp_path).stdout.strip()
    run("tar", "--extract", "--strip-components", 1, "--file", tarball, cwd=folder)
    log = run(folder / "bin/branchline", "--version", env={**ENVIRONMENT, "LD_DEBUG": "libs"}).stderr
    loaded = re.findall("calling init: (.*)", log)
    assert len(loaded) > 2 and all(path.startswith(str(folder)) for path in loaded)
