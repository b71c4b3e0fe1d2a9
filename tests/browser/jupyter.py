"""A real Jupyter server and a Chromium to drive it, for the tests, screenshots and benchmark."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import nbformat

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
PATIENCE_MS = 60_000
VIEWPORT = {"width": 1400, "height": 1300}
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


class Server:
    """One `jupyter lab` process, which also serves Notebook 7 and Voilà."""

    def __init__(self, folder: Path, port: int, token: str) -> None:
        self.folder, self.token, self.url = folder, token, f"http://127.0.0.1:{port}"
        self._numbers = count()

    def ask(self, path: str, method: str = "GET") -> bytes:
        request = urllib.request.Request(f"{self.url}/{path}?token={self.token}", method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=30) as response:
            return response.read()

    def _kernel_with(self, name: str, variables: dict[str, str]) -> str:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": command, "display_name": name, "language": "python", "env": variables}
        (folder := self.folder / ".JUPYTER_DATA_DIR" / "kernels" / name).mkdir(parents=True)
        (folder / "kernel.json").write_text(json.dumps(spec))
        return name

    def write(self, cells: list[str], hash_seed: int | None = None, path=()) -> str:
        """The folders of `path` go before the kernel's own."""
        name = f"notebook{next(self._numbers)}"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        variables = {} if hash_seed is None else {"PYTHONHASHSEED": str(hash_seed)}
        variables |= {"PYTHONPATH": os.pathsep.join(map(str, path))} if path else {}
        kernel = self._kernel_with(name, variables) if variables else "python3"
        notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        return name

    def stop_kernels(self) -> None:
        for kernel in json.loads(self.ask("api/kernels")):
            self.ask(f"api/kernels/{kernel['id']}", "DELETE")


def _turn_off_nbgrader(config: Path) -> None:
    """It is installed for the test of marking, and would add panels of its own to every page."""
    (config / "labconfig").mkdir(parents=True, exist_ok=True)
    page = {"disabledExtensions": {"@jupyter/nbgrader": True}}
    (config / "labconfig" / "page_config.json").write_text(json.dumps(page))
    parts = ["formgrader", "validate_assignment", "assignment_list", "course_list"]
    off = {f"nbgrader.server_extensions.{part}": False for part in parts}
    server = {"ServerApp": {"jpserver_extensions": off}}
    (config / "jupyter_server_config.json").write_text(json.dumps(server))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(folder: Path, variables: dict[str, str] | None = None):
    for plugin, settings in SETTINGS.items():
        path = folder / ".settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    _turn_off_nbgrader(folder / ".JUPYTER_CONFIG_DIR")
    port = free_port()
    server = Server(folder, port, secrets.token_hex(16))
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = {
        **os.environ,
        **{name: str(folder / f".{name}") for name in [*private, "JUPYTERLAB_WORKSPACES_DIR"]},
        "JUPYTERLAB_SETTINGS_DIR": str(folder / ".settings"),
        "JUPYTER_TOKEN": server.token,
        "OMP_NUM_THREADS": "1",
        **(variables or {}),
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += [f"--port={port}", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command += ["--JupyterNotebookApp.expose_app_in_browser=True"]
    log = folder / ".server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while True:
            try:
                server.ask("api/status")
                break
            except OSError as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Jupyter did not start:\n{log.read_text()}") from error
                time.sleep(0.2)
        yield server
    finally:
        process.terminate()
        process.wait(30)


@contextmanager
def browsing():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS / 2)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        try:
            yield browser
        finally:
            browser.close()


class Notebook:
    """A notebook open in `host`: "lab", "notebook" or "voila"."""

    def __init__(self, browser, server, cells, host="lab", hash_seed=None, **page_options):
        self.server, self.name = server, server.write(cells, hash_seed)
        options = {"viewport": VIEWPORT, **page_options}
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(PATIENCE_MS)
        #: The frames that carried a widget message to the kernel, other than a poll for results.
        self.sent = []
        self.page.on("websocket", lambda link: link.on("framesent", self._record))
        route = {
            "lab": f"lab/workspaces/{self.name}/tree",
            "notebook": "notebooks",
            "voila": "voila/render",
        }[host]
        self.page.goto(f"{server.url}/{route}/{self.name}.ipynb?token={server.token}")
        if host != "voila":
            self.wait_for_kernel()
        if host == "lab":
            self.command("application:toggle-left-area")

    def _record(self, frame):
        frame = frame if isinstance(frame, bytes) else frame.encode()
        if b"comm_msg" in frame and b'"do":"poll"' not in frame:
            self.sent.append(frame)

    def command(self, name):
        self.page.evaluate("name => window.jupyterapp.commands.execute(name)", name)

    def wait_for_kernel(self):
        self.page.wait_for_function(
            """() => {
                const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
                const kernel = context?.session?.kernel;
                return kernel?.status === "idle" && kernel.connectionStatus === "connected";
            }"""
        )

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def source(self, index):
        return self.page.evaluate(
            "i => window.jupyterapp.shell.currentWidget.model.sharedModel.cells[i].source", index
        )

    def sources(self):
        return self.page.evaluate(
            "() => window.jupyterapp.shell.currentWidget.model.sharedModel.cells.map(c => c.source)"
        )

    def run_all(self):
        """A cell that an export adds meanwhile is not run, so it is not waited for."""
        cells = "window.jupyterapp.shell.currentWidget.model.sharedModel.cells"
        ids = self.page.evaluate(f"() => {cells}.map((cell) => cell.id)")
        self.command("notebook:run-all-cells")
        self.page.wait_for_function(
            f"""(ids) => {cells}.filter((cell) => ids.includes(cell.id)).every(
                (cell) => cell.execution_count && cell.executionState === "idle")""",
            arg=ids,
        )

    def run(self, index, source=None, wait=True):
        """Run a cell, with new code if that is given."""
        self.page.evaluate(
            """async ([index, source, wait]) => {
                const notebook = window.jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = index;
                if (source !== null) notebook.activeCell.model.sharedModel.setSource(source);
                const done = window.jupyterapp.commands.execute("notebook:run-cell");
                if (wait) await done;
            }""",
            [index, source, wait],
        )

    def value(self, expression):
        """The JSON value of a Python expression in the kernel."""
        reply = self.page.evaluate(
            """async (expression) => {
                const { kernel } = window.jupyterapp.shell.currentWidget.sessionContext.session;
                const request = { code: "", silent: true, user_expressions: { expression } };
                const reply = await kernel.requestExecute(request).done;
                return reply.content.user_expressions.expression;
            }""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def restart(self):
        self.page.evaluate(
            "() => window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()"
        )
        self.wait_for_kernel()

    def close(self):
        self.page.context.close()


class Reusable(Notebook):
    """Closing it keeps the page for the next notebook, since JupyterLab takes seconds to load."""

    is_free = False

    def close(self):
        self.page.evaluate(
            """async () => {
                const panel = window.jupyterapp.shell.currentWidget;
                await panel.sessionContext.shutdown();
                panel.dispose();
                localStorage.clear();
            }"""
        )
        self.is_free = True

    def open(self, cells, hash_seed=None, viewport=VIEWPORT):
        self.is_free, self.name, self.sent = False, self.server.write(cells, hash_seed), []
        self.page.set_viewport_size(viewport)
        self.page.evaluate(
            """async (path) => {
                await window.jupyterapp.serviceManager.kernelspecs.refreshSpecs();
                await window.jupyterapp.commands.execute("docmanager:open", { path });
            }""",
            f"{self.name}.ipynb",
        )
        self.wait_for_kernel()
