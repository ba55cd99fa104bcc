"""The page in a real Chromium. What it shows is compared with the library's own numbers."""

import re

import pytest
from playwright.sync_api import expect

import mdpkit as mk
from mdpkit.jit import forced


@pytest.fixture(autouse=True)
def interpreted():
    with forced("interpreted"):
        yield


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_in(page, label, value):
    page.get_by_label(label, exact=True).fill(str(value))
    page.get_by_label(label, exact=True).blur()


def cell(page, panel, state):
    return page.locator(f'[data-panel="{panel}"] [data-state="{state}"]')


def centre(page, panel, state):
    box = page.evaluate(
        "(q) => document.querySelector(q).getBoundingClientRect().toJSON()",
        f'[data-panel="{panel}"] [data-state="{state}"]',
    )
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click(page, panel, state):
    page.mouse.click(*centre(page, panel, state))


def written(value, decimals=3):
    return f"{value:z.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-"))


def shows(page, panel, result):
    values = result.values[~result.model.terminal]
    expect(page.locator(f'[data-panel="{panel}"] .number')).to_have_text(list(map(written, values)))


def test_it_opens_with_the_walker_under_way(visit, address):
    page = visit(address, reduced_motion="no-preference")
    expect(page.locator("#boards h2")).to_have_text(
        ["Direct utility estimation", "TD learning", "Exact utilities"]
    )
    page.wait_for_function("() => document.querySelector('.walker').getAnimations().length > 0")
    expect(page.locator("#counts")).to_contain_text(re.compile(r"[1-9]\d* episode"))
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Play")


def test_learning_rewinding_and_reseeding(visit, address):
    page, world = visit(address), mk.worlds.walker()
    best = mk.solve(world)
    shows(page, "optimal", best)

    press(page, "+1,000")
    expect(page.locator("#counts")).to_contain_text("1,000 episodes")
    shows(page, "learner-0", mk.learn(world, mk.MonteCarlo(), policy=best, episodes=1000, seed=0))
    learner = mk.Learner(world, mk.TD(), policy=best, alpha=0.1, seed=0)
    learner.advance(1000)
    before = learner.result()
    shows(page, "learner-1", before)
    expect(page.locator("#curves polyline")).to_have_count(2)
    error = page.locator('[data-panel="learner-1"] .error b').inner_text()
    assert number(error) == pytest.approx(before.scores.rms_error[-1], rel=0.01)

    press(page, "Step")
    [update] = learner.step().updates
    expect(page.locator("#detail")).to_contain_text("episode 1,001")
    worked = page.locator("#detail .working b").all_inner_texts()
    assert list(map(number, worked)) == pytest.approx([update.target, update.new], rel=1e-4)
    press(page, "Back")
    shows(page, "learner-1", before)
    press(page, "Visits")
    expect(cell(page, "learner-0", "3,2")).to_have_text(str(before.state_visits[world.states.index("3,2")]))
    page.get_by_label("Rewind").fill("0")
    expect(page.locator("#counts")).to_have_text("0 episodes · 0 steps")

    press(page, "Values")
    type_in(page, "Seed", 7)
    press(page, "Episode")
    shows(page, "learner-0", mk.learn(world, mk.MonteCarlo(), policy=best, episodes=1, seed=7))


def test_steering_q_learning_by_keyboard(visit, address):
    page, world = visit(address), mk.worlds.walker()
    page.get_by_label("Learner").select_option("Q-learning")
    page.get_by_label("Compare with").select_option("Nothing")
    page.get_by_label("Alpha slider").fill("0.5")
    page.get_by_label("Epsilon slider").fill("0.3")
    press(page, "Q")
    learner = mk.Learner(world, mk.QLearning(), explore=mk.EpsilonGreedy(0.3), alpha=0.5, seed=0)
    for action in ["up", "up", "right", "right", "right", "left", "down"]:
        page.keyboard.press(f"Arrow{action.title()}")
        learner.step(action)
    page.keyboard.press("e")
    learner.advance(1)
    q = learner.result().q[~world.terminal].ravel()
    expect(page.locator('[data-panel="learner-0"] .q')).to_have_text([written(value, 2) for value in q])
    page.keyboard.press("Shift+ArrowUp")
    expect(page.locator("#detail h2")).to_contain_text("State 1,2")


def test_planning_by_sweep_and_by_phase(visit, address):
    page, world = visit(address), mk.worlds.walker()
    press(page, "Plan")
    for _ in range(3):
        press(page, "Sweep")
    third = list(mk.iterate(world, mk.ValueIteration(0, max_sweeps=3)))[-1]
    shows(page, "planner", third)
    click(page, "planner", "3,3")
    expect(page.locator("#detail h2")).to_contain_text("State 3,3")
    shown = page.locator("#detail .sum h3 b").all_inner_texts()
    backup = mk.explain(world, "3,3", third.inputs)
    assert list(map(number, shown)) == pytest.approx([action.q for action in backup.actions], rel=1e-4)

    page.get_by_label("Planner").select_option("Policy iteration")
    expect(page.get_by_role("button", name="Improve")).to_be_disabled()
    for step in mk.iterate(world, mk.PolicyIteration(), each="phase"):
        press(page, step.kind.title())
        expect(page.locator('[data-panel="planner"] .about')).to_contain_text(
            "evaluated" if step.kind == "evaluate" else "changed"
        )
        shows(page, "planner", step)
    expect(page.locator("#counts")).to_contain_text("The policy is stable")


def test_sliders_flip_the_policy_and_an_unsolvable_scene_stays_usable(visit, address):
    page = visit(address)
    click(page, "optimal", "3,1")
    expect(page.locator("#detail .chosen h3 span")).to_have_text("Q(left)")
    page.get_by_label("Step reward slider").fill("-0.2")
    expect(page.locator("#detail .chosen h3 span")).to_have_text("Q(up)")

    page.get_by_label("Step reward slider").fill("0.1")
    expect(page.get_by_role("alert")).to_contain_text("the total reward is unbounded in the loop")
    press(page, "Step")
    expect(page.locator("#counts")).to_contain_text("1 step")
    page.get_by_label("Discount slider").first.fill("0.5")
    page.get_by_label("Slip slider").fill("0.3")
    shows(page, "optimal", mk.solve(mk.worlds.walker(step_reward=0.1, discount=0.5, slip=0.3)))
    expect(page.get_by_role("alert")).to_be_hidden()


def test_painting_and_sharing(visit, address, tmp_path):
    page = visit(address)
    press(page, "+100")
    expect(page.locator("#counts")).to_contain_text("100 episodes")
    for brush, state, reward in (
        ("Wall", "4,1", None),
        ("Reward", "1,3", -0.5),
        ("Terminal", "1,2", 0.25),
        ("Start", "2,1", None),
    ):
        press(page, brush)
        if reward:
            type_in(page, "Reward to paint", reward)
        click(page, "optimal", state)
    press(page, "Erase")
    page.locator('[data-panel="optimal"] .surface').focus()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    legend = {"R": {"reward": -0.5}, "T": {"reward": 0.25, "terminal": True}}
    world = mk.worlds.walker(map=["R..+", "T..-", ".S.#"], legend=legend)
    shows(page, "optimal", mk.solve(world))
    press(page, "Episode")

    press(page, "Share")
    expect(page.get_by_role("dialog")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download world file")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    assert mk.load(tmp_path / "world.toml").start.tolist() == world.start.tolist()
    shows(page, "optimal", mk.solve(mk.load(tmp_path / "world.toml")))
    exec(page.locator("#python").inner_text(), names := {})
    other = visit(page.get_by_label("Link", exact=True).input_value())
    for tab in (page, other):
        expect(tab.locator("#counts")).to_contain_text("101 episodes")
        shows(tab, "learner-1", names["runs"][1])

    press(other, "Reset")
    expect(other.locator("#counts")).to_contain_text("0 steps")
    page.keyboard.press("Escape")
    press(page, "Episode")
    expect(page.locator("#counts")).to_contain_text("102 episodes")


def test_dragging_a_wall_and_editing_while_it_plays(visit, address):
    page = visit(address)
    page.locator("#set-world").select_option("Empty room")
    expect(cell(page, "optimal", "7,5")).to_have_text("+1")
    press(page, "Wall")
    page.mouse.move(*centre(page, "optimal", "3,0"))
    page.mouse.down()
    page.mouse.move(*centre(page, "optimal", "3,4"))
    page.mouse.up()
    expect(page.locator('[data-panel="optimal"] [data-state^="3,"]')).to_have_count(1)
    press(page, "Back")
    expect(page.locator('[data-panel="optimal"] [data-state^="3,"]')).to_have_count(6)

    press(page, "Play")
    expect(page.locator("#counts")).not_to_contain_text(" 0 steps")
    type_in(page, "Slip", 0.5)
    room = mk.gridworld([".......G", *["........"] * 5], discount=0.9, slip=0.5)
    expect(cell(page, "optimal", "0,0").locator(".number")).to_have_text(
        written(mk.solve(room).value("0,0"), 2)
    )
    expect(page.locator("#play")).to_have_text("Pause")


def test_a_scene_survives_a_reload_and_being_dropped_by_the_server(visit, address):
    page = visit(address, refusals=True)
    press(page, "Episode")
    page.wait_for_function("() => location.hash")
    page.reload()
    expect(page.locator("#counts")).to_contain_text("1 episode ")
    with page.expect_response("**/api/scenes/*") as answer:
        press(page, "Visits")
    assert page.request.delete(answer.value.url).ok
    press(page, "Episode")
    expect(page.locator("#counts")).to_contain_text("2 episodes")


def test_refusals_and_damaged_links_are_explained(visit, address):
    page = visit(address + "#scene=abc", refusals=True)
    expect(page.locator("#toast")).to_contain_text("This link is damaged")
    type_in(page, "Slip", 3)
    expect(page.locator("#toast")).to_have_text("Slip is 3; it must be from 0 to 1")
    expect(page.get_by_label("Slip", exact=True)).to_have_value("0.2")


def test_the_tiger(visit, address):
    page, tiger = visit(address), mk.worlds.tiger()
    press(page, "Tiger")
    press(page, "Listen")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".history li")).to_have_count(2)
    heard = re.findall(r"hear-\w+", page.locator(".history").inner_text())
    belief, solution = tiger.filter(("listen", side) for side in heard)[-1], mk.solve(tiger, tol=1e-3)
    expect(page.locator("#belief b")).to_have_text([f"{probability:.2%}" for probability in belief])
    values = list(map(number, page.locator("#values b").all_inner_texts()))
    assert values == pytest.approx(list(solution.q_values(belief).values()), abs=0.01)
    expect(page.locator("#vectors .thin")).to_have_count(len(solution.vectors))
    press(page, "Open left")
    expect(page.locator(".outcome")).to_contain_text(re.compile("The (prize|tiger)!"))
    press(page, "New game")
    expect(page.locator("#belief b")).to_have_text(["50.00%", "50.00%"])


def test_names_from_a_file_stay_text(visit, play, tmp_path):
    state, action = "<img src=x>", "<b>go</b>"
    rows = [
        "state,action,next_state,probability,reward",
        f"{state},{action},home,1,2",
        f"home,wait,{state},1,0",
    ]
    (tmp_path / "<i>model.csv").write_text("\n".join(rows))
    page = visit(play(tmp_path / "<i>model.csv", "--discount", 0.5))
    press(page, f"Steer {action}")
    expect(page.locator("#detail h2")).to_contain_text(f"State {state}")
    expect(page.locator('[data-panel="optimal"] tbody tr').first.locator("> *")).to_have_text(
        [state, "2.6667", action]
    )
    expect(page.locator("#set-world option:checked")).to_have_text("<i>model.csv")
    expect(page.locator("main img")).to_have_count(0)


def test_a_narrow_dark_screen(visit, address):
    page = visit(address, viewport={"width": 360, "height": 700}, color_scheme="dark")
    fits = "document.documentElement.scrollWidth <= innerWidth"
    for mode, sign in (("Learn", "#detail .note"), ("Plan", "#detail .terms"), ("Tiger", "#vectors svg")):
        press(page, mode)
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate(fits)
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 25)")
    press(page, "Switch between light and dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(243, 244, 246)")
