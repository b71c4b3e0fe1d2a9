"""The widget's TypeScript evaluator and drag solver, running in one Node process."""

import atexit
import json
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ESBUILD = HERE.parent / "js/node_modules/.bin/esbuild"
WIDTH, HEIGHT = 600, 400


@cache
def _process():
    if not shutil.which("node") or not ESBUILD.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs Node, and `npm ci` in js/")
    command = [ESBUILD, HERE / "browser_maths.mjs", "--bundle", "--platform=node", "--format=esm"]
    script = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    process = subprocess.Popen(
        ["node", "--input-type=module", "--eval", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.communicate)
    return process


def ask(job, **inputs):
    process = _process()
    line = json.dumps([job, inputs], default=lambda array: array.tolist())
    print(re.sub(r"NaN|-?Infinity", r'"\g<0>"', line), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def evaluate_in_browser(program, params, variables):
    return np.array(ask("evaluate", program=program, params=params, variables=variables), float)
