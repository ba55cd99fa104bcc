import re
import warnings
from itertools import product

import numpy as np
import pytest
from pomdp_oracle import random_pomdp, sparse_rows

import mdpkit as mk
from mdpkit.formats.cassandra import parser
from mdpkit.formats.cassandra.reader import from_text
from mdpkit.formats.cassandra.writer import lines
from mdpkit.model.arrays import owners

HEADER = "discount: 0.9\nstates: left right\nactions: stay go\nobservations: dark light\n"
PLAIN = HEADER + "T: * identity\nO: * uniform\n"
FULL = """# a comment: with a colon
discount : 0.95 values: cost
states: left Größe NA
actions: stay go
observations: dark light
start: 0.25 0.25 0.5
T: stay identity
T:go
0.25 0.75 0
0 0.5 0.5
1 0 0
T: go : NA reset
O: * uniform
O: go : 1
0.25 0.75
R: * : * : * : * 1.5
R: go : left : * : light -2.5e0
"""


def dense(model):
    """T[a, s, s'], O[a, s', o], and what each possible (a, s, s', o) pays."""
    mdp = model.mdp
    actions, states, observations = map(len, (model.actions, model.states, model.observations))
    sensor = np.zeros((actions * states, observations))
    sensor[owners(model.first_observed), model.observed] = model.observed_probabilities
    sensor = sensor.reshape(actions, states, observations)
    moves, paid = np.zeros((actions, states, states)), np.zeros((actions, states, states, observations))
    by_signal = iter(() if model.observed_rewards is None else model.observed_rewards)
    for entry, pair in enumerate(owners(mdp.first_transition)):
        cell = mdp.pair_actions[pair], mdp.pair_states[pair], mdp.next_states[entry]
        moves[cell] += mdp.probabilities[entry]
        reward = mdp.rewards[pair] if mdp.transition_rewards is None else mdp.transition_rewards[entry]
        for seen in np.flatnonzero(sensor[cell[0], cell[2]]):
            paid[(*cell, seen)] = next(by_signal, reward)
    return moves, sensor, paid


def assert_same(one, other):
    for name in ("states", "actions", "observations", "discount", "minimize"):
        assert getattr(one, name) == getattr(other, name)
    for a, b in zip((*dense(one), one.start), (*dense(other), other.start), strict=True):
        np.testing.assert_array_equal(a, b)


def random_file(seed):
    """Entries of every form, applied in turn to dense tables as well."""
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers(1, 5, 3)
    text = [f"states: {states} actions: {actions} observations: {observations}"]
    sizes = {"T": (actions, states, states), "O": (actions, states, observations)}
    tables = {letter: np.zeros(shape) for letter, shape in sizes.items()}
    tables["R"] = np.zeros((actions, states, states, observations))

    def write(letter, indices, values, words=None):
        numbers = " ".join(map(repr, np.ravel(values).tolist()))
        text.append(f"{letter}: {' : '.join(map(str, indices))} {words or numbers}")
        tables[letter][tuple(slice(None) if index == "*" else index for index in indices)] = values

    for count, letter in enumerate("TO" + "".join(rng.choice(list("TOR"), 12))):
        shape = tables[letter].shape
        depth = rng.integers(2, 5) if letter == "R" else rng.integers(1, 4)
        indices = ["*" if count < 2 or rng.random() < 0.4 else rng.integers(size) for size in shape[:depth]]
        if letter == "R":
            write(letter, indices, rng.integers(-2, 3, shape[depth:]) / 2)
        elif depth == 3:
            write(letter, [*indices[:2], "*"], 0.0)
            for column, probability in enumerate(sparse_rows(rng, shape[2:])):
                write(letter, [*indices[:2], column], probability)
        elif rng.random() < 0.3:
            write(letter, indices, 1 / shape[2], "uniform")
        elif letter == "T" and depth == 1 and rng.random() < 0.5:
            write(letter, indices, np.eye(states), "identity")
        else:
            write(letter, indices, sparse_rows(rng, shape[depth:]))
    return "\n".join(text), tables


@pytest.mark.parametrize("seed", range(40))
def test_later_entries_overwrite_and_writing_gives_the_model_back(seed, monkeypatch):
    monkeypatch.setattr(parser, "BLOCK", 50)
    text, tables = random_file(seed)
    model = from_text(text)
    moves, sensor, paid = dense(model)
    probabilities = tables["T"][..., None] * tables["O"][:, None]
    assert moves == pytest.approx(tables["T"]) and sensor == pytest.approx(tables["O"])
    np.testing.assert_array_equal(paid, tables["R"] * (probabilities > 0))
    assert model.rewards == pytest.approx((probabilities * tables["R"]).sum(axis=(2, 3)))
    assert_same(from_text("".join(lines(model))), model)


@pytest.mark.parametrize("seed", range(10))
def test_a_built_model_is_saved_and_loaded(seed, tmp_path):
    model = random_pomdp(seed, 0.9).model
    mk.save(model, tmp_path / "model.pomdp")
    assert_same(mk.load(tmp_path / "model.pomdp"), model)
    mk.save(model.mdp, tmp_path / "model.mdp")
    assert mk.solve(mk.load(tmp_path / "model.mdp")).values == pytest.approx(mk.solve(model.mdp).values)


@pytest.mark.parametrize(
    "model", [mk.worlds.tiger(), mk.with_wall_sensor(mk.worlds.walker()).with_start("3,3")]
)
def test_an_episodes_end_becomes_a_state(model):
    with pytest.warns(mk.ModelWarning, match="'end'|names"):
        again = from_text("".join(lines(model)))
    assert list(again.states)[len(model.states) :] == ["end"]
    assert mk.solve(again, horizon=2).value() == pytest.approx(mk.solve(model, horizon=2).value())


def test_what_the_format_cannot_hold_is_changed_aloud_or_refused(examples, tmp_path):
    hidden = mk.from_arrays([[[1.0]]], [[1.0]])
    with pytest.warns(mk.ModelWarning, match="'a b: #' is 'a_b_'"):
        assert from_text("".join(lines(mk.with_sensor(hidden, {0: "a b: #"})))).observations == ["a_b_"]
    with pytest.raises(mk.ModelError, match="lacks action"):
        mk.save(mk.load(examples / "machine.csv"), tmp_path / "machine.mdp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("entry", "rewards"),
    [
        ("R: 0 : 0 : * : * - 5", [-5, 0]),
        ("R: 0 : 0 : * : * +\n5", [5, 0]),
        ("R:0:0:*:*5", [5, 0]),
        ("R:0:0:*:*-5 R:0:1:*:*.5", [-5, 0.5]),
        ("R:0:0:*:0-4", [-2, 0]),
        ("R:0:1:* - 2 - 4", [0, -3]),
        ("T:*uniform R:*:*:1:*6", [3, 3]),
    ],
)
def test_signs_and_stars_are_tokens_of_their_own(entry, rewards):
    header = "states: 2 actions: 1 observations: 2 T: * identity O: * uniform\n"
    assert from_text(header + entry).mdp.rewards.tolist() == rewards


@pytest.mark.parametrize("name", ["start", "reset", "R", "1,1", "7", "cost", "Größe", "_x", (1, 2)])
def test_written_names_are_in_the_grammar(name):
    rows = [("a", "go", name, 1, 1e-7), (name, "go", "a", 1, 3)]
    model = mk.from_table(rows, discount=0.5, start="a")
    with pytest.warns(mk.ModelWarning, match="changed"):
        text = "".join(lines(model))
    assert re.search(r"(?m)^states: a state-[\w-]+$|^states: a Gro_e$", text) and "1.0e-07" in text
    assert mk.solve(from_text(text)).values == pytest.approx(mk.solve(model).values)


@pytest.mark.parametrize(("start", "seen"), [("b", ["start: b"]), ({"a": 0.25, "b": 0.75}, [])])
def test_an_mdp_has_a_discount_and_at_most_one_start_state_for_other_programs(start, seen):
    model = mk.from_table([("a", "go", "b", 1, 1), ("b", "go", "a", 1, 3)], start=start)
    text = "".join(lines(model))
    assert re.findall(r"(?m)^start:.*", text) == seen and re.match(r"discount: 1.0\s", text)
    again = from_text(text)
    assert again.discount is None and again.start.tolist() == model.start.tolist()
    assert from_text(text.replace("discount: 1.0", "discount: 0.5")).discount == 0.5


def test_costs_are_minimised():
    model = from_text("values: cost\n" + PLAIN + "R: * : * : * : * 1\nR: stay : left : * : * 5")
    assert model.rewards.tolist() == [[5, 1], [1, 1]]
    solution = mk.solve(model)
    assert solution.action() == "go" and solution.lower <= 10 <= solution.upper


def test_samples_pay_the_reward_of_the_observation():
    path = mk.simulate(
        from_text(PLAIN + "R: * : * : * : light 4"), "go", episodes=1, max_steps=30, seed=0
    ).path()
    assert (
        path.rewards == [4 * (seen == "light") for seen in path.observations] and 0 < sum(path.rewards) < 120
    )


@pytest.mark.parametrize(
    ("states", "start", "probabilities"),
    [
        ("a b c", "", [1 / 3] * 3),
        ("a b c", "start: uniform", [1 / 3] * 3),
        ("a b c", "start: b", [0, 1, 0]),
        ("a b c", "start: 2", [0, 0, 1]),
        ("a b c", "start: a c", [0.5, 0, 0.5]),
        ("a b c", "start: 0 1 0", [0, 1, 0]),
        ("a b c", "start include: a 1", [0.5, 0.5, 0]),
        ("a b c", "start exclude: a", [0, 0.5, 0.5]),
        ("3", "start: 1 0 0", [1, 0, 0]),
        ("1", "start: 1", [1]),
        ("007 1.0 null", "start: 007", [1, 0, 0]),
        ("T start R", "start: R", [0, 0, 1]),
    ],
)
def test_starts(states, start, probabilities):
    model = from_text(f"states: {states}\nactions: 1\n{start}\nT: * : * reset")
    assert model.start == pytest.approx(probabilities)
    assert model.probabilities[: model.longest_row] == pytest.approx(
        [probability for probability in probabilities if probability]
    )


def test_an_mdps_rewards_in_every_form():
    text = "states: 2 actions: 3 T: * uniform R: 0 1 2 3 4 R: 1 : 0 5 6 R: 2 : 1 : 0 8 R: 2 : 0 : 1 : * 2"
    model = from_text(text)
    assert model.transition_rewards.tolist() == [1, 2, 5, 6, 0, 2, 3, 4, 0, 0, 8, 0]
    assert model.states.index("1") == model.states.index(1) == 1


def test_observations_that_depend_on_the_state_left():
    text = (
        HEADER + "T: stay identity\nT: go : * : left 1\nO: * : * 1 0\n"
        "OO: go : right : * 0 1\nR: go : right : * : light 3"
    )
    with pytest.warns(mk.ModelWarning, match="copies"):
        model = from_text(text)
    assert list(model.states) == ["left", "right", "left-copy1"]
    assert model.observation_chances({"left": 0.25, "right": 0.75}, "go") == pytest.approx([0.25, 0.75])
    assert model.observation_chances(model.update("right", "go", "light"), "go") == pytest.approx([1, 0])
    assert model.expected_rewards() == pytest.approx([0, 1.5])


@pytest.mark.parametrize(
    "saved",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.encode("cp1252"),
        FULL.replace("\n", "\r\n").encode(),
        FULL.replace(" ", "\t\N{NO-BREAK SPACE}").encode(),
        FULL.replace("0.25", "25%").replace("0.75", "3/4").replace("-", "\N{MINUS SIGN}").encode(),
        FULL.replace(".", ",").encode(),
        FULL.replace("states", "States").replace("T:", "t:").replace("uniform", "UNIFORM").encode(),
    ],
)
def test_files_as_people_save_them(saved, tmp_path):
    (tmp_path / "model.pomdp").write_bytes(saved)
    assert_same(mk.load(tmp_path / "model.pomdp"), from_text(FULL))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: 'states:' is missing"),
        ("My model\n" + PLAIN, "line 1: expected a keyword"),
        (HEADER + "discount: 0.5", "line 5: 'discount:' is given twice"),
        ("discount: 95", "line 1: the discount is 95"),
        ("\nstates: a b a", "line 2: two states are called 'a'"),
        (HEADER + "stat: left", "line 5: 'stat' .* did you mean"),
        (HEADER + "start: 0.5 0.4", "line 5: .* sum to 0.9"),
        (PLAIN + "T: go : lefft : left 1", "line 7: there is no state 'lefft'; did you mean 'left'"),
        (PLAIN + "T: go : Left : left 1", "line 7: there is no state 'Left'"),
        (PLAIN + "T: go : 2 : left 1", "line 7: there is no state 2; they are 0 to 1"),
        (PLAIN + "T: go\n1 0\n1 x", "line 9: 'x' is not a number"),
        (PLAIN + "T: go\n1 0\n1", "line 7: 'T: go' must be followed by 4 numbers, but has 3"),
        (PLAIN + "T: go : left : right -0.5", "line 7: the probability is -0.5"),
        (PLAIN + "\nT: go : left : right 0.5\nR: * : * : * : * 1", "line 8: .*'T: go : left' sum to 1.5"),
        (PLAIN + "O: go : left : dark 0", "line 7: .*'O: go : left' sum to 0.5"),
        (PLAIN + "R: * : * : * : * nan", "line 7: the reward is nan"),
        (PLAIN + "R: * : * : * : * 1,000", "line 7: '1,000' could be 1 or 1000"),
        (HEADER + "T: stay identity", "line 5: the file ends with no probabilities for 'T: go : left'"),
        (HEADER + "T: * identity", "arriving in state 'left'.* sum to 0"),
        ("states: 2 actions: 1\nO: * uniform", "line 2: .* no 'observations:'"),
        ("states: 1 2 3 actions: 1 T: * : 0 : 1 1", "no state '0'"),
        ("states: 1000000000", "line 1: .* limit"),
        ("states: 10000000 actions: 10000000 T: * identity", "too many"),
        ("states: 100000 actions: 2 T: * uniform", "20,000,000,000 entries"),
        (
            "states: 1000 actions: 1 observations: 9000 T: * uniform OO: * : 0 : * uniform",
            "limit",
        ),
    ],
)
def test_faults_are_placed_and_named(text, message):
    with pytest.raises(mk.ModelError, match=message):
        from_text(text)


def test_wildcards_stay_sparse():
    model = from_text(
        "states: 30000 actions: 3 observations: 500 "
        "T: * : * : * 0 T: * identity O: * : * : 7 1 R: * : * : * : * 2"
    )
    assert len(model.mdp.next_states) == len(model.observed) == 90_000 and (model.rewards == 2).all()


PARTS = [":", "*", "#", "\n", "0", "1", "-1", "0.5", "1e999", "nan", "99999999999999999999", "²"]
PARTS += ["T:", "O:", "OO:", "R:", "start:", "states:", "include"]
PARTS += ["uniform", "identity", "reset", "observations:", "left", ""]


@pytest.mark.parametrize(("seed", "by_letter"), list(product(range(5), (False, True))))
def test_mutated_files_load_or_raise_model_error(seed, by_letter):
    rng, refused = np.random.default_rng(seed), 0
    for attempt in range(150):
        text = FULL if attempt % 2 else random_file(attempt)[0]
        words = list(text) if by_letter else text.replace("\n", " \n ").split(" ")
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(words))
            words[at : at + rng.integers(3)] = [rng.choice(PARTS if rng.random() < 0.7 else words)]
        try:
            with warnings.catch_warnings(action="ignore", category=mk.ModelWarning):
                model = from_text(("" if by_letter else " ").join(words))
            assert model.start.sum() == pytest.approx(1)
        except mk.ModelError:
            refused += 1
    assert refused > 50
