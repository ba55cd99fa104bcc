// The Tiger mode: act, and watch the belief, each action's value and the alpha vectors.

import { chart, dot, linear, polyline } from "./chart.js";
import { aligned, byId, counted, enable, fill, html, isEnabled, precise, signed, svg } from "./dom.js";

const SIDES = ["left", "right"];
const KEYS = { ArrowDown: "listen", ArrowLeft: "open-left", ArrowRight: "open-right" };
const series = (action) => `series-${action % 5}`;

/** Whether a model has the tiger's names, and so can be drawn with doors. */
const hasDoors = ({ states, actions }) =>
  String(states) === "tiger-left,tiger-right" && String(actions.toSorted()) === "listen,open-left,open-right";

export class TigerView {
  #names = null;
  #buttons = [];

  constructor(connection, act) {
    Object.assign(this, { connection, act });
    const card = (id, title, ...more) =>
      html(
        "section",
        { id, class: "card" },
        html("div", { class: "heading" }, html("h2", {}, title), more),
        html("div"),
      );
    this.score = html("div", { class: "facts" });
    this.bounds = html("span", { class: "fact" });
    const cards = [
      card("game", "Your move", this.score),
      card("belief", "Belief"),
      card("values", "Value of each action"),
      card("vectors", "Alpha vectors", this.bounds),
    ];
    [this.game, this.belief, this.values, this.vectors] = cards.map((element) => element.lastChild);
    fill(
      byId("tiger"),
      html("div", { class: "pair" }, cards[0], html("div", { class: "stack" }, cards[1], cards[2])),
      cards[3],
    );
  }

  draw(frame) {
    const { world, belief, q, bounds } = frame;
    if (this.#names !== JSON.stringify(world)) this.#build(world);
    this.#showGame(frame);
    fill(
      this.belief,
      world.states.map((name, state) =>
        bar(name, 0, belief[state], `${(100 * belief[state]).toFixed(2)}%`, ""),
      ),
    );
    fill(this.values, q ? valueBars(frame) : html("p", { class: "note" }, "There is no solution to show."));
    fill(
      this.bounds,
      bounds && `the start is worth from ${precise(bounds[0], 6)} to ${precise(bounds[1], 6)}`,
    );
    this.vectors.parentElement.hidden = !frame.vectors;
    if (frame.vectors) fill(this.vectors, alphaChart(frame, this.vectors.clientWidth));
  }

  /** Returns whether the key was used. */
  pressed({ key }) {
    const { world, over } = this.connection.frame;
    if (!hasDoors(world) || !(key in KEYS)) return false;
    (over ? this.again : this.#buttons[world.actions.indexOf(KEYS[key])]).click();
    return true;
  }

  #build(world) {
    this.#names = JSON.stringify(world);
    const button = (name, action) =>
      html("button", { onclick: ({ currentTarget }) => isEnabled(currentTarget) && this.act(action) }, name);
    this.#buttons = world.actions.map(button);
    this.again = button("New game", world.actions.length);
    this.outcome = html("p", { class: "outcome", role: "status" });
    this.history = html("ol", { class: "history", "aria-label": "Turns" });
    this.doors = [];
    let others = this.#buttons;
    if (hasDoors(world)) {
      const named = (name) => this.#buttons[world.actions.indexOf(name)];
      this.doors = SIDES.map((side) => named(`open-${side}`));
      this.doors.forEach((door, side) => fill(door, doorway(), `Open ${SIDES[side]}`));
      others = [Object.assign(named("listen"), { textContent: "Listen", className: "primary" })];
    }
    const doors = this.doors.length > 0 && html("div", { class: "doors" }, this.doors);
    fill(
      this.game,
      doors,
      this.outcome,
      html("div", { class: "buttons centred" }, others, this.again),
      this.history,
    );
  }

  #showGame({ world, turns, turn, over, score, winnings }) {
    const last = turns.at(-1);
    this.#buttons.forEach((button) => enable(button, !over));
    this.doors.forEach((door, side) => {
      const opened = last && world.actions[last.action] === `open-${SIDES[side]}`;
      const heard = last && world.actions[last.action] === "listen" && last.observation === side;
      const behind = last?.state === side ? "beast" : "prize";
      door.className = [
        "door",
        (opened || over) && `open ${behind}`,
        over && !opened && "missed",
        heard && "heard",
      ]
        .filter(Boolean)
        .join(" ");
    });
    const fact = (label, value) => html("span", { class: "fact" }, `${label} `, html("b", {}, signed(value)));
    fill(this.score, fact("this game", score), fact("in all", winnings));
    this.outcome.textContent = this.doors.length
      ? tigerOutcome(world, last, over)
      : outcome(world, last, over);
    const entry = ({ action, observation, reward }) =>
      html(
        "li",
        {},
        world.actions[action],
        observation != null && ` → ${world.observations[observation]}`,
        " ",
        html("b", {}, signed(reward)),
      );
    fill(
      this.history,
      turn > turns.length && html("li", {}, counted(turn - turns.length, "earlier turn")),
      turns.map(entry),
    );
  }
}

function outcome(world, last, over) {
  if (!last) return "The state is hidden. Choose an action.";
  return over
    ? `It ended, from ${world.states[last.state]}.`
    : `You observe ${world.observations[last.observation]}.`;
}

function tigerOutcome(world, last, over) {
  if (!last) return "A tiger is behind one door, and a prize behind the other.";
  if (world.actions[last.action] === "listen") return `You hear a growl from the ${SIDES[last.observation]}.`;
  const found = world.actions[last.action] === `open-${SIDES[last.state]}` ? "The tiger!" : "The prize!";
  return `${found} ${signed(last.reward)}.${over ? "" : " The tiger hides again."}`;
}

function bar(name, from, to, text, className, best = false) {
  const style = { left: `${100 * Math.min(from, to)}%`, width: `${100 * Math.abs(to - from)}%` };
  return html(
    "div",
    { class: `bar ${className}` },
    html("span", {}, name, best && html("em", {}, "best")),
    html("span", { class: "track" }, html("i", { style })),
    html("b", {}, text),
  );
}

function valueBars({ world, q, vectors = [] }) {
  const all = [0, ...q, ...vectors.flatMap(([, vector]) => vector)];
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const part = (value) => (value - low) / (high - low || 1);
  const best = world.minimize ? Math.min(...q) : Math.max(...q);
  const isBest = (value) => Math.abs(value - best) <= 1e-9 * (high - low);
  return [
    q.map((value, action) =>
      bar(world.actions[action], part(0), part(value), aligned(value, 1, 4), series(action), isBest(value)),
    ),
    html(
      "p",
      { class: "note" },
      `The expected ${world.minimize ? "cost" : "return"} of taking it now, and acting optimally afterwards.`,
    ),
  ];
}

function alphaChart({ world, vectors, belief }, width) {
  const valueAt = (vector, probability) => (1 - probability) * vector[0] + probability * vector[1];
  const bestAt = (probability) =>
    vectors.reduce((one, other) =>
      valueAt(other[1], probability) > valueAt(one[1], probability) !== world.minimize ? other : one,
    );
  const surface = Array.from({ length: 401 }, (_, at) => [at / 400, bestAt(at / 400)]);
  // The best values are what matters, so the steep ends of the other vectors run off the picture.
  const heights = surface.map(([probability, [, vector]]) => valueAt(vector, probability));
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const room = (high - low || 1) * 0.7;
  const y = world.minimize ? linear(low, high + room) : linear(low - room, high);
  const layout = {
    width,
    height: 260,
    x: linear(0, 1),
    y,
    xLabel: `belief in ${world.states[1]}`,
    title: "Alpha vectors",
  };
  const marks = (place) => [
    vectors.map((entry) => {
      const [action, vector] = entry;
      const onTop = surface
        .filter(([, best], at) => best === entry || surface[at + 1]?.[1] === entry)
        .map(([probability]) => place(probability, valueAt(bestAt(probability)[1], probability)));
      return [
        polyline([place(0, vector[0]), place(1, vector[1])], `line thin ${series(action)}`),
        polyline(onTop, `line thick ${series(action)}`),
      ];
    }),
    polyline(
      [y.ticks[0], y.ticks.at(-1)].map((height) => place(belief[1], height)),
      "line now",
    ),
    dot(place(belief[1], valueAt(bestAt(belief[1])[1], belief[1])), "now"),
  ];
  const key = world.actions.map((name, action) =>
    html("span", {}, html("i", { class: `swatch ${series(action)}` }), name),
  );
  const note = html(
    "span",
    { class: "note" },
    "Each line is the value of one plan. The best at the dashed belief gives the action.",
  );
  return [chart(layout, marks), html("div", { class: "heading" }, html("div", { class: "key" }, key), note)];
}

function doorway() {
  const shape = (d, className) => svg("path", { d, class: className });
  const round = (cx, cy, r, className) => svg("circle", { cx, cy, r, class: className });
  const mirrored = (draw) => [
    svg("g", {}, draw()),
    svg("g", { transform: "translate(120) scale(-1 1)" }, draw()),
  ];
  const half = () => [
    round(47, 104, 15, "muzzle"),
    round(47, 84, 3.5, "stripe"),
    shape("M26 86l13 4-13 3zM26 98l9 1-7 5zM42 74l12 4-1 3z", "stripe"),
  ];
  const coin = (x, y) => svg("rect", { x, y, width: 30, height: 9, rx: 4.5, class: "coin" });
  const pile = (x, count) =>
    Array.from({ length: count }, (_, level) => coin(x + (level % 2) * 2, 140 - level * 9));
  return svg(
    "svg",
    { viewBox: "0 0 120 160", "aria-hidden": "true" },
    shape("M8 158V56a52 52 0 0 1 104 0v102z", "opening"),
    svg(
      "g",
      { class: "tiger" },
      mirrored(() => [round(35, 64, 11, "fur"), round(35, 64, 5, "stripe")]),
      round(60, 90, 34, "fur"),
      mirrored(half),
      shape("M53 94h14l-6 7v7h-2v-7zM56 57h8l-4 16z", "stripe"),
    ),
    svg("g", { class: "coins" }, pile(16, 3), pile(72, 4), pile(44, 7)),
    svg(
      "g",
      { class: "leaf" },
      shape("M8 158V56a52 52 0 0 1 104 0v102z", "wood"),
      shape("M34 12v146M60 4v154M86 12v146", "plank"),
      round(98, 98, 5, "coin"),
    ),
    svg(
      "g",
      { class: "growl" },
      shape("M50 74a12 12 0 0 1 0 20M58 66a22 22 0 0 1 0 36M66 58a32 32 0 0 1 0 52", "wave"),
    ),
  );
}
