"""The commands that are measured."""

from measure import BRANCHLINE, Command, number_after, run
from workloads import FOLDER, Recording

JOBS = (1, 2)

ERRORS = ["script", "--itrace=e"]
BRANCHES = ["script", "--itrace=b"]
CALLS = ["script", "--call-trace"]
PROFILE = ["report", "--itrace=i1i", "--stdio"]
INJECT = ["inject", "--itrace=i100usle", "--strip"]
MAIN_COMMANDS = [ERRORS, BRANCHES, CALLS, PROFILE, INJECT]

AUTOFDO = ["profile", "--format", "autofdo"]
SPARSE = ["script", "--itrace=i1000000i"]
FLAME = ["flame", "-o", "-"]
TIMELINE = ["timeline", "-o", "-"]
LATENCY = ["latency", "_start"]  # the entry point, so that nearly every call is below it

INJECTED_BY_US = str(FOLDER / "injected-by-branchline.data")
INJECTED_BY_PERF = str(FOLDER / "injected-by-perf.data")


def title(arguments: Command) -> str:
    return f"`{' '.join(arguments).removesuffix(' -o -')}`"


def ours(arguments: Command, recording: Recording, jobs: int) -> Command:
    command = [BRANCHLINE, *arguments, "-i", str(recording.path), *recording.options, "--jobs", str(jobs)]
    if arguments == AUTOFDO:
        return [*command, "--binary", recording.binary]
    return [*command, "-o", INJECTED_BY_US] if arguments[0] == "inject" else command


def perfs(arguments: Command, recording: Recording) -> Command:
    command = ["perf", *arguments, "-i", str(recording.path), *recording.options]
    return [*command, "-o", INJECTED_BY_PERF] if arguments[0] == "inject" else command


def adds_up(recording: Recording, jobs: int) -> bool:
    """Whether our exact profile has as many instructions as were traced."""
    report = run(ours(PROFILE, recording, jobs)).stdout
    return number_after("# Event count (approx.):", report) == recording.instructions
