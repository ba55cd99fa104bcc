// Build elements and write numbers. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
}

export const icon = (name) => svg("svg", { class: "icon" }, svg("use", { href: `#i-${name}` }));

/** Fill `parent` with buttons of which one is pressed. Returns a function that shows which. */
export function segments(parent, titles, choose) {
  const button = ([value, title]) => html("button", { value, onclick: () => choose(value) }, title);
  fill(parent, Object.entries(titles).map(button));
  return (chosen) => {
    for (const child of parent.children) child.setAttribute("aria-pressed", child.value === chosen);
  };
}

/** Disable a button, but let it keep the keyboard's focus. */
export function enable(button, enabled) {
  button.setAttribute("aria-disabled", !enabled);
}
export const isEnabled = (button) => button.getAttribute("aria-disabled") !== "true";

const minus = (text) => text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−");

export function precise(value, digits = 5) {
  if (value == null) return "–";
  const rounded = Number(value.toPrecision(digits));
  const extreme = rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7);
  return minus(extreme ? rounded.toExponential().replace("+", "") : String(rounded));
}

/** A value in about `digits` digits, with the same decimals as all others up to `size`. */
export function aligned(value, size, digits) {
  if (Math.abs(value) >= 1e5 || (size < 1e-2 && size > 0)) return precise(value, 2);
  const whole = Math.max(size, Math.abs(value), 1).toFixed(0).length;
  return minus(value.toFixed(Math.max(0, digits - whole)));
}

export const signed = (value) => (value > 0 ? "+" : "") + precise(value, 4);
export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const prefersStillness = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
