// Connect the parts of the page, and open the first scene.

import { isDark } from "./colours.js";
import { Connection } from "./connection.js";
import { byId, prefersStillness, segments, sentence } from "./dom.js";
import { Settings } from "./settings.js";
import { Sharing, hasLink, linkedChapters } from "./share.js";
import { TigerView } from "./tiger.js";
import { Transport } from "./transport.js";
import { WorldView } from "./worlds.js";

const STEP_TIME = 160; // milliseconds for the walker to move one cell
const LONGEST_WALK = 1600;

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

const description = await (await fetch("api/controls")).json();
const connection = new Connection({ drawn, refused, waiting });
const transport = new Transport(connection);
const settings = new Settings(connection, description);
const sharing = new Sharing(connection, () => transport.stop());
const act = (action) => transport.steer(action);
const [worlds, tiger] = [new WorldView(connection, description.legend, act), new TigerView(connection, act)];
const showMode = segments(byId("modes"), description.controls.mode.options, (mode) => {
  transport.stop();
  connection.change({ mode });
});
const viewOf = (frame) => (frame.scene.mode === "tiger" ? tiger : worlds);

let subject = null; // the mode and world on show
let toastTimer = null;

function drawn(frame, command) {
  const { mode, world } = frame.scene;
  const isNew = subject !== `${mode} ${world}`;
  subject = `${mode} ${world}`;
  showMode(mode);
  byId("mdp").hidden = mode === "tiger";
  byId("tiger").hidden = mode !== "tiger";
  byId("problem").hidden = !frame.problem;
  if (byId("problem").textContent !== sentence(frame.problem))
    byId("problem").textContent = sentence(frame.problem);
  transport.draw(frame, command);
  settings.draw(frame);
  if (isNew) {
    // Under the boards, a message that comes and goes does not move them from under the brush.
    byId(mode === "tiger" ? "tiger" : "boards").after(byId("problem"));
    worlds.measure();
  }
  viewOf(frame).draw(frame, walkingTime(frame, command));
  if (isNew && mode !== "tiger") worlds.selectFirst(frame);
  if (!["look", "replay"].includes(command.do)) sharing.changed();
  dispatchEvent(new CustomEvent("drawn", { detail: command }));
}

function walkingTime({ panels = [] }, { do: command, interval }) {
  if (command !== "move") return 0;
  const moves = Math.max(0, ...panels.map(({ trail = [], ended }) => trail.length + Number(ended ?? 0)));
  return Math.min(interval ?? Infinity, STEP_TIME * Math.max(moves, interval ? 3 : 0), LONGEST_WALK);
}

function refused({ message }) {
  byId("toast").textContent = sentence(message);
  clearTimeout(toastTimer);
  if (!connection.frame) return; // with no scene to go back to, the message stays
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 6000);
  settings.draw(connection.frame, true);
}

function waiting(isWaiting) {
  byId("waiting").hidden = !isWaiting;
  byId("waiting").textContent = connection.frame?.compiling
    ? "Working. This gets faster once it is compiled."
    : "Working…";
}

function redraw() {
  if (!connection.frame) return;
  worlds.measure();
  viewOf(connection.frame).draw(connection.frame, 0);
}

async function open() {
  transport.stop();
  const linked = hasLink();
  const chapters = linked && (await linkedChapters());
  if (linked && !chapters) refused({ message: "this link is damaged, or was cut short" });
  if (chapters) await connection.open(chapters);
  if (connection.frame) return;
  const frame = await connection.open([{ settings: {}, moves: [] }]);
  if (frame?.scene.mode === "learn" && !linked && !prefersStillness()) transport.play();
}

addEventListener("keydown", (event) => {
  const { target, key, ctrlKey, metaKey, altKey } = event;
  const ownsKey =
    target.closest("select, dialog, [type=number]") || (target.type === "range" && key.startsWith("Arrow"));
  if (!connection.frame || ownsKey || ctrlKey || metaKey || altKey) return;
  if (viewOf(connection.frame).pressed(event) || transport.pressed(event)) event.preventDefault();
});
byId("theme").addEventListener("click", () => {
  localStorage.theme = document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  redraw();
});
byId("help").addEventListener("click", () => byId("guide").showModal());
for (const button of document.querySelectorAll("dialog .close")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
addEventListener("resize", redraw);
addEventListener("hashchange", open);
await open();
