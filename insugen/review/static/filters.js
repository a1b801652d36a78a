// The grid's filters. They live in the address, so a reload keeps them.

import { classes, dataset, ORIGINS, swatch } from "./dataset.js";
import { byId, fill, html, number } from "./dom.js";

const DEFAULTS = {
  view: "objects",
  state: "open",
  class: null,
  split: null,
  origin: null,
  flagged: false,
  low: 0,
  high: 1,
  order: "doubtful",
};

function fromAddress() {
  try {
    return JSON.parse(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return {};
  }
}

export const filters = { ...DEFAULTS, ...fromAddress() };
export const filterEvents = new EventTarget();

export const isNarrowed = () =>
  ["class", "split", "origin", "flagged", "low", "high"].some((n) => filters[n] !== DEFAULTS[n]);

/** Without telling the grid, for a caller that loads it itself. */
export function assignFilters(values) {
  Object.assign(filters, values);
  const changed = Object.entries(filters).filter(([name, value]) => value !== DEFAULTS[name]);
  history.replaceState(
    history.state,
    "",
    `#${encodeURIComponent(JSON.stringify(Object.fromEntries(changed)))}`,
  );
  drawFilters();
}

export function setFilters(values) {
  assignFilters(values);
  filterEvents.dispatchEvent(new Event("change"));
}

export const resetFilters = (values) => setFilters({ ...DEFAULTS, view: filters.view, ...values });

function choice(name, value, text, count, more) {
  const chosen = filters[name] === value;
  // A second click takes a filter off again.
  const onclick = () => setFilters({ [name]: chosen && name !== "state" ? DEFAULTS[name] : value });
  return html(
    "button",
    { "aria-pressed": chosen, "data-filter": `${name}=${value}`, onclick },
    more?.before,
    html("span", { class: "name", title: text }, text),
    more?.after,
    count !== undefined && html("span", { class: "count" }, number(count)),
  );
}

const group = (title, ...rows) => [html("h3", {}, title), html("div", { class: "list" }, rows)];

function slider(name, text) {
  const shown = html("span", { class: "count" }, filters[name].toFixed(2));
  const input = html("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.05,
    value: filters[name],
    "data-filter": name,
    oninput: () => (shown.textContent = input.valueAsNumber.toFixed(2)),
    onchange: () => setFilters({ [name]: input.valueAsNumber }),
    onpointerup: () => input.blur(),
  });
  return html("label", { class: "slider" }, html("span", {}, text), input, shown);
}

function stateChoices({ states, photos, done }) {
  if (filters.view === "photos") {
    return [
      choice("state", "open", "To review", photos - done),
      choice("state", "accepted", "Done", done),
      choice("state", null, "All", photos),
    ];
  }
  const { open = 0, accepted = 0, rejected = 0 } = states;
  return [
    choice("state", "open", "To review", open),
    choice("state", "accepted", "Accepted", accepted),
    choice("state", "rejected", "Rejected", rejected),
    choice("state", null, "All", open + accepted + rejected),
  ];
}

function drawFilters() {
  const { counts } = dataset;
  const focused = document.activeElement.matches(":focus-visible") && document.activeElement.dataset.filter;
  const origins = Object.keys(ORIGINS).filter(
    (origin) => counts.origins[origin] || filters.origin === origin,
  );
  const splits = Object.entries(counts.splits);
  const tab = (view, text) =>
    html(
      "button",
      {
        "aria-pressed": filters.view === view,
        "data-filter": view,
        onclick: () => setFilters({ view, state: "open" }),
      },
      text,
    );
  const classChoice = ({ name, count }, index) =>
    choice("class", name, name, count, {
      before: swatch(name),
      after: index < 9 && html("kbd", {}, index + 1),
    });
  fill(
    byId("filters"),
    html("div", { class: "tabs" }, tab("objects", "Objects"), tab("photos", "Photos")),
    group(
      "State",
      stateChoices(counts),
      (counts.flagged > 0 || filters.flagged) && choice("flagged", true, "The model doubts", counts.flagged),
    ),
    classes().length > 0 && group("Class", classes().map(classChoice)),
    origins.length > 0 &&
      group(
        "Origin",
        origins.map((origin) => choice("origin", origin, ORIGINS[origin], counts.origins[origin] ?? 0)),
      ),
    splits.length > 1 &&
      group(
        "Split, in photos",
        splits.map(([split, count]) => choice("split", split, split, count)),
      ),
    counts.scored && group("Score", slider("low", "From"), slider("high", "To")),
    group(
      "Order",
      choice("order", "doubtful", "Most doubtful first"),
      choice("order", "sure", "Surest first"),
      choice("order", "name", "By photo name"),
    ),
  );
  if (focused)
    [...byId("filters").querySelectorAll("[data-filter]")].find((e) => e.dataset.filter === focused)?.focus();
}

dataset.addEventListener("change", drawFilters);
