// What holds for the whole dataset: its classes with their colours, and its counts.

import { get, post } from "./api.js";
import { byId, html, toast } from "./dom.js";

// Bright enough for any photo, and none is the green of "accepted" or the red of "rejected".
const COLOURS = [
  "#22d3ee",
  "#ffb020",
  "#f472d0",
  "#a78bfa",
  "#d4e157",
  "#60a5fa",
  "#ff8a65",
  "#d7b899",
  "#e5e7eb",
];

export const ORIGINS = {
  drawn: "Drawn",
  recovered: "Recovered",
  predicted: "Predicted",
  synthetic: "Synthetic",
};

export const dataset = Object.assign(new EventTarget(), { counts: null });

export async function refreshCounts() {
  dataset.counts = await get("counts");
  dataset.dispatchEvent(new Event("change"));
}

export const classes = () => dataset.counts.classes;

export const isString = (name) => classes().some((entry) => entry.string && entry.name === name);

export function colourOf(name) {
  const index = classes().findIndex((entry) => entry.name === name);
  return COLOURS[index] ?? `oklch(0.8 0.14 ${index * 137.5})`;
}

export const swatch = (name) => html("i", { class: "swatch", colour: colourOf(name) });

/** Where an object comes from, and how sure that source was. */
export function describe(object) {
  const origin = object.suggested ? "suggested" : object.origin;
  return [origin, object.score?.toFixed(2), object.difficult && "· difficult"].filter(Boolean).join(" ");
}

export function askForClass() {
  const dialog = byId("class-dialog");
  const form = dialog.querySelector("form");
  form.reset();
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    post("classes", form.elements.label.value).then(refreshCounts, (error) => toast(error.message, true));
  };
  dialog.showModal();
}
