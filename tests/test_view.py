"""The viewer's server, and its page in Chromium."""

import collections
import functools
import json
import re
import shutil
import socket
import tempfile
import time
from pathlib import Path

import pytest
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from support.emulated import arm_program, program, record, record_arm
from support.run import BUILD, ROOT, branchline, run
from support.stacks import folded, timeline, with_bare_names
from support.viewer import PATIENCE, Page, serving, start_chromium
from test_jobs import damaged

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-view-")
FOLDER = Path(_FOLDER.name)
DENSE = ["--chunk-size", 700]
HOSTILE = "</script><img src=x onerror=alert(1)>"
ROW, HEADING = 18, 22  # in pixels


def with_hostile_name(path):
    run("objcopy", "--redefine-sym", f"work={HOSTILE}", program("threads.c"), FOLDER / "<b>threads")
    record(path, FOLDER / "<b>threads", 4)


# How to record each, and a function that is called often.
CASES = {
    "requests": (lambda path: record(path, BUILD / "slow_request", terms="cyc", noise=False), "handle_request"),
    "threads": (lambda path: record(path, program("threads.c"), 40, terms="cyc,psb_period=0"), "work"),
    "coresight": (lambda path: record_arm(path, arm_program("threads.c"), 400, cpus="0-3"), "collatz_steps"),
    "gaps": (lambda path: path.write_bytes(damaged(traced("requests").read_bytes(), 5)), "handle_request"),
    "untimed": (lambda path: record(path, BUILD / "slow_request", terms="tsc=0,mtc=0", options=["--per-thread"]),
                "handle_request"),
    "hostile": (with_hostile_name, HOSTILE),
}


@functools.cache
def traced(case):
    CASES[case][0](FOLDER / f"{case}.data")
    return FOLDER / f"{case}.data"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with start_chromium(tmp_path_factory.mktemp("chromium")) as driver:
        yield driver


@pytest.fixture
def page(chromium):
    page = Page(chromium)
    page.errors()
    yield page
    chromium.get("about:blank")


def number(text):
    return int(re.search(r"[\d,]+", text)[0].replace(",", ""))


def own_weights(weights):
    own = collections.Counter()
    for stack, weight in with_bare_names(weights).items():
        own[stack.split(";")[-1]] += weight
    return own


def do_a_users_jobs(page, server, function, source):
    """Finds a function, steps through its calls, and reads each panel, whose numbers must be the commands'."""
    page.open(server.address)
    page.press(f"/{function}{Keys.ENTER}")
    first = page.until(lambda: (call := page.span("call")) and call[0] >= 0 and call)
    page.settle()
    assert page.state("function") == function and page.span("view")[0] <= first[2] <= first[3] <= page.span("view")[1]
    page.press("n")
    second = page.until(lambda: page.span("call") != first and page.span("call"))
    assert second[2] >= first[2]
    page.press("p")
    page.until(lambda: page.span("call") == first)

    window = []
    if server.ask("summary")["clock"] != "none":
        Select(page.find("#weight")).select_by_value("instructions")
        page.click("#title")
        page.press("0")
        page.point("#ruler", 0.0, 10).click_and_hold().move_by_offset(600, 0).move_by_offset(600, 0).release().perform()
        page.settle()
        window = page.find("#range").get_attribute("title").split()
    weights = folded(*source[1:], *window)
    assert number(page.text("#total")) == sum(weights.values()) > 0

    page.press("2")
    rows, own = page.rows("#functions"), own_weights(weights)
    assert [number(row[0]) for row in rows[:3]] == [weight for _, weight in own.most_common(3)]
    total = sum(weight for stack, weight in weights.items() if function in stack.split(";"))
    page.click("#functions th:nth-child(3)")
    assert [number(row[2]) for row in page.rows("#functions") if row[4] == function] == [total]
    assert page.rows("#callers")

    page.press("3")
    annotated = json.loads(branchline("annotate", function, "--json", *source, *window).stdout)["functions"][0]
    assert number(page.text("#total")) == annotated["instructions"] > 0

    page.press("4")
    measured = json.loads(branchline("latency", function, "--json", *source, *window).stdout)
    assert number(page.text("#count")) == measured["calls"] == sum(map(number, page.texts(".histogram b")))
    assert page.errors() == []


@pytest.mark.parametrize("case", ["requests", "coresight", "gaps", "untimed"])
def test_a_users_jobs(tmp_path, page, case):
    with serving(tmp_path, "-i", traced(case), *DENSE) as server:
        do_a_users_jobs(page, server, CASES[case][1], ["-i", traced(case)])
        assert ("gap" in page.text("#summary"), "no times" in page.text("#summary")) == (case == "gaps", case == "untimed")


def test_a_users_jobs_on_real_hardware(tmp_path, page, external):
    folder = external / "skylake/faa-6567809d"
    source = ["-i", folder / "perf.data", "--symfs", folder / "symfs"]
    with serving(tmp_path, *source) as server:
        do_a_users_jobs(page, server, "malloc", source)


def test_the_last_bar_leads_to_the_slow_call_and_its_cause(tmp_path, page):
    with serving(tmp_path, "-i", traced("requests")) as server:
        page.open(f"{server.address}#tab=latency&function=handle_request")
        page.click(".histogram button:last-child")
        slowest = json.loads(branchline("latency", "handle_request", "--json", "-i", traced("requests")).stdout)["slowest"][0]
        _, _, start, end = page.until(lambda: page.span("call"))
        assert "grow_cache" in page.text("#causes") and end - start == slowest["duration"]

        page.press("3")
        assert any("handle_request(" in row[-1] for row in page.rows("#lines"))
        assert any(row[-1].startswith("call") for row in page.rows("#code"))


def test_moving_around_and_back(tmp_path, page):
    def changed(action):
        before = page.span("view")
        action()
        page.until(lambda: page.span("view") not in (before, None))
        page.settle()
        start, end = page.span("view")
        return start, end - start

    with serving(tmp_path, "-i", traced("requests")) as server:
        whole = server.ask("summary")["duration"]
        page.open(server.address)
        start, length = changed(lambda: page.press("w"))
        assert length == pytest.approx(0.7 * whole, abs=2)
        assert changed(lambda: page.press("d"))[0] > start
        assert changed(lambda: page.actions().scroll_from_origin(ScrollOrigin.from_element(page.find("#calls")), 0, -300)
                       .perform())[1] < length / 2
        start, _ = changed(lambda: page.press("a"))
        assert changed(page.point("#calls", 0.5, 5).click_and_hold().move_by_offset(-200, 0).release().perform)[0] > start

        page.point("#calls", 0.5, HEADING + 3.5 * ROW).click().perform()
        assert page.until(lambda: page.state("function")) == "main"
        page.press("2")
        link = page.driver.current_url
        page.driver.back()
        page.until(lambda: page.text("#tabs [aria-selected=true]") == "Flame graph")
        page.open(link)
        assert page.text("#chosen-text") == page.text("#functions .chosen .text") == "main"

        theme = page.find("body").value_of_css_property("background-color")
        page.press("t?")
        assert page.find("body").value_of_css_property("background-color") != theme and page.find("#help").is_displayed()
        page.press(Keys.ESCAPE)
        page.open(f"{server.address}#tab=source&function=nowhere&view=x_y")
        assert "No function 'nowhere' ran" in page.text("#panel")
    page.press("1")
    assert "does not answer" in page.text("#panel")


def test_markup_in_a_name_stays_text(tmp_path, page):
    with serving(tmp_path, "-i", traced("hostile")) as server:
        page.open(server.address)
        page.actions().send_keys("/onerror").perform()
        page.until(lambda: page.texts("#matches li") == [HOSTILE])
        page.press(Keys.ENTER)
        page.until(lambda: page.text("#chosen-text") == HOSTILE)
        for key in "1342":
            page.press(key)
            assert page.texts("img, b:not(.histogram b), body script") == []
        assert HOSTILE in page.texts("#functions td") and page.errors() == []


def test_only_the_token_and_a_local_host_get_anything(tmp_path):
    with serving(tmp_path, "-i", traced("requests")) as server:
        wrong = server.token[:-1] + ("1" if server.token[-1] == "0" else "0")
        for path in ("/", "/main.js", "/api/summary"):
            for host in ("localhost:9", "127.0.0.1", "[::1]:8000"):  # as through ssh -L
                assert server.get(f"{path}?token={server.token}", {"Host": host})[0] in (200, 202)
            refused = [server.get(path + query) for query in ("", "?token=", f"?token={wrong}", f"?token={server.token}0")]
            refused += [server.get(f"{path}?token={server.token}", {"Host": host})
                        for host in ("example.invalid", "localhost.example.invalid:80", "localhost:1@example.invalid", "")]
            assert {status for status, _ in refused} == {403} and len({body for _, body in refused}) == 1
        server.ask("summary")
        for path in ("/index.html", "/../README.md", f"/{traced('requests')}"):
            assert server.get(f"{path}?token={server.token}")[0] == 404
        for start in ("x", 1 << 63, ""):
            assert server.get(server.path_of("slices", start=start, end=1, resolution=1, first=0, count=1))[0] == 400
        assert not re.search(r"https?://", "".join(server.get(f"{path}?token={server.token}")[1]
                                                   for path in ("/", "/main.js", "/style.css")))
        listening = [line.split()[1] for name in ("tcp", "tcp6") if Path("/proc/net", name).exists()
                     for line in Path("/proc/net", name).read_text().splitlines() if line.split()[3] == "0A"]
        assert [place for place in listening if place.endswith(f":{server.port:04X}")] == [f"0100007F:{server.port:04X}"]


def slices_in(server, start, end, resolution):
    picture = server.ask("slices", start=start, end=end, resolution=resolution, first=0, count=99, fine=1)
    return [(*numbers[:3], picture["names"][numbers[3]]["full"] if numbers[3] >= 0 else None, numbers[4])
            for track in picture["tracks"] for numbers in zip(*[iter(track["slices"])] * 6)]


@pytest.mark.threads
@pytest.mark.parametrize("case", ["threads", "coresight"])
def test_zooming_in_shows_the_calls_of_timeline(tmp_path, case):
    calls = [(one.start, one.end, len(one.stack) - 1, one.name) for one in timeline(traced(case), "--max-size", "1G")]
    with serving(tmp_path, "-i", traced(case), *DENSE) as server:
        whole = server.ask("summary")["duration"]
        assert whole == max(call[1] for call in calls) - (origin := calls[0][0])
        calls = [(start - origin, end - origin, *rest) for start, end, *rest in calls]
        for share in (0, 0.3, 0.6, 0.9, 0.999):
            start, end = int(share * whole), int(share * whole) + 8000
            shown = [one[:4] for one in slices_in(server, start, end, 1) if one[3] and one[1] > one[0]]
            assert sorted(shown) == sorted(call for call in calls if call[0] <= end and call[1] >= start and call[1] > call[0])

        rough = slices_in(server, 0, whole, whole // 100)
        assert sum(one[4] for one in rough) == len(calls) > 2 * len(rough)

        name, found, call = "malloc" if case == "coresight" else "work", [], {"start": 0}
        while call := server.ask("call", function=name, **call).get("call"):
            found.append((call["start"], call["end"], call["depth"], name))
        assert sorted(set(found)) == sorted({one for one in calls if one[3] == name}) != []


@pytest.mark.threads
def test_reversed_and_wall_time_equal_flames(tmp_path):
    with serving(tmp_path, "-i", traced("threads")) as server:
        for weight, reverse in (("wall", []), ("instructions", ["--reverse"])):
            flame = server.ask("flame", weight=weight, reversed=len(reverse))
            roots = collections.Counter()
            for stack, amount in folded(traced("threads"), *reverse, weight=weight).items():
                roots[stack.split(";")[0]] += amount
            shown = {flame["names"][name]["full"]: amount for depth, name, amount in zip(*[iter(flame["boxes"])] * 3) if depth == 1}
            assert flame["total"] == sum(roots.values())
            assert shown == {name: amount for name, amount in roots.items() if amount > flame["total"] // 20_000}


def test_marks_lie_on_their_track(tmp_path):
    (tmp_path / "marked.c").write_text("""#include <branchline/mark.h>
        volatile int sink;
        int main(void) { for (int mark = 7; mark < 10; ++mark) { branchline_mark(mark); for (int i = 0; i < 50000; ++i) sink = i; } }""")
    run("gcc", "-O1", f"-I{ROOT}/include", tmp_path / "marked.c", "-o", tmp_path / "marked")
    with serving(tmp_path, "-i", record(tmp_path / "perf.data", tmp_path / "marked").path) as server:
        summary = server.ask("summary")
        marks = server.ask("marks", start=0, end=summary["duration"], pixels=1000)["marks"]
        assert [(mark["track"], mark["number"]) for mark in marks] == [(summary["tracks"][0]["track"], n) for n in "789"]


def test_the_browser_gets_the_token_in_a_private_file(tmp_path):
    (tmp_path / "xdg-open").write_text(f'#!/bin/sh\nprintf %s "$1" >{tmp_path}/part && /bin/mv {tmp_path}/part {tmp_path}/opened\n')
    (tmp_path / "xdg-open").chmod(0o755)
    with serving(tmp_path, "-i", traced("requests"), opens=True,
                 environment={"DISPLAY": ":none", "PATH": str(tmp_path), "TMPDIR": str(tmp_path)}) as server:
        deadline = time.monotonic() + PATIENCE
        while not (tmp_path / "opened").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        file = Path((tmp_path / "opened").read_text())
        assert server.address in file.read_text() and file.stat().st_mode & 0o77 == 0
    assert not file.exists()


def test_a_recording_that_is_replaced_is_not_mixed_with_the_old(tmp_path):
    shutil.copy(traced("requests"), tmp_path / "perf.data")
    with serving(tmp_path, "-i", tmp_path / "perf.data") as server:
        server.ask("summary")
        Path(shutil.copy(traced("threads"), tmp_path / "new.data")).replace(tmp_path / "perf.data")
        with pytest.raises(AssertionError, match="has changed"):
            server.ask("flame", weight="time")


def test_what_cannot_be_served_is_refused_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in branchline("view", "--no-open", "-i", traced("requests"), "--port", port, status=1).stderr
    assert "pipe" in branchline("view", "--no-open", "-i", "-", input=b"", status=1).stderr
    shutil.copy(ROOT / "LICENSE", tmp_path / "text")
    assert branchline("view", "--no-open", "-i", tmp_path / "text", status=1).stdout == ""
