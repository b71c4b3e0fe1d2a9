"""Other versions of what we depend on, each set in a folder that goes first on a kernel's path.

`python -m tests.browser.versions` fetches them ahead of the tests, which otherwise do.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from hashlib import blake2b
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

#: Every floor in pyproject.toml, with the kernel that Colab ships and what those need.
OLDEST = [
    *(re.sub(r">=([\d.]+).*", r"==\1", wanted) for wanted in _PROJECT["dependencies"]),
    "ipykernel==6.17.1",
    "ipython==7.34.0",
    "jupyter_client==7.4.9",
    "jupyterlab_widgets==1.1.11",
    "backcall==0.2.0",
    "decorator==4.4.2",
    "entrypoints==0.4",
    "ipython_genutils==0.2.0",
    "nest_asyncio==1.6.0",
    "pickleshare==0.7.5",
    "pytz==2025.2",
]
#: It kills any thread that sends a message.
STRICT_KERNEL = ["ipykernel==7.0.0", "nest_asyncio==1.6.0"]


def install(folder: Path, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    done = subprocess.run([*pip, *arguments], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr


def folder_with(requirements: list[str]) -> Path:
    """It is kept for the next run, and appears whole or not at all."""
    digest = blake2b(repr([sys.version, requirements]).encode(), digest_size=6).hexdigest()
    folder = ROOT / ".versions_cache" / digest
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        try:
            install(partial, "--no-compile", "--only-binary=:all:", *requirements)
            if not folder.exists():
                os.rename(partial, folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


if __name__ == "__main__":
    for requirements in (OLDEST, STRICT_KERNEL):
        folder_with(requirements)
