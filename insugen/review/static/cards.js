// One card of the grid: an object, or with an id of null a whole photo.

import { cardPicture } from "./api.js";
import { describe, swatch } from "./dataset.js";
import { objectOf, photos } from "./decisions.js";
import { counted, fill, html, svg } from "./dom.js";
import { transformed } from "./geometry.js";
import { drawFix, drawShape } from "./shapes.js";

const fileName = (photo) => photo.name.split("/").pop();

export function fetchPicture({ id }, photo, layout) {
  const object = photo.objects.find((candidate) => candidate.id === id);
  return cardPicture(photo.number, { id, ...layout }, object?.box, object?.rectangle);
}

export class Card {
  /** Whether its picture is on screen. Nobody can have judged a card before that. */
  seen = false;
  #matrix = null;
  #image = html("img", { alt: "", draggable: "false" });
  #overlay = svg("svg");
  #note = html("p", { class: "note" });
  #tools = html("div", { class: "tools" });
  #caption = html("div", { class: "caption" });

  /** `actions` has select, open, accept, reject and fix, each of which takes the card. */
  constructor({ photo, id }, layout, actions) {
    Object.assign(this, { photo, id, actions });
    this.#overlay.setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
    this.element = html(
      "div",
      {
        class: "card loading",
        role: "option",
        onclick: () => actions.open(this),
        onpointermove: () => actions.select(this),
      },
      html("div", { class: "picture" }, this.#image, this.#overlay, this.#note, this.#tools),
      this.#caption,
    );
    this.draw();
    this.loaded = this.#load(layout);
  }

  async #load(layout) {
    try {
      const { url, matrix } = await fetchPicture(this, photos.get(this.photo), layout);
      this.#image.src = url;
      await this.#image.decode();
      this.#matrix = matrix;
      this.seen = true;
    } catch (error) {
      this.failure = `Cannot show this picture: ${error.message}`;
    }
    this.element.classList.remove("loading");
    this.draw();
  }

  get object() {
    return objectOf(this.photo, this.id);
  }

  get state() {
    return this.object?.state ?? (photos.get(this.photo).done ? "accepted" : "open");
  }

  #tool(action, sign, text) {
    const onclick = (event) => {
      event.stopPropagation();
      this.actions[action](this);
    };
    return html("button", { class: action, title: text, "aria-label": text, tabindex: -1, onclick }, sign);
  }

  draw() {
    const { object } = this;
    const photo = photos.get(this.photo);
    const objects = object ? [object] : photo.objects.filter(({ state }) => state !== "rejected");
    const place = (point) => transformed(this.#matrix, point);
    this.element.dataset.state = this.state;
    this.element.title = photo.name;
    this.#note.textContent = this.failure ?? object?.note ?? "";
    if (this.seen)
      fill(
        this.#overlay,
        objects.map((shown) => [drawShape(shown, place), drawFix(shown, place)]),
      );
    fill(
      this.#tools,
      object?.fix && this.#tool("fix", "Fix", "Take the model's correction (F)"),
      this.#tool("accept", "✓", object ? "Accept (A)" : "Mark done (A)"),
      object && this.#tool("reject", "✕", "Reject (R)"),
    );
    fill(
      this.#caption,
      object && swatch(object.class),
      html("b", {}, object ? object.class : fileName(photo)),
      html("span", { class: "soft" }, object ? describe(object) : counted(objects.length, "object")),
      object && html("span", { class: "soft file" }, fileName(photo)),
    );
  }
}
