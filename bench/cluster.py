"""A Dask cluster on loopback, with each part in a process of its own. The tests use it too.

Every address is given, since Dask otherwise listens on all interfaces, and looks for the route to a public
address to learn its own.
"""

import asyncio
import contextlib
import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

LOOPBACK = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}


@dataclass
class Cluster:
    address: str
    workers: list[subprocess.Popen[str]]


def address_of(process: subprocess.Popen[str]) -> str:
    assert process.stdout is not None
    address: str = process.stdout.readline().strip()
    if not address:
        raise RuntimeError("Dask did not start; is python3-distributed installed?")
    return address


@contextlib.contextmanager
def running(python: str, workers: int, environment: dict[str, str]) -> Iterator[Cluster]:
    """Each worker has one thread."""
    with contextlib.ExitStack() as stack:
        def start(*arguments: str) -> subprocess.Popen[str]:
            process = stack.enter_context(subprocess.Popen([python, __file__, *arguments], stdin=subprocess.PIPE,
                                                           stdout=subprocess.PIPE, text=True, env=environment))
            stack.callback(process.kill)
            return process

        address = address_of(start())
        cluster = Cluster(address, [start(address) for _ in range(workers)])
        for worker in cluster.workers:
            address_of(worker)
        yield cluster


def end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


async def serve(scheduler: str = "") -> None:
    distributed = importlib.import_module("distributed")
    importlib.import_module("logging").getLogger("distributed").setLevel("ERROR")
    server = await (distributed.Worker(scheduler, nthreads=1, memory_limit=0, **LOOPBACK) if scheduler
                    else distributed.Scheduler(**LOOPBACK))
    print(server.address, flush=True)
    await server.finished()


if __name__ == "__main__":
    threading.Thread(target=end_with_parent, daemon=True).start()
    asyncio.run(serve(*sys.argv[1:]))
