import io
import subprocess
import sys
from xml.etree import ElementTree

import gymnasium
import matplotlib
import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image
from pytest import approx

import mdpkit as mk
from mdpkit import plot
from mdpkit.cli.main import main
from mdpkit.views.plot.figures import png

WAYS = {(0, 1): "up", (0, -1): "down", (1, 0): "right", (-1, 0): "left"}


@pytest.fixture
def ax():
    return Figure((6, 4), layout="compressed").subplots()


@pytest.fixture
def machine(examples):
    return mk.load(examples / "machine.csv", discount=0.95)


def rendered(ax):
    file = io.BytesIO()
    ax.figure.savefig(file, dpi=ax.figure.dpi)
    return np.asarray(Image.open(file).convert("RGB"))


def colour_at(ax, x, y):
    pixels = rendered(ax)
    column, row = ax.transData.transform((x, y))
    return pixels[len(pixels) - int(row), int(column)] / 255


def drawn_arrows(ax):
    """Each arrow's cell and direction, read from where its tip lies."""
    found = set()
    for shapes in ax.collections:
        for path in shapes.get_paths() if isinstance(shapes, PolyCollection) else ():
            corners = path.vertices[:-1]
            tip, cell = corners[len(corners) // 2], corners.mean(axis=0).round()
            found.add(("{:.0f},{:.0f}".format(*cell + 0.0), WAYS[tuple(np.sign((tip - cell).round(6)))]))
    return found


def test_importing_and_solving_leave_matplotlib_alone():
    code = "import sys, mdpkit.cli.main as c; c.main(['solve', 'walker'])\n"
    code += "assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_cells_are_coloured_where_they_lie(ax):
    best = mk.solve(mk.worlds.walker())
    assert plot.values(best, digits=0, ax=ax) is ax
    for x, y in [(4, 3), (4, 2), (1, 1), (4, 1)]:
        expected = matplotlib.colormaps["viridis"]((best.value((x, y)) + 1) / 2)[:3]
        assert colour_at(ax, x, y) == approx(expected, abs=0.02)
    assert colour_at(ax, 2, 2).min() > 0.4  # the wall is pale, like no colour of the scale


def test_grey_image_is_one_pixel_a_cell(tmp_path):
    world = mk.gridworld(["..G", "#.."], discount=0.5)
    pixels = plot.grey_image(world, [0, 10, 2, 7, 5.02])
    assert pixels.dtype == np.uint8
    assert pixels.tolist() == [[0, 255, 51], [0, 178, 128]]
    plot.save(pixels, tmp_path / "grey.png")
    with Image.open(tmp_path / "grey.png") as image:
        assert (image.mode, np.asarray(image).tolist()) == ("L", pixels.tolist())
    assert not plot.grey_image(world, np.ones(5)).any()


@pytest.mark.parametrize("over_values", [False, True])
def test_arrows_show_every_tie(ax, over_values):
    best = mk.solve(mk.gridworld([".G", ".."], discount=0.9))
    plot.values(best, policy=True, ax=ax) if over_values else plot.policy(best, ax=ax)
    assert drawn_arrows(ax) == {("0,0", "up"), ("0,0", "right"), ("0,1", "right"), ("1,0", "up")}


def test_the_bias_is_not_called_a_value(ax):
    best = mk.solve(mk.from_arrays(np.full((2, 2, 2), 0.5), np.eye(2), discount=None), criterion="average")
    plot.values(best, ax=ax)
    assert ax.get_xlabel() == "bias"


def test_a_loose_bound_does_not_make_everything_a_tie(ax):
    rough = mk.solve(mk.worlds.hazard(), mk.ValueIteration(5))
    plot.policy(rough, ax=ax)
    assert drawn_arrows(ax) == {(cell, rough.action(cell)) for cell in rough.model.states if cell != "3,0"}


def test_each_wedge_has_its_actions_colour(ax):
    world = mk.gridworld(["..", ".G"], discount=0.9)
    plot.q_values(world, np.tile([0, 1, 2, 3], (4, 1)), digits=0, ax=ax)
    for q, (x, y) in enumerate(WAYS):
        expected = matplotlib.colormaps["viridis"](q / 3)[:3]
        assert colour_at(ax, 0.38 * x + 0.25 * y, 1 + 0.38 * y + 0.25 * x) == approx(expected, abs=0.02)


def test_a_large_grid_gets_few_shapes(ax):
    world = mk.worlds.drift(200)
    plot.values(world, np.arange(200**2), policy="right", ax=ax)
    assert (
        sum(len(shapes.get_paths()) for shapes in ax.collections if isinstance(shapes, PolyCollection))
        == 1600
    )
    assert "5 x 5 cells" in ax.get_xlabel()


def test_paths_and_visits(ax):
    episodes = mk.simulate(mk.worlds.hazard(), "uniform", episodes=3, seed=1)
    plot.paths(episodes, 2, ax=ax)
    cells = ["{:.0f},{:.0f}".format(*point.round() + 0.0) for point in ax.lines[0].get_xydata()]
    assert cells[:-1] == episodes.path(2).states[:-1]
    other = plot.visits(episodes, ax=Figure().subplots())
    assert sum(plot.data(other)["visits"]) == episodes.lengths.sum() + 3


def test_convergence_marks_where_the_policy_settles(ax):
    plot.convergence(mk.iterate(mk.worlds.hazard(), mk.ValueIteration(0.01), start=True), ax=ax)
    curve, mark = ax.lines
    assert (ax.get_yscale(), curve.get_xdata().tolist(), mark.get_xdata()[0]) == ("log", [*range(1, 18)], 7)
    assert curve.get_ydata()[-1] == approx(0.004433490177)


def test_quality_against_backups(ax):
    plot.quality(mk.iterate(mk.worlds.circle(), mk.ValueIteration(1)), against="backups", ax=ax)
    x, y = ax.lines[0].get_data()
    assert x[:2].tolist() == [16, 32]
    assert y[-1] == approx(mk.solve(mk.worlds.circle()).start_value)


def test_learning_bands_are_over_seeds(ax):
    runs = mk.compare(mk.worlds.walker(), {"_q": mk.QLearning()}, seeds=5, episodes=20)
    plot.learning(runs, window=10, band="median", ax=ax)
    blocks, drawn = runs.returns[0].reshape(5, 2, 10).mean(axis=2), plot.data(ax)
    assert drawn["reward per episode"] == approx(np.median(blocks, axis=0))
    assert drawn["low"] == approx(np.percentile(blocks, 10, axis=0))
    assert ax.get_legend().get_texts()[0].get_text().strip() == "_q"


def test_graph_of_a_solution_has_only_its_actions(ax, machine):
    drawn = plot.data(plot.graph(mk.solve(machine), ax=ax))
    assert set(zip(*drawn.values(), strict=True)) == {
        ("new", "run", "new", 0.7, 0),
        ("new", "run", "worn", 0.3, 0),
        ("worn", "repair", "new", 0.8, 5),
        ("worn", "repair", "worn", 0.2, 5),
        ("broken", "replace", "new", 1, 15),
    }


def test_beliefs_and_alpha_vectors(ax):
    tiger = mk.worlds.tiger()
    plot.beliefs(tiger, tiger.filter([("listen", "hear-left")]), observations=["hear-left"], ax=ax)
    assert ax.lines[0].get_ydata() == approx([0.5, 0.85])
    other = plot.alpha_vectors(mk.solve(tiger), ax=Figure().subplots())
    bold = {line.get_label(): line.get_ydata() for line in other.lines if line.get_linewidth() > 2}
    assert other.get_xlabel() == "belief in tiger-left"
    assert (bold["listen"][250], bold["open-right"][-1]) == approx((5.159919, 10))


def test_names_stay_text(tmp_path):
    names = ["$\\frac$", "a$b$c", "<script>"]
    rows = [
        {"state": name, "action": name, "next_state": names[at - 1], "probability": 1, "reward": 1}
        for at, name in enumerate(names)
    ]
    odd = mk.from_table(rows, discount=0.5)
    for draw in (plot.graph, plot.q_values, plot.policy, plot.values):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            plot.save(draw(mk.solve(odd), ax=Figure().subplots()), tmp_path / "names.svg")
        assert set(names) <= {node.text for node in ElementTree.parse(tmp_path / "names.svg").iter()}
    assert "<script>" not in odd._repr_html_() + mk.solve(odd)._repr_html_()


def test_animation_keeps_the_first_and_last_steps(tmp_path):
    steps = list(mk.iterate(mk.worlds.hazard(), mk.ValueIteration(0.01)))
    plot.animate(iter(steps), tmp_path / "all.gif", frames=5)
    plot.animate([steps[0], steps[-1]], tmp_path / "ends.gif")
    with Image.open(tmp_path / "all.gif") as gif, Image.open(tmp_path / "ends.gif") as ends:
        assert gif.n_frames == 5
        for here, there in ((0, 0), (4, 1)):
            gif.seek(here), ends.seek(there)
            assert np.abs(np.asarray(gif.convert("L"), int) - np.asarray(ends.convert("L"))).mean() < 3


def test_everything_displays_in_a_notebook(machine):
    walker, tiger = mk.worlds.walker(), mk.worlds.tiger()
    flat = mk.gridworld(["..."], discount=0.5)
    things = [
        *(walker, machine, tiger, mk.solve(tiger), mk.solve(flat), mk.solve(walker, horizon=2)),
        *(mk.solve(machine, criterion="average"), mk.evaluate(machine, "uniform")),
        mk.simulate(flat, "up", episodes=2, max_steps=3),
        next(mk.iterate(machine, mk.QIteration())),
        mk.history(mk.iterate(flat, mk.ValueIteration())),
        mk.learn(walker, mk.TD(), episodes=3, seed=0),
        mk.learn(machine, steps=50, seed=0),
        mk.learn(gymnasium.make("FrozenLake-v1"), discount=0.9, steps=3, seed=0),
        mk.compare(walker, [mk.QLearning()], seeds=1, episodes=2),
    ]
    for thing in things:
        assert "data:image/png" in thing._repr_html_(), thing
    assert "repair" in mk.solve(machine)._repr_html_()
    assert "48" in mk.from_gymnasium("CliffWalking-v1")._repr_html_()  # too large for a graph


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m, ax: plot.values(m, ax=ax), "has no values"),
        (lambda m, ax: plot.values(m, [1, 2], ax=ax), "there are 3 states"),
        (lambda m, ax: plot.values([1, 2, 3], ax=ax), "cannot draw a list"),
        (lambda m, ax: plot.values(m, [1, 2, 3], scale="sqrt", ax=ax), "'linear', 'log'"),
        (lambda m, ax: plot.values(m, [1, 2, 3], ax=[ax]), "one Matplotlib Axes"),
        (lambda m, ax: plot.grey_image(mk.solve(m)), "only a grid world"),
        (lambda m, ax: plot.convergence(mk.solve(m), ax=ax), "mk.iterate"),
        (lambda m, ax: plot.convergence([], ax=ax), "no steps"),
        (lambda m, ax: plot.graph(mk.worlds.robot(), ax=ax), "at most 30 states"),
        (lambda m, ax: plot.alpha_vectors(mk.solve(m), ax=ax), "solve a POMDP"),
        (lambda m, ax: plot.save(m, "picture.doc"), r"\.png"),
    ],
)
def test_bad_input(ax, machine, draw, message):
    with pytest.raises(mk.ModelError, match=message):
        draw(machine, ax)


@pytest.mark.parametrize(
    "command",
    [
        "solve walker --plot out.png",
        "solve tiger --plot out.jpg",
        "solve circle --method policy-iteration --plot out.gif",
        "simulate hazard --episodes 5 --plot out.png",
        "learn walker --episodes 3 --plot out.gif",
        "learn walker --episodes 5 --seeds 2 --plot out.png",
    ],
)
def test_commands_draw(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 0
    with Image.open(command.split()[-1]) as image:
        assert np.ptp(image.convert("L")) > 200
        assert image.format != "GIF" or image.n_frames > 1


@pytest.mark.parametrize("name", ["out.doc", "out.gif", "missing/out.png"])
def test_a_bad_name_is_refused_before_any_work(name, capsys):
    with pytest.raises(SystemExit):
        main(["simulate", "hazard", "--plot", name])
    assert not capsys.readouterr().out


def test_a_run_on_an_environment_is_drawn_on_the_models_map():
    env = gymnasium.make("FrozenLake-v1")
    lake, run = mk.from_gymnasium(env), mk.learn(env, discount=0.9, steps=200, initial="random", seed=0)
    heat, wedges, visits = Figure().subplots(3)
    plot.values(lake, run, policy=True, ax=heat)
    plot.q_values(lake, run, ax=wedges)
    plot.visits(lake, run, ax=visits)
    assert heat.images[-1].get_array().ravel().tolist() == run.values.tolist()
    assert plot.data(wedges)["Q-value"] == run.q[~lake.terminal].ravel().tolist()
    assert plot.data(visits)["visits"] == run.state_visits.tolist()
    with pytest.raises(mk.ModelError, match="other states"):
        plot.values(mk.gridworld("\n".join(["...."] * 4)), run)


def test_a_heat_map_tells_the_goal_from_the_holes(ax):
    plot.values(mk.solve(mk.from_gymnasium("FrozenLake-v1", discount=0.9)), ax=ax)
    on_top = [each for each in ax.artists if each.zorder > ax.images[-1].zorder]
    assert [each.places.round().tolist() for each in on_top if each.texts == ["+1"]] == [[[3, 0]]]


def test_sweeps_beside_rounds_are_called_iterations(ax, machine):
    plot.convergence(mk.iterate(machine, mk.ValueIteration(1)), ax=ax)
    assert ax.get_xlabel() == "sweep"
    plot.convergence(mk.iterate(machine, mk.PolicyIteration()), ax=ax)
    assert ax.get_xlabel() == "iteration"


@pytest.mark.parametrize("draw", [mk.plot.values, mk.plot.q_values])
def test_colours_are_a_colour_map_or_its_name(draw):
    solution = mk.solve(mk.worlds.hazard())
    by_name, by_map, default = (
        png(draw(solution, colours=colours, ax=Figure().subplots()).figure)
        for colours in ("magma", colormaps["magma"], None)
    )
    assert by_name == by_map != default
    with pytest.raises(mk.ModelError, match="did you mean 'magma'"):
        draw(solution, colours="magam", ax=Figure().subplots())
