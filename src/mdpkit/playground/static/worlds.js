// The Learn and Plan modes: the boards, the brushes, steering, and what lies under them.

import { Board } from "./board.js";
import { palette, showScale } from "./colours.js";
import { Curves } from "./curves.js";
import { showDetail } from "./detail.js";
import { byId, fill, html, icon, precise, segments } from "./dom.js";
import { STEPS, brushKind, layoutOf, painted, sameKind } from "./map.js";
import { Table } from "./table.js";

const LAYERS = { values: "Values", q: "Q", visits: "Visits" };
const BRUSHES = {
  inspect: "Inspect",
  wall: "Wall",
  reward: "Reward",
  exit: "Terminal",
  start: "Start",
  erase: "Erase",
};
const ARROWS = ["ArrowUp", "ArrowDown", "ArrowRight", "ArrowLeft"];

export class WorldView {
  #brush = "inspect";
  #stroke = null; // the kind of cell that this drag paints
  #cards = new Map();
  #built = {};
  #widths = {};

  constructor(connection, defaults, steer) {
    Object.assign(this, { connection, defaults, steer, sight: connection.sight });
    const redraw = () => this.draw(connection.frame, 0);
    this.curves = new Curves(byId("curves"), redraw);
    this.showLayer = segments(byId("layers"), LAYERS, (layer) => this.#look({ layer }));
    const showBrush = segments(byId("brushes"), BRUSHES, (brush) => {
      this.#brush = byId("boards").dataset.brush = brush;
      showBrush(brush);
      byId("amount").disabled = brush !== "reward" && brush !== "exit";
    });
    byId("brushes").firstChild.click();
    byId("arrows").addEventListener("change", redraw);
  }

  /** `duration` is the time that the walkers have for their trails. */
  draw(frame, duration) {
    const { scene, world, panels } = frame;
    const { sight } = this;
    this.#arrange(frame);
    if (scene.mode === "plan" && sight.layer === "visits") sight.layer = "values";
    this.showLayer(sight.layer);
    const colours = palette(frame);
    const active = panels.find((panel) => panel.id === sight.panel) ?? panels[0];
    const look = {
      layout: this.layout,
      world,
      colours,
      duration,
      layer: sight.layer,
      arrows: byId("arrows").checked,
      selected: sight.state,
    };
    for (const panel of panels) {
      const { figure, title, about, error } = this.#cards.get(panel.id);
      title.textContent = panel.title;
      about.textContent =
        sight.layer === "q" && panel.values && !panel.q ? "has no Q, so these are its values" : panel.about;
      fill(error, panel.error != null && ["error ", html("b", {}, precise(panel.error, 3))]);
      figure.draw(panel, { ...look, width: this.#widths.board, active: panel === active });
    }
    showScale(byId("scale"), colours, sight.layer);
    this.curves.draw(frame, this.#widths.chart);
    const name = scene.grid ? sight.state : world.states[sight.state];
    showDetail(byId("detail"), frame.detail, { name, source: active.title });
  }

  /** Measuring makes the browser lay out the page, so it is not done for every frame. */
  measure() {
    const [card] = this.#cards.values();
    this.#widths = { board: card?.figure.element.clientWidth, chart: this.curves.figure.clientWidth };
  }

  /** Select a state of a new world, so that the inspector has something to show. */
  selectFirst({ scene, world, panels }) {
    const state = world.starts[0] ?? 0;
    const panel = panels.findLast(({ curve }) => curve)?.id;
    return this.#look({ state: scene.grid ? this.layout.states[state].name : state, panel });
  }

  /** Returns whether the key was used. */
  pressed({ key, shiftKey, target }) {
    const { scene, world } = this.connection.frame;
    const direction = ARROWS.indexOf(key);
    const panel = target.closest("[data-panel]")?.dataset.panel;
    const cell = this.layout?.cells.find(({ name }) => name === this.sight.state) ?? this.layout?.cells[0];
    const within = (place, count) => Math.max(0, Math.min(count - 1, place));
    if (key === "Enter" && panel) {
      this.#touched(panel, cell ?? { name: this.sight.state ?? 0 }, false, true);
    } else if (direction < 0 || (!scene.grid && (!panel || direction > 1))) {
      return false;
    } else if (!scene.grid) {
      this.#look({ panel, state: within(this.sight.state + STEPS[direction][1], world.states.length) }, true);
    } else if (scene.mode === "learn" && this.#brush === "inspect" && !shiftKey) {
      this.steer(direction);
    } else {
      const [[across, down], { rows, columns, cells }] = [STEPS[direction], this.layout];
      const { name } = cells[within(cell.row + down, rows) * columns + within(cell.column + across, columns)];
      this.#look({ state: name, panel: panel ?? this.sight.panel }, true);
    }
    return true;
  }

  async #look(sight, aloud = false) {
    Object.assign(this.sight, sight);
    await this.connection.latest({ do: "look" });
    if (aloud) byId("spoken").textContent = byId("detail").firstChild.innerText;
  }

  #touched(panel, cell, dragging, aloud = false) {
    if (this.#brush === "inspect" || !this.layout) return this.#look({ state: cell.name, panel }, aloud);
    if (!dragging) {
      // A stroke that begins on its own kind of cell rubs out instead.
      const kind = brushKind(this.#brush, Number(byId("amount").value));
      this.#stroke = sameKind(kind, cell.kind) && this.#brush !== "start" ? brushKind("erase") : kind;
    }
    const kind = this.#stroke;
    Object.assign(this.sight, { state: cell.name, panel });
    return this.connection.change(({ grid }) => painted(grid, this.defaults, cell, kind), dragging);
  }

  #arrange({ scene: { grid, mode }, world, panels }) {
    if (this.#isNew("layout", grid && [grid.map, grid.legend, grid.origin]))
      this.layout = grid && layoutOf(grid, this.defaults);
    const wide = this.layout
      ? this.layout.columns >= 2 * this.layout.rows && this.layout.columns > 8
      : world.actions.length > 4;
    if (!this.#isNew("cards", [mode, !grid, wide, panels.map(({ id }) => id)])) return;
    const cards = new Map(panels.map((panel, at) => [panel.id, this.#card(panel, at, grid ? Board : Table)]));
    // Cards that stay are not taken out of the page, which would drop the focus or a stroke.
    for (const [id, { element }] of this.#cards) if (cards.get(id)?.element !== element) element.remove();
    [...cards.values()].forEach(
      ({ element }, at) =>
        element.isConnected || byId("boards").insertBefore(element, byId("boards").children[at]),
    );
    this.#cards = cards;
    byId("boards").classList.toggle("wide", wide);
    // Three wide boards leave a gap in their two columns, which the chart fills.
    if (wide && panels.length === 3) byId("boards").append(byId("curves"));
    else byId("detail").before(byId("curves"));
    byId("painting").hidden = !grid;
    byId("layers").lastChild.hidden = byId("pad").hidden = mode === "plan";
    const button = (name, action) =>
      html(
        "button",
        { class: grid && `square ${name}`, "aria-label": `Steer ${name}`, onclick: () => this.steer(action) },
        grid ? icon("arrow") : name,
      );
    fill(
      byId("pad"),
      html("span", { class: "caption" }, grid ? "Steer with the arrow keys" : "Take an action"),
      world.actions.map(button),
    );
    this.measure();
  }

  #card({ id, curve }, place, Figure) {
    if (this.#cards.get(id)?.figure instanceof Figure) return this.#cards.get(id);
    const figure = new Figure((cell, dragging) => this.#touched(id, cell, dragging));
    const [title, about, error] = [html("span"), html("span"), html("span", { class: "fact error" })];
    const heading = html("h2", {}, curve && html("i", { class: "swatch" }), title);
    const element = html(
      "article",
      { class: `card${curve ? ` series-${place}` : ""}`, "data-panel": id },
      heading,
      html("div", { class: "about" }, about, error),
      figure.element,
    );
    return { element, figure, title, about, error };
  }

  #isNew(part, description) {
    const [before, now] = [this.#built[part], JSON.stringify(description)];
    this.#built[part] = now;
    return now !== before;
  }
}
