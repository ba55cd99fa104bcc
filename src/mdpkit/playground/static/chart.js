// Line charts as SVG.

import { precise, svg } from "./dom.js";

const MARGIN = { left: 52, right: 14, top: 10, bottom: 36 };

/** A linear axis with round ticks that covers `low` to `high`. */
export function linear(low, high, { whole = false } = {}) {
  if (!(high - low > 1e-9 * Math.abs(high))) high = low + Math.max(1, Math.abs(low));
  const rough = Math.max((high - low) / 5, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
  return { ticks, part: (value) => (value / step - first) / (last - first) };
}

/** A logarithmic axis. What lies under `low` is drawn at the bottom. */
export function logarithmic(low, high) {
  const top = Math.ceil(Math.log10(high));
  const stride = Math.ceil(Math.max(1, top - Math.floor(Math.log10(low))) / 5);
  const count = Math.max(1, Math.ceil((top - Math.log10(low)) / stride));
  const ticks = Array.from({ length: count + 1 }, (_, at) => 10 ** (top - at * stride));
  return { ticks, part: (value) => Math.max(0, 1 - (top - Math.log10(value)) / (count * stride)) };
}

/** `draw(place)` gives the marks, where `place(x, y)` is a position in the picture. */
export function chart({ width, height, x, y, xLabel, title }, draw) {
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const across = (value) => MARGIN.left + x.part(value) * (right - MARGIN.left);
  const down = (value) => bottom - y.part(value) * (bottom - MARGIN.top);
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const tick = (value) =>
    value >= 1e4 && value < 1e7 && value % 1e3 === 0 ? `${value / 1e3}k` : precise(value, 6);
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    y.ticks.map((value) => [
      svg("line", { class: "rule", x1: MARGIN.left, x2: right, y1: down(value), y2: down(value) }),
      label(MARGIN.left - 8, down(value) + 4, "end", tick(value)),
    ]),
    x.ticks.map((value) => label(across(value), bottom + 16, "middle", tick(value))),
    label((MARGIN.left + right) / 2, height - 3, "middle", xLabel),
    svg(
      "svg",
      {
        y: MARGIN.top - 5,
        height: bottom - MARGIN.top + 10,
        viewBox: `0 ${MARGIN.top - 5} ${width} ${bottom - MARGIN.top + 10}`,
      },
      draw((a, b) => [across(a), down(b)]),
    ),
  );
}

export const polyline = (points, className) =>
  svg("polyline", {
    class: className,
    points: points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" "),
  });

export const dot = ([cx, cy], className) => svg("circle", { class: className, cx, cy, r: 3.5 });
