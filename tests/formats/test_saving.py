import csv
import dataclasses
import enum
import io
import json
import re
import shutil
import sys
import types
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.formats import npz
from mdpkit.formats.disk import replacing
from mdpkit.model.mdp import Specification
from mdpkit.model.spaces import Space

# One file for each of THINGS and UNSTORED, never to be rewritten: users have files like these.
FIXTURES = Path(__file__).parent / "format-1"
FORMAT_1 = FIXTURES / "solution.npz"


NAMES = ["007", 7, 1.5, (1, ("a", None)), frozenset({2}), b"\0", "\0é", 2**80, Fraction(1, 3)]


def assert_same(one, other):
    assert type(one) is type(other) or isinstance(one, np.generic)
    if dataclasses.is_dataclass(one):
        for field in dataclasses.fields(one):
            assert_same(getattr(one, field.name), getattr(other, field.name))
    elif isinstance(one, np.ndarray):
        np.testing.assert_array_equal(one, other, strict=True)
    elif isinstance(one, list | tuple | Space):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    else:
        assert one == other or (one != one and other != other)


def ring(names):
    return mk.from_function(lambda s, a: [(names[names.index(s) - 1], 1, 1)], actions=names, start=names)


def counter():
    """It stays at 2 for ever, and is paid 1 a step there."""
    return mk.from_dynamics(
        lambda state, action, event: (min(state.n + 1, 2), state.n // 2),
        states={"n": 3},
        actions=1,
        discount=0.5,
    )


def run():
    return mk.learn(mk.worlds.hazard(), mk.SarsaLambda(), episodes=3, max_steps=9, seed=0, paths=True)


THINGS = {
    "grid": mk.worlds.walker,
    "lake": lambda: mk.from_gymnasium("FrozenLake-v1"),
    "names": lambda: ring(NAMES),
    "estimated": lambda: mk.estimate([("a", "go", "b", 1), ("a", "go", "a", 0), ("b", "go", "a", 0)]),
    "solution": lambda: mk.solve(mk.worlds.hazard()),
    "plain-solution": lambda: mk.solve(mk.worlds.circle()),
    "average": lambda: mk.solve(mk.worlds.circle(), criterion="average"),
    "horizon": lambda: mk.solve(mk.worlds.hazard(), horizon=4),
    "evaluation": lambda: mk.evaluate(mk.worlds.hazard(), "uniform"),
    "explanation": lambda: mk.explain(mk.worlds.circle(), 2),
    "simulation": lambda: mk.simulate(mk.worlds.hazard(), "uniform", episodes=3, max_steps=9, seed=0),
    "run": run,
    "snapshot": lambda: run().snapshots[1],
    "scores": lambda: run().scores,
    "comparison": lambda: mk.compare(mk.worlds.circle(), [mk.QLearning()], seeds=2, episodes=3, max_steps=9),
    "pomdp": mk.worlds.tiger,
    "belief-solution": lambda: mk.solve(mk.worlds.tiger()),
    "belief-simulation": lambda: mk.simulate(mk.worlds.tiger(), "listen", episodes=2, max_steps=3, seed=0),
    "policy-graph": lambda: mk.solve(mk.worlds.tiger()).policy_graph(),
}
# These come back with only the names and settings of their model.
UNSTORED = {
    "large-solution": lambda: mk.solve(counter()),
    "large-horizon": lambda: mk.solve(counter(), horizon=3),
}

# Something that each fixture must still be able to do.
USES = {
    "grid": lambda model: mk.solve(model).start_value == pytest.approx(0.7053, abs=1e-4),
    "lake": lambda model: model.layout.shape == (4, 4) and model.terminal.sum() == 5,
    "names": lambda model: model.states == NAMES,
    "estimated": lambda model: model.count("a", "go") == 2,
    "solution": lambda solution: solution.optimal_actions("0,2") == ["right"],
    "plain-solution": lambda solution: solution.values == pytest.approx(mk.solve(mk.worlds.circle()).values),
    "average": lambda solution: (
        solution.gain == pytest.approx(mk.solve(solution.model, criterion="average").gain)
    ),
    "horizon": lambda plan: plan.at(1).values == pytest.approx(mk.solve(plan.model, horizon=3).values),
    "evaluation": lambda worth: worth.q == pytest.approx(mk.evaluate(worth.model, "uniform").q),
    "explanation": lambda backup: [term.next_state for term in backup.actions[0].terms] == [3, 1],
    "simulation": lambda episodes: len(episodes.path(2).actions) == episodes.lengths[2],
    "run": lambda run: mk.learn(run, episodes=2).episodes == 5 and len(run.path(0).actions) == run.lengths[0],
    "snapshot": lambda then: then.episodes == 1 and then.q.shape == (16, 4),
    "scores": lambda scores: scores.best == pytest.approx(85.50744841),
    "comparison": lambda runs: runs.band("QLearning", "length").mean.tolist() == [9, 9, 9],
    "pomdp": lambda model: model.update(None, "listen", "hear-left") == pytest.approx([0.85, 0.15]),
    "belief-solution": lambda solution: solution.action("tiger-left") == "open-right",
    "belief-simulation": lambda episodes: episodes.path(1).beliefs.shape == (4, 2),
    "policy-graph": lambda graph: graph.action(0) == "listen" and len(graph.successors(0)) == 2,
    "large-solution": lambda solution: solution.value(n=0) == pytest.approx(0.5, abs=1e-6),
    "large-horizon": lambda plan: plan.value(n=2) == 1.75,
}


@pytest.mark.parametrize("name", THINGS)
def test_npz_holds_everything_exactly(tmp_path, name):
    thing = THINGS[name]()
    mk.save(thing, tmp_path / "thing.npz")
    assert_same(thing, mk.load(tmp_path / "thing.npz"))
    with np.load(tmp_path / "thing.npz", allow_pickle=False) as archive:
        assert all(archive[member].dtype != object for member in archive)
        assert {member.compress_type for member in archive.zip.infolist()} == {zipfile.ZIP_STORED}


@pytest.mark.parametrize("name", UNSTORED)
def test_a_solution_of_dynamics_is_saved_without_the_functions(tmp_path, name):
    thing = UNSTORED[name]()
    mk.save(thing, tmp_path / "thing.npz")
    assert_same(
        dataclasses.replace(thing, model=Specification(**thing.model.settings())),
        mk.load(tmp_path / "thing.npz"),
    )


@pytest.mark.parametrize("name", THINGS | UNSTORED)
def test_every_kind_of_file_in_format_1_is_still_usable(name):
    assert USES[name](mk.load(FIXTURES / f"{name}.npz"))


def test_the_fixtures_hold_every_kind_and_no_module_name():
    indexes = "".join(dict(np.load(path))["mdpkit"].tobytes().decode() for path in FIXTURES.iterdir())
    assert set(re.findall(r'"record": \["(\w+)", "(\w+)"', indexes)) == {
        *npz.KINDS,
        *(("result", name) for name in npz.FORMAT_1_CLASSES),
    }
    assert "mdpkit." not in indexes


def test_a_file_outlives_the_move_of_its_class(monkeypatch):
    moved = types.ModuleType("elsewhere")
    moved.Answer = type("Answer", (mk.Solution,), {})
    monkeypatch.setitem(sys.modules, "elsewhere", moved)
    monkeypatch.setitem(npz.KINDS, ("result", "Solution"), "elsewhere:Answer")
    assert type(mk.load(FORMAT_1)) is moved.Answer


def test_a_class_that_is_not_in_the_table_is_not_saved(tmp_path):
    with pytest.raises(mk.ModelError, match="cannot save a QLearning"):
        mk.save(mk.QLearning(), tmp_path / "rule.npz")


def test_a_file_of_format_1_is_still_read():
    solution = mk.load(FORMAT_1)
    assert solution.start_value == pytest.approx(85.50744841) and solution.action("0,2") == "right"
    assert mk.solve(solution.model).values == pytest.approx(solution.values)


@pytest.mark.parametrize("name", [object(), enum.Enum("Colour", "RED").RED])
def test_names_that_need_pickle_are_refused_and_leave_the_old_file(tmp_path, name):
    (path := tmp_path / "model.npz").write_text("old")
    with pytest.raises(mk.ModelError, match="would need pickle"):
        mk.save(ring([name]), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out.csv") as temporary:
        Path(temporary).write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with pytest.raises(mk.ModelError, match="cannot write"):
        mk.save(mk.worlds.circle(), tmp_path / "absent" / "out.npz")


def test_a_truncated_or_damaged_file_is_an_error_or_unchanged(tmp_path):
    data, path, whole = FORMAT_1.read_bytes(), tmp_path / "bad.npz", mk.load(FORMAT_1)
    for at in range(0, len(data), 53):
        path.write_bytes(data[:at])
        with pytest.raises(mk.ModelError, match="truncated"):
            mk.load(path)
        path.write_bytes(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :])
        try:
            loaded = mk.load(path)
        except mk.ModelError:
            continue
        assert_same(whole, loaded)


def edited(index, old, new):
    return np.frombuffer(index.tobytes().replace(old, new), np.uint8)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("mdpkit", lambda index: edited(index, b'"format": 1', b'"format": 3'), "format 3"),
        ("mdpkit", lambda index: edited(index, b'"Solution"', b'"Request"'), "does not know"),
        ("model.next_states", lambda states: states + 16, "out of range"),
        ("values", lambda values: values[:3], "does not fit"),
        ("policy", lambda policy: policy + 9, "does not fit"),
        ("values", lambda values: values.astype(object), "damaged"),
    ],
)
def test_an_edited_file_is_checked(tmp_path, member, change, message):
    members = dict(np.load(FORMAT_1))
    np.savez(tmp_path / "bad.npz", **{**members, member: change(members[member])})
    with pytest.raises(mk.ModelError, match=message):
        mk.load(tmp_path / "bad.npz")


def test_a_foreign_file_is_explained(tmp_path):
    np.savez(tmp_path / "arrays.npz", P=np.eye(2), R=np.ones(2))
    with pytest.raises(mk.ModelError, match=r"not saved by mdpkit \(it holds P, R\)"):
        mk.load(tmp_path / "arrays.npz")


def test_a_tiny_file_that_declares_a_billion_states_is_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("mdpkit.npy", header.getvalue())
    with pytest.raises(mk.ModelError, match="declares 8,000,000,000 bytes"):
        mk.load(tmp_path / "huge.npz")

    mk.save(mk.worlds.circle(), tmp_path / "huge.npz")
    members = dict(np.load(tmp_path / "huge.npz"))
    members["mdpkit"] = edited(members["mdpkit"], json.dumps([1, 9, 1]).encode(), b"[0, 1000000000, 1]")
    np.savez(tmp_path / "huge.npz", **members)
    with pytest.raises(mk.ModelError, match="instead of 1000000001"):
        mk.load(tmp_path / "huge.npz")


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize(
    "world", [mk.worlds.hazard, mk.worlds.drift, lambda: mk.from_gymnasium("CliffWalking-v1")]
)
def test_a_model_saved_as_a_table_has_the_same_values(tmp_path, suffix, world):
    model = world().with_discount(0.9)
    mk.save(model, tmp_path / f"model{suffix}")
    again = mk.solve(mk.load(tmp_path / f"model{suffix}", discount=0.9))
    assert [again.value(str(state)) for state in model.states] == pytest.approx(
        mk.solve(model).values, abs=2e-6
    )


@pytest.mark.parametrize("copies", [1, 3000])
def test_names_in_csv_are_no_formulas_and_read_back(tmp_path, monkeypatch, copies):
    monkeypatch.setattr("mdpkit.formats.tables.writing.LONG_TABLE", 1000)
    hard = ["=1+1", "+a", "-a", "@x", "'=x", "'x", 'a,"b"', "two\nlines", "NA", "007", "# 1", "Größe"]
    names = (
        hard + ["-1"] + [f"{name}_{copy}" for copy in range(1, copies) for name in hard if "\n" not in name]
    )
    rows = [(name, hard[at % len(hard)], names[at - 1], 1, -at / 3) for at, name in enumerate(names)]
    model = mk.from_table(rows)
    mk.save(model, tmp_path / "model.csv")
    with open(tmp_path / "model.csv", encoding="utf-8", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row[:3]}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-1"}
    assert_same(model, mk.load(tmp_path / "model.csv"))


def test_names_that_a_table_cannot_tell_apart_are_refused(tmp_path):
    with pytest.raises(mk.ModelError, match="alike as text"):
        mk.save(ring([1, "1"]), tmp_path / "model.csv")


def test_a_grid_saved_as_toml_keeps_its_discount_and_start(tmp_path):
    model = mk.worlds.walker().with_discount(0.5).with_start("3,1")
    mk.save(model, tmp_path / "grid.toml")
    again = mk.load(tmp_path / "grid.toml")
    assert (again.start == model.start).all() and (mk.solve(again).values == mk.solve(model).values).all()
    with pytest.raises(mk.ModelError, match="cannot save"):
        mk.save(mk.worlds.circle(), tmp_path / "grid.toml")


def test_the_first_releases_checkpoint_resumes_and_its_run_continues_to_the_same_bits(examples, tmp_path):
    written = FIXTURES.with_name("release-0.1")
    shutil.copy(written / "machine.checkpoint", tmp_path)
    machine = mk.load(examples / "machine.csv", discount=0.95)
    assert mk.solve(machine, checkpoint=tmp_path / "machine.checkpoint").iterations == 1
    continued = mk.learn(mk.load(FIXTURES / "run.npz"), steps=2000)
    assert continued.pair_values.tobytes() == np.load(written / "continued-q.npy").tobytes()
