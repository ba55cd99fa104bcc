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
        assert_same(compare(executor=client), found)


def test_rules_share_one_strategy_unless_it_is_varied():
    given, fading = {"episodes": 40}, mk.Curious(100, floor=0)
    for rules in ([mk.QLearning(), mk.Sarsa()], [mk.Sarsa(), mk.QLearning()]):
        found = mk.compare(MODEL, rules, seeds=[3], **given)
        for values, rule in zip(found.values[:, 0], rules, strict=True):
            assert np.array_equal(values, mk.learn(MODEL, rule, explore=fading, seed=3, **given).values)
        assert "Every setting explores by Curious(patience=100.0, floor=0.0)" in repr(found)
    settings = {"q": mk.QLearning(), "soft": {"rule": mk.Sarsa(), "explore": mk.Softmax()}, "td": mk.TD()}
    found = mk.compare(MODEL, settings, seeds=[3], **given)
    assert np.array_equal(found.values[0, 0], mk.learn(MODEL, seed=3, **given).values)
    assert found.explore == ("Curious(patience=5000.0, floor=0.2)", "Softmax(temperature=1.0)", "Uniform()")
    assert "soft explores by Softmax" in repr(found)


def test_cut_episodes_are_told_as_by_learn(tmp_path):
    def leaving(probability):
        P = [[[1 - probability, probability], [0, 1]]]
        return mk.from_arrays(P, [[-1.0], [0.0]], terminal=[1], discount=0.9)

    found = mk.compare(leaving(0.002), [mk.QLearning()], episodes=10, seeds=2)
    cut = sum((~mk.learn(leaving(0.002), episodes=10, seed=seed).terminated).sum() for seed in range(2))
    assert found.notes == (
        f"QLearning: {cut} of 20 episodes were cut at 1,000 steps, for want of a max_steps",
    )
    mk.save(found, tmp_path / "found.npz")
    assert found.notes[0] in repr(mk.load(tmp_path / "found.npz"))
    with pytest.warns(mk.ModelWarning, match="QLearning: 4 of 4 episodes were cut"):
        mk.compare(leaving(1e-9), [mk.QLearning()], episodes=2, seeds=2)
    assert not mk.compare(leaving(1e-9), [mk.QLearning()], episodes=2, seeds=2, max_steps=5).notes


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
        ({"gamma": 0.9}, "did you mean 'discount'"),
        ({"settings": [{"epsilon": 0.1}]}, "explore=mk.EpsilonGreedy"),
        ({"executor": 4}, "ProcessPoolExecutor"),
        ({"progress": print}, "True or False"),
        ({"score": mk.solve(MODEL)}, "or a model"),
        ({"rule": mk.Sarsa()}, "its own rule"),
        ({"settings": [mk.QLearning(), {"rule": mk.ADP(), "alpha": 0.5}]}, "leave out alpha"),
        ({"seeds": 1000, "episodes": 10**6}, "too many"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.compare(MODEL, **{"settings": [mk.TD()], "episodes": 1, **given})
