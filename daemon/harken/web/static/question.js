// Ask about one detection at a time, judged with one key. Review and Check both ask this way.

import { nameInput, post } from "./api.js";
import { axis } from "./charts.js";
import { clipButton, downloadLink, findLink, stopPlaying } from "./clip.js";
import { dialog, h, toast } from "./dom.js";
import * as format from "./format.js";

const MAX_SKIPPED = 500;
const DONE = { confirmed: "Confirmed", rejected: "Rejected", relabelled: "Relabelled" };

/**
 * `load({ event, skipped })` fetches the page and returns the detection to ask about, and `draw()`
 * then shows it. A `blind` question hides the score, which would sway the answer.
 */
export function interview({ load, draw, signal, blind = false }) {
  const done = [];
  let skipped = [];
  let current, player;
  let busy = false;

  /** `first` comes before the queue: a detection chosen in History, or one just taken back. */
  async function show({ first, play = false } = {}) {
    current = await load({ event: first, skipped: skipped.join() });
    if (signal.aborted) return;
    stopPlaying();
    player = current && clipButton(current.clip, "the clip", { scale: true, marked: current.clip.context });
    draw();
    if (play) player?.click();
  }

  // A key pressed twice must not judge a clip that has not been shown.
  const alone = (action) => async (...values) => {
    if (busy) return;
    busy = true;
    await action(...values).finally(() => (busy = false));
  };

  const judge = alone(async (verdict, label) => {
    const judged = current;
    try {
      await post("verdict", { event: judged.event, verdict, label });
    } catch (error) {
      await show({ first: judged.event });
      throw error;
    }
    done.push(judged);
    toast(`${DONE[verdict]}: ${label ?? judged.title}`);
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

  // The second click of a double click would land on the next clip's button.
  const buttons = () => h(".verdicts", actions().map(([text, key, action, enabled, kind]) =>
    h(`button.${kind}`, { onclick: ({ detail }) => detail < 2 && action(), disabled: !enabled, "data-key": key, "aria-keyshortcuts": key },
      text, h("kbd", { "aria-hidden": true }, key))));

  function onKey(event) {
    const isTyping = event.target.matches("input") || document.querySelector("dialog");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const [, , action, enabled] = actions().find(([, key]) => key === event.key.toUpperCase()) ?? [];
    const keepsSpace = event.target.matches("select, button:not(.verdicts button)");
    const isPlay = event.key.toUpperCase() === "P" || (event.key === " " && !keepsSpace);
    if (!isPlay && !enabled) return;
    event.preventDefault();
    if (event.key === " ") event.target.blur(); // or its release would press the button that has the focus
    return isPlay ? player?.click() : action();
  }

  /** The question, or else `nothingLeft`, which is told how to go through the skipped again. */
  function card(nothingLeft) {
    if (current) return h("section.card.question", question(current, player, blind), buttons());
    const again = skipped.length > 0 && (() => ((skipped = []), show()));
    return h("div", nothingLeft(again), done.length > 0 && buttons());
  }

  addEventListener("keydown", onKey, { signal });
  return { show, card, isIdle: () => !current && !skipped.length };
}

const question = (detection, player, blind) => [
  h("header.heading",
    h("div", h("h2", { "aria-live": "polite" }, `Is this ${detection.title}?`),
      h("p", h("i", detection.scientific_name), !blind && [detection.scientific_name && " · ", `score ${format.score(detection.score)}`],
        detection.verdict && ` · already ${detection.verdict}`)),
    h(".actions", findLink(detection.clip), downloadLink(detection.clip))),
  player,
  axis("0 s", format.duration(detection.clip.duration_s)),
  h("p.footnote", format.place(detection), detection.clip.context && " · The bracket marks what the model heard.",
    h("span.keys", " · ", h("kbd", "P"), " plays")),
];
