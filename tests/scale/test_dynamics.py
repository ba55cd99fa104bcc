"""Models given as functions, against plain NumPy and against `from_function`."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import mdpkit as mk
from mdpkit.model import storing
from mdpkit.simulation import side_by_side

WEAR = [0.5, 0.3, 0.2]


def wear_after(wear, shock):
    return min(wear + shock, 4)


def step(state, action, shock):
    if action == "wait" and shock == 0:
        return state, 1
    if action == "mend":
        return (0, state.credit - 1), 2.5 + shock
    return (wear_after(state.wear, shock), min(state.credit + (shock == 2), 2)), 1.0 + state.wear**2


def allowed(state, action):
    return action == "wait" or state.wear > 0


def bankrupt(state):
    return state.credit == -2


@pytest.fixture(scope="module")
def machine():
    return mk.from_dynamics(
        step,
        states={"wear": 5, "credit": range(-2, 3)},
        actions=["wait", "mend"],
        probabilities=WEAR,
        allowed=allowed,
        terminal=bankrupt,
        discount=0.9,
        minimize=True,
        start={"wear": 0, "credit": 2},
    )


@pytest.fixture(scope="module")
def queues():
    return mk.queueing_network(3)


def machine_q(model, values, discount):
    """One backup in plain Python."""
    worth, q = dict(zip(model.states, values, strict=True)), np.full((25, 2), np.inf)
    for (row, state), (column, action) in itertools.product(
        enumerate(model.states), enumerate(model.actions)
    ):
        if bankrupt(state):
            q[row] = 0
        elif allowed(state, action):
            outcomes = (step(state, action, shock) for shock in range(3))
            q[row, column] = np.dot(WEAR, [cost + discount * worth[after] for after, cost in outcomes])
    return q


def machine_values(model, steps, discount=0.9):
    values = np.zeros(25)
    for _ in range(steps):
        values = machine_q(model, values, discount).min(axis=1)
    return values


@pytest.mark.parametrize("store", [None, True, False])
def test_values_actions_and_q_match_plain_python(machine, store):
    exact, solution = machine_values(machine, 400), mk.solve(machine, store=store)
    q = machine_q(machine, exact, 0.9)
    assert solution.converged and solution.model is machine
    assert np.abs(solution.values - exact).max() <= solution.error_bound + 1e-13 < 1e-6
    assert solution.policy.tolist() == np.where(machine.terminal, -1, q.argmin(axis=1)).tolist()
    assert solution.q == pytest.approx(q)
    assert solution.q_values(wear=3, credit=1) == pytest.approx(
        dict(zip(["wait", "mend"], q[18], strict=True))
    )
    assert solution.optimal_actions((3, 1)) == [solution.action(credit=1, wear=3)] == ["mend"]
    assert solution.start_value == solution.value({"credit": 2, "wear": 0}) == solution.values[4]
    assert solution.action((2, -2)) is None


@pytest.mark.parametrize("store", [True, False])
def test_horizon(machine, store):
    plan = mk.solve(machine.with_discount(None), horizon=6, store=store)
    assert plan.values == pytest.approx(machine_values(machine, 6, 1.0))
    assert plan.at(4).values == pytest.approx(machine_values(machine, 2, 1.0))
    assert plan.at(4).value(wear=1, credit=0) == plan.values_by_step[4, 7]
    assert plan.policy_by_step[0].tolist() == plan.policy.tolist()
    assert min(plan.q_values((2, 1)).values()) == pytest.approx(plan.value((2, 1)))


def test_other_solvers_store_the_model_or_refuse(machine, queues):
    total = mk.solve(machine.with_discount(1))
    assert total.values == pytest.approx(machine_values(machine, 1500, 1.0))
    assert mk.solve(machine, mk.PolicyIteration()).values == pytest.approx(machine_values(machine, 400))
    assert mk.evaluate(machine, mk.solve(machine)).values == pytest.approx(machine_values(machine, 400))
    assert mk.greedy_policy(total.model, total.values).tolist() == total.policy.tolist()
    average = mk.solve(queues, criterion="average")
    assert average.gain == pytest.approx(mk.solve(queues.with_discount(1 - 1e-7)).values * 1e-7, rel=1e-4)
    for model, method in [(machine.with_discount(1), None), (queues, mk.ValueIteration())]:
        with pytest.raises(mk.ModelError, match="not available for a model that is not stored"):
            mk.solve(model, method, store=False)


def test_the_choice_to_store_follows_the_free_memory(queues, monkeypatch):
    built, build = [], storing.build
    monkeypatch.setattr(storing, "build", lambda *arguments: built.append(1) or build(*arguments))
    stored = mk.solve(queues)
    monkeypatch.setattr(storing, "available_memory", lambda: queues.estimate().bytes)
    unstored = mk.solve(queues)
    assert built == [1]
    assert np.abs(stored.values - unstored.values).max() <= stored.error_bound + unstored.error_bound
    monkeypatch.setattr(storing, "available_memory", lambda: 1000)
    with pytest.raises(mk.ModelError, match="would take about"):
        mk.solve(queues, store=True)


def test_a_containers_memory_limit_counts(monkeypatch):
    monkeypatch.setattr(storing, "_group_limits", lambda: [10**15, 1000])
    assert storing.available_memory() == 0


def test_building_in_many_blocks_from_a_poor_estimate(queues, monkeypatch):
    whole = queues.stored()
    assert queues.estimate().pairs == len(whole.rewards)
    monkeypatch.setattr(storing, "BLOCK_WORK", 70)
    monkeypatch.setattr(storing, "estimate", lambda *_: storing.Size(256, 1, 1, 1))
    for name in storing.TransitionBlock._fields:
        assert np.array_equal(getattr(queues.in_memory(exact=True), name), getattr(whole, name))
    assert mk.solve(queues, store=False).values == pytest.approx(mk.solve(whole).values, abs=2e-6)


def test_queueing_network_matches_a_second_description(queues):
    def outcomes(state, served):
        moves = [((1, 0, 0, 0), 0.08), ((0, 0, 1, 0), 0.08)]
        services = {1: (-1, 1, 0, 0), 2: (0, -1, 0, 0), 3: (0, 0, -1, 1), 4: (0, 0, 0, -1)}
        moves += [(services[queue], 0.12 if queue < 3 else 0.28) for queue in served]
        for move, probability in [*moves, ((0, 0, 0, 0), 1 - sum(probability for _, probability in moves))]:
            after = tuple(np.add(state, move).tolist())
            yield after if 0 <= min(after) <= max(after) <= 3 else state, probability, sum(state)

    other = mk.from_function(
        outcomes, actions=list(queues.actions), start=(0,) * 4, discount=0.999, minimize=True
    )
    exact, solution = (
        mk.solve(other, mk.PolicyIteration()),
        mk.solve(queues.with_discount(0.999), store=False),
    )
    error = max(abs(solution.value(state) - exact.value(state)) for state in other.states)
    assert len(other.states) == 256 and error <= solution.error_bound + exact.error_bound < 2e-6


@pytest.mark.parametrize("issue", ["lifo", "fifo"])
def test_perishable_inventory_matches_a_second_description(issue):
    below = stats.gamma(4).cdf(np.arange(8) + 0.5)

    def outcomes(state, order):
        due, *stock = state
        for demand, probability in enumerate(np.diff([0, *below, 1])):
            ages = [age for age, count in enumerate(stock) for _ in range(count)]
            left = sorted(ages, reverse=issue == "fifo")[demand:]
            cost = 3 * order + 5 * max(0, demand - len(ages)) + 7 * left.count(1) + left.count(0)
            yield (order, due, left.count(0)), probability, cost

    other = mk.from_function(outcomes, actions=range(5), start=(0, 0, 0), discount=0.99, minimize=True)
    model = mk.perishable_inventory(2, 2, max_order=4, max_demand=8, issue=issue)
    exact, solution = mk.solve(other), mk.solve(model, store=False)
    assert model.states.variables == ("due_1", "age_0", "age_1")
    assert [solution.value(state) for state in other.states] == pytest.approx(exact.values, abs=2e-6)
    assert all(solution.action(state) in exact.optimal_actions(state) for state in other.states)


def test_a_huge_penalty_spoils_no_other_value():
    def trap(state, action, event):
        return (2, 1e9) if state == 2 or action == 1 else (1 - state, 1.0 + state)

    solution = mk.solve(
        mk.from_dynamics(trap, states=3, actions=2, discount=0.99, minimize=True), store=False
    )
    assert solution.values[:2] == pytest.approx(np.array([2.98, 2.99]) / (1 - 0.99**2), abs=1e-6)


def test_arrays_events_with_variables_and_later_edits():
    prizes = np.array([0.0, 1.0, 5.0])

    def move(state, action, event):
        after = np.array([state.x, state.y])
        after[action.axis] = (after[action.axis] + action.size * event.wind) % 3
        return after, prizes[after[0]] * event.sun

    model = mk.from_dynamics(
        move,
        states={"x": 3, "y": 3},
        actions={"axis": 2, "size": range(1, 3)},
        events={"wind": range(1, 2), "sun": 2},
        probabilities=lambda state, action, event: 0.25 + 0.5 * event.sun,
        discount=0.5,
    )
    prizes[:] = 0
    solution = mk.solve(model, store=False)
    assert solution.values == pytest.approx(np.full(9, 7.5))
    assert solution.action(x=0, y=1) == (0, 2)


def test_states_are_named_by_their_variables(machine):
    states = machine.states
    assert repr(states[7]) == "(wear=1, credit=0)" and states[-1].credit == 2 and states.shape == (5, 5)
    assert states.from_text("credit=0, wear=1") == states.from_text("(1, 0)") == states[7]
    assert pickle.loads(pickle.dumps(states[7])).wear == 1
    assert list(zip(*states.columns().values(), strict=True)) == list(states)
    with pytest.raises(mk.ModelError, match="credit is from -2 to 2"):
        states.index((0, 3))


def test_saving(machine, tmp_path):
    solution = mk.solve(machine, store=False)
    for name, thing in {"model.npz": machine, "solution.npz": solution, "solution.csv": solution}.items():
        mk.save(thing, tmp_path / name)
    loaded = mk.load(tmp_path / "solution.npz")
    assert (
        loaded.value(wear=1, credit=1) == solution.value((1, 1))
        and loaded.start_value == solution.start_value
    )
    assert mk.solve(mk.load(tmp_path / "model.npz")).values == pytest.approx(solution.values)
    assert '"(wear=0, credit=-2)"' in (tmp_path / "solution.csv").read_text()
    with pytest.raises(mk.ModelError, match="were not saved"):
        loaded.q_values((1, 1))


@pytest.mark.parametrize("worth_storing", [0, 1000])
def test_simulation(machine, monkeypatch, worth_storing):
    monkeypatch.setattr(side_by_side, "WORTH_STORING", worth_storing)
    monkeypatch.setattr(side_by_side, "BATCH_WORK", 6000)

    def mixed(state):
        return {"wait": 0.7, "mend": 0.3} if state.wear else "wait"

    for policy in (
        mk.solve(machine),
        "uniform",
        "wait",
        mixed,
        mk.solve(machine, horizon=5, terminal_values=3),
    ):
        run = mk.simulate(machine, policy, episodes=1500, max_steps=100, seed=1)
        low, high = run.interval(0.9999)
        assert low < mk.evaluate(machine, policy).start_value < high
        assert run.visits.sum() == run.lengths.sum() + 1500
        path = run.path(1400)
        for state, action, reward, after in zip(*path[:3], path.states[1:], strict=False):
            assert (after, reward) in [step(state, action, shock) for shock in range(3)]
        assert (path.ending == "terminated") == bankrupt(path.states[-1])
    stopped = mk.simulate(machine, "wait", episodes=9, seed=0, start=(3, 2), until={"wear": 4, "credit": 2})
    assert stopped.stopped.all() and stopped.path(0).states[0] == (3, 2)
    with pytest.raises(mk.ModelError, match=r"takes 'mend' in state \(wear=0"):
        mk.simulate(machine, "mend")
