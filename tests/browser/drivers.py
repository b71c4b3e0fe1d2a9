"""Three browser engines behind the few WebDriver commands that the main job needs.

Firefox and WebKit are spoken to directly, because Debian has no geckodriver and Playwright drives
only its own builds of them.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count

from tests.browser.jupyter import PATIENCE_MS, free_port

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
WEBKIT = shutil.which("Xvfb") and shutil.which("WebKitWebDriver")
WIDTH, HEIGHT = 1400, 1300
PATIENCE = 2 * PATIENCE_MS / 1000
CONTROL = "\ue009"
FIREFOX_SETTINGS = {
    "marionette.port": 0,
    # It must reach nothing but the test's own server, which needs no name.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


def until(condition, what):
    """The first true value of `condition()`. An `OSError` means "not yet"."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise AssertionError(f"Waited in vain for {what}.")


@contextmanager
def running(command, folder, **options):
    """A program, and all that it starts, for the length of the block."""
    with (folder / "programs.log").open("ab") as log:
        options = {"stdout": log, "stderr": log, "start_new_session": True, **options}
        with subprocess.Popen(command, **options) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                process.kill()


class WebDriver:
    """`send(command, parameters)` takes the standard's names: url, execute/sync and actions."""

    def __init__(self, send):
        self._send = send

    def open(self, url):
        self._send("url", {"url": url})

    def run(self, function, *arguments):
        script = f"return ({function})(...arguments)"
        return self._send("execute/sync", {"script": script, "args": arguments})

    def _act(self, kind, actions):
        self._send("actions", {"actions": [{"type": kind, "id": kind, "actions": actions}]})

    def stroke(self, places):
        first, *rest = ({"type": "pointerMove", "x": x, "y": y, "duration": 0} for x, y in places)
        down, up = ({"type": f"pointer{way}", "button": 0} for way in ("Down", "Up"))
        self._act("pointer", [first, down, *rest, up])

    def paste(self):
        keys = [("Down", CONTROL), ("Down", "v"), ("Up", "v"), ("Up", CONTROL)]
        self._act("key", [{"type": f"key{way}", "value": key} for way, key in keys])


class Playwright:
    def __init__(self, page):
        self._page, self.open = page, page.goto

    def run(self, function, *arguments):
        return self._page.evaluate(f"(given) => ({function})(...given)", list(arguments))

    def stroke(self, places):
        mouse = self._page.mouse
        mouse.move(*places[0])
        mouse.down()
        for place in places[1:]:
            mouse.move(*place)
        mouse.up()

    def paste(self):
        self._page.keyboard.press("ControlOrMeta+v")


@contextmanager
def chromium(browser):
    with closing(browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})) as page:
        page.set_default_timeout(1000 * PATIENCE)
        yield Playwright(page)


@contextmanager
def firefox(folder):
    """Through Marionette, whose messages are a length, a colon and JSON."""
    settings = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in FIREFOX_SETTINGS.items())
    (folder / "user.js").write_text("".join(settings))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", folder]
    names = {"url": "Navigate", "execute/sync": "ExecuteScript", "actions": "PerformActions"}
    with running(command, folder, env=os.environ | {"HOME": str(folder)}), ExitStack() as stack:
        port = until((folder / "MarionetteActivePort").read_text, "Firefox to start")
        link = stack.enter_context(socket.create_connection(("127.0.0.1", int(port)), PATIENCE))
        replies, numbers = stack.enter_context(link.makefile("rb")), count()

        def receive():
            length = b""
            while (digit := replies.read(1)).isdigit():
                length += digit
            return json.loads(replies.read(int(length)))

        def send(name, parameters):
            text = json.dumps([0, next(numbers), f"WebDriver:{names.get(name, name)}", parameters])
            link.sendall(f"{len(text)}:{text}".encode())
            _, _, error, result = receive()
            assert not error, error
            return result.get("value")

        receive()
        send("NewSession", {})
        send("SetWindowRect", {"width": WIDTH, "height": HEIGHT})
        yield WebDriver(send)


@contextmanager
def webkit(folder):
    """WebKitGTK has no headless mode, so it gets a virtual screen."""
    direct, port = urllib.request.build_opener(urllib.request.ProxyHandler({})), free_port()

    def ask(path, parameters=None):
        body = None if parameters is None else json.dumps(parameters).encode()
        try:
            with direct.open(f"http://127.0.0.1:{port}/{path}", body, PATIENCE) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path}: {error.read()}") from None

    xvfb = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-nolisten", "tcp"]
    with running(xvfb, folder, stdout=subprocess.PIPE) as screen:
        environment = os.environ | {
            "DISPLAY": f":{int(screen.stdout.readline())}",
            "HOME": str(folder),
            "GDK_BACKEND": "x11",
            "GIO_USE_PROXY_RESOLVER": "dummy",
            "NO_AT_BRIDGE": "1",
            "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
        }
        with running([WEBKIT, f"--port={port}"], folder, env=environment):
            until(lambda: ask("status"), "WebKit to start")
            session = ask("session", {"capabilities": {}})["sessionId"]
            ask(f"session/{session}/window/rect", {"width": WIDTH, "height": HEIGHT})
            yield WebDriver(lambda name, parameters: ask(f"session/{session}/{name}", parameters))
