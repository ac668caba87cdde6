"""The folder in which the fuzzer runs one target."""

import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from support.run import branchline, run

NO_FILE = "-"
# Nothing outside the folder is looked up, and one thread makes coverage repeatable.
CONFINED = "--symfs . --jobs 1"


class Folder:
    def __init__(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)
        (path / "seeds").mkdir(parents=True)
        (path / "dictionary").touch()
        self.path = path
        self.subjects: list[tuple[str, list[list[str]]]] = []

    def write(self, name: str, contents: bytes | str) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def subject(self, file: str, commands: Sequence[str], seeds: Sequence[bytes | str] = ()) -> None:
        """Has inputs stand in for a file, or for {} in the commands. The file is a seed too.

        A command with --chunk-size must give the same output without it."""
        contents = [seed.encode() if isinstance(seed, str) else seed for seed in seeds]
        if file != NO_FILE and (self.path / file).is_file():
            contents.insert(0, self.read(file))
        number = len(self.subjects)
        for choice in range(len(commands)):
            for index, seed in enumerate(contents):
                self.write(f"seeds/{number}-{choice}-{index}", bytes([number, choice]) + seed)
        self.subjects.append((file, [shlex.split(command) for command in commands]))
        with (self.path / "subjects").open("a") as subjects:
            print(file, *("\t" + "\t".join(words) for words in self.subjects[-1][1]), sep="\n",
                  file=subjects)

    def suggest(self, words: Iterable[bytes | str]) -> None:
        """Adds to libFuzzer's dictionary."""
        with (self.path / "dictionary").open("a") as dictionary:
            for word in words:
                spelling = word.encode() if isinstance(word, str) else word
                print('"' + "".join(f"\\x{byte:02x}" for byte in spelling) + '"', file=dictionary)

    def compile(self, name: str, *flags: str, prefix: str = "") -> bytes:
        """Builds program.cpp."""
        run(f"{prefix}g++", "-Os", "-g", "-shared", "-fPIC", "-nostdlib", "-fvisibility=hidden",
            "-fno-stack-protector", "-Wl,-e,start,-z,noseparate-code,-z,norelro,--build-id",
            "-Wl,-z,max-page-size=4096", *flags, "program.cpp", "-o", self.path / name,
            cwd=Path(__file__).parent)
        return self.read(name)

    def record(self, name: str, event: str, *options: str) -> bytes:
        """An emulated recording, in the form of a pipe, that finds the program under --symfs."""
        result = branchline("record", "--emulate", "--no-buildid", "-e", event, "-o", "-", *options,
                            "--", f"./{name}", cwd=self.path)
        return self.relocated(result.stdout.encode(errors="surrogateescape"), self.path / name)

    @staticmethod
    def relocated(recording: bytes, file: Path) -> bytes:
        """With the file's path cut down to /NAME."""
        return recording.replace(bytes(file), f"/{file.name}".encode().ljust(len(bytes(file)), b"\0"))


def reading(source: str, *commands: str) -> list[str]:
    return [f"{command} {source} {CONFINED}" for command in commands]
