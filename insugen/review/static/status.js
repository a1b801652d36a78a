// The header: how far the review has come, and what the server is doing in the background.

import { get } from "./api.js";
import { dataset, refreshCounts } from "./dataset.js";
import { byId, counted, number } from "./dom.js";

/** As the server last gave it. "model" is announced when the model has come further. */
export const status = new EventTarget();

const activity = (task, verb) =>
  task?.running && `${verb}: ${number(task.done)} of ${counted(task.total, "photo")}`;

function alarm(text) {
  Object.assign(byId("alarm"), { textContent: text, hidden: !text });
}

export async function watchStatus() {
  // Drawing the page anew under a pressed button or slider would lose the click.
  if (document.querySelector("button:active, input:active")) return setTimeout(watchStatus, 200);
  try {
    const before = JSON.stringify(status.model);
    Object.assign(status, await get("status"));
    byId("title").textContent = status.name;
    document.title = `${status.name} – insugen review`;
    byId("activity").textContent = [activity(status.copy, "Copying"), activity(status.model, "Model")]
      .filter(Boolean)
      .join(" · ");
    alarm(status.failures.join(" "));
    if (before !== undefined && before !== JSON.stringify(status.model)) {
      await refreshCounts();
      status.dispatchEvent(new Event("model"));
    }
  } catch (error) {
    alarm(error.message);
  }
  setTimeout(watchStatus, status.model?.running || status.copy?.running ? 700 : 2000);
}

dataset.addEventListener("change", () => {
  const { states, photos, done } = dataset.counts;
  const { open = 0, accepted = 0, rejected = 0 } = states;
  const [bar, text] = byId("progress").children;
  const objects = open + accepted + rejected;
  bar.value = (accepted + rejected + done) / (objects + photos);
  text.textContent = `${number(accepted + rejected)} of ${counted(objects, "object")} · ${number(done)} of ${counted(photos, "photo")} done`;
});
