"""Files that take long to make. Each is kept under a name made from all that went into it."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from measure import Failure, run
from workloads import FOLDER

KEPT = FOLDER / "quality"

# A file counts by its contents. A pair is an option and its file, as in -fprofile-use=FILE.
Word = str | Path | tuple[str, Path]


def spelled(words: Iterable[Word]) -> list[str]:
    return [f"{word[0]}{word[1]}" if isinstance(word, tuple) else str(word) for word in words]


def contents_of(word: Word) -> bytes:
    if isinstance(word, tuple):
        return word[0].encode() + word[1].read_bytes()
    return word.read_bytes() if isinstance(word, Path) else word.encode()


def kept(name: str, inputs: Iterable[Word], make: Callable[[Path], object]) -> Path:
    """`make` writes a file or a folder, which gets its name only once it is whole."""
    key = hashlib.sha1(b"".join(hashlib.sha1(contents_of(word)).digest() for word in inputs))
    path = KEPT / f"{name}-{key.hexdigest()[:10]}"
    if not path.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as folder:
            make(Path(folder) / name)
            os.replace(Path(folder) / name, path)
    return path


def output_of(name: str, command: list[Word], folder: Path = KEPT, also: Iterable[Word] = ()) -> Path:
    """What a command that runs in `folder` writes to its -o."""
    return kept(name, [*command, *also],
                lambda path: run(["env", "-C", str(folder), *spelled(command), "-o", str(path)]))


def debian_source(package: str, prepare: list[list[str]]) -> Path:
    """Unpacks a source package from the system's own mirror, and runs some commands in it."""
    def make(path: Path) -> None:
        targets = run(["apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main",
                       "Origin: Debian", "Label: Debian", "Component: main"]).stdout.splitlines()
        if not targets:
            raise Failure("apt knows no mirror of Debian; run apt-get update")
        # With lists of its own, apt needs neither root nor deb-src lines in /etc.
        lists = KEPT / "apt"
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        sources = KEPT / "sources.list"
        sources.write_text(targets[0] + "\n")
        apt = ["env", "-C", str(path.parent), "apt-get", "-qq", "-o", f"Dir::Etc::SourceList={sources}",
               "-o", "Dir::Etc::SourceParts=-", "-o", f"Dir::State::Lists={lists}",
               "-o", f"Dir::Cache={path.parent}"]
        run([*apt, "update"])
        run([*apt, "source", package])
        (unpacked,) = (folder.parent for folder in path.parent.glob("*/debian"))
        shutil.move(unpacked, path)
        for command in prepare:
            run(["env", "-C", str(path), *command])

    return kept(package, [word for command in prepare for word in command], make)
