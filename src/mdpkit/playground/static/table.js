// A model with no map, as a table with a row for each state. It stands in for a board.

import { aligned, fill, html, whole } from "./dom.js";

export class Table {
  /** `touched(cell)` hears of clicks. A row's name is its position. */
  constructor(touched) {
    this.element = html("div", { class: "listing", tabindex: 0, role: "group" });
    this.element.addEventListener("pointerdown", ({ target }) => {
      const row = target.closest("tbody tr");
      if (row) touched({ name: row.sectionRowIndex }, false);
    });
  }

  draw(panel, { world, colours, layer, arrows, selected, active }) {
    const number = (value, best) =>
      value == null
        ? html("td", { class: "number" }, "–")
        : html(
            "td",
            { class: `number${best ? " best" : ""}`, style: { background: colours.value(value) } },
            aligned(value, colours.size, 5),
          );
    const isBest = (state, action) =>
      arrows && panel.visits?.[state] !== 0 && (panel.best?.[state] >> action) & 1;
    const visits = layer === "visits" && panel.visits;
    const policy = arrows && !panel.q && Boolean(panel.best); // among Q-values, the best is marked instead
    function numbers(state) {
      if (visits)
        return html(
          "td",
          { class: "number", style: { background: colours.visited(visits[state]) } },
          whole(visits[state]),
        );
      return panel.q
        ? panel.q[state].map((q, action) => number(q, isBest(state, action)))
        : number(panel.values?.[state]);
    }
    function actions(state) {
      if (world.terminal[state]) return "(ends)";
      return world.actions.filter((_, action) => isBest(state, action)).join(", ");
    }
    const row = (name, state) =>
      html(
        "tr",
        {
          class: `${state === selected && active ? "selected" : ""} ${state === panel.walker ? "here" : ""}`,
        },
        html("th", { scope: "row" }, name),
        numbers(state),
        policy && html("td", {}, actions(state)),
      );
    const headings = visits ? ["Visits"] : panel.q ? world.actions : [world.minimize ? "Cost" : "Utility"];
    const head = html(
      "tr",
      {},
      html("th", {}, "State"),
      headings.map((name) => html("th", { class: "number" }, name)),
      policy && html("th", {}, "Policy"),
    );
    this.element.setAttribute("aria-label", panel.title);
    fill(this.element, html("table", {}, html("thead", {}, head), html("tbody", {}, world.states.map(row))));
  }
}
