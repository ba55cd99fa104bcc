// One grid. Colours and arrows go on a canvas; numbers, the walker and the selection are elements above it.

import { aligned, fill, html, prefersStillness, signed } from "./dom.js";
import { STEPS } from "./map.js";

const TALLEST = 400;
const LARGEST_CELL = 112;
const ROOM_FOR_A_NUMBER = 36;
const ROOM_FOR_FOUR = 72;

export class Board {
  #size = 0; // of a cell, in CSS pixels
  #layout = null;

  /** `touched(cell, dragging)` hears of presses and drags. */
  constructor(touched) {
    this.canvas = html("canvas");
    this.labels = html("div", { class: "labels" });
    this.walker = html("div", { class: "walker" }, html("i"));
    this.cursor = html("div", { class: "cursor" });
    this.surface = html(
      "div",
      { class: "surface", tabindex: 0, role: "application", "aria-roledescription": "grid world" },
      this.canvas,
      this.labels,
      this.cursor,
      this.walker,
    );
    this.element = html("div", { class: "board" }, this.surface);

    let last = null;
    this.surface.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.surface.setPointerCapture(event.pointerId);
      last = this.#cellAt(event);
      touched(last, false);
    });
    this.surface.addEventListener("pointermove", (event) => {
      if (!this.surface.hasPointerCapture(event.pointerId)) return;
      const cell = this.#cellAt(event);
      for (const passed of this.#between(last, cell)) touched(passed, true);
      last = cell;
    });
  }

  draw(panel, look) {
    const { layout, width } = look;
    const fit = Math.min(width / layout.columns, Math.max(TALLEST / layout.rows, 8), LARGEST_CELL);
    this.#size = Math.max(2, Math.floor(fit * devicePixelRatio) / devicePixelRatio);
    this.#layout = layout;
    this.surface.setAttribute("aria-label", panel.title);
    this.surface.style.setProperty("--cell", `${this.#size}px`);
    this.surface.classList.toggle("roomy", this.#size >= ROOM_FOR_A_NUMBER);
    this.#paint(panel, look);
    fill(
      this.labels,
      this.#size < ROOM_FOR_A_NUMBER ? [] : layout.states.map((_, at) => this.#label(at, panel, look)),
    );
    const selected = layout.cells.find((cell) => cell.name === look.selected);
    this.cursor.hidden = !selected;
    this.cursor.classList.toggle("active", look.active);
    if (selected) this.cursor.style.translate = this.#place(selected);
    this.#walk(panel, look.duration);
  }

  #paint(panel, { layout, colours, layer, arrows, world }) {
    const size = this.#size;
    const [width, height] = [layout.columns * size, layout.rows * size];
    const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (this.canvas.width !== across || this.canvas.height !== down)
      Object.assign(this.canvas, { width: across, height: down });
    Object.assign(this.surface.style, { width: `${width}px`, height: `${height}px` });

    // One unit is one cell.
    const pen = this.canvas.getContext("2d");
    pen.setTransform(across / layout.columns, 0, 0, down / layout.rows, 0, 0);
    pen.fillStyle = colours.wall;
    pen.fillRect(0, 0, layout.columns, layout.rows);
    const pixel = 1 / size;
    const [lines, pointers, marks] = [new Path2D(), new Path2D(), new Path2D()];
    layout.states.forEach((cell, state) => {
      const { row, column, kind } = cell;
      const seen = panel.visits?.[state] !== 0;
      pen.fillStyle = cellColour(panel, state, kind, layer, colours);
      pen.fillRect(column, row, 1, 1);
      if (panel.q && !kind.terminal) {
        panel.q[state].forEach((q, action) =>
          wedge(pen, cell, action, q == null ? colours.line : colours.value(q)),
        );
        if (size >= 16) [0, 1].forEach((side) => line(lines, column + side, row, column + 1 - side, row + 1));
      }
      if (kind.terminal) marks.roundRect(column + 0.1, row + 0.1, 0.8, 0.8, 0.06);
      else if (size < ROOM_FOR_A_NUMBER && kind.reward != null) circle(marks, cell, 0.42);
      const numbered = size >= (panel.q ? ROOM_FOR_FOUR : ROOM_FOR_A_NUMBER);
      if (arrows && seen && panel.best)
        arrowheads(pointers, cell, panel.best[state], numbered && !panel.q, numbered);
    });
    if (size >= 8) {
      for (let row = 1; row < layout.rows; row++) line(lines, 0, row, layout.columns, row);
      for (let column = 1; column < layout.columns; column++) line(lines, column, 0, column, layout.rows);
    }
    stroke(pen, lines, colours.line, pixel * (size >= 30 ? 2 : size >= 16 ? 1 : 0.5));
    if (size < ROOM_FOR_A_NUMBER && world.starts.length < 5)
      world.starts.forEach((state) => circle(marks, layout.states[state], 0.42));
    pen.globalAlpha = 0.6;
    stroke(pen, marks, colours.ink, pixel * 1.25);
    pen.globalAlpha = 0.72;
    pen.fillStyle = colours.ink;
    pen.fill(pointers);
    pen.globalAlpha = 1;
    this.#trail(pen, panel);
  }

  #trail(pen, { trail = [], updated = [] }) {
    const { states } = this.#layout;
    const colour = getComputedStyle(this.walker).color;
    const [path, rings] = [new Path2D(), new Path2D()];
    const offset = this.#size >= ROOM_FOR_A_NUMBER ? 0.2 : 0.5; // where the walker stands in its cell
    for (const [from, , to] of trail.length > 1 ? trail : []) {
      line(
        path,
        ...[states[from], states[to]].flatMap(({ row, column }) => [column + offset, row + 1 - offset]),
      );
    }
    pen.lineCap = "round";
    pen.globalAlpha = 0.55;
    stroke(pen, path, colour, Math.min(3, this.#size / 4) / this.#size);
    pen.globalAlpha = 1;
    for (const state of updated)
      rings.roundRect(states[state].column + 0.04, states[state].row + 0.04, 0.92, 0.92, 0.05);
    stroke(pen, rings, colour, 2 / this.#size);
  }

  #label(state, panel, { layout, colours, layer, world }) {
    const cell = layout.states[state];
    const { kind } = cell;
    const digits = this.#size >= 60 ? 4 : this.#size < 50 && colours.low <= -10 ? 2 : 3;
    const parts = [];
    if (kind.terminal) {
      parts.push(html("b", { title: kind.name || null }, kind.reward == null ? "end" : signed(kind.reward)));
    } else if (layer === "visits" && panel.visits) {
      parts.push(html("span", { class: "number" }, brief(panel.visits[state])));
    } else if (panel.q) {
      const best = (action) => (panel.best?.[state] >> action) & 1 && panel.visits?.[state] !== 0;
      const number = (q, action) =>
        q != null &&
        html("span", { class: `q q${action}${best(action) ? " best" : ""}` }, aligned(q, colours.size, 3));
      if (this.#size >= ROOM_FOR_FOUR) parts.push(panel.q[state].map(number));
    } else if (panel.values) {
      const unseen = panel.visits?.[state] === 0;
      parts.push(
        html(
          "span",
          { class: `number${unseen ? " unvisited" : ""}` },
          aligned(panel.values[state], colours.size, digits),
        ),
      );
    }
    if (!kind.terminal && kind.reward != null)
      parts.push(html("small", { class: "reward", title: kind.name || null }, signed(kind.reward)));
    if (world.starts.includes(state))
      parts.push(html("small", { class: "start" }, this.#size >= 60 ? "start" : "S"));
    return html("div", { "data-state": cell.name, style: { translate: this.#place(cell) } }, parts);
  }

  /** Glide along the trail, bounce off walls, and after an episode fade in at the next start. */
  #walk({ walker, trail, ended }, duration) {
    this.walker.hidden = walker == null;
    if (walker == null) return;
    const { states } = this.#layout;
    const rest = this.#place(states[walker]);
    if (duration === 0 && rest === this.resting) return;
    this.walker.style.translate = this.resting = rest;
    this.animation?.cancel();
    if (!trail.length || duration < 40 || prefersStillness()) return;
    const frames = [{ translate: this.#place(states[trail[0][0]]), opacity: 1 }];
    for (const [from, action, to] of trail) {
      if (from === to) frames.push({ translate: this.#place(states[from], STEPS[action]), opacity: 1 });
      frames.push({ translate: this.#place(states[to]), opacity: 1 });
    }
    if (ended)
      frames.push(
        { ...frames.at(-1), opacity: 0, offset: 0.9 },
        { translate: rest, opacity: 0, offset: 0.91 },
        { translate: rest, opacity: 1 },
      );
    this.animation = this.walker.animate(frames, {
      duration,
      easing: trail.length > 1 ? "linear" : "ease-out",
    });
  }

  #place({ row, column }, [across, down] = [0, 0]) {
    return `${(column + across / 6) * this.#size}px ${(row + down / 6) * this.#size}px`;
  }

  #cellAt({ clientX, clientY }) {
    const { left, top } = this.surface.getBoundingClientRect();
    const { rows, columns, cells } = this.#layout;
    const within = (offset, count) => Math.max(0, Math.min(count - 1, Math.floor(offset / this.#size)));
    return cells[within(clientY - top, rows) * columns + within(clientX - left, columns)];
  }

  /** The cells after `from` up to `to`, so that a quick drag leaves no gaps. */
  #between(from, to) {
    const length = Math.max(Math.abs(to.row - from.row), Math.abs(to.column - from.column));
    const along = (axis, step) => Math.round(from[axis] + ((to[axis] - from[axis]) * (step + 1)) / length);
    const { columns, cells } = this.#layout;
    return Array.from({ length }, (_, step) => cells[along("row", step) * columns + along("column", step)]);
  }
}

function cellColour(panel, state, kind, layer, colours) {
  if (layer === "visits" && panel.visits) return colours.visited(panel.visits[state]);
  return colours.value(kind.terminal ? (kind.reward ?? 0) : (panel.values?.[state] ?? 0));
}

const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

function line(path, x, y, toX, toY) {
  path.moveTo(x, y);
  path.lineTo(toX, toY);
}

function circle(path, { row, column }, radius) {
  path.moveTo(column + 0.5 + radius, row + 0.5);
  path.arc(column + 0.5, row + 0.5, radius, 0, 2 * Math.PI);
}

function stroke(pen, path, colour, width) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width });
  pen.stroke(path);
}

/** A triangle that points along an action, with its tip and base at these distances from the cell's centre. */
function triangle(path, { row, column }, action, tip, base, halfWidth) {
  const [x, y] = STEPS[action];
  const [centreX, centreY] = [column + 0.5, row + 0.5];
  path.moveTo(centreX + x * tip, centreY + y * tip);
  path.lineTo(centreX + x * base - y * halfWidth, centreY + y * base + x * halfWidth);
  path.lineTo(centreX + x * base + y * halfWidth, centreY + y * base - x * halfWidth);
}

function wedge(pen, cell, action, colour) {
  pen.beginPath();
  triangle(pen, cell, action, 0, 0.5, 0.5);
  pen.fillStyle = colour;
  pen.fill();
}

/** Arrows make way for numbers: at the edges around one number, and at the centre between four. */
function arrowheads(path, cell, best, atEdges, numbered) {
  const tied = best & (best - 1);
  const shape = atEdges
    ? [0.44, 0.33, 0.085]
    : numbered
      ? [0.115, 0.045, 0.045]
      : tied
        ? [0.4, 0.12, 0.14]
        : [0.28, -0.2, 0.2];
  STEPS.forEach((_, action) => (best >> action) & 1 && triangle(path, cell, action, ...shape));
}
