// The objects over the photo, and what the pointer and the arrow keys do to them.

import { colourOf } from "./dataset.js";
import { byId, fill, svg } from "./dom.js";
import { across, distance, dot, minus, plus, times } from "./geometry.js";
import { barShape, bodyHandle, boxShape, editOf, handlesOf } from "./handles.js";
import { drawFix, drawShape } from "./shapes.js";
import { Viewport } from "./viewport.js";

const CLICK = 4; // screen pixels that the pointer may slip during a click
const stage = byId("stage");
const overlay = stage.querySelector("svg");

const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);

export class Editor {
  viewport = new Viewport(() => this.draw());
  tool = null; // "rectangle" or "box" while an object is being drawn
  handle = null; // the number of the handle that the arrow keys move
  #draft = null; // a shape that is not saved yet
  #bar = null; // a rectangle whose length is drawn, and whose width is not
  #drag = null;

  /** `host` has objects(), selected(), select(id), newClass(), save(edit), and changed() for a new mode. */
  constructor(host) {
    this.host = host;
    stage.addEventListener("pointerdown", (event) => this.#down(event));
    stage.addEventListener("pointermove", (event) => this.#move(event));
    stage.addEventListener("pointerup", () => this.#up());
    stage.addEventListener("pointercancel", () => this.reset());
    stage.addEventListener("dblclick", () =>
      host.selected() ? this.viewport.focus(host.selected().box) : this.viewport.fit(),
    );
  }

  get awaitsWidth() {
    return this.#bar !== null;
  }

  get #fresh() {
    return { class: this.host.newClass() };
  }

  /** Drop what is half done, and take up `tool`. */
  reset(tool = null) {
    this.tool = tool;
    this.handle = this.#draft = this.#bar = this.#drag = null;
    stage.classList.toggle("drawing", tool !== null);
    this.host.changed();
  }

  #current = (object) => (object && this.#draft?.id === object.id ? this.#draft : object);

  draw() {
    const { toScreen } = this.viewport;
    const selected = this.host.selected();
    // Small objects lie on top, so that a defect on a string can be clicked.
    const objects = this.host
      .objects()
      .filter((object) => object.state !== "rejected" || object === selected);
    objects.sort((a, b) => area(b) - area(a));
    fill(
      overlay,
      objects.map((object) =>
        drawShape(this.#current(object), toScreen, object === selected && "selected", object === selected),
      ),
      objects.map((object) => drawFix(object, toScreen)),
      objects.map((object) => this.#tag(this.#current(object))),
      this.#draft && this.#draft.id === undefined && drawShape(this.#draft, toScreen, "selected"),
      !this.tool && handlesOf(this.#current(selected)).map((handle, n) => this.#knob(handle, n)),
    );
  }

  #tag(object) {
    const points = object.outline?.flat() ?? [object.box.slice(0, 2)];
    const [x, y] = this.viewport.toScreen(points.reduce((top, point) => (point[1] < top[1] ? point : top)));
    const text = object.state === "accepted" ? `✓ ${object.class}` : object.class;
    return svg("text", { x, y: y - 7, colour: colourOf(object.class) }, text);
  }

  #knob({ at, kind }, number) {
    const [x, y] = this.viewport.toScreen(at);
    const attributes = { class: ["handle", kind, number === this.handle && "active"], "data-handle": number };
    if (kind === "corner") return svg("rect", { x: x - 5, y: y - 5, width: 10, height: 10, ...attributes });
    return svg("circle", { cx: x, cy: y, r: kind === "end" ? 7 : 5.5, ...attributes });
  }

  #preview(object, shape) {
    this.#draft = { ...object, ...shape };
    this.draw();
  }

  async #commit(object, shape) {
    this.#preview(object, shape);
    const draft = this.#draft;
    await this.host.save({
      id: object.id,
      class: object.id === undefined ? object.class : null,
      ...editOf(object, shape),
    });
    if (this.#draft === draft) this.#draft = null;
    this.draw();
  }

  #finishDrawing(shape) {
    const object = this.#fresh;
    this.reset();
    this.#commit(object, shape);
  }

  #down(event) {
    if (event.button > 1) return;
    const screen = this.viewport.pointer(event);
    const point = this.viewport.toPhoto(screen);
    const { id, handle } = event.target.dataset;
    const object = this.#current(this.host.selected());
    const drag = { screen, point, id: id === undefined ? null : Number(id) };
    if (event.button === 1) drag.pans = true;
    else if (this.#bar) return this.#finishDrawing(this.#widened(point));
    else if (this.tool) drag.draws = true;
    else if (handle) Object.assign(drag, { object, handle: handlesOf(object)[handle] });
    else if (event.shiftKey && object?.id === drag.id)
      Object.assign(drag, { object, handle: bodyHandle(object, point) });
    else drag.pans = true;
    this.#drag = drag;
    stage.setPointerCapture(event.pointerId);
  }

  #widened(point) {
    const reach = Math.abs(dot(minus(point, this.#bar.start), across(this.#bar)));
    return barShape(reach * this.viewport.scale > CLICK ? { ...this.#bar, width: 2 * reach } : this.#bar);
  }

  #move(event) {
    const screen = this.viewport.pointer(event);
    const point = this.viewport.toPhoto(screen);
    const drag = this.#drag;
    if (!drag) return this.#bar && this.#preview(this.#fresh, this.#widened(point));
    if (!drag.moved && distance(screen, drag.screen) < CLICK) return;
    drag.moved = true;
    if (drag.pans) {
      this.viewport.pan(minus(screen, drag.screen));
      drag.screen = screen;
      return;
    }
    if (drag.handle) drag.shape = drag.handle.moved(plus(drag.handle.at, minus(point, drag.point)));
    else if (this.tool === "box") drag.shape = boxShape(drag.point, point);
    else {
      drag.bar = { start: drag.point, end: point, width: distance(drag.point, point) / 8 };
      drag.shape = barShape(drag.bar);
    }
    this.#preview(drag.object ?? this.#fresh, drag.shape);
  }

  #up() {
    const drag = this.#drag;
    this.#drag = null;
    if (drag?.bar) {
      this.#bar = drag.bar;
      this.host.changed();
    } else if (drag?.shape && drag.draws) this.#finishDrawing(drag.shape);
    else if (drag?.shape) this.#commit(drag.object, drag.shape);
    else if (drag?.pans && !drag.moved) this.host.select(drag.id);
  }

  /** For the keyboard: put the new object in the middle of the view, to be moved by its handles. */
  drawInMiddle() {
    const { centre, scale } = this.viewport;
    const reach = times(this.tool === "box" ? [40, 40] : [120, 0], 1 / scale);
    const [start, end] = [minus(centre, reach), plus(centre, reach)];
    const bar = this.#bar ?? { start, end, width: 30 / scale };
    this.#finishDrawing(this.tool === "box" ? boxShape(start, end) : barShape(bar));
  }

  nextHandle() {
    const next = (this.handle ?? -1) + 1;
    this.handle = next < handlesOf(this.host.selected()).length ? next : null;
    this.host.changed();
  }

  /** Move the chosen handle by `step` screen pixels, or by that many of the photo's where those are larger. */
  nudge(step) {
    const object = this.#current(this.host.selected());
    const handle = handlesOf(object)[this.handle];
    if (handle)
      this.#commit(object, handle.moved(plus(handle.at, times(step, Math.max(1, 1 / this.viewport.scale)))));
  }
}
