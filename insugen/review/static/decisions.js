// The photos as this tab shows them, and the saving, undoing and redoing of decisions.

import { post } from "./api.js";
import { byId, toast } from "./dom.js";

/** By number. Each holds the revision that is on screen, which the server checks before it saves. */
export const photos = new Map();

/** "saved" follows a decision, "stale" a refused one, and "revisit" an undo, with the place where it was made. */
export const events = new EventTarget();

const undoable = [];
const redoable = [];
let queue = Promise.resolve();
let waiting = 0;

export const remember = (photo) => photos.set(photo.number, photo);

export const objectOf = (photo, id) => photos.get(photo).objects.find((object) => object.id === id);

/** Resolves once all that has been decided so far is saved or refused. */
export const settled = () => queue;

const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

function show(text, style) {
  Object.assign(byId("saved"), { textContent: text, className: style });
  byId("undo").disabled = !undoable.length;
  byId("redo").disabled = !redoable.length;
}

// One request at a time, since each needs the revisions that the one before it returns.
function inTurn(save) {
  waiting += 1;
  show("Saving…", "busy");
  queue = queue.then(save).then(
    () => {
      if (--waiting === 0) show("Saved", "good");
      return true;
    },
    (error) => {
      waiting -= 1;
      show("Not saved", "failed");
      toast(error.message, true);
      announce(error.conflict ? "stale" : "saved");
      return false;
    },
  );
  return queue;
}

const successors = new WeakMap();

const ownSuccessor = (photo) => (successors.has(photo) ? ownSuccessor(successors.get(photo)) : photo);

/** Save `changes`, each for one photo. `place` is where the person was. Resolves to whether it was saved. */
export function decide(changes, place) {
  const seen = changes.map(({ photo }) => photos.get(photo));
  return inTurn(async () => {
    // A decision is about what was on screen, or about what this tab's own waiting decisions make of that.
    const before = seen.map((photo) => ownSuccessor(photo).revision);
    const saved = await post(
      "changes",
      changes.map((change, n) => ({ ...change, revision: before[n] })),
    );
    saved.forEach((photo, n) => {
      successors.set(ownSuccessor(seen[n]), photo);
      remember(photo);
    });
    const steps = saved.map((photo, n) => ({
      photo: photo.number,
      revision: photo.revision,
      restore: before[n],
    }));
    undoable.push({ steps, place });
    redoable.length = 0;
    announce("saved");
  });
}

async function travel(from, to, verb) {
  await settled();
  if (!from.length) return toast(`There is nothing to ${verb}.`);
  const { steps, place } = from.pop();
  return inTurn(async () => {
    const saved = await post("changes", steps).catch((error) => {
      if (!error.conflict) from.push({ steps, place });
      throw error;
    });
    saved.forEach(remember);
    to.push({
      steps: steps.map((step) => ({ ...step, revision: step.restore, restore: step.revision })),
      place,
    });
    announce("revisit", place);
  });
}

export const undo = () => travel(undoable, redoable, "undo");

export const redo = () => travel(redoable, undoable, "redo");

addEventListener("beforeunload", (event) => waiting && event.preventDefault());
