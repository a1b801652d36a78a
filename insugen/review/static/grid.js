// The grid. A page is as many cards as fit the window, so accepting a page accepts only what was seen.

import { get } from "./api.js";
import { Card, fetchPicture } from "./cards.js";
import { classes, dataset } from "./dataset.js";
import { decide, remember, settled } from "./decisions.js";
import { button, byId, counted, fill, html, keyHints, number, showMessage, toast } from "./dom.js";
import { filterEvents, filters, isNarrowed, resetFilters, setFilters } from "./filters.js";
import { status } from "./status.js";

const CARD_WIDTHS = [200, 265, 360, 520];
const CAPTION_AND_GAP = 40;
const area = byId("cards");

let cards = [];
let [offset, total, selected, columns] = [0, 0, 0, 1];
let [widthStep, level] = [1, true];
let loads = 0;
let turning = false;
let waitsForModel = true;
let openPhoto;

const place = () => ({ filters: { ...filters }, offset, selected });

function measure() {
  const { width, height } = area.getBoundingClientRect();
  columns = Math.max(1, Math.floor(width / CARD_WIDTHS[widthStep]));
  const shape = filters.view === "photos" ? 1.6 : 2.1;
  const rows = Math.max(1, Math.round(height / (width / columns / shape + CAPTION_AND_GAP)));
  area.style.gridTemplate = `repeat(${rows}, minmax(0, 1fr)) / repeat(${columns}, minmax(0, 1fr))`;
  const pixels = (side) => Math.max(16, Math.min(2048, Math.round(side * devicePixelRatio)));
  const layout = {
    width: pixels(width / columns - 10),
    height: pixels(height / rows - CAPTION_AND_GAP),
    level,
  };
  return { limit: columns * rows, layout };
}

const modelIsBusy = () => filters.flagged && waitsForModel && status.model?.running;

/** Show the page that starts at `start`, with its card `choose` selected. */
export async function loadPage(start = offset, choose = selected) {
  const load = ++loads;
  const { limit, layout } = measure();
  turning = true;
  try {
    await settled();
    // The page after this one comes too, so that its pictures are ready when the person gets there.
    const page = modelIsBusy()
      ? { total: 0, cards: [], photos: [] }
      : await get("page", { ...filters, offset: start, limit: 2 * limit });
    if (load !== loads) return;
    if (start > 0 && !page.cards.length) return await loadPage(0, 0);
    page.photos.forEach(remember);
    [offset, total] = [start, page.total];
    cards = page.cards.slice(0, limit).map((card) => new Card(card, layout, actions));
    fill(
      area,
      cards.map((card) => card.element),
    );
    select(choose);
    drawGrid();
    prefetch(page, limit, layout, load);
  } catch (error) {
    cards = [];
    fill(area);
    drawFooter();
    showMessage(
      byId("grid-message"),
      "The labels could not be loaded",
      error.message,
      button("Try again", null, () => loadPage()),
    );
  } finally {
    if (load === loads) turning = false;
  }
}

async function prefetch(page, limit, layout, load) {
  await Promise.all(cards.map((card) => card.loaded));
  if (load === loads) drawFooter();
  for (const card of page.cards.slice(limit)) {
    if (load !== loads || byId("grid-view").hidden) return;
    await fetchPicture(
      card,
      page.photos.find(({ number }) => number === card.photo),
      layout,
    ).catch(() => {});
  }
}

export function drawGrid() {
  cards.forEach((card) => card.draw());
  drawFooter();
  showMessage(byId("grid-message"), ...(cards.length ? [] : emptiness()));
}

function drawFooter() {
  const objects = filters.view === "objects";
  const open = cards.filter((card) => card.state === "open").length;
  const noun = objects ? "object" : "photo";
  byId("range").textContent = cards.length
    ? `${number(offset + 1)}–${number(offset + cards.length)} of ${counted(total, noun)}`
    : "";
  byId("previous-page").disabled = offset === 0;
  byId("next-page").disabled = offset + cards.length >= total;
  byId("accept-page").disabled = !cards.length;
  const verb = objects
    ? `Accept ${open === cards.length ? "all" : "the other"} ${open}`
    : `Mark ${open} done`;
  fill(byId("accept-page"), open ? verb : "Next page", " ", html("kbd", {}, "Space"));
  byId("reject-page").hidden = !objects || !open;
  fill(byId("reject-page"), `Reject ${open} `, html("kbd", {}, "X"));
  const fixes = cards.some((card) => card.object?.fix) ? [["F", "fix"]] : [];
  const hints = objects ? [["A", "accept"], ["R", "reject"], ...fixes, ["1–9", "class"]] : [["A", "done"]];
  fill(byId("grid-hints"), keyHints(...hints, ["Enter", "open"]));
}

/** The heading, text and buttons that stand in for an empty page. */
function emptiness() {
  const { states, photos, done } = dataset.counts;
  const primary = { class: "primary" };
  if (modelIsBusy()) {
    const { done: looked, total: all } = status.model;
    return [
      "The model is looking for label errors",
      `It has seen ${number(looked)} of ${counted(all, "photo")}. The likeliest errors will come first.`,
      html("progress", { value: looked, max: all }),
      button("Show what it has found so far", null, () => ((waitsForModel = false), loadPage(0, 0))),
    ];
  }
  const everything = button("Show everything to review", null, () => resetFilters(), primary);
  if (filters.flagged && filters.state === "open")
    return ["The model has no further doubts", status.model?.running && "It is still looking.", everything];
  if (isNarrowed() || filters.state !== "open") return ["Nothing passes these filters", null, everything];
  if (done === photos)
    return [
      "Every photo is reviewed",
      `The labels are in ${status.folder}. Press Ctrl-C in the terminal to finish.`,
    ];
  return [
    states.accepted || states.rejected ? "Every object has been decided" : "These photos have no labels yet",
    `${counted(photos - done, "photo")} can still be checked for missed objects and marked done.`,
    button("Go through the photos", null, () => setFilters({ view: "photos" }), primary),
  ];
}

function select(index) {
  selected = Math.max(0, Math.min(index, cards.length - 1));
  cards.forEach((card, n) => card.element.setAttribute("aria-selected", n === selected));
}

/** Decided cards keep their place on this page, but have mostly left the list that the pages are cut from. */
function stillListed({ state, object }) {
  return [null, state].includes(filters.state) && (!object || [null, object.class].includes(filters.class));
}

async function nextPage() {
  if (turning) return;
  turning = true;
  await settled();
  await loadPage(offset + cards.filter(stillListed).length, 0);
}

const previousPage = () => loadPage(Math.max(0, offset - measure().limit), 0);

function changesFor(chosen, edit) {
  const numbers = [...new Set(chosen.map((card) => card.photo))];
  if (filters.view === "photos") return numbers.map((photo) => ({ photo, done: true }));
  return numbers.map((photo) => ({
    photo,
    edits: chosen.filter((card) => card.photo === photo).map(({ id }) => ({ id, ...edit })),
  }));
}

function decideOn(card, edit) {
  if (!card || turning || (!card.object && Object.keys(edit).length)) return;
  select(cards.indexOf(card));
  decide(changesFor([card], edit), place());
  select(selected + 1);
}

/** Decide alike on all that is still open on this page, and go on. */
async function finishPage(edit) {
  if (turning || !cards.length || (edit.reject && filters.view === "photos")) return;
  if (cards.some((card) => !card.seen && !card.failure)) return toast("The pictures are still loading.");
  turning = true;
  await settled();
  const open = cards.filter((card) => card.seen && card.state === "open");
  const saved = !open.length || (await decide(changesFor(open, edit), place()));
  turning = false;
  if (saved) await nextPage();
}

const acceptPage = () => finishPage({});
const rejectPage = () => finishPage({ reject: true });

const actions = {
  select: (card) => select(cards.indexOf(card)),
  open: (card) => card && openPhoto(card.photo, card.id),
  accept: (card) => decideOn(card, {}),
  reject: (card) => decideOn(card, { reject: true }),
  fix: (card) => card?.object?.fix && decideOn(card, { action: "fix" }),
};

function resize(step) {
  widthStep = Math.max(0, Math.min(widthStep + step, CARD_WIDTHS.length - 1));
  loadPage();
}

const onSelected = (action) => () => actions[action](cards[selected]);

export const gridKeys = [
  { keys: [" "], shown: "Space", text: "Accept what is still open on this page, and go on", run: acceptPage },
  { keys: ["x"], text: "Reject what is still open on this page, and go on", run: rejectPage },
  { keys: ["a"], text: "Accept", run: onSelected("accept") },
  { keys: ["r", "Delete", "Backspace"], shown: "R", text: "Reject", run: onSelected("reject") },
  { keys: ["f"], text: "Take the model's correction", run: onSelected("fix") },
  {
    keys: [..."123456789"],
    shown: "1–9",
    text: "Change the class",
    run: (key) => classes()[key - 1] && decideOn(cards[selected], { class: classes()[key - 1].name }),
  },
  { keys: ["Enter"], text: "Open the photo", run: onSelected("open") },
  {
    keys: ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"],
    shown: "← ↑ ↓ →",
    text: "Choose a card",
    repeats: true,
    run: (key) =>
      select(selected + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key]),
  },
  { keys: [",", "PageUp"], shown: ",", text: "Previous page", run: previousPage },
  { keys: [".", "PageDown"], shown: ".", text: "Next page, without accepting", run: nextPage },
  {
    keys: ["+", "=", "-"],
    shown: "+ −",
    text: "Larger or smaller cards",
    run: (key) => resize(key === "-" ? -1 : 1),
  },
  {
    keys: ["l"],
    text: "Level the strings, or leave them as they lie",
    run: () => ((level = !level), loadPage()),
  },
  {
    keys: ["v"],
    text: "Switch between objects and photos",
    run: () => setFilters({ view: filters.view === "photos" ? "objects" : "photos", state: "open" }),
  },
];

/** `open` is called with a photo's number and an object's id. */
export function startGrid(open) {
  openPhoto = open;
  byId("accept-page").onclick = acceptPage;
  byId("reject-page").onclick = rejectPage;
  byId("next-page").onclick = nextPage;
  byId("previous-page").onclick = previousPage;
  filterEvents.addEventListener("change", () => loadPage(0, 0));
  dataset.addEventListener("change", () => !cards.length && !turning && drawGrid());
  status.addEventListener("model", () => !cards.length && !byId("grid-view").hidden && loadPage(0, 0));
  let timer;
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(() => !byId("grid-view").hidden && loadPage(), 200);
  });
  return loadPage(0, 0);
}
