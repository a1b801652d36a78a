// Starts the page, and switches between the grid and a photo.

import { dataset, refreshCounts } from "./dataset.js";
import { events, redo, undo } from "./decisions.js";
import { byId, showMessage } from "./dom.js";
import { assignFilters } from "./filters.js";
import { drawGrid, gridKeys, loadPage, startGrid } from "./grid.js";
import { listen, showHelp } from "./keys.js";
import { drawPhoto, openPhoto, photoKeys, reloadPhoto, startPhotoView } from "./photo.js";
import { status, watchStatus } from "./status.js";

const inGrid = () => !byId("grid-view").hidden;

function switchTo(view) {
  byId("grid-view").hidden = view !== "grid";
  byId("photo-view").hidden = view !== "photo";
}

function toGrid(...page) {
  switchTo("grid");
  loadPage(...page);
}

function toPhoto(photo, id) {
  const keepQueue = !inGrid();
  // So that the browser's Back button leads to the grid, and not away from the review.
  if (!history.state) history.pushState("photo", "");
  switchTo("photo");
  openPhoto(photo, id, keepQueue);
}

let [counting, countAgain] = [false, false];

/** Counting walks the whole dataset, so quick decisions share one request. */
async function recount() {
  countAgain = true;
  if (counting) return;
  counting = true;
  while (countAgain) {
    countAgain = false;
    await refreshCounts().catch(() => {}); // the status line reports a server that has gone
  }
  counting = false;
}

function revisit(place) {
  if (!place.filters) return toPhoto(place.photo, place.id);
  assignFilters(place.filters);
  toGrid(place.offset, place.selected);
}

const help = () => showHelp({ "In the grid": gridKeys, "In a photo": photoKeys, Anywhere: commonKeys });

const commonKeys = [
  { keys: ["z"], text: "Undo", run: (key, { shiftKey }) => (shiftKey ? redo() : undo()) },
  { keys: ["y"], text: "Redo", run: redo },
  {
    keys: ["h"],
    text: "Hide the labels, or show them again",
    run: () => document.body.classList.toggle("bare"),
  },
  { keys: ["?"], text: "Show these keys", run: help },
];

async function start() {
  await Promise.all([refreshCounts(), watchStatus()]);
  if (!location.hash) {
    const empty = !Object.keys(dataset.counts.states).length;
    assignFilters(status.model ? { flagged: true } : { view: empty ? "photos" : "objects" });
  }
  events.addEventListener("saved", () => (inGrid() ? drawGrid() : drawPhoto()));
  events.addEventListener("stale", () => (inGrid() ? loadPage() : reloadPhoto()));
  events.addEventListener("revisit", ({ detail }) => revisit(detail));
  for (const name of ["saved", "stale", "revisit"]) events.addEventListener(name, recount);
  addEventListener("popstate", () => !inGrid() && toGrid());
  byId("undo").onclick = undo;
  byId("redo").onclick = redo;
  byId("show-help").onclick = help;
  listen(() => [...(inGrid() ? gridKeys : photoKeys), ...commonKeys]);
  startPhotoView(() => toGrid());
  await startGrid(toPhoto);
}

start().catch((error) => showMessage(byId("grid-message"), "The labels could not be loaded", error.message));
