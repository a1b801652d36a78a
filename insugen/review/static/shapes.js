// An object's outline and box, drawn over a card or a photo.

import { colourOf } from "./dataset.js";
import { svg } from "./dom.js";
import { bounds, corners } from "./geometry.js";

/** Whether a person drew its box apart from its outline, so that each is corrected on its own. */
export function hasOwnBox(object) {
  if (!object.outline || object.origin === "recovered") return true;
  return (
    object.origin === "drawn" &&
    bounds(object.outline.flat()).some((side, n) => Math.abs(side - object.box[n]) > 1)
  );
}

const pathData = (rings, place) => rings.map((ring) => `M${ring.map(place).join("L")}Z`).join("");

/** `place` takes a point of the photo to the screen. A dark edge keeps the line clear on any ground. */
export function drawShape(object, place, style, withBox = false) {
  const d = pathData(object.outline ?? [corners(object.box)], place);
  return svg(
    "g",
    {
      class: ["shape", object.state, object.suggested && "proposed", style].flat(),
      colour: colourOf(object.class),
    },
    withBox &&
      object.outline &&
      hasOwnBox(object) &&
      svg("path", { class: "box", d: pathData([corners(object.box)], place) }),
    svg("path", { class: "edge", d }),
    svg("path", { class: "line", d, "data-id": object.id }),
  );
}

export const drawFix = (object, place) => object.fix && drawShape(object.fix, place, "proposed fix");
