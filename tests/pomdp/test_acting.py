from itertools import islice

import numpy as np
import pytest
from pomdp_oracle import random_pomdp

import mdpkit as mk
from mdpkit.jit import forced
from mdpkit.pomdp import hsvi, policy_graph


@pytest.fixture(scope="module")
def solved_tiger():
    return mk.solve(mk.worlds.tiger())


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("horizon", [None, 4])
def test_the_simulated_return_agrees_with_the_value(seed, horizon):
    model = random_pomdp(seed, 0.8, ending=0.1 * (seed % 3), most_states=6).model
    solution = mk.solve(model, tol=1e-3, horizon=horizon)
    low, high = mk.simulate(model, solution, episodes=4000, max_steps=60, seed=seed).interval(0.9999)
    assert low - 1e-3 <= solution.value() <= high + 1e-3


@pytest.mark.parametrize("turns", [40, 60, 80])
def test_every_vector_that_the_policy_uses_is_backed_by_those_that_follow(turns):
    model = mk.with_wall_sensor(mk.worlds.hazard(discount=0.9), error=0.05)
    *_, iterate = islice(hsvi.iterates(model), turns)
    solution, result = (
        iterate.solution(),
        mk.simulate(model, iterate.solution(), episodes=10, max_steps=15, seed=0),
    )
    for belief in np.vstack([result.path(episode).beliefs for episode in range(10)]):
        assert solution.q_values(belief)[solution.action(belief)] >= solution.value(belief) - 1e-6


def test_a_terminal_state_pays_within_the_horizon_only():
    model = mk.with_wall_sensor(mk.worlds.walker(slip=0)).with_start("3,3")
    for horizon, value in ((1, -0.04), (2, 0.96)):
        solution = mk.solve(model, horizon=horizon)
        assert solution.value() == pytest.approx(value)
        assert mk.simulate(model, solution, episodes=3).returns == pytest.approx([value] * 3)


def test_a_seed_gives_the_same_episodes_however_the_policy_is_run(solved_tiger):
    def returns(policy):
        return mk.simulate(solved_tiger.model, policy, episodes=100, seed=3).returns.tolist()

    with forced("interpreted"):
        interpreted = returns(solved_tiger)
    with forced("compiled"):
        assert interpreted == returns(solved_tiger) == returns(solved_tiger.action)


def test_a_path_has_the_observations_and_beliefs(solved_tiger):
    path = mk.simulate(solved_tiger.model, solved_tiger, episodes=1, seed=0).path()
    assert path.ending == "terminated" and len(path.observations) == len(path.actions) - 1
    assert [solved_tiger.action(belief) for belief in path.beliefs] == path.actions
    assert abs(path.observations.count("hear-left") - path.observations.count("hear-right")) == 3


def test_one_action_can_be_the_policy():
    result = mk.simulate(mk.worlds.tiger(), "listen", episodes=200, max_steps=10, seed=0, start="tiger-left")
    assert result.truncated.all() and (result.returns == -10).all()
    heard = [seen for episode in range(200) for seen in result.path(episode).observations]
    assert heard.count("hear-left") / len(heard) == pytest.approx(0.85, abs=0.03)


def test_a_policy_for_another_model_is_refused(solved_tiger):
    with pytest.raises(mk.ModelError, match="other states"):
        mk.simulate(random_pomdp(0, 0.9).model, solved_tiger)
    with pytest.raises(mk.ModelError, match="a POMDP's policy is"):
        mk.simulate(solved_tiger.model, mk.solve(solved_tiger.model.mdp))


@pytest.mark.parametrize("seed", range(4))
def test_a_horizons_policy_graph_earns_its_value(seed):
    dense = random_pomdp(seed, 1.0)
    solution = mk.solve(dense.model, horizon=4)
    assert dense.graph_value(solution.policy_graph()) == pytest.approx(solution.value())


def test_too_many_beliefs_give_a_node_for_each_vector(solved_tiger, monkeypatch):
    exact = solved_tiger.policy_graph()
    monkeypatch.setattr(policy_graph, "MAX_BELIEFS", 2)
    graph = solved_tiger.policy_graph()
    assert not graph.exact and np.array_equal(graph.edges, exact.edges)


def test_names_stay_text_in_a_drawn_graph():
    hidden = mk.from_arrays([[[1.0]]], [[1.0]], discount=0.5)
    dot = mk.solve(mk.with_sensor(hidden, {0: '"] \\N <b>'})).policy_graph().to_dot()
    assert '0 -> 0 [label="\\"] \\\\N <b>"];' in dot


@pytest.mark.parametrize("horizon", [None, 3])
def test_solutions_and_simulations_are_saved(horizon, tmp_path):
    solution = mk.solve(mk.worlds.tiger(), horizon=horizon)
    mk.save(solution, tmp_path / "solution.npz")
    again = mk.load(tmp_path / "solution.npz")
    assert (again.lower, again.upper, again.q_values()) == (
        solution.lower,
        solution.upper,
        solution.q_values(),
    )
    result = mk.simulate(again.model, again, episodes=2, seed=0)
    mk.save(result, tmp_path / "episodes.npz")
    assert mk.load(tmp_path / "episodes.npz").path(1).observations == result.path(1).observations


@pytest.mark.parametrize("seed", [0, 1])
def test_alpha_files_hold_vectors_to_maximise(seed, tmp_path):
    dense = random_pomdp(seed, 0.9)
    solution = mk.solve(dense.model, horizon=3)
    mk.save(solution, tmp_path / "policy.alpha")
    blocks = [block.split("\n") for block in (tmp_path / "policy.alpha").read_text().strip().split("\n\n")]
    values = np.array([vector.split() for _, vector in blocks], float) @ dense.model.start
    assert values.max() == pytest.approx(dense.sign * dense.value(dense.model.start, 3))
    assert int(blocks[values.argmax()][0]) == solution.action()
