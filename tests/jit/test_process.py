"""Results do not depend on the cache, the environment or the thread. Each test starts new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mdpkit
from mdpkit.jit.cache import KernelFiles

PROBE = """
from mdpkit.jit import kernel
from mdpkit.model.arrays import ROUNDOFF

@kernel
def probe(x):
    return x + ROUNDOFF
"""
USE_PROBE = "from probe import probe; f = probe.compiled; print(f(0), sum(f.stats.cache_hits.values()))"
LARGE_SOLVE = "mk.solve(mk.gridworld(('.' * 200 + '\\n') * 200, slip=0.2, discount=0.5)).converged"


@pytest.fixture
def python(tmp_path):
    def run(code, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
        command, environment = [sys.executable, "-c", code], inherited | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done.stdout.split()

    return run


@pytest.fixture
def probe(python, tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    return lambda before="": python(before + USE_PROBE, NUMBA_CACHE_DIR=str(tmp_path / "cache"))


def test_an_entry_is_never_loaded_for_another_key(tmp_path):
    one, other = KernelFiles(tmp_path, print, b"stamp"), KernelFiles(tmp_path, print, b"stamp")
    one.save("Sarsa", 1)
    (first,) = tmp_path.iterdir()
    other.save("QLearning", 2)
    assert (other.load("Sarsa"), one.load("QLearning")) == (1, 2)
    (second,) = set(tmp_path.iterdir()) - {first}
    first.replace(second)
    assert one.load("QLearning") is None


def test_a_damaged_entry_is_compiled_again(probe, tmp_path):
    value, _ = probe()
    (path,) = tmp_path.rglob("*.nbc")
    whole = path.read_bytes()
    for damaged in (b"", whole[:2000] + bytes(100) + whole[2100:-1]):
        path.write_bytes(damaged)
        assert probe() == [value, "0"]
    assert probe() == [value, "1"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk(probe, tmp_path):
    assert probe("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); ")[1] == "0"
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_an_edit_to_any_source_is_seen_even_if_made_while_a_process_runs(probe, tmp_path):
    shutil.copytree(Path(mdpkit.__file__).parent, tmp_path / "mdpkit", ignore=lambda *_: ["__pycache__"])
    old, _ = probe()
    edit = "print('ROUNDOFF = 0.25', file=open('mdpkit/model/arrays.py', 'a'), flush=True)"
    assert probe(f"import probe, time; time.sleep(0.05); {edit}; ")[0] == old
    assert probe() == ["0.25", "0"]


def test_without_numbas_compiler(python):
    code = """
import mdpkit as mk
model = mk.from_dynamics(lambda s, a, e: (s, 2**-s), states=2, actions=1, discount=0.5)
print(*mk.solve(model, store=False, checkpoint="c").values.round(4))
print(mk.learn(mk.worlds.hazard(), mk.QLearning(), steps=3000, seed=0).q.sum())
"""
    *values, learnt = python(code, NUMBA_DISABLE_JIT="1")
    assert values == ["2.0", "1.0"]
    assert (
        float(learnt) == mdpkit.learn(mdpkit.worlds.hazard(), mdpkit.QLearning(), steps=3000, seed=0).q.sum()
    )


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"MDPKIT_THREADS": "auto"}, 8),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "64"}, 2),
        ({"MDPKIT_THREADS": "5", "OMP_NUM_THREADS": "1"}, 5),
    ],
)
def test_limits_on_threads(python, variables, count):
    code = "import loky, mdpkit.jit as jit; loky.cpu_count = lambda: 8; print(jit.thread_count())"
    assert python(code, **variables) == [str(count)]


@pytest.mark.parametrize("variables", [{}, {"MDPKIT_THREADS": "2"}])
def test_a_solve_in_a_thread_that_outlives_the_main_one(python, variables):
    code = f"""
import threading, mdpkit as mk
threading.Thread(target=lambda: (threading.main_thread().join(), print({LARGE_SOLVE}))).start()
"""
    assert python(code, **variables) == ["True"]
