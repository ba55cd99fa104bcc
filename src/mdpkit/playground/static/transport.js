// Step, play, run and rewind.

import { byId, counted, enable, fill, html, isEnabled, whole } from "./dom.js";

// Each speed is a unit and how many of it a second.
const SPEEDS = {
  learn: [
    ["step", 1],
    ["step", 3],
    ["step", 8],
    ["step", 30],
    ["episode", 2],
    ["episode", 20],
    ["episode", 200],
    ["episode", 2000],
  ],
  plan: [
    ["state", 2],
    ["state", 10],
    ["state", 100],
    ["sweep", 1],
    ["sweep", 4],
    ["sweep", 20],
    ["sweep", 100],
    ["sweep", 1000],
  ],
};
const FRAMES_A_SECOND = 30;
const BUTTONS = {
  learn: [
    { title: "Step", unit: "step", amount: 1, key: "s" },
    { title: "Episode", unit: "episode", amount: 1, key: "e" },
    { title: "+100", unit: "episode", amount: 100, hint: "Run 100 episodes" },
    { title: "+1,000", unit: "episode", amount: 1000, hint: "Run 1,000 episodes" },
    { title: "+10,000", unit: "episode", amount: 10_000, hint: "Run 10,000 episodes" },
  ],
  plan: [
    { title: "One state", unit: "state", amount: 1, key: "s", for: /^(value|q|modified)|sweeps/ },
    { title: "Sweep", unit: "sweep", amount: 1, key: "e", for: /^(value|q|modified)|sweeps/ },
    {
      title: "Evaluate",
      unit: "phase",
      amount: 1,
      key: "v",
      when: (coming) => coming !== "improve",
      for: /policy/,
    },
    {
      title: "Improve",
      unit: "phase",
      amount: 1,
      key: "i",
      when: (coming) => coming === "improve",
      for: /policy/,
    },
    { title: "Solve", unit: "sweep", amount: 1_000_000, hint: "Run until it stops" },
  ],
  tiger: [],
};

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export class Transport {
  #job = null; // whatever is running; replacing it stops it
  #mode = null;
  #buttons = [];
  #speeds = { learn: 2, plan: 4 };

  constructor(connection) {
    this.connection = connection;
    const onClick = (id, act) => byId(id).addEventListener("click", () => isEnabled(byId(id)) && act());
    onClick("play", () => (this.#job ? this.stop() : this.play()));
    onClick("back", () => this.#interrupt(() => connection.send({ do: "back" })));
    onClick("reset", () => this.#interrupt(() => connection.send({ do: "reset" })));
    byId("timeline").addEventListener("input", ({ target }) =>
      this.#interrupt(() => connection.latest({ do: "seek", moment: target.valueAsNumber })),
    );
    byId("speed").addEventListener("input", ({ target }) => {
      this.#speeds[this.#mode] = target.valueAsNumber;
      this.#showSpeed();
    });
  }

  draw(frame, command) {
    const { scene, counts, stopped, moment, moments } = frame;
    if (scene.mode !== this.#mode) this.#enter(scene.mode);
    for (const { element, when, for: planners } of this.#buttons) {
      element.hidden = planners?.test(scene.planner) === false;
      enable(element, !stopped && (when?.(frame.coming) ?? true));
    }
    enable(byId("play"), !stopped);
    enable(byId("back"), moment > 0);
    if (command.do !== "seek") Object.assign(byId("timeline"), { max: moments - 1, value: moment });
    const tally = Object.entries(counts)
      .map(([noun, count]) => counted(count, noun))
      .join(" · ");
    byId("timeline").setAttribute("aria-valuetext", tally);
    fill(byId("counts"), stopped && html("b", {}, stopped), html("span", {}, tally));
  }

  async play() {
    const job = this.#begin();
    while (this.#job === job) {
      const [unit, rate] = SPEEDS[this.#mode][this.#speeds[this.#mode]];
      const amount = Math.ceil(rate / FRAMES_A_SECOND);
      const interval = (1000 * amount) / rate;
      const [frame] = await Promise.all([
        this.connection.send({ do: "move", unit, amount, interval }),
        sleep(interval),
      ]);
      if ((!frame || frame.stopped) && this.#job === job) this.stop();
    }
  }

  /** The server works for a moment at a time, so a long run is drawn as it goes, and can be stopped. */
  async run(unit, amount) {
    this.stop();
    const job = amount > 1 ? this.#begin() : null; // single moves queue up, and none is lost
    while (amount > 0 && this.#job === job) {
      const frame = await this.connection.send({ do: "move", unit, amount });
      amount = frame && !frame.stopped ? amount - frame.done : 0;
    }
    if (this.#job === job) this.stop();
  }

  steer(action) {
    this.#interrupt(() => this.connection.send({ do: "move", unit: "act", amount: action }));
  }

  stop() {
    this.#job = null;
    this.#showRunning();
  }

  /** Returns whether the key was used. */
  pressed({ key, target }) {
    const letter = key.toLowerCase();
    const fixed = {
      b: "back",
      r: "reset",
      ...(target.closest("button, summary, input") ? {} : { " ": "play" }),
    };
    const button = byId(fixed[letter]) ?? this.#buttons.find((one) => one.key === letter)?.element;
    if (!button?.checkVisibility()) return false;
    button.click();
    return true;
  }

  #begin() {
    this.#job = {};
    this.#showRunning();
    return this.#job;
  }

  #interrupt(act) {
    this.stop();
    act();
  }

  #enter(mode) {
    this.stop();
    this.#mode = mode;
    this.#buttons = BUTTONS[mode].map((button) => {
      const { title, unit, amount, key, hint } = button;
      const onclick = () => isEnabled(element) && this.run(unit, amount);
      const element = html("button", { onclick, title: key ? `Key: ${key.toUpperCase()}` : hint }, title);
      return { ...button, element };
    });
    fill(
      byId("steps"),
      this.#buttons.map(({ element }) => element),
    );
    byId("running").hidden = mode === "tiger";
    if (mode !== "tiger") this.#showSpeed();
  }

  #showSpeed() {
    const [speeds, value] = [SPEEDS[this.#mode], this.#speeds[this.#mode]];
    const [unit, rate] = speeds[value];
    Object.assign(byId("speed"), { max: speeds.length - 1, value });
    byId("pace").value = `${counted(rate, unit)}/s`;
    byId("speed").setAttribute("aria-valuetext", `${whole(rate)} ${unit}s a second`);
  }

  #showRunning() {
    byId("play")
      .querySelector("use")
      .setAttribute("href", this.#job ? "#i-pause" : "#i-play");
    byId("play").lastChild.textContent = this.#job ? "Pause" : "Play";
  }
}
