// Building elements. Text only ever becomes text nodes, so a name in a dataset cannot become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(2).filter((child) => child || child === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "colour") element.style.setProperty("--colour", value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "class") element.setAttribute(name, present([value]).join(" "));
    else if (name.startsWith("aria-") || (value !== false && value != null))
      element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const button = (text, key, onclick, attributes = {}) =>
  html("button", { onclick, ...attributes }, text, key && [" ", html("kbd", {}, key)]);

export const keyHints = (...pairs) =>
  pairs.map(([key, text]) => html("span", {}, html("kbd", {}, key), ` ${text}`));

export const number = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Say why there is nothing to see. Without a heading, the message is taken away. */
export function showMessage(element, heading, text, ...more) {
  element.hidden = !heading;
  fill(element, html("h2", {}, heading), text && html("p", {}, text), more);
}

let toastTimer;

export function toast(text, failed = false) {
  const element = byId("toast");
  element.textContent = text;
  element.classList.toggle("failed", failed);
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), failed ? 9000 : 2500);
}
