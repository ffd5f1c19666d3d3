// Ask about one detection at a time, judged with one key. Review and Check both ask this way.

import { axis } from "./charts.js";
import { clipButton, downloadLink, findLink, stopPlaying } from "./clip.js";
import { empty, h } from "./dom.js";
import { change, Undos } from "./edits.js";
import * as format from "./format.js";
import { kept } from "./kept.js";
import { answerButtons, followKeys, playHint } from "./keys.js";
import { askForName, newness } from "./names.js";

const MAX_SKIPPED = 500;
const WORDS = { confirmed: ["Confirm", "Confirmed"], rejected: ["Reject", "Rejected"], relabelled: ["Relabel", "Relabelled"] };

/**
 * `name` keeps one queue's skips and undos apart from another's. A `blind` question hides the
 * score, which would sway the answer. The clip that is being asked about is the address's `event`.
 */
export function questionQueue(root, view, { name, blind = false }) {
  const [undos, skipped] = [new Undos(name), kept(`skipped ${name}`, [])];
  let current, player;
  let lastStep = "";

  async function moveOn(text, { event = "", play = true } = {}) {
    lastStep = text;
    view.remember({ event });
    await view.refresh();
    if (play && player?.isConnected) player.click();
  }

  /** Returns whether the answer was recorded. */
  async function judge(shown, verdict, label, match) {
    const { event, clip: { version } } = shown;
    const seen = { verdict: shown.verdict, new_label: shown.new_label };
    const [verb, done] = WORDS[verdict];
    const onUnanswered = (step) => (undos.add({ ...step, event }), view.redraw());
    const reply = await change("verdict", { event, version, verdict, label, seen }, `${verb} it anyway`, onUnanswered);
    if (!reply) return view.refresh().then(() => false);
    const text = match ? `${done} as “${match.title}”.${newness(match)}` : `${done}: ${shown.title}.`;
    undos.add({ edit: reply.edit, event, text });
    await moveOn(text);
    return true;
  }

  function relabel(shown) {
    const save = (label, match) => (match?.label === shown.label ? judge(shown, "confirmed") : judge(shown, "relabelled", label, match));
    return askForName("What is it really?", null, { save, "aria-label": "Species or sound" });
  }

  function skip({ event, title }) {
    skipped.splice(0, skipped.push(event) - MAX_SKIPPED);
    undos.add({ event, text: `Skipped: ${title}.` });
    return moveOn(undos.last.text);
  }

  async function undo() {
    const step = undos.last;
    await undos.undo().catch((error) => view.refresh().then(() => Promise.reject(error)));
    if (skipped.includes(step.event)) skipped.splice(skipped.indexOf(step.event), 1);
    await moveOn(`Undone. ${step.text}`, { event: step.event, play: false });
  }

  const buttons = (shown) => [
    answerButtons([
      ["Confirm", "Y", view.guarded(() => judge(shown, "confirmed")), shown, "primary"],
      ["Reject", "N", view.guarded(() => judge(shown, "rejected")), shown, "danger"],
      ["Relabel…", "R", view.guarded(() => relabel(shown)), shown],
      ["Skip", "S", view.guarded(() => skip(shown)), shown],
      ["Undo", "U", view.guarded(undo), undos.last],
    ]),
    h("p.footnote.last-step", { role: "status" }, lastStep),
  ];

  /** The question about `detection`, or else `nothingLeft()`. */
  function card(detection, nothingLeft) {
    current = detection;
    view.remember({ event: detection?.event ?? view.choices.event });
    stopPlaying();
    player = detection && clipButton(detection.clip, "the clip", { scale: true, marked: detection.clip.context, key: "P" });
    if (detection) return h("section.card.question", question(detection, player, blind), buttons(detection));
    return h("div", nothingLeft(), (undos.last || lastStep) && buttons(null));
  }

  function onlySkipped() {
    const again = view.guarded(() => ((skipped.length = 0), moveOn("", { play: false })));
    return skipped.length > 0 && empty("Only skipped clips are left", h("button", { onclick: again }, "Go through them again"));
  }

  followKeys(root, view.signal);
  return {
    card,
    onlySkipped,
    query: () => ({ event: view.choices.event, skipped: skipped.join() }),
    isIdle: () => !current, // a clip never changes unasked
  };
}

const question = (detection, player, blind) => [
  h("header.heading",
    h("div", h("h2", { "aria-live": "polite" }, `Is this ${detection.title}?`),
      h("p", h("i", detection.scientific_name), !blind && [detection.scientific_name && " · ", `score ${format.score(detection.score)}`],
        detection.verdict && h("strong", ` · already ${detection.verdict}`, detection.new_title && ` as ${detection.new_title}`))),
    h(".actions", findLink(detection.clip), downloadLink(detection.clip))),
  player,
  axis("0 s", format.duration(detection.clip.duration_s)),
  h("p.footnote", format.place(detection), detection.clip.context && " · The bracket marks what the model heard.", playHint()),
];
