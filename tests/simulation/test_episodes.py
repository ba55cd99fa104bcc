import numpy as np
import pytest
from oracle import END, model_of, random_problem
from pytest import approx

import mdpkit as mk
from mdpkit.jit import forced
from mdpkit.simulation import rollout


def covers(simulation, exact):
    low, high = simulation.interval(0.9999)
    return low - 1e-9 <= exact <= high + 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_means_match_exact_values_and_visits(seed):
    model = model_of(random_problem(seed), discount=0.9, minimize=seed % 2 == 0)
    policy = "uniform" if seed % 3 else mk.solve(model)
    runs = mk.simulate(model, policy, episodes=20_000, max_steps=12, seed=seed)
    assert covers(runs, mk.evaluate(model, policy, horizon=12).start_value)
    assert runs.visits / 20_000 == approx(mk.expected_visits(model, policy, horizon=12), abs=0.15)
    assert runs.terminated.mean() == approx(
        model.start @ mk.termination_chance(model, policy, horizon=12), abs=0.02
    )


def test_the_interval_covers_the_truth_as_often_as_it_says():
    model = mk.worlds.hazard()
    best = mk.solve(model)
    intervals = [mk.simulate(model, best, episodes=2000, seed=seed).interval(0.8) for seed in range(300)]
    assert np.mean([low <= best.start_value <= high for low, high in intervals]) == approx(0.8, abs=0.07)


def test_a_seed_gives_the_same_episodes_compiled_and_interpreted():
    with forced("interpreted"):
        first = mk.simulate(mk.worlds.hazard(), "uniform", episodes=60)
    with forced("compiled"):
        again = mk.simulate(mk.worlds.hazard(), "uniform", episodes=90, seed=first.seed)
    assert (first.discounted_returns == again.discounted_returns[:60]).all()
    assert first.path(59) == again.path(59)


def test_paths_add_up_to_returns_and_visits(both_ways):
    model = mk.worlds.hazard()
    runs = mk.simulate(model, "uniform", episodes=30, max_steps=40, seed=1)
    paths = [runs.path(episode) for episode in range(30)]
    paid = [[*path.rewards, path.final_value] for path in paths]
    assert runs.returns == approx(list(map(sum, paid)))
    assert runs.discounted_returns == approx([np.polyval(rewards[::-1], 0.99) for rewards in paid])
    assert runs.visits.tolist() == [sum(path.states.count(state) for path in paths) for state in model.states]
    assert runs.terminated.tolist() == [path.states[-1] == "3,0" for path in paths]
    assert 0 < runs.truncated.sum() == 30 - runs.terminated.sum()
    assert (runs.lengths[runs.truncated] == 40).all()


def test_ending_on_the_last_step_is_not_truncation():
    model = model_of([[(1, {1: 1})], [(1, {END: 1})]], discount=0.5)
    assert mk.simulate(model, 0, start=0, max_steps=2).terminated.all()
    assert mk.simulate(model, 0, start=0, max_steps=1).truncated.all()


def test_stopping_at_the_goal():
    model = mk.worlds.robot(discount=0.99)
    runs = mk.simulate(model, mk.solve(model), episodes=4000, until="48,12", seed=0)
    assert runs.stopped.all()
    assert runs.visits[model.states.index("48,12")] == 4000
    assert runs.lengths.mean() == approx(80.0008762, abs=0.6)


def test_starting_in_a_terminal_state():
    runs = mk.simulate(mk.worlds.hazard(), "up", episodes=2, start="3,0")
    assert runs.path() == (["3,0"], [], [], 100, "terminated")
    assert runs.interval() == (100, 100)


def test_samples_pay_real_rewards():
    env = pytest.importorskip("gymnasium").make("CliffWalking-v1", is_slippery=True)
    runs = mk.simulate(mk.from_gymnasium(env, discount=0.9), 1, episodes=200, max_steps=1, seed=0)
    assert set(runs.returns) == {-1, -100}


def test_a_plan_earns_its_value_with_terminal_values():
    model = mk.worlds.hazard()
    plan = mk.solve(model, horizon=6, terminal_values=np.arange(16) * 5.0)
    assert covers(mk.simulate(model, plan, episodes=50_000, seed=0), plan.start_value)


def test_which_paths_are_kept(monkeypatch):
    monkeypatch.setattr(rollout, "PATH_ROOM", 25)
    some, every, none = (
        mk.simulate(mk.worlds.circle(), "uniform", episodes=5, max_steps=9, seed=0, paths=paths)
        for paths in (None, True, False)
    )
    assert (some.paths_kept, every.paths_kept, none.paths_kept) == (2, 5, 0)
    assert some.path(1) == every.path(1)
    assert (every.visits == none.visits).all()
    with pytest.raises(mk.ModelError, match="paths=True"):
        some.path(2)


def test_saved_and_loaded(tmp_path):
    runs = mk.simulate(mk.worlds.hazard(), "right", episodes=3, max_steps=9, seed=0)
    mk.save(runs, tmp_path / "runs.npz")
    assert mk.load(tmp_path / "runs.npz").path(2) == runs.path(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes is 0"),
        ({"episodes": 10**12}, "the limit is"),
        ({"max_steps": -1}, "max_steps is -1"),
        ({"seed": "a"}, "seed is 'a'"),
        ({"until": [1, 9]}, "no state 9"),
        ({"start": 0}, "no state 0"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.simulate(mk.worlds.circle(), "uniform", **options)
