// The arithmetic behind the selected state's number: a backup, or a learner's last updates.

import { counted, fill, html, precise, whole } from "./dom.js";

export function showDetail(element, detail, { name, source }) {
  if (!detail) {
    const note =
      name == null ? "Click a state to see the arithmetic behind its number." : "A wall has no utility.";
    return fill(
      element,
      html("div", { class: "heading" }, html("h2", {}, "Inspector")),
      html("p", { class: "note" }, note),
    );
  }
  const fact = (label, text) =>
    html("span", { class: "fact" }, `${label} `, html("b", { "data-fact": label }, text));
  fill(
    element,
    html(
      "div",
      { class: "heading" },
      html("h2", {}, `State ${name}`, html("span", {}, source)),
      html(
        "div",
        { class: "facts" },
        detail.value != null && fact(detail.updates ? "estimate" : "utility", precise(detail.value)),
        detail.exact != null && fact("exact", precise(detail.exact)),
        detail.visits != null && fact("visits", whole(detail.visits)),
      ),
    ),
    html("p", { class: "note" }, detail.note),
    detail.actions &&
      html(
        "div",
        { class: "sums" },
        detail.actions.map((action) => backup(action, detail.discount)),
      ),
    detail.actions &&
      html("p", { class: "note" }, "Each line is probability × (reward + discount × utility of the next state)."),
    detail.updates &&
      html(
        "div",
        { class: `sums${detail.updates.length > 1 ? " brief" : ""}` },
        detail.updates.map((one) => update(one, detail.target, detail.updates.length > 1 ? 4 : 5)),
      ),
  );
}

const row = (...cells) =>
  html(
    "tr",
    {},
    cells.map((cell) => html("td", {}, cell)),
  );

function backup({ action, q, chosen, terms, rest: [others, theirSum] }, discount) {
  const term = ({ probability, reward, value, next_state, ends }, at) =>
    row(
      at ? "+" : "",
      `${precise(probability, 4)} × (${precise(reward)} + ${precise(discount, 8)} × ${precise(value)})`,
      ends ? "ends" : `→${next_state}`,
    );
  return html(
    "div",
    { class: `sum${chosen ? " chosen" : ""}` },
    html("h3", {}, html("span", {}, `Q(${action})`), html("b", {}, precise(q))),
    html(
      "table",
      { class: "terms" },
      terms.map(term),
      others > 0 && row("+", precise(theirSum), counted(others, "more outcome")),
    ),
  );
}

function update(numbers, targetIs, digits) {
  const short = (value) => precise(value, digits);
  const { state, action, old, target, alpha, reward, discount, ahead, next_state, episode } = numbers;
  const symbol = action == null ? `U(${state})` : `Q(${action})`;
  const general = (text) => html("span", { class: "general" }, text);
  const line = (name, formula, worked, result) =>
    html(
      "div",
      { class: "working" },
      html("span", {}, name),
      html(
        "span",
        {},
        formula && general(`= ${formula}`),
        worked && `= ${worked} `,
        "=\u00a0",
        html("b", {}, short(result)),
      ),
    );
  let first = line("target", targetIs, null, target);
  if (reward != null && discount === 0)
    first = line("target", "the last reward, and what the end is worth", null, target);
  else if (reward != null) {
    first = line(
      "target",
      "reward + discount × next estimate",
      `${short(reward)} + ${precise(discount, 8)} × ${short(ahead)}`,
      target,
    );
  }
  return html(
    "div",
    { class: "sum" },
    html(
      "h3",
      {},
      html("span", {}, symbol),
      html("small", {}, `episode ${whole(episode)}`, next_state != null && `, to ${next_state}`),
    ),
    first,
    line(
      "new",
      "old + alpha × (target − old)",
      `${short(old)} + ${precise(alpha, 4)} × (${short(target)} ${old < 0 ? "+" : "−"} ${short(Math.abs(old))})`,
      numbers.new,
    ),
  );
}
