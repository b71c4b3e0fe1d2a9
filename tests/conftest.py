import compileall
from pathlib import Path

import nlwidgets


def pytest_sessionstart(session):
    """Where Python writes no bytecode, each of dozens of kernels would compile the package anew."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(nlwidgets.__file__).parent, quiet=1)
