import csv
import dataclasses
import enum
import io
import json
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.formats.atomic import replacing
from mdpkit.model.names import Names

FORMAT_1 = Path(__file__).parent / "format-1.npz"  # mk.solve(mk.worlds.hazard()), never to be rewritten


def assert_same(one, other):
    assert type(one) is type(other) or isinstance(one, np.generic)
    if dataclasses.is_dataclass(one):
        for field in dataclasses.fields(one):
            assert_same(getattr(one, field.name), getattr(other, field.name))
    elif isinstance(one, np.ndarray):
        np.testing.assert_array_equal(one, other, strict=True)
    elif isinstance(one, list | tuple | Names):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    else:
        assert one == other or (one != one and other != other)


def ring(names):
    return mk.from_function(lambda s, a: [(names[names.index(s) - 1], 1, 1)], actions=names, start=names)


THINGS = {
    "grid": mk.worlds.robot,
    "lake": lambda: mk.from_gymnasium("FrozenLake-v1"),
    "names": lambda: ring(
        ["007", 7, 1.5, (1, ("a", None)), frozenset({2}), b"\0", "\0é", 2**80, Fraction(1, 3)]
    ),
    "solution": lambda: mk.solve(mk.worlds.circle()),
    "average": lambda: mk.solve(mk.worlds.circle(), criterion="average"),
    "horizon": lambda: mk.solve(mk.worlds.hazard(), horizon=4),
    "evaluation": lambda: mk.evaluate(mk.worlds.hazard(), "uniform"),
    "simulation": lambda: mk.simulate(mk.worlds.hazard(), "uniform", episodes=3, max_steps=9, seed=0),
    "run": lambda: mk.learn(mk.worlds.hazard(), mk.QLearning(), episodes=3, max_steps=9, seed=0),
    "pomdp": mk.worlds.tiger,
    "belief solution": lambda: mk.solve(mk.worlds.tiger()),
}


@pytest.mark.parametrize("name", THINGS)
def test_npz_holds_everything_exactly(tmp_path, name):
    thing = THINGS[name]()
    mk.save(thing, tmp_path / "thing.npz")
    assert_same(thing, mk.load(tmp_path / "thing.npz"))
    with np.load(tmp_path / "thing.npz", allow_pickle=False) as archive:
        assert all(archive[member].dtype != object for member in archive)
        assert {member.compress_type for member in archive.zip.infolist()} == {zipfile.ZIP_STORED}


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
        ("mdpkit", lambda index: edited(index, b'"format": 1', b'"format": 2'), "format 2"),
        ("mdpkit", lambda index: edited(index, b"mdpkit.planning.solution", b"collections"), "does not know"),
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
    monkeypatch.setattr("mdpkit.formats.writing.LONG_TABLE", 1000)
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
