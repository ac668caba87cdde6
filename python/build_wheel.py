"""Packs the package and libbranchline into a wheel. `cmake --build build --target wheel` runs it.

The wheel also holds the shared libraries that libbranchline needs, with their licences, apart from
those of the C and C++ runtimes.
"""

import argparse
import base64
import hashlib
import re
import subprocess
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNTIME = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so.*")

METADATA = """\
Metadata-Version: 2.1
Name: branchline
Version: {version}
Summary: Hardware trace as tables, for pyarrow, DuckDB, Polars and pandas
Requires-Python: >=3.10
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Provides-Extra: arrow
Requires-Dist: pyarrow>=15; extra == "arrow"
Description-Content-Type: text/markdown

{guide}"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def dependencies(library: Path) -> dict[str, Path]:
    """By soname, each after those that it needs."""
    found: dict[str, Path] = {}
    for name, path in re.findall(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", output_of("ldd", library), re.MULTILINE):
        if not RUNTIME.fullmatch(name) and name not in found:
            found |= dependencies(Path(path)) | {name: Path(path)}
    return found


def licence_of(library: Path) -> Path:
    listed = output_of("dpkg-query", "--search", f"*/{library.resolve().name}")
    return Path("/usr/share/doc", listed.partition(":")[0], "copyright")


def stripped(library: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output_of("strip", "--strip-unneeded", "-o", copy := Path(folder, "library"), library)
        return copy.read_bytes()


def contents(library: Path, version: str, tag: str) -> Iterator[tuple[str, bytes]]:
    package, info = HERE / "branchline", f"branchline-{version}.dist-info"
    for path in sorted([*package.glob("*.py"), package / "py.typed"]):
        yield f"branchline/{path.name}", path.read_bytes()
    yield "branchline/libbranchline.so.1", stripped(library)
    needed = dependencies(library)
    yield "branchline/libraries/order.txt", "\n".join(needed).encode()
    for name, path in needed.items():
        yield f"branchline/libraries/{name}", path.read_bytes()
    for name, path in needed.items():
        yield f"{info}/licenses/{name}.txt", licence_of(path).read_bytes()
    yield f"{info}/licenses/LICENSE", (HERE.parent / "LICENSE").read_bytes()
    guide = (HERE.parent / "docs/tables.md").read_text(encoding="utf-8")
    yield f"{info}/METADATA", METADATA.format(version=version, guide=guide).encode()
    yield f"{info}/WHEEL", f"Wheel-Version: 1.0\nGenerator: branchline\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("version")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    tag = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())
    try:
        files = dict(contents(options.library, options.version, tag))
    except subprocess.CalledProcessError as error:
        parser.exit(1, f"{error.cmd[0]}: {error.stderr}")
    except OSError as error:
        parser.exit(1, f"{error}; the wheel is built on Debian, which knows its libraries' licences\n")
    record = f"branchline-{options.version}.dist-info/RECORD"
    files[record] = "".join([*(record_line(*file) for file in files.items()), f"{record},,\n"]).encode()

    wheel = options.folder / f"branchline-{options.version}-{tag}.whl"
    with zipfile.ZipFile(partial := wheel.with_suffix(".partial"), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # without a date, so that equal builds give equal wheels
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    print(f"wrote {partial.replace(wheel)}")


if __name__ == "__main__":
    main()
