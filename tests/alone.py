"""Run each test in a new interpreter, so that none leans on what another has imported or compiled.

Usage: python tests/alone.py tests/cli
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mdpkit.jit import thread_count


class Collector:
    def pytest_collection_finish(self, session):
        self.tests = [item.nodeid for item in session.items]


def passes(test):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    # Other packages' plugins would import NumPy and more before the command does.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr)
    return done.returncode == 0


if __name__ == "__main__":
    collector = Collector()
    if status := pytest.main(["--collect-only", "-qq", *sys.argv[1:]], [collector]):
        sys.exit(status)
    with ThreadPoolExecutor(thread_count()) as pool:
        passed = list(pool.map(passes, collector.tests))
    print(f"{sum(passed)} of {len(passed)} tests passed, each in a new process")
    sys.exit(not all(passed))
