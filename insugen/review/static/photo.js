// One photo at full size, with its objects listed beside it.

import { get, picture } from "./api.js";
import { askForClass, classes, dataset, isString } from "./dataset.js";
import { decide, photos, remember, settled } from "./decisions.js";
import { button, byId, counted, fill, keyHints, number, showMessage, toast } from "./dom.js";
import { Editor } from "./editor.js";
import { filters } from "./filters.js";
import { drawFacts, drawObjects, drawPalette, drawTools, mayHaveOutline } from "./panel.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let queue = []; // the photos' numbers, in the grid's order when this view was opened
let wanted = null; // the photo that is shown or on its way
let shown = null; // null while there is no picture to judge the labels by
let selectedId = null;
const drawnClasses = {}; // by tool
let leave;

const objects = () => photos.get(shown)?.objects ?? [];
const selected = () => objects().find((object) => object.id === selectedId);
const place = () => ({ photo: shown, id: selectedId });

/** The class that was last chosen for the tool in hand, or else one that suits it. */
function newClass() {
  return (
    drawnClasses[editor.tool] ??
    (classes().find(({ string }) => string === (editor.tool === "rectangle")) ?? classes()[0])?.name
  );
}

const editor = new Editor({ objects, selected, select, newClass, save, changed: () => drawPhoto() });

async function save(edit) {
  const [photo, known] = [shown, new Set(objects().map(({ id }) => id))];
  const saved = await decide([{ photo, edits: [edit] }], place());
  if (saved && edit.id === undefined && photo === shown)
    select(objects().findLast(({ id }) => !known.has(id)).id);
}

function select(id) {
  selectedId = id;
  editor.reset();
}

function step(by) {
  const list = objects();
  const index = list.indexOf(selected());
  const object = list.at(index < 0 ? Math.min(by, 0) : (index + by) % list.length);
  if (object) reveal(object);
}

function reveal(object) {
  select(object.id);
  if (!editor.viewport.holds(object.box)) editor.viewport.focus(object.box);
}

function edit(values) {
  if (selected()) save({ id: selectedId, ...values });
}

/** Accept or reject, and go on to the next object that is open. */
function judge(values) {
  if (!selected()) return;
  const list = objects();
  const index = list.indexOf(selected());
  edit(values);
  const next = [...list.slice(index + 1), ...list.slice(0, index)].find(({ state }) => state === "open");
  if (next) reveal(next);
}

function chooseClass(name) {
  if (selected()) return edit({ class: name });
  if (!editor.tool) startDrawing(isString(name) ? "rectangle" : "box");
  drawnClasses[editor.tool] = name;
  drawPhoto();
}

function startDrawing(tool) {
  if (shown === null) return;
  if (!classes().length) return askForClass();
  selectedId = null;
  editor.reset(editor.tool === tool ? null : tool);
}

const toggleOutline = () =>
  mayHaveOutline(selected()) && edit({ action: selected().outline ? "unfit" : "fit" });

function comeClose(object) {
  select(object.id);
  editor.viewport.focus(object.box);
}

function hints() {
  if (editor.awaitsWidth) return "Move out to the string's edge, and click.";
  if (editor.tool)
    return editor.tool === "box"
      ? "Drag from corner to corner."
      : "Drag from one end of the string to the other.";
  if (editor.handle !== null) return keyHints(["← ↑ ↓ →", "move it"], ["E", "next handle"]);
  return keyHints(["↑ ↓", "objects"], ["← →", "photos"], ["H", "hide"]);
}

export function drawPhoto() {
  const [photo, object] = [photos.get(wanted), selected()];
  if (!photo) return;
  drawFacts(photo);
  drawObjects(shown === null ? null : objects(), object, comeClose);
  drawTools(object, judge, toggleOutline);
  drawPalette(object ? "Its class" : "Draw an object", editor.tool ? newClass() : object?.class, chooseClass);
  const index = queue.indexOf(wanted);
  byId("position").textContent = `${number(index + 1)} of ${counted(queue.length, "photo")}`;
  byId("previous-photo").disabled = index <= 0;
  byId("next-photo").disabled = index >= queue.length - 1;
  byId("done").disabled = shown === null;
  byId("reopen").hidden = !photo.done;
  for (const tool of ["rectangle", "box"])
    byId(`draw-${tool}`).setAttribute("aria-pressed", editor.tool === tool);
  fill(byId("photo-hints"), hints());
  editor.draw();
}

async function showPhoto(photo, id = null) {
  const message = byId("photo-message");
  [wanted, shown, selectedId] = [photo, null, null];
  // Most photos are ready at once, and a message that flashes would only distract.
  const slow = setTimeout(() => wanted === photo && showMessage(message, "Loading the photo…"), 250);
  try {
    const bitmap = picture(photo);
    await settled();
    const labels = await get(`photos/${photo}`);
    if (wanted !== photo) return;
    remember(labels);
    const ready = await bitmap;
    if (wanted !== photo) return;
    shown = photo;
    showMessage(message);
    editor.viewport.show(ready, labels.size);
    byId("stage").dataset.photo = photo;
    selectedId =
      id ??
      (labels.objects.find(({ note }) => note) ?? labels.objects.find(({ state }) => state === "open"))?.id;
    if (id !== null && selected()) editor.viewport.focus(selected().box);
    prefetch();
  } catch (error) {
    if (wanted !== photo) return;
    editor.viewport.show(null, [1, 1]);
    showMessage(
      message,
      "This photo cannot be shown",
      error.message,
      button("Try again", null, () => showPhoto(photo, id)),
    );
  } finally {
    clearTimeout(slow);
    if (wanted === photo) editor.reset();
  }
}

function prefetch() {
  const next = queue[queue.indexOf(wanted) + 1];
  if (next !== undefined) picture(next);
}

function turn(by) {
  const next = queue[queue.indexOf(wanted) + by];
  if (next !== undefined) showPhoto(next);
  return next !== undefined;
}

async function markDone() {
  const photo = shown;
  if (photo === null || !(await decide([{ photo, done: true }], place())) || photo !== shown || turn(1))
    return;
  toast("That was the last photo in this list.");
  leave();
}

/** With `keepQueue`, for a return to a photo that this view has shown before. */
export async function openPhoto(photo, id, keepQueue = false) {
  if (keepQueue && photo === shown) return drawPhoto();
  if (!keepQueue || !queue.includes(photo)) {
    queue = [photo];
    editor.viewport.show(null, [1, 1]);
    get("queue", filters).then(
      (numbers) => {
        queue = numbers.includes(photo) ? numbers : [photo, ...numbers];
        drawPhoto();
        if (shown !== null) prefetch();
      },
      () => {},
    );
  }
  await showPhoto(photo, id);
}

export async function reloadPhoto() {
  remember(await get(`photos/${wanted}`));
  editor.reset();
}

function arrow(key, { shiftKey }) {
  const [dx, dy] = ARROWS[key];
  if (editor.handle !== null) editor.nudge([dx, dy].map((sign) => sign * (shiftKey ? 10 : 1)));
  else if (shiftKey) editor.viewport.pan([-80 * dx, -80 * dy]);
  else if (dx) turn(dx);
  else step(dy);
}

export const photoKeys = [
  { keys: ["d"], text: "Accept what is still open, mark the photo done, and go on", run: markDone },
  { keys: ["a"], text: "Accept", run: () => judge({}) },
  { keys: ["r", "Delete", "Backspace"], shown: "R", text: "Reject", run: () => judge({ reject: true }) },
  {
    keys: ["f"],
    text: "Take the model's correction",
    run: () => selected()?.fix && judge({ action: "fix" }),
  },
  {
    keys: [..."123456789"],
    shown: "1–9",
    text: "Change the class",
    run: (key) => classes()[key - 1] && chooseClass(classes()[key - 1].name),
  },
  { keys: ["n"], text: "Draw a rectangle along a string", run: () => startDrawing("rectangle") },
  { keys: ["b"], text: "Draw an upright box", run: () => startDrawing("box") },
  {
    keys: ["Enter"],
    text: "While drawing, put the object in the middle",
    run: () => editor.tool && editor.drawInMiddle(),
  },
  { keys: ["e"], text: "Choose a handle for the arrows to move", run: () => editor.nextHandle() },
  { keys: ["o"], text: "Fit a rectangle in the box, or keep only the box", run: toggleOutline },
  {
    keys: Object.keys(ARROWS),
    shown: "← ↑ ↓ →",
    text: "Choose a photo or an object. With Shift, pan",
    repeats: true,
    run: arrow,
  },
  {
    keys: ["+", "=", "-"],
    shown: "+ −",
    text: "Zoom, as the wheel does",
    repeats: true,
    run: (key) => editor.viewport.zoom(key === "-" ? 1 / 1.4 : 1.4),
  },
  { keys: ["0"], text: "See the whole photo", run: () => editor.viewport.fit() },
  {
    keys: ["c"],
    text: "Come close to the object",
    run: () => selected() && editor.viewport.focus(selected().box),
  },
  {
    keys: ["Escape"],
    shown: "Esc",
    text: "Stop drawing, or go back to the grid",
    run: () => (editor.tool || editor.handle !== null ? editor.reset() : leave()),
  },
];

/** `back` returns to the grid. */
export function startPhotoView(back) {
  leave = back;
  byId("back").onclick = () => leave();
  byId("done").onclick = markDone;
  byId("reopen").onclick = () => decide([{ photo: wanted, done: false }], place());
  byId("previous-photo").onclick = () => turn(-1);
  byId("next-photo").onclick = () => turn(1);
  for (const tool of ["rectangle", "box"]) byId(`draw-${tool}`).onclick = () => startDrawing(tool);
  dataset.addEventListener("change", drawPhoto);
}
