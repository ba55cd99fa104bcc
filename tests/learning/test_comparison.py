import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import gymnasium
import numpy as np
import pandas
import pytest
from pytest import approx
from scipy import stats

import mdpkit as mk

MODEL = mk.worlds.hazard()
SETTINGS = {"shy": {"explore": mk.EpsilonGreedy(0.05)}, "bold": {"explore": mk.EpsilonGreedy(0.5)}}
ARRAYS = ("returns", "lengths", "max_errors", "rms_errors", "policy_values", "values")


def compare(**more):
    return mk.compare(MODEL, SETTINGS, alpha=0.25, seeds=6, episodes=30, snapshots=3, **more)


def assert_same(one, other):
    for name in ARRAYS:
        assert np.array_equal(getattr(one, name), getattr(other, name)), name


@pytest.fixture(scope="module")
def found():
    return compare()


def test_each_run_is_the_one_that_learn_gives(found):
    run = mk.learn(MODEL, **SETTINGS["bold"], alpha=0.25, episodes=30, snapshots=3, seed=4)
    assert np.array_equal(found.returns[1, 4], run.returns)
    assert np.array_equal(found.values[1, 4], run.values)
    assert np.array_equal(found.policy_values[1, 4], run.scores.policy_value)
    assert found.best == approx(85.50744841)


def test_bands_are_students_intervals_over_seeds(found):
    band = found.band("shy", window=8, confidence=0.9)
    assert band.time.tolist() == [8, 16, 24, 30]
    last = found.returns[0, :, 24:].mean(axis=1)
    assert (band.low[-1], band.high[-1]) == approx(stats.t.interval(0.9, 5, last.mean(), stats.sem(last)))


def test_the_tables_are_tidy(found):
    table = pandas.DataFrame(found.table())
    assert list(table) == ["setting", "metric", "episodes", "mean", "low", "high"]
    assert len(table) == 2 * (2 * 30 + 3 * 4)
    row = table.set_index(["setting", "metric", "episodes"]).loc["bold", "max_error", 30]
    summary = pandas.DataFrame(found.summary()).set_index(["setting", "metric"])
    assert (
        row["mean"] == approx(found.max_errors[1, :, -1].mean()) == summary.loc["bold", "max_error"]["mean"]
    )
    assert repr(found).splitlines()[2].startswith("shy ")


def test_a_budget_in_steps_averages_the_episodes_between_snapshots():
    found = mk.compare(MODEL, [mk.Sarsa(), mk.TD()], seeds=[5], steps=600, snapshots=2)
    run = mk.learn(MODEL, mk.Sarsa(), steps=600, seed=5)
    early = run.lengths.cumsum() <= 300
    assert (found.labels, found.times.tolist()) == (("Sarsa", "TD"), [300, 600])
    assert found.returns[0, 0] == approx([run.returns[early].mean(), run.returns[~early].mean()])
    assert np.isnan(found.band("Sarsa").low).all()  # one seed has no interval


def test_each_run_has_its_own_environment():
    env = gymnasium.make("FrozenLake-v1")
    found = mk.compare(
        env, [mk.QLearning()], discount=0.99, seeds=3, episodes=50, score=mk.from_gymnasium(env)
    )
    assert np.array_equal(found.lengths[0, 2], mk.learn(env, discount=0.99, episodes=50, seed=2).lengths)
    assert found.best == approx(0.542026)


def test_progress_and_saving(found, tmp_path, capsys):
    mk.save(compare(progress=True), tmp_path / "found.npz")
    assert "/12" in capsys.readouterr().err
    assert_same(mk.load(tmp_path / "found.npz"), found)


def test_the_workers_do_not_matter(found):
    spawning = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(1), ThreadPoolExecutor(5), ProcessPoolExecutor(2, spawning)):
        with executor:
            assert_same(compare(executor=executor), found)


def test_a_dask_cluster_loses_nothing_when_a_worker_dies(found, tmp_path):
    distributed = pytest.importorskip("distributed")
    first_to_get_here = str(tmp_path / "died")

    def dying_once(function, *args):
        with suppress(FileExistsError):
            os.mkdir(first_to_get_here)
            os._exit(1)
        return function(*args)

    class Unlucky:
        """The worker that takes the first run dies in the middle of it."""

        def submit(self, function, *args):
            return executor.submit(dying_once, function, *args)

    quiet = {"dashboard_address": None, "silence_logs": 50}
    cluster = distributed.LocalCluster(
        host="127.0.0.1",
        scheduler_port=0,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        n_workers=2,
        threads_per_worker=1,
        local_directory=tmp_path,
        **quiet,
    )
    with cluster, distributed.Client(cluster) as client:
        executor = client.get_executor()
        assert_same(compare(executor=Unlucky()), found)
        assert (tmp_path / "died").exists()
        assert_same(compare(executor=executor), found)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"settings": []}, "distinct settings"),
        ({"settings": [mk.TD(), mk.TD()]}, "distinct settings"),
        ({"settings": [{"alpah": 1}]}, "did you mean 'alpha'"),
        ({"settings": [{"alpha": 2}]}, "alpha is 2"),
        ({"seed": 1}, "did you mean 'seeds'"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"steps": 5}, "either"),
        ({"seeds": 1000, "episodes": 10**6}, "too many"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.compare(MODEL, **{"settings": [mk.TD()], "episodes": 1, **given})
