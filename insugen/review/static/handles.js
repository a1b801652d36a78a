// The points by which an object is reshaped. Each has `at`, and `moved(to)`, which gives the new shape.

import {
  across,
  barOf,
  bounds,
  carried,
  corners,
  dot,
  middle,
  minus,
  plus,
  rectangleOf,
  times,
} from "./geometry.js";
import { hasOwnBox } from "./shapes.js";

export const boxShape = (first, second) => ({ box: bounds([first, second]), outline: null, rectangle: null });

export function barShape(bar) {
  const rectangle = rectangleOf(bar);
  return { box: bounds(rectangle), outline: [rectangle], rectangle };
}

function withBar(object, bar) {
  const shape = barShape(bar);
  // A rectangle that a box or the frame has cut has at most eight corners. A finer outline keeps its form.
  if (object.outline.flat().length > 8) {
    shape.outline = object.outline.map((ring) =>
      ring.map((point) => carried(point, object.rectangle, shape.rectangle)),
    );
  }
  // The drawn box stays as it is, unless it has to grow to reach an end that was moved out of it.
  const old = barOf(object.rectangle);
  const moved = ["start", "end"]
    .filter((end) => String(bar[end]) !== String(old[end]))
    .map((end) => bar[end]);
  const reach = bar.width === old.width ? moved : [];
  shape.box = bounds(hasOwnBox(object) ? [...corners(object.box), ...reach] : shape.outline.flat());
  return shape;
}

function barHandles(object) {
  const bar = barOf(object.rectangle);
  const ends = ["start", "end"].map((end) => ({
    at: bar[end],
    kind: "end",
    moved: (to) => withBar(object, { ...bar, [end]: to }),
  }));
  const sides = [-1, 1].map((sign) => {
    const outward = times(across(bar), sign);
    const at = plus(middle(bar.start, bar.end), times(outward, bar.width / 2));
    const moved = (to) => {
      const gain = Math.max(2 - bar.width, dot(minus(to, at), outward));
      const step = times(outward, gain / 2); // the other side stays where it is
      return withBar(object, {
        start: plus(bar.start, step),
        end: plus(bar.end, step),
        width: bar.width + gain,
      });
    };
    return { at, kind: "side", moved };
  });
  return [...ends, ...sides];
}

function cornerHandles(object) {
  const points = corners(object.box);
  return points.map((at, n) => ({ at, kind: "corner", moved: (to) => boxShape(points[(n + 2) % 4], to) }));
}

/** Moves the whole object. */
export function bodyHandle(object, at) {
  const moved = (to) => {
    const move = (points) => points?.map((point) => plus(point, minus(to, at)));
    return {
      box: bounds(move(corners(object.box))),
      outline: object.outline?.map(move),
      rectangle: move(object.rectangle),
    };
  };
  return { at, kind: "body", moved };
}

export function handlesOf(object) {
  if (!object || object.state === "rejected") return [];
  return [...(object.outline ? barHandles(object) : []), ...(hasOwnBox(object) ? cornerHandles(object) : [])];
}

/** What the server is sent. Without a box it takes the bounds of the part of the outline that is in the photo. */
export const editOf = (object, { box, outline }) =>
  outline ? { outline, box: object.outline && hasOwnBox(object) ? box : null } : { box };
