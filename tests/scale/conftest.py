import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture
def mpiexec(tmp_path):
    """Run Python with these arguments on so many ranks of this machine."""
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if launcher is None or find_spec("mpi4py") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs mpi4py and mpiexec")

    def run(ranks, *arguments):
        environment = {**os.environ, "MPIEXEC_TIMEOUT": "300"}  # a hang ends, and fails the test
        command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    return run
