// Check: a random sample of one species, and the threshold that its answers support.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { axis } from "./charts.js";
import { empty, fill, h, heading, select } from "./dom.js";
import { editor } from "./edits.js";
import * as format from "./format.js";
import { questionQueue } from "./question.js";

const PRECISIONS = [0.8, 0.9, 0.95, 0.99];
const LEAST_SCORE = 1e-4;
const HIGHEST_THRESHOLD = 1;
const ABOUT = "Listen to a random sample of a species, learn how often the model is right, and choose its threshold.";

export const checkAddress = (label) => addressOf("check", { label });
const share = (value) => `${format.number(100 * value)}%`;
// With all its digits, since 0.995 and 0.999 keep very different detections.
const thresholdText = (value) => value.toFixed(4).replace(/0{1,2}$/, "");

export function checkPage(root, view) {
  const { choices } = view;
  if (!choices.label) return view.show({ load: () => get("check"), draw: (page) => drawSpecies(root, page) });
  const { label } = choices;
  const questions = questionQueue(root, view, { name: `check ${label}`, blind: true });
  const { edit, undoLink } = editor(`threshold ${label}`, view);

  function draw(page) {
    const { sample, model, models } = page;
    const wanted = Number(choices.precision ?? 0.9);
    const drawSample = view.guarded(() => edit("sample", { label, model }, {
      describe: () => `A sample of ${page.title} is drawn.`, onDone: () => view.remember({ event: "" }),
    }));
    const apply = view.guarded((threshold) => edit("threshold", { label, model, threshold, seen: page.applied }, {
      wish: threshold ? `Apply ${thresholdText(threshold)} instead` : "Remove it anyway",
      describe: () => (threshold ? `${page.title} now counts from ${thresholdText(threshold)}.` : "The threshold was removed."),
    }));
    const nothingLeft = () => questions.onlySkipped() || (page.missing
      ? empty(page.missing, "The rest of this sample cannot be played.")
      : empty("The whole sample has been checked", "A sample holds at most 400 detections."));
    // Another model's arrival must not change what is being checked, nor what a bookmark opens.
    view.remember({ model });
    const options = [...new Set([...PRECISIONS, wanted])].sort().map((each) => [each, share(each)]);
    const title = heading(`Check ${page.title}`, ABOUT, h(".controls",
      models.length > 1 && select("Model", models.map((each) => [each.model, each.name]), model, (other) => view.go({ model: other, event: "" })),
      sample && select("Precision wanted", options, wanted, (precision) => view.go({ precision })),
      h("a.button", { href: "#check" }, "All species")));
    const applied = page.applied && h("p.applied", `A threshold of ${thresholdText(page.applied)} is applied. `,
      h("button.link", { onclick: () => apply(null) }, "Remove it"));
    const ofOthers = models.filter((each) => each.threshold && each.model !== model).map((each) =>
      h("p.footnote", `The threshold of ${thresholdText(each.threshold)} for ${each.name} does not apply here: another model's scores mean something else.`));
    if (!sample) {
      return fill(root, title, empty(format.count(page.n_detections, "detection"),
        "The sample takes equal numbers from five bands of score, spread over all sites and days. ",
        h("button.primary", { onclick: drawSample }, "Draw a sample")), applied, ofOthers, undoLink());
    }
    const isStale = Math.abs(page.n_detections - sample.n_detections) > 0.1 * sample.n_detections;
    return fill(root, title, h(".columns", questions.card(page.current, nothingLeft),
      h("section.card.findings", h("h2", "What the answers show"),
        h("p", `${sample.n_right} of ${format.count(sample.n_answers, "answer")} were right.`),
        sample.curve ? [chart(sample, page.applied), conclusion(page, wanted, apply)] : tooFew(page),
        applied, ofOthers,
        h("p.footnote", `Drawn on ${format.moment(sample.drawn_time)} from ${format.count(sample.n_detections, "detection")}. `,
          isStale && [`There are now ${format.number(page.n_detections)}. `, h("button.link", { onclick: drawSample }, "Draw a new sample")]),
        undoLink())));
  }

  const load = () => get("check", { label, model: choices.model, precision: choices.precision, ...questions.query() });
  return view.show({ load, draw, keepsUp: questions.isIdle });
}

function drawSpecies(root, { species, n_models: nModels }) {
  const rows = species.map((each) => h("tr", { "data-place": each.label },
    h("th", { scope: "row" },
      h("a", { href: checkAddress(each.label), "aria-label": `Check ${each.title}`, "data-key": each.label }, each.title),
      h("small.latin", each.scientific_name)),
    h("td.figure", format.number(each.total)),
    h("td.figure", each.applied.map(({ threshold, name }) => h("div", thresholdText(threshold), nModels > 1 && h("small", name))))));
  const head = h("tr", h("th", "Species"), h("th.figure", "Detections"), h("th.figure", "Threshold"));
  fill(root, heading("Check", ABOUT), rows.length
    ? h("section.card.scroll", { "aria-label": "Species to check" }, h("table", h("thead", head), h("tbody", rows)))
    : empty("Nothing has been detected yet", "Species appear here once there are detections to check."));
}

function tooFew({ sample, min_answers: needed }) {
  return h("p.muted", sample.size < needed
    ? `Only ${format.count(sample.size, "detection")} can be checked, which is too few to fit a threshold. Answer them all instead: the counts follow your answers.`
    : `That is too few to fit a threshold. It takes ${needed} answers, and usually 100 for a narrow interval.`);
}

function conclusion({ sample, applied }, wanted, apply) {
  const interval = ([low, , high], text) => `${text(low)} to ${text(high)}`;
  const now = h("p", sample.precision_now
    ? `Precision now is ${share(sample.precision_now[1])} (95% interval: ${interval(sample.precision_now, share)}).`
    : "Only the detections that you have confirmed now count.");
  if (!sample.proposal) {
    return [now, h("p.problem", `No threshold is likely to give ${share(wanted)} precision.`),
      applied !== HIGHEST_THRESHOLD && [
        h("p", "The detections that you have not answered still count. Answer them all, or leave them out with the highest threshold. Those that you confirm will still count."),
        h("button.primary", { onclick: () => apply(HIGHEST_THRESHOLD), "data-key": "apply" }, `Apply ${thresholdText(HIGHEST_THRESHOLD)}`)]];
  }
  const { threshold, precision, n_discarded: lost, n_right_discarded: rightLost } = sample.proposal;
  const range = threshold[2] === 1 ? `${thresholdText(threshold[0])} or more, so more answers are needed` : interval(threshold, thresholdText);
  if (!lost) return [now, h("p", `The detections probably reach ${share(wanted)} with no higher threshold (95% interval of the threshold: ${range}).`)];
  return [now,
    h("p", h("strong", `Proposed threshold: ${thresholdText(threshold[1])}`), ` (95% interval: ${range}).`),
    h("p", `It gives ${share(precision[1])} precision (${interval(precision, share)}), and discards ${format.number(lost)} of `,
      `${format.count(sample.n_detections, "detection")}, about ${format.number(rightLost)} of them right. Those that you confirmed will still count.`),
    applied !== threshold[1] && h("button.primary", { onclick: () => apply(threshold[1]), "data-key": "apply" }, `Apply ${thresholdText(threshold[1])}`)];
}

/** Answers lie along the top and the bottom, with the fitted curves between them. */
function chart({ curve, answers, proposal }, applied) {
  const [first, last] = [curve[0].score, curve.at(-1).score];
  // In logits, as the curve is fitted, so that the scores near 1 are told apart.
  const logit = (score) => Math.log((score + LEAST_SCORE) / (1 + LEAST_SCORE - score));
  const x = (score) => (100 * (logit(Math.min(last, Math.max(first, score))) - logit(first))) / (logit(last) - logit(first) || 1);
  const middle = 1 / (1 + Math.exp(-(logit(first) + logit(last)) / 2));
  const points = (name, at) => curve.map((each) => `${x(each.score).toFixed(1)} ${(100 - 100 * each[name][at]).toFixed(1)}`);
  const ticks = (isRight, y) => answers.filter(([, each]) => each === isRight).map(([score]) => `M${x(score)} ${y}v4`).join("");
  const marked = proposal?.n_discarded ? proposal.threshold[1] : applied;
  return h("figure.precision",
    h(".plot",
      h(".shares", [1, 0.5, 0].map((each) => h("span", share(each)))),
      h("svg", { viewBox: "0 -7 100 114", preserveAspectRatio: "none", role: "img", "aria-label": "Precision against score" },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        h("path.band", { d: `M${[...points("kept", 0), ...points("kept", 2).reverse()].join("L")}z` }),
        h("path.kept", { d: `M${points("kept", 1).join("L")}` }),
        h("path.chance", { d: `M${points("chance", 1).join("L")}` }),
        marked && h("path.marked", { d: `M${x(marked)} 0V100` }),
        h("path.answers", { d: ticks(true, -6) + ticks(false, 102) })),
      h("span"), axis(thresholdText(first), `score ${thresholdText(Number(middle.toFixed(3)))}`, thresholdText(last))),
    h("p.footnote", "Solid, with its 95% band: precision of all detections from this score up. Dashed: the chance that one with this score is right. ",
      "Ticks are your answers, right above and wrong below."));
}
