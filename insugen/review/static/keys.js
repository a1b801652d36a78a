// The keyboard. The help is drawn from the same tables that the keys are looked up in.

import { button, byId, fill, html } from "./dom.js";

export function showHelp(sections) {
  const row = ({ keys, shown, text }) => [
    html("dt", {}, html("kbd", {}, shown ?? keys[0].replace(/^.$/, (key) => key.toUpperCase()))),
    html("dd", {}, text),
  ];
  const section = ([title, bindings]) =>
    html("section", {}, html("h3", {}, title), html("dl", {}, bindings.map(row)));
  fill(
    byId("help"),
    html("div", { class: "columns" }, Object.entries(sections).map(section)),
    html(
      "p",
      { class: "soft" },
      "In a photo, drag to pan, drag a handle to reshape, and drag with Shift to move the chosen object.",
    ),
    button("Close", "Esc", () => byId("help").close()),
  );
  byId("help").showModal();
}

/** `bindings` gives those that apply at the moment. */
export function listen(bindings) {
  // A clicked button would otherwise keep the focus, and take the next Space or Enter for itself.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
  addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const { target } = event;
    const native =
      (target.matches("button") && [" ", "Enter"].includes(key)) ||
      (target.matches("input") && key.startsWith("Arrow"));
    const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !["z", "y"].includes(key);
    const binding = bindings().find(({ keys }) => keys.includes(key));
    if (!binding || native || shortcut || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    // A key that is held down must not decide about what nobody has seen.
    if (!event.repeat || binding.repeats) binding.run(key, event);
  });
}
