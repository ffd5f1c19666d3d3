// All the examples of one cluster, of which a person leaves out the wrong and accepts the new.

import { get } from "./api.js";
import { clipButton, downloadLink, findLink, stopPlaying } from "./clip.js";
import { closed, dialog, fill, h } from "./dom.js";
import { change } from "./edits.js";
import * as format from "./format.js";

/** Resolves when the dialog has been closed. Its changes go on `undos`. */
export async function showExamples(mixture, { cluster, name, mark }, { undos, signal }) {
  const load = () => get("examples", { mixture, cluster });
  const [list, status] = [h("div"), h("div", { role: "status" })];
  let examples = await load();
  let pending = Promise.resolve();
  if (signal.aborted) return;

  // The page's own messages would lie behind the dialog.
  async function editNow(text, path, body, wish) {
    try {
      const reply = await change(path, body, wish, (step) => undos.add(step));
      if (reply) undos.add({ edit: reply.edit, text });
      // Only those that were shown, and in their order, so that nothing moves under the pointer.
      const present = new Map((await load()).map((each) => [each.event, each]));
      examples = examples.map((each) => present.get(each.event)).filter(Boolean);
      fill(status);
    } catch (error) {
      fill(status, h("p.problem", error.message));
    }
  }

  // Boxes may be ticked faster than the station answers, so changes wait their turn.
  function edit(...values) {
    const mine = (pending = pending.then(() => editNow(...values)).then(() => pending === mine && draw()));
  }

  function example(clip, index) {
    const toggle = ({ target: { checked } }) => edit(`An example of cluster ${cluster} is ${checked ? "left out" : "back in"}.`, "verdict",
      { event: clip.event, version: clip.version, verdict: checked ? "rejected" : null, seen: { verdict: checked ? null : "rejected" } },
      "Change it anyway");
    return h("figure", clipButton(clip, `example ${index + 1}`, { marked: true }),
      h("figcaption", h("small", format.place(clip)),
        h("label", h("input", { type: "checkbox", checked: clip.verdict === "rejected", "data-key": `out ${clip.event}`, onchange: toggle }), " Leave out"),
        clip.is_new && h("span.pill.warning", "New"),
        h(".actions", findLink(clip), downloadLink(clip))));
  }

  function draw() {
    const events = examples.filter((each) => each.is_new).map((each) => each.event);
    const some = format.count(events.length, "new example");
    const accept = () => edit(`Accepted ${some} of cluster ${cluster}.`, "accept", { mixture, cluster, events, seen: mark }, "Accept them anyway");
    fill(list,
      events.length > 0 && h(".choices.new-examples",
        h("p", "Those marked New came later. Retraining passes over them until you accept them."),
        h("button.primary", { onclick: accept }, `Accept ${some}`)),
      examples.length ? h(".all-examples", examples.map(example)) : h("p", "No example can be played."));
  }

  draw();
  await closed(dialog(name ?? `Cluster ${cluster}`,
    h("p.muted", "The bracket marks the sound. Leave out any that is something else, and retraining will not learn it under this name."),
    status, list));
  await pending;
  stopPlaying();
}
