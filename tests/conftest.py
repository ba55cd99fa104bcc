import json
from pathlib import Path

import pytest

from mdpkit.jit import forced

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and public test files, which is kept beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(params=["interpreted", "compiled"])
def both_ways(request):
    """Run a test once with its kernels interpreted and once with them compiled."""
    with forced(request.param):
        yield


@pytest.fixture(scope="session")
def worlds():
    """Our own reference numbers for the classic worlds, computed apart from the library."""
    return json.loads((ROOT / "tests" / "worlds.json").read_text())
