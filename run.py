"""Sets up .venv with what a task needs, and does the task. It needs only Python, on any system.

python run.py demo    opens the quickstart in JupyterLab
python run.py test    runs the tests
python run.py lint    checks style, types, layers and the browser's code
python run.py docs    builds the manual into site/
python run.py bench   runs the benchmarks

Further arguments go to the program that does the task. `setup TASK...` only installs.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")
NPM = shutil.which("npm")
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# The tests' own files are UTF-8 everywhere. The package may not rely on that, so it is warned.
UTF8 = {"PYTHONUTF8": "1", "PYTHONWARNDEFAULTENCODING": "1"}
#: The module that each task runs, with its arguments. Each has an extra in pyproject.toml.
TASKS = {
    "demo": "jupyterlab examples/quickstart.ipynb",
    # In the order of the files, each worker starts JupyterLab only once.
    "test": "pytest -n 2 --dist loadfile --no-loadscope-reorder",
    "lint": "ruff check .",
    "docs": "mkdocs build --strict",
    "bench": "benchmarks",
}


def call(*command: object, folder: Path = ROOT, **variables: str) -> None:
    path = os.pathsep.join([str(BIN), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, **variables}
    if status := subprocess.call(list(map(str, command)), cwd=folder, env=environment):
        sys.exit(status)


def is_older(made: Path, *sources: Path) -> bool:
    return not made.exists() or any(made.stat().st_mtime < one.stat().st_mtime for one in sources)


def set_up(*tasks: str) -> None:
    if not (PYTHON.exists() and shutil.which("pip", path=str(BIN))):
        call(sys.executable, "-m", "venv", VENV)
    stamps = {task: VENV / f"has-{task}" for task in tasks}
    if due := [task for task in tasks if is_older(stamps[task], ROOT / "pyproject.toml")]:
        print(f"Installing into {VENV}. This can take a few minutes.", flush=True)
        options = ["--quiet", "--disable-pip-version-check", "--editable"]
        call(PYTHON, "-m", "pip", "install", *options, f".[{','.join(due)}]")
        for task in due:
            stamps[task].touch()
    # Without npm, the tests of the browser's code skip.
    js = ROOT / "js"
    lists = js / "package.json", js / "package-lock.json"
    is_due = is_older(js / "node_modules" / ".package-lock.json", *lists)
    if NPM and is_due and {"test", "lint"}.intersection(tasks):
        call(NPM, "ci", "--no-audit", "--no-fund", folder=js)


def lint_the_rest() -> None:
    call(PYTHON, "-m", "ruff", "format", "--check", ".")
    call(PYTHON, "-m", "mypy")
    call(BIN / "lint-imports")
    if not NPM:
        print("npm is not installed, so js/ was not checked.")
        return
    for script in ("check", "fresh"):
        call(NPM, "run", script, folder=ROOT / "js")


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}.")
    tasks = arguments if task == "setup" else (task,)
    if not tasks or not TASKS.keys() >= set(tasks):
        sys.exit(__doc__)
    # Ctrl+C reaches the program too, and JupyterLab asks before it stops.
    signal.signal(signal.SIGINT, lambda *_: None)
    set_up(*tasks)
    if task in TASKS:
        variables = {"test": ONE_THREAD | UTF8, "bench": ONE_THREAD}.get(task, {})
        call(PYTHON, "-m", *TASKS[task].split(), *arguments, **variables)
    if task == "lint":
        lint_the_rest()


if __name__ == "__main__":
    main(*sys.argv[1:])
