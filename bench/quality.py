"""What each kind of profile gains, against instrumented PGO, on real programs from Debian's sources.

The first run builds each program a dozen times. Later runs build only what has another profile.
"""

import functools
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kept import KEPT, Word, debian_source, kept, output_of, spelled
from measure import BRANCHLINE, ROOT, Command, Failure, best_in_turns, run
from overlap import Weights, edge_weights, overlap
from results import Results, figure
from settings import Settings

LLVM = "/usr/lib/llvm-19/bin/"
INPUTS = ROOT / "bench" / "quality_inputs"
GOAL = 0.95  # of instrumented PGO's gain in time
RECOMMENDED = "llvm-cs-extbinary"  # as in docs/recipes.md
RUNS_PER_REPEAT = 5

CLANG = [LLVM + "clang", "-O2", "-g", "-funique-internal-linkage-names", "-ffunction-sections"]
# Neither these nor -g change the code, so every build has them.
LINK = ["-fuse-ld=lld", "-Wl,--build-id,--emit-relocs", "-lm"]
BLOCK_MAP = ["-fbasic-block-address-map"]
LINES = ["-fdebug-info-for-profiling"]
PROBES = ["-fpseudo-probe-for-profiling"]
SAMPLE_USE = ["-fsample-profile-use-profi"]
GCC = ["gcc", "-O2", "-g"]
BOLT = ["--reorder-blocks=ext-tsp", "--reorder-functions=cdsort", "--split-functions", "--split-all-cold"]


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    prepare: list[Command]
    sources: Callable[[Path], list[Word]]  # from the package's folder, which is also the compiler's
    flags: list[str]
    extension: str  # of its inputs, which take the number of rounds
    traced_rounds: int
    timed_rounds: int


LUA = Program("Lua", "lua5.4", [["sh", "-c", """echo '#define DEB_HOST_MULTIARCH ""' >src/lua5.4-deb-multiarch.h"""]],
              lambda folder: [f"src/{path.name}" for path in sorted(folder.glob("src/*.c")) if path.stem != "luac"],
              # The seed of its hash tables would change the counts from run to run. BOLT 19 cannot move the
              # labels of a computed goto in a position-independent program.
              ["-DLUA_USE_POSIX", "-Dluai_makeseed(L)=0", "-no-pie"], "lua", 6, 150)
SQLITE = Program("SQLite", "sqlite3", [["./configure", "--disable-tcl"], ["make", "sqlite3.c"]],
                 lambda folder: ["sqlite3.c", INPUTS / "run_sql.c"],
                 ["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"], "sql", 1, 25)


@dataclass
class Build:
    name: str
    binary: Path
    overlap: float | None = None
    has_goal: bool = False


class Builder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.folder = debian_source(program.package, program.prepare)
        self.training: list[Word] = [INPUTS / f"training.{program.extension}", str(program.traced_rounds)]
        self.judged = INPUTS / f"judged.{program.extension}"

    def named(self, name: str) -> str:
        return f"{self.program.package}-{name}"

    def compile(self, name: str, *command: Word, also: tuple[Word, ...] = ()) -> Path:
        return output_of(self.named(name), [*command[:1], *self.program.sources(self.folder),
                                            *self.program.flags, *command[1:]], self.folder, also)

    def clang(self, name: str, *flags: Word) -> Path:
        return self.compile(name, *CLANG, *flags, *LINK)

    def record(self, binary: Path, arguments: list[Word], recording: Path) -> str:
        return run([BRANCHLINE, "record", "--emulate", "-N", "-o", str(recording), "--",
                    *spelled([binary, *arguments])], stdout=subprocess.DEVNULL).stderr

    def trace(self, binary: Path) -> Path:
        return kept(self.named("trace"), [binary, *self.training],
                    lambda path: self.record(binary, self.training, path))

    def profile(self, binary: Path, form: str, *options: str) -> Path:
        """Made afresh in each run, since it is what is measured."""
        path = KEPT / f"{binary.name}.{form}"
        run([BRANCHLINE, "profile", "-i", str(self.trace(binary)), "--binary", str(binary), "--format", form,
             "-o", str(path), *options])
        return path

    def instrumented_profile(self, binary: Path) -> Path:
        raw = kept(self.named("profraw"), [binary, *self.training],
                   lambda path: run(["env", f"LLVM_PROFILE_FILE={path}", *spelled([binary, *self.training])]))
        return output_of(self.named("profdata"), [LLVM + "llvm-profdata", "merge", raw])

    def plain(self) -> Path:
        return self.clang("plain", *LINES, *BLOCK_MAP)

    def instrumented(self) -> Build:
        profile = self.instrumented_profile(self.clang("counting", "-fprofile-generate"))
        return Build("instrumented PGO", self.clang("instrumented", ("-fprofile-use=", profile)))

    def sample_flags(self, form: str, anchors: list[str]) -> tuple[Path, list[Word]]:
        profile = self.profile(self.clang("probes", *PROBES) if anchors == PROBES else self.plain(), form)
        return profile, [*anchors, *SAMPLE_USE, ("-fprofile-sample-use=", profile)]

    def sampled(self, form: str, anchors: list[str]) -> Build:
        profile, flags = self.sample_flags(form, anchors)
        kind = "probes" if anchors == PROBES else "lines"
        return Build(f"`{form}`, {kind}", self.clang(f"{form}-{kind}", *flags, *BLOCK_MAP),
                     overlap(self.exact_weights, self.sample_weights(profile, anchors)),
                     has_goal=anchors == PROBES)

    def propeller(self, name: str, binary: Path, flags: list[Word]) -> Build:
        order = KEPT / f"{binary.name}.order"
        clusters = self.profile(binary, "propeller", "--symbol-order", str(order))
        return Build(name, self.clang("propeller", *flags, ("-fbasic-block-sections=list=", clusters),
                                      ("-Wl,--symbol-ordering-file=", order)))

    def bolt(self, name: str, binary: Path) -> Build:
        data = output_of(self.named("fdata"), [LLVM + "perf2bolt", binary, "--pa", "-p", self.profile(binary, "bolt")])
        return Build(name, output_of(self.named("bolt"), [LLVM + "llvm-bolt", binary, "--data", data, *BOLT]))

    @functools.cached_property
    def ir(self) -> Path:
        """The whole program, as the front end leaves it for a build with a sample profile."""
        command = [*CLANG, *LINES, *self.program.flags, "-c", "-emit-llvm", "-fno-discard-value-names",
                   "-Xclang", "-disable-llvm-passes", "-fprofile-sample-use=/dev/null"]
        return output_of(self.named("ir"), [LLVM + "llvm-link", *(
            output_of(self.named("unit"), [*command, source], self.folder)
            for source in self.program.sources(self.folder))])

    def weights(self, *options: Word) -> Weights:
        return edge_weights(output_of(self.named("weights"), [LLVM + "opt", "-S", self.ir, *options]))

    @functools.cached_property
    def exact_weights(self) -> Weights:
        counting = output_of(self.named("counting-ir"),
                             [LLVM + "opt", self.ir, "-passes=pgo-instr-gen,instrprof,strip"])
        code = output_of(self.named("counting-code"),
                         [LLVM + "llc", "-O0", "-relocation-model=pic", "-filetype=obj", counting])
        # The option only brings the library in, since the code counts already.
        binary = output_of(self.named("counting"), [LLVM + "clang", "-fprofile-generate", code, *LINK])
        return self.weights("-passes=pgo-instr-use", ("-pgo-test-profile-file=", self.instrumented_profile(binary)))

    def sample_weights(self, profile: Path, anchors: list[str]) -> Weights:
        flat = output_of(self.named("flat"), [LLVM + "llvm-profdata", "merge", "--sample", "--text",
                                              "--convert-sample-profile-layout=flat", profile])
        anchoring = "pseudo-probe" if anchors == PROBES else "function(add-discriminators)"
        return self.weights(f"-passes={anchoring},sample-profile", "-sample-profile-use-profi",
                            "-disable-sample-loader-inlining", ("-sample-profile-file=", flat))

    def clang_builds(self) -> list[Build]:
        plain = self.plain()
        best = self.sampled(RECOMMENDED, PROBES)
        return [Build("none", plain), self.instrumented(), self.sampled("llvm", LINES),
                self.sampled("llvm-cs", LINES), best,
                self.propeller("`propeller`", plain, [*LINES]), self.bolt("`bolt`", plain),
                self.propeller(f"{best.name}, then `propeller`", best.binary,
                               self.sample_flags(RECOMMENDED, PROBES)[1]),
                self.bolt(f"{best.name}, then `bolt`", best.binary)]

    def gcc_builds(self) -> list[Build]:
        def gcc(name: str, *flags: Word, also: tuple[Word, ...] = ()) -> Path:
            return self.compile(f"gcc-{name}", *GCC, *flags, "-Wl,--build-id", "-lm", also=also)

        # The counts are written to the folder of the sources, and read from there.
        counts = ("-dumpdir", "counts/")
        counting = gcc("counting", "-fprofile-generate", *counts)
        shutil.rmtree(self.folder / "counts", ignore_errors=True)
        run(spelled([counting, *self.training]))
        plain = gcc("plain")
        return [Build("none", plain),
                Build("instrumented PGO", gcc("instrumented", "-fprofile-use", "-Werror=missing-profile", *counts,
                                              also=(counting, *self.training))),
                Build("`gcc`", gcc("sampled", ("-fauto-profile=", self.profile(plain, "gcc"))))]

    def work_of(self, binary: Path) -> tuple[int, int]:
        """The instructions of the process, and the taken branches of the program's own code."""
        arguments: list[Word] = [self.judged, str(self.program.traced_rounds)]

        def count(path: Path) -> None:
            recording = path.with_suffix(".data")
            instructions = re.search(r"recorded (\d+) instructions", self.record(binary, arguments, recording))
            if instructions is None:
                raise Failure(f"nothing of {binary} was recorded")
            branches = run([BRANCHLINE, "profile", "-i", str(recording), "--binary", str(binary),
                            "--format", "bolt"]).stdout
            taken = sum(map(int, re.findall(r"^B (?!0 )\w+ \w+ (\d+)", branches, re.MULTILINE)))
            path.write_text(f"{instructions[1]} {taken}")

        instructions, taken = kept(self.named("work"), [binary, *arguments], count).read_text().split()
        return int(instructions), int(taken)


def measure(program: Program, settings: Settings, results: Results) -> None:
    builder = Builder(program)
    table = results.table(
        "Profile quality", "Each build is judged on another input than the one that was traced. In brackets is its "
        "share of what instrumented PGO gains. Taken branches are those of the program's own code, with calls and "
        f"returns. The goal is {GOAL:.0%} of the gain in time, for the profile with probes.")
    rounds = str(max(1, round(program.timed_rounds * settings.scale)))
    for compiler, builds in (("clang 19", builder.clang_builds()), ("GCC 12", builder.gcc_builds())):
        commands = [spelled([build.binary, builder.judged, rounds]) for build in builds]
        results.agree(len({run(command).stdout for command in commands}) == 1,
                      f"the outputs of {program.name}'s builds by {compiler}")
        times = best_in_turns(commands, RUNS_PER_REPEAT * settings.repeats)
        costs = [(*(count / 1e6 for count in builder.work_of(build.binary)), 1e3 * time)
                 for build, time in zip(builds, times)]
        for build, cost in zip(builds, costs):
            cells = {}
            for column, own, plain, instrumented in zip(("M instructions", "M taken branches", "ms"), cost, *costs[:2]):
                share = (plain - own) / (plain - instrumented) if instrumented < plain else None
                cells[column] = figure(own) + ("" if share is None or build in builds[:2] else f" ({share:.0%})")
                if build.has_goal and column == "ms":
                    cells[column] = results.judge(cells[column], own <= plain - GOAL * (plain - instrumented),
                                                  f"{program.name} with {build.name}, goal {GOAL:.0%} of the gain")
            cells["Overlap"] = "" if build.overlap is None else f"{build.overlap:.1%}"
            table.put({"Program": program.name, "Compiler": compiler, "Profile": build.name}, cells)
