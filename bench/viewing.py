"""How quickly the viewer's server answers, on 1 GiB of trace with its index."""

import contextlib
import json
import random
import subprocess
import time
import urllib.parse
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from measure import ENVIRONMENT, Command, Failure, number_after
from results import Results

PIXELS = 1500
MOST_FIRST, MOST_MOVE, MOST_MIB = 0.05, 0.01, 500
ZOOMS, PLACES = 28, 3  # each zoom halves the view
NOTE = (f"Times are shares of `flame`'s whole pass. The moves halve a view of {PIXELS:,} pixels {ZOOMS} times, at {PLACES} places. "
        "The memory is the peak after those, and after the flame graph and the functions of the whole trace.")


class Client:
    def __init__(self, address: str) -> None:
        parts = urllib.parse.urlsplit(address)
        self.token = parts.query
        self.connection = HTTPConnection(parts.netloc)

    def ask(self, name: str, **parameters: int | str) -> Any:
        while True:
            self.connection.request("GET", f"/api/{name}?{self.token}&{urllib.parse.urlencode(parameters)}")
            reply = self.connection.getresponse()
            body = reply.read()
            if reply.status == 200:
                return json.loads(body)
            if reply.status != 202:
                raise Failure(f"the viewer's {name}: {body!r}")
            time.sleep(0.005)

    def seconds_to_show(self, start: int, length: int) -> float:
        began = time.perf_counter()
        self.ask("slices", start=start, end=start + length, resolution=2 * length // PIXELS, first=0, count=48)
        return time.perf_counter() - began


def measure(name: str, command: Command, whole_seconds: float, results: Results) -> None:
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT, text=True) as server, \
            contextlib.ExitStack() as cleanup:
        cleanup.callback(server.terminate)
        assert server.stdout is not None
        client = Client(server.stdout.readline().strip())
        duration = client.ask("summary")["duration"]
        client.seconds_to_show(0, duration)
        first = time.perf_counter() - began
        moves = sorted(client.seconds_to_show(round(place * (duration - (duration >> zoom))), duration >> zoom)
                       for place in [random.Random(seed).random() for seed in range(PLACES)] for zoom in range(ZOOMS))
        client.ask("flame", weight="time")
        client.ask("functions", weight="time", sort="self")
        peak = number_after("VmHWM:", Path(f"/proc/{server.pid}/status").read_text().expandtabs()) / 1024

    table = results.table("The viewer", NOTE)
    for what, seconds, most in (("The first picture", first, MOST_FIRST), ("The median move", moves[len(moves) // 2], MOST_MOVE),
                                ("The slowest move", moves[-1], MOST_MOVE)):
        share = seconds / whole_seconds
        table.put({"Work": what, "Target": f"{most:.0%}"},
                  {name: results.judge(f"{share:.2%}", share <= most, f"{what.lower()} of the viewer on {name}")})
    table.put({"Work": "Peak MiB", "Target": str(MOST_MIB)},
              {name: results.judge(f"{peak:.0f}", peak <= MOST_MIB, f"memory of the viewer on {name}")})
