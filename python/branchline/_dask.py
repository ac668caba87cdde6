"""Runs the tasks of `branchline fleet --scheduler` on a Dask cluster. Only the program starts it.

The arguments are the scheduler's address and a task's command line. A number is 8 bytes, little-endian, and
a block is its size and its bytes.

1. We write the number of the cluster's threads.
2. We read a block that starts the input of a merging task, a number, and that many blocks: the inputs of
   the tasks that read recordings. Standard input stays open for as long as the program wants the result.
3. We write the outputs of the last tasks.

As `__main__`, this module's functions travel by value, so workers need the program but not this package.
"""

import concurrent.futures
import importlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from typing import Any

FAN_IN = 4


def run_task(start: bytes, *earlier: bytes, command: list[str]) -> bytes:
    """Runs on a worker."""
    program = shutil.which(command[0]) or shutil.which("branchline")
    if program is None:
        raise RuntimeError(f"{socket.gethostname()} has no {command[0]}, and no branchline on its PATH")
    result = subprocess.run([program, *command[1:]], input=b"".join([start, *earlier]), capture_output=True)
    if result.returncode != 0:
        problem = result.stderr.decode(errors="replace").strip().removeprefix("branchline: ")
        raise RuntimeError(f"on {socket.gethostname()}: {problem or f'a task ended with status {result.returncode}'}")
    return result.stdout


def submit(client: Any, command: list[str], merging: bytes, batches: list[bytes]) -> list[Any]:
    """Returns the roots of the tree. Nothing else is held, so Dask frees each result once it is merged."""
    level: list[Any] = [client.submit(run_task, batch, command=command, pure=False, priority=-number)
                        for number, batch in enumerate(batches, 1)]
    while len(level) > FAN_IN:
        level = [client.submit(run_task, merging, *level[at:at + FAN_IN], command=command, pure=False)
                 for at in range(0, len(level), FAN_IN)]
    return level


def read_exactly(size: int) -> bytes:
    data = sys.stdin.buffer.read(size)
    if len(data) != size:
        os._exit(1)
    return data


def read_number() -> int:
    return int.from_bytes(read_exactly(8), "little")


def read_block() -> bytes:
    return read_exactly(read_number())


def end_with_program() -> None:
    """The scheduler drops the tasks of a client that has gone."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def say(text: str) -> None:
    print("branchline:", "".join(letter if letter.isprintable() else " " for letter in text), file=sys.stderr)


def main(address: str, *command: str) -> int:
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # Dask prints what workers print
    try:
        with importlib.import_module("distributed").Client(address, set_as_default=False) as client:
            threads = sum(client.nthreads().values())
            if threads == 0:
                say(f"waiting for a worker to join {address}")
            output.write(max(threads, 1).to_bytes(8, "little"))
            output.flush()
            merging = read_block()
            batches = [read_block() for _ in range(read_number())]
            threading.Thread(target=end_with_program, daemon=True).start()
            output.writelines(client.gather(submit(client, list(command), merging, batches)))
            output.flush()
    except KeyboardInterrupt:
        return 1
    except concurrent.futures.CancelledError:
        say(f"lost the scheduler at {address}; run again to reuse what is finished")
        return 1
    except Exception as error:
        say(str(error) or type(error).__name__)
        return 1
    return 0


if __name__ == "__main__":
    # A client that failed to start would hold up the interpreter's exit for a minute.
    os._exit(main(*sys.argv[1:]))
