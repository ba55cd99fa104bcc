// The settings column. The server says what each control takes, and which of them matter now.

import { byId, fill, html } from "./dom.js";
import { resized } from "./map.js";

const number = (label, slider) => ({ kind: "Number", label, slider });
const choice = (label, options) => ({ kind: "Choice", label, options });
const toggle = (label) => ({ kind: "Switch", label });
const rowsOf = (grid) => grid.map.split("\n");

/** Controls for the settings inside the scene's grid. */
function gridControls({ legend, side }) {
  const own = (name, control) => ({
    read: (grid) => grid[name],
    write: (value) => ({ grid: { [name]: value } }),
    ...control,
  });
  const size = (name, label, read) => ({
    ...number(label),
    low: 1,
    high: side,
    whole: true,
    read,
    write:
      (length) =>
      ({ grid }) =>
        resized(grid, legend, { [name]: length }),
  });
  return {
    slip: own("slip", number("Slip", [0, 1, 0.01])),
    step_reward: own("step_reward", number("Step reward", [-2, 0.5, 0.01])),
    anywhere: {
      ...toggle("Start anywhere"),
      read: (grid) => grid.start === "random",
      write: (on) => ({ grid: { start: on ? "random" : null } }),
    },
    columns: size("width", "Columns", (grid) => [...rowsOf(grid)[0]].length),
    rows: size("height", "Rows", (grid) => rowsOf(grid).length),
    slip_to: own("slip_to", choice("Slips go", { sideways: "Sideways", any: "Any other way" })),
    reward_on: own("reward_on", choice("A cell pays", { entry: "On entering", state: "On leaving" })),
    collision_reward: own("collision_reward", { ...number("Bump reward"), optional: true }),
    only_available_moves: own("only_available_moves", toggle("No moves into walls")),
  };
}

const SECTIONS = [
  [
    "World",
    [
      "world",
      "puzzle",
      "discount",
      "slip",
      "step_reward",
      "anywhere",
      "accuracy",
      "listen_cost",
      "prize",
      "penalty",
      "belief_discount",
      "episodic",
    ],
    ["columns", "rows", "slip_to", "reward_on", "collision_reward", "only_available_moves"],
  ],
  [
    "Algorithm",
    [
      "learner",
      "rival",
      "planner",
      "follow",
      "explore",
      "epsilon",
      "temperature",
      "bonus",
      "optimism",
      "alpha",
      "lam",
      "planning",
      "sweeps",
      "threshold",
    ],
    ["schedule", "initial", "max_steps"],
  ],
  ["Chance", ["seed"], []],
];
const STACKED = ["world", "puzzle", "learner", "rival", "planner"];
const UNLABELLED = ["world", "puzzle"]; // their section's heading says it

export class Settings {
  #fields = new Map();

  constructor(connection, description) {
    this.connection = connection;
    const inGrid = gridControls(description);
    const field = (name) => {
      const control =
        name in inGrid
          ? { ...inGrid[name], inGrid: true }
          : {
              ...description.controls[name],
              read: (scene) => scene[name],
              write: (value) => ({ [name]: value }),
            };
      const made = this.#field(name, control);
      this.#fields.set(name, { ...made, control });
      return made.element;
    };
    this.restore = html(
      "button",
      {
        class: "quiet",
        title: "Undo all edits to this world",
        onclick: () => connection.change(({ world }) => ({ world })),
      },
      "Restore",
    );
    const reseed = html(
      "button",
      { class: "quiet", onclick: () => connection.change({ seed: Math.floor(Math.random() * 100_000) }) },
      "New seed",
    );
    const buttons = { World: this.restore, Chance: reseed };
    this.movesNote = html(
      "p",
      { class: "note" },
      "Some of this world's moves have probabilities of their own, which slip does not change.",
    );
    const section = ([title, names, more]) =>
      html(
        "section",
        {},
        html("div", { class: "heading" }, html("h2", {}, title), buttons[title]),
        names.map((name) => [field(name), name === "slip" && this.movesNote]),
        more.length > 0 && html("details", {}, html("summary", {}, "More"), more.map(field)),
      );
    fill(byId("settings"), SECTIONS.map(section));
  }

  /** A field that is being typed in is left alone, unless `insist`. */
  draw({ scene, relevant }, insist = false) {
    const grid = scene.mode !== "tiger" && scene.grid;
    for (const [name, { element, show, control }] of this.#fields) {
      element.hidden = !(control.inGrid ? grid : relevant.includes(name));
      if (!element.hidden && !this.connection.editing)
        show(control.read(control.inGrid ? grid : scene), insist);
    }
    this.restore.hidden = !grid;
    this.movesNote.hidden = !grid || Object.keys(grid.moves).length === 0;
    for (const group of byId("settings").querySelectorAll("section, details")) {
      group.hidden = !group.querySelector(".field:not([hidden])");
    }
  }

  #field(name, control) {
    const id = `set-${name}`;
    const send = (value, dragging) => this.connection.change(control.write(value), dragging);
    const { inputs, show } = { Number: numberInputs, Choice: choiceInputs, Switch: switchInputs }[
      control.kind
    ](id, control, send);
    const label = html("label", { for: id, class: UNLABELLED.includes(name) && "unseen" }, control.label);
    return {
      element: html("div", { class: `field${STACKED.includes(name) ? " stacked" : ""}` }, label, inputs),
      show,
    };
  }
}

function switchInputs(id, control, send) {
  const box = html("input", { id, type: "checkbox", onchange: () => send(box.checked) });
  return { inputs: [box], show: (on) => (box.checked = on) };
}

function choiceInputs(id, { options }, send) {
  const menu = html(
    "select",
    { id, onchange: () => send(menu.value) },
    Object.entries(options).map(([value, title]) => html("option", { value }, title)),
  );
  function show(value) {
    if (![...menu.options].some((option) => option.value === value))
      menu.append(html("option", { value }, "From a link"));
    if (menu.value !== value) menu.value = value;
  }
  return { inputs: [menu], show };
}

function numberInputs(id, { label, slider, low, high, whole, optional }, send) {
  let [typing, dragging] = [false, false];
  const box = html("input", {
    id,
    type: "number",
    step: whole ? 1 : "any",
    min: low,
    max: high,
    required: !optional,
    placeholder: optional && "usual",
  });
  box.addEventListener("input", () => (typing = true));
  box.addEventListener("blur", () => (typing = false));
  box.addEventListener("change", () => {
    if (!box.reportValidity()) return;
    typing = false;
    send(box.value === "" ? null : box.valueAsNumber);
  });
  const range =
    slider &&
    html("input", {
      id: `${id}-slider`,
      type: "range",
      min: slider[0],
      max: slider[1],
      step: slider[2],
      "aria-label": `${label} slider`,
    });
  range?.addEventListener("input", () => {
    box.value = range.value;
    send(range.valueAsNumber, dragging);
    dragging = true;
  });
  range?.addEventListener("change", () => (dragging = false));
  function show(value, insist) {
    if (!typing || insist)
      box.value = value && Math.abs(value) < 1e-3 ? value.toExponential() : (value ?? "");
    if (range && !dragging)
      Object.assign(range, { min: Math.min(slider[0], value), max: Math.max(slider[1], value), value });
  }
  return { inputs: [box, range], show };
}
