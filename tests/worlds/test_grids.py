import collections

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.worlds.grid import from_toml, to_toml

STEPS = {"up": (0, 1), "down": (0, -1), "right": (1, 0), "left": (-1, 0), "stay": (0, 0)}
LEGEND = {
    "A": mk.Cell(absorbing=True, reward=3),
    "B": mk.Cell(reward=-7, collision_reward=-9),
    "G": mk.Cell(terminal=True, reward=5),
}


def random_grid(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(list("....##ABG"), rng.integers(1, 6, size=2))
    cells[0, 0] = "S"
    return mk.Grid(
        map=["".join(row) for row in cells],
        legend=LEGEND,
        reward_on=str(rng.choice(["entry", "state"])),
        step_reward=-1,
        collision_reward=[None, -2][rng.integers(2)],
        slip=[0, 0.3, 1][rng.integers(3)],
        slip_to=str(rng.choice(["sideways", "any"])),
        only_available_moves=bool(rng.integers(2)),
        origin=int(rng.integers(2)),
        moves=[{}, {"up": {"up": 0.5, "stay": 0.25, "down": 0.25}}][rng.integers(2)],
    )


def walked(grid):
    """The probability of each (state, action, next state, reward), worked out cell by cell."""
    rows = grid.map.split("\n")[::-1]
    cells = {
        (x + grid.origin, y + grid.origin): grid.kinds[symbol]
        for y, row in enumerate(rows)
        for x, symbol in enumerate(row)
        if symbol != "#"
    }
    probabilities = collections.Counter()
    for (x, y), cell in cells.items():
        ahead = {name: (x + dx, y + dy) for name, (dx, dy) in STEPS.items()}
        actions = [action for action in ("up", "down", "right", "left") if not cell.terminal]
        if grid.only_available_moves and not cell.absorbing:
            actions = [action for action in actions if ahead[action] in cells] or actions
        for action in actions:
            for way, probability in ({"stay": 1} if cell.absorbing else grid.outcomes(action)).items():
                to = ahead[way] if ahead[way] in cells else (x, y)
                rewards = [cell.collision_reward, grid.collision_reward] if to != ahead[way] else []
                rewards += [cells[to if grid.reward_on == "entry" else (x, y)].reward, grid.step_reward]
                reward = next(reward for reward in rewards if reward is not None)
                probabilities[f"{x},{y}", action, "{},{}".format(*to), reward] += probability
    return +probabilities


@pytest.mark.parametrize("seed", range(40))
def test_grids_match_a_walk_over_their_cells(both_ways, seed):
    grid = random_grid(seed)
    model, probabilities = mk.gridworld(grid), collections.Counter()
    pairs = np.repeat(np.arange(len(model.rewards)), np.diff(model.first_transition))
    paid = model.rewards[pairs] if model.transition_rewards is None else model.transition_rewards
    for pair, to, reward, probability in zip(
        pairs, model.next_states, paid, model.probabilities, strict=True
    ):
        state, action = model.states[model.pair_states[pair]], model.actions[model.pair_actions[pair]]
        probabilities[state, action, model.states[to], reward] += probability
    assert probabilities == pytest.approx(walked(grid))
    assert np.bincount(pairs, paid * model.probabilities)[pairs] == pytest.approx(model.rewards[pairs])
    assert from_toml(to_toml(grid)) == grid


def test_slips():
    assert mk.Grid(map="S", slip="20%").outcomes("up") == {"up": 0.8, "left": 0.1, "right": 0.1}
    assert mk.Grid(map="S", slip="3/4", slip_to="any").outcomes("up") == dict.fromkeys(list(STEPS)[:4], 0.25)


def test_ties_are_all_listed():
    solution = mk.solve(mk.gridworld("S.\n.G", step_reward=-1, legend={"G": {"terminal": True}}, discount=1))
    assert solution.value("0,1") == pytest.approx(-2) and set(solution.optimal_actions("0,1")) == {
        "right",
        "down",
    }


def test_a_terminal_state_is_worth_its_own_reward():
    legend = {"G": {"terminal": True, "reward": 5}}
    model = mk.gridworld("SG", reward_on="state", step_reward=-0.1, legend=legend, discount=1)
    assert mk.solve(model).values == pytest.approx([4.9, 5])


def test_starts():
    assert mk.gridworld("S.SG").start.tolist() == [0.5, 0, 0.5, 0]
    assert mk.gridworld("S.G", start="random").start.tolist() == [0.5, 0.5, 0]
    assert mk.gridworld("S.G", start=(1, 0)).start.tolist() == [0, 1, 0]
    with pytest.raises(mk.ModelError, match="wall"):
        mk.gridworld("S#G", start="1,0")


TOML = (
    'discount = 0.9\nslip = 0.2\nmap = """\n..é\nS#.\n"""\n[legend]\n"é" = { reward = 2, terminal = true }\n'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        TOML,
        TOML.replace("\n", "\r\n"),
        TOML.replace("..é\nS#.", "\n  . . é \n\tS # .\n"),
        TOML.replace("0.2", '"0,2"'),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "grid.toml").write_bytes(text.encode(encoding))
    assert mk.load(tmp_path / "grid.toml").layout.grid == from_toml(TOML)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("S#.", "S#", "ragged: row 2 has 2 cells and row 1 has 3"),
        ("S#.", "S#x", "row 2 of the map has 'x' in column 3"),
        ("slip", "Slip", "did you mean 'slip'"),
        ("map", "Map", "did you mean 'map'"),
        ("0.2", "20%", 'line 2.*in quotes: "25%"'),
        ("0.2", "0,2", "line 2.*write numbers as"),
        ("0.2", "1.2", "slip is 1.2"),
        ("0.2", "nan", "slip is nan"),
        ("true", "True", "small letters"),
        ('"é"', "+", "quotation marks around the symbol"),
        ("terminal = true", "terminal = true, wall = true", "both wall and terminal"),
        ("true }\n", "true }\nstep_reward = -1\n", "above .legend."),
        ("[legend]", "[moves]\nup = { up = 0.5 }\n[legend]", "sum to 0.5"),
    ],
)
def test_bad_files(tmp_path, old, new, message):
    (tmp_path / "grid.toml").write_text(TOML.replace(old, new), encoding="utf-8")
    with pytest.raises(mk.ModelError, match=f"grid.toml.*{message}"):
        mk.load(tmp_path / "grid.toml")


def test_a_huge_grid_is_refused():
    with pytest.raises(mk.ModelError, match="from 2 to 10,000"):
        mk.worlds.drift(10**6)
