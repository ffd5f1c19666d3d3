// Review: one detection at a time, judged with one key.

import { get, nameInput, post } from "./api.js";
import { axis } from "./charts.js";
import { clipButton, downloadLink, stopPlaying } from "./clip.js";
import { dialog, empty, fill, h, heading, percent, select, toast } from "./dom.js";
import * as format from "./format.js";

const MAX_SKIPPED = 500;
const DONE = { confirmed: "Confirmed", rejected: "Rejected", relabelled: "Relabelled" };

export async function reviewPage(root, { choices, remember, signal, soon }) {
  const done = [];
  let skipped = [];
  let current, species, missing, player;
  let busy = false;

  /** `first` comes before the queue: a detection chosen in History, or one just taken back. */
  async function show({ first, play = false } = {}) {
    const page = await get("review", { label: choices.label, event: first, skipped: skipped.join() });
    if (signal.aborted) return;
    [[current], species, missing] = [page.queue, page.species, page.missing];
    stopPlaying();
    draw();
    if (!current && !skipped.length) soon(() => current || show());
    if (play) player?.click();
  }

  // A key pressed twice must not judge a clip that has not been shown.
  const alone = (action) => async (...values) => {
    if (busy) return;
    busy = true;
    await action(...values).finally(() => (busy = false));
  };

  const judge = alone(async (verdict, label) => {
    try {
      await post("verdict", { event: current.event, verdict, label });
    } catch (error) {
      await show({ first: current.event });
      throw error;
    }
    done.push(current);
    toast(`${DONE[verdict]}: ${label ?? current.title}`);
    remember({ event: "" });
    await show({ play: true });
  });

  const undo = alone(async () => {
    const { event, verdict, new_label: label } = done.at(-1);
    await post("verdict", { event, verdict, label: label ?? "" });
    done.pop();
    toast("Undone.");
    await show({ first: event });
  });

  const skip = alone(() => {
    skipped = [...skipped, current.event].slice(-MAX_SKIPPED);
    return show({ play: true });
  });

  function relabel() {
    const input = nameInput({ required: true, "aria-label": "Species or sound", placeholder: "A species, or any name" });
    const save = (event) => (event.preventDefault(), box.close(), judge("relabelled", input.value));
    const box = dialog("What is it really?", h("form.naming", { onsubmit: save }, input, h("button.primary", "Save")));
    input.focus();
  }

  const actions = () => [
    ["Confirm", "Y", () => judge("confirmed"), current, "primary"],
    ["Reject", "N", () => judge("rejected"), current, "danger"],
    ["Relabel…", "R", relabel, current, "plain"],
    ["Skip", "S", skip, current, "plain"],
    ["Undo", "U", undo, done.length, "plain"],
  ];

  function draw() {
    const waiting = species.reduce((sum, each) => sum + each.waiting, 0);
    const options = [...species].sort((a, b) => a.title.localeCompare(b.title)).map((each) => [each.label, each.title]);
    const buttons = h(".verdicts", actions().map(([text, key, onclick, enabled, kind]) =>
      h(`button.${kind}`, { onclick, disabled: !enabled, "data-key": key, "aria-keyshortcuts": key }, text, h("kbd", { "aria-hidden": true }, key))));
    player = current && clipButton(current.clip, "the clip", { scale: true });
    const choose = (label) => (remember({ label }), show());
    fill(root,
      heading("Review",
        "Tell the station where it is right and wrong. The clips that teach it most come first, " +
        "and your answers reach the model at the next retraining.",
        species.length > 0 && h(".controls", select("Species", [["", `All (${format.number(waiting)} waiting)`], ...options], choices.label, choose))),
      h(".columns",
        current ? h("section.card.question", question(current, player), buttons) : h("div", nothingLeft(), done.length > 0 && buttons),
        species.length > 0 && h("section.card", h("h2", "How often it is right"), precisionTable(species))));
  }

  const nothingLeft = () => skipped.length
    ? empty("Only skipped clips are left", h("button", { onclick: () => ((skipped = []), show()) }, "Go through them again"))
    : missing
    ? empty(missing, "Detections are waiting, but their audio cannot be played. If the recordings are on a drive, connect it. If they have moved, run harken analyze on their new folder with the same --state.")
    : empty(species.length ? "All caught up" : "Nothing to review yet", "New detections will wait for you here.");

  function onKey(event) {
    const isTyping = event.target.matches("input, select") || document.querySelector("dialog");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const [, , action, enabled] = actions().find(([, key]) => key === event.key.toUpperCase()) ?? [];
    const isPlay = event.key.toUpperCase() === "P" || (event.key === " " && !event.target.matches("button"));
    if (!isPlay && !enabled) return;
    event.preventDefault();
    return isPlay ? player?.click() : action();
  }

  await show({ first: choices.event });
  addEventListener("keydown", onKey, { signal });
}

const question = (detection, player) => [
  h("header.heading",
    h("div", h("h2", { "aria-live": "polite" }, `Is this ${detection.title}?`),
      h("p", detection.scientific_name && [h("i", detection.scientific_name), " · "], `score ${format.score(detection.score)}`,
        detection.verdict && ` · already ${detection.verdict}`)),
    downloadLink(detection.clip)),
  player,
  axis("0 s", format.duration(detection.clip.duration_s)),
  h("p.footnote", format.place(detection), h("span.keys", " · ", h("kbd", "P"), " plays")),
];

function precisionTable(species) {
  const reviewed = species.filter((each) => each.reviewed).sort((a, b) => b.reviewed - a.reviewed);
  if (!reviewed.length) return h("p.muted", "Each species appears here once you have reviewed one of its detections.");
  const rows = reviewed.map(({ title, right, reviewed: n, interval: [low, high] }) => h("li",
    h("span", title),
    h("span.figure", `${format.number((100 * right) / n)}% `, h("span.muted", `(${right} of ${n})`)),
    h(".meter.interval", { role: "img", "aria-label": `Probably ${format.number(100 * low)} to ${format.number(100 * high)}%` },
      h("span", { style: { left: percent(low), width: percent(high - low) } }),
      h("i", { style: { left: percent(right / n) } }))));
  return [
    h("ul.rows", rows),
    h("p.footnote", "This is precision, with its 95% range. Doubtful clips are reviewed first, so over all detections it is usually higher."),
  ];
}
