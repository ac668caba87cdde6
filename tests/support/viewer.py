"""Runs `branchline view`, and drives its page in Chromium as a user would."""

import contextlib
import http.client
import json
import signal
import subprocess
import time
import urllib.parse

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support.run import BUILD, ENVIRONMENT

PATIENCE = 120  # in seconds; only a test that fails waits this long


class Server:
    def __init__(self, address):
        self.address = address
        parts = urllib.parse.urlsplit(address)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")

    def get(self, path, headers=(), method="GET"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, headers=dict(headers))
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def path_of(self, name, **parameters):
        return f"/api/{name}?{urllib.parse.urlencode({'token': self.token, **parameters})}"

    def ask(self, name, **parameters):
        deadline = time.monotonic() + PATIENCE
        while (reply := self.get(self.path_of(name, **parameters)))[0] == 202 and time.monotonic() < deadline:
            time.sleep(0.005)
        assert reply[0] == 200, reply[1]
        return json.loads(reply[1])


@contextlib.contextmanager
def serving(cache, *options, opens=False, environment=(), program="branchline"):
    command = [BUILD / program, "view", *([] if opens else ["--no-open"]), *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True,
                          env={**ENVIRONMENT, "XDG_CACHE_HOME": str(cache), **dict(environment)}) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.send_signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE)
            process.kill()
    assert process.returncode == 0


def start_chromium(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
                     "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     f"--user-data-dir={folder}/profile", "--window-size=1400,1000"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    service = Service("/usr/bin/chromedriver", env={**ENVIRONMENT, "HOME": str(folder)})
    return webdriver.Chrome(options=options, service=service)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.get(address)
        self.settle()

    def until(self, condition):
        return WebDriverWait(self.driver, PATIENCE, 0.02).until(lambda _: condition())

    def settle(self):
        """Until the timeline and the panel show what was last asked for."""
        self.until(lambda: self.driver.execute_script("return document.querySelectorAll('[aria-busy=false]').length == 2"))

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)", selector)

    def text(self, selector):
        return "".join(self.texts(selector))

    def rows(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0] + ' tbody tr')]"
            ".map(row => [...row.cells].map(cell => cell.textContent))", selector)

    def state(self, key):
        return urllib.parse.parse_qs(urllib.parse.urlsplit(self.driver.current_url).fragment).get(key, [None])[0]

    def span(self, key):
        return [int(number) for number in text.split("_")] if (text := self.state(key)) else None

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, keys):
        self.actions().send_keys(keys).perform()
        self.settle()

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def point(self, selector, share, down):
        """Actions that start at a share of an element's width, some pixels from its top."""
        element = self.find(selector)
        actions = self.actions()
        actions.w3c_actions.pointer_action.move_to_location(
            int(element.rect["x"] + share * element.rect["width"]), int(element.rect["y"] + down))
        return actions

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]
