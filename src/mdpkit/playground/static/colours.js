// The colour scales. Their ends come from the world, never from the run, so that they hold still.

import { fill, html, precise } from "./dom.js";

const MOST_VISITS = 100_000;
const SHADES = 64;

const THEMES = {
  light: {
    good: [
      [246, 246, 243],
      [163, 219, 205],
      [62, 176, 155],
    ],
    bad: [
      [246, 246, 243],
      [247, 190, 168],
      [232, 116, 86],
    ],
    visits: [
      [246, 246, 243],
      [203, 196, 242],
      [143, 128, 226],
    ],
    ink: "#17202b",
    line: "#ffffff",
    wall: "#56606e",
    faint: "rgb(23 32 43 / 0.16)",
  },
  dark: {
    good: [
      [39, 45, 55],
      [25, 87, 82],
      [16, 128, 110],
    ],
    bad: [
      [39, 45, 55],
      [112, 58, 51],
      [184, 76, 52],
    ],
    visits: [
      [39, 45, 55],
      [70, 64, 128],
      [108, 92, 208],
    ],
    ink: "#f1f4f8",
    line: "#191d25",
    wall: "#727c8c",
    faint: "rgb(255 255 255 / 0.18)",
  },
};

function ramp([low, middle, high]) {
  return Array.from({ length: SHADES + 1 }, (_, shade) => {
    const [from, to, part] = shade < SHADES / 2 ? [low, middle, shade] : [middle, high, shade - SHADES / 2];
    return `rgb(${from.map((channel, at) => Math.round(channel + ((to[at] - channel) * part * 2) / SHADES))})`;
  });
}

export function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

export function palette({ scale: [low, high], world }) {
  const theme = THEMES[isDark() ? "dark" : "light"];
  const [good, bad, visits] = [theme.good, theme.bad, theme.visits].map(ramp);
  const [above, below] = world.minimize ? [bad, good] : [good, bad];
  const shade = (colours, part) => colours[Math.round(Math.min(part, 1) * SHADES)];
  // Each side of zero reaches at least a tenth as far as the other, so that small strays stay pale.
  const size = Math.max(-low, high) || 1;
  const [least, most] = [Math.min(low, -size / 10), Math.max(high, size / 10)];
  return {
    ...theme,
    low,
    high,
    size,
    value: (value) => (value < 0 ? shade(below, value / least) : shade(above, value / most)),
    visited: (count) => shade(visits, Math.log1p(count) / Math.log1p(MOST_VISITS)),
  };
}

export function showScale(element, colours, layer) {
  const { low, high } = colours;
  const colourAt = (part) =>
    layer === "visits" ? colours.visited(MOST_VISITS ** part - 1) : colours.value(low + part * (high - low));
  const stops = Array.from({ length: 25 }, (_, stop) => colourAt(stop / 24));
  const [first, last] =
    layer === "visits" ? ["0", "100,000 visits, log scale"] : [precise(low, 3), precise(high, 3)];
  fill(element, first, html("span", { style: { background: `linear-gradient(to right, ${stops})` } }), last);
}
