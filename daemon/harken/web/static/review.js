// Review: one detection at a time, judged with one key.

import { get } from "./api.js";
import { empty, fill, h, heading, percent, select } from "./dom.js";
import * as format from "./format.js";
import { questionQueue } from "./question.js";

export function reviewPage(root, view) {
  const { choices } = view;
  const questions = questionQueue(root, view, { name: "review" });

  function draw({ queue, species, missing, unavailable }) {
    const waiting = species.reduce((sum, each) => sum + each.waiting, 0);
    const options = [...species].sort((a, b) => a.title.localeCompare(b.title)).map((each) => [each.label, each.title]);
    const isUnknown = choices.label && !species.some((each) => each.label === choices.label);
    if (isUnknown) options.push([choices.label, choices.label]);

    function nothingLeft() {
      if (unavailable) {
        return empty(unavailable, "The detection that this address names cannot be reviewed. ",
          h("button", { onclick: () => view.go({ event: "" }) }, "Review the others"));
      }
      if (isUnknown) return empty(`No detection of “${choices.label}” can be reviewed`, "Choose another species.");
      return questions.onlySkipped() || (missing
        ? empty(missing, "Detections are waiting, but their audio cannot be played. If the recordings are on a drive, connect it. If they have moved, run harken analyze on their new folder with the same --state.")
        : empty(species.length ? "All caught up" : "Nothing to review yet", "New detections will wait for you here."));
    }

    fill(root,
      heading("Review",
        "Tell the station where it is right and wrong. The clips that teach it most come first, " +
        "and your answers reach the model at the next retraining.",
        options.length > 0 && h(".controls", select("Species", [["", `All (${format.number(waiting)} waiting)`], ...options],
          choices.label, (label) => view.go({ label, event: "" })))),
      h(".columns",
        questions.card(queue[0], nothingLeft),
        species.length > 0 && h("section.card", h("h2", "How often it is right"), precisionTable(species))));
  }

  return view.show({ load: () => get("review", { label: choices.label, ...questions.query() }), draw, keepsUp: questions.isIdle });
}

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
    h("p.footnote", "This is precision, with its 95% range. Doubtful clips are reviewed first, so it is biased, and usually too low. ", h("a", { href: "#check" }, "Check a species"), " for a fair estimate."),
  ];
}
