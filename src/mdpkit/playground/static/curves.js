// The progress of each algorithm: its error against the exact answer, or its second measure.

import { chart, dot, linear, logarithmic, polyline } from "./chart.js";
import { fill, html, segments } from "./dom.js";

const MEASURES = {
  learn: { 1: ["Error", "RMS error of the estimates"], 2: ["Return", "Return of an episode"] },
  plan: { 1: ["Error", "Largest error of any state"], 2: ["Change", "Largest change"] },
};
const SMALLEST = 1e-10;

export class Curves {
  #measure = "1"; // a position in a curve's points
  #mode = null;

  constructor(element, redraw) {
    this.redraw = redraw;
    this.title = html("h2");
    this.choices = html("div", { class: "segments small", role: "group", "aria-label": "Measure" });
    this.log = html("input", { type: "checkbox", onchange: redraw });
    this.figure = html("div");
    this.key = html("div", { class: "key" });
    this.logLabel = html("label", { class: "check" }, this.log, "Log");
    fill(
      element,
      html("div", { class: "heading" }, this.title, this.choices),
      this.figure,
      html("div", { class: "heading" }, this.key, this.logLabel),
    );
  }

  draw(frame, width) {
    const { mode } = frame.scene;
    if (mode !== this.#mode) this.#enter(mode);
    this.showChoice(this.#measure);
    const [, title] = MEASURES[mode][this.#measure];
    const panels = frame.panels.filter((panel) => panel.curve);
    const lines = panels.map(({ curve }) =>
      curve.map((point) => [point[0], point[this.#measure]]).filter(([, y]) => y != null),
    );
    const [times, heights] = [0, 1].map((axis) => lines.flat().map((point) => point[axis]));
    this.logLabel.hidden = mode === "learn" && this.#measure === "2"; // returns can be negative
    const positive = heights.filter((height) => height > SMALLEST);
    const y =
      this.log.checked && !this.logLabel.hidden && positive.length
        ? logarithmic(
            Math.min(...positive, ...(positive.length < heights.length ? [SMALLEST] : [])),
            Math.max(...positive),
          )
        : linear(Math.min(0, ...heights), Math.max(0, ...heights));
    const x = linear(0, Math.max(10, ...times), { whole: true });
    const xLabel = `${Object.keys(frame.counts)[0] ?? "step"}s`;
    const marks = (place) =>
      lines.map((points, at) => {
        const placed = points.map((point) => place(...point));
        return (
          placed.length > 0 && [polyline(placed, `line series-${at}`), dot(placed.at(-1), `series-${at}`)]
        );
      });
    this.title.textContent = title;
    fill(this.figure, chart({ width, height: 212, x, y, xLabel, title }, marks));
    fill(
      this.key,
      panels.map((panel, at) => html("span", {}, html("i", { class: `swatch series-${at}` }), panel.title)),
    );
  }

  #enter(mode) {
    this.#mode = mode;
    this.#measure = "1";
    this.log.checked = mode === "plan";
    const titles = Object.fromEntries(Object.entries(MEASURES[mode]).map(([key, [name]]) => [key, name]));
    this.showChoice = segments(this.choices, titles, (measure) => {
      this.#measure = measure;
      this.redraw();
    });
  }
}
