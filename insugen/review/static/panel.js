// The panel beside a photo: its name, its objects, and what can be done to the chosen one.

import { askForClass, classes, describe, isString, swatch } from "./dataset.js";
import { button, byId, fill, html } from "./dom.js";

const MARKS = { open: "", accepted: "✓", rejected: "✕" };
const WIDE = { class: "wide" };

export const mayHaveOutline = (object) => object && (object.outline || isString(object.class));

export function drawFacts({ name, size, split, done }) {
  const folders = name.split("/");
  byId("photo-name").textContent = folders.pop();
  const facts = [folders.join("/"), size.join(" × "), split].filter(Boolean).join(" · ");
  fill(byId("photo-facts"), facts, done && html("span", { class: "pill" }, "✓ Done"));
}

/** `objects` is null while there is no picture to judge them by. */
export function drawObjects(objects, selected, choose) {
  const row = (object) =>
    html(
      "button",
      {
        role: "option",
        "aria-selected": object === selected,
        "data-state": object.state,
        tabindex: -1,
        onclick: () => choose(object),
      },
      swatch(object.class),
      html("span", { class: "name", title: object.class }, object.class),
      html("span", { class: "count" }, describe(object)),
      html("span", { class: "mark" }, MARKS[object.state]),
    );
  const none = objects?.length === 0 && html("p", { class: "soft" }, "This photo has no labels.");
  fill(byId("objects"), objects?.map(row), none);
  byId("objects").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

export function drawTools(object, judge, toggleOutline) {
  const outlineText = object?.outline ? "Keep only its box" : "Fit a rectangle";
  fill(
    byId("object-tools"),
    object && [
      object.note && html("p", { class: "remark" }, object.note),
      button("Accept", "A", () => judge({})),
      button("Reject", "R", () => judge({ reject: true })),
      object.fix && button("Take the model's correction", "F", () => judge({ action: "fix" }), WIDE),
      mayHaveOutline(object) && button(outlineText, "O", toggleOutline, WIDE),
    ],
  );
}

export function drawPalette(title, chosen, choose) {
  const row = ({ name }, index) => {
    const label = [swatch(name), html("span", { class: "name" }, name)];
    return button(label, index < 9 && index + 1, () => choose(name), { "aria-pressed": name === chosen });
  };
  byId("palette-title").textContent = title;
  const add = button(html("span", { class: "name soft" }, "Add a class…"), null, askForClass);
  fill(byId("palette"), classes().map(row), add);
}
