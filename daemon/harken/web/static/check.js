// Check: a random sample of one species, and the threshold that its answers support.

import { get, post } from "./api.js";
import { axis } from "./charts.js";
import { empty, fill, h, heading, select, toast } from "./dom.js";
import * as format from "./format.js";
import { interview } from "./question.js";

const PRECISIONS = [0.8, 0.9, 0.95, 0.99];
const ABOUT = "Listen to a random sample of a species, learn how often the model is right, and choose its threshold.";

export const checkAddress = (label) => `#check?${new URLSearchParams({ label })}`;
const share = (value) => `${format.number(100 * value)}%`;

export async function checkPage(root, { choices, remember, signal }) {
  if (!choices.label) return chooseSpecies(root);
  const { label } = choices;
  let page;

  async function load(query) {
    page = await get("check", { label, precision: choices.precision, ...query });
    return page.current;
  }

  const asking = interview({ load, draw, signal, blind: true });
  const refresh = () => asking.show({ first: page.current?.event });
  const drawSample = async ({ target }) => {
    target.disabled = true;
    await post("sample", { label }).finally(() => (target.disabled = false));
    await asking.show();
  };

  async function apply(threshold) {
    const before = page.applied;
    await post("threshold", { label, threshold });
    const undo = async () => (await post("threshold", { label, threshold: before }), refresh());
    toast(threshold ? `${page.title} now counts from ${format.score(threshold)}.` : "The threshold was removed.", { undo });
    await refresh();
  }

  function nothingLeft(again) {
    if (again) return empty("Only skipped clips are left", h("button", { onclick: again }, "Go through them again"));
    return page.missing
      ? empty(page.missing, "The rest of this sample cannot be played.")
      : empty("The whole sample has been checked", "A sample holds at most 400 detections.");
  }

  function draw() {
    const { sample } = page;
    const options = PRECISIONS.map((each) => [each, share(each)]);
    const title = heading(`Check ${page.title}`, ABOUT, h(".controls",
      sample && select("Precision wanted", options, choices.precision ?? 0.9, (precision) => (remember({ precision }), refresh())),
      h("a.button", { href: "#check" }, "All species")));
    if (!sample) {
      return fill(root, title, empty(format.count(page.n_detections, "detection"),
        "The sample takes equal numbers from five bands of score, spread over all sites and days. ",
        h("button.primary", { onclick: drawSample }, "Draw a sample")));
    }
    const isStale = Math.abs(page.n_detections - sample.n_detections) > 0.1 * sample.n_detections;
    fill(root, title, h(".columns", asking.card(nothingLeft),
      h("section.card.findings", h("h2", "What the answers show"),
        h("p", `${sample.n_right} of ${format.count(sample.n_answers, "answer")} were right.`),
        sample.curve ? [chart(sample, page.applied), conclusion(page, Number(choices.precision ?? 0.9), apply)] : tooFew(page),
        page.applied && h("p.applied", `A threshold of ${format.score(page.applied)} is applied. `,
          h("button.link", { onclick: () => apply(null) }, "Remove it")),
        h("p.footnote", `Drawn on ${format.moment(sample.drawn_time)} from ${format.count(sample.n_detections, "detection")}. `,
          isStale && [`There are now ${format.number(page.n_detections)}. `, h("button.link", { onclick: drawSample }, "Draw a new sample")]))));
  }

  await asking.show();
}

async function chooseSpecies(root) {
  const { species } = await get("check");
  const rows = species.map((each) => h("tr",
    h("th", { scope: "row" }, each.title, h("small.latin", each.scientific_name)),
    h("td.figure", format.number(each.total)),
    h("td.figure", each.threshold && format.score(each.threshold)),
    h("td.figure", h("a.button.quiet", { href: checkAddress(each.label), "aria-label": `Check ${each.title}` }, "Check"))));
  const head = h("tr", h("th", "Species"), h("th.figure", "Detections"), h("th.figure", "Threshold"), h("td"));
  fill(root, heading("Check", ABOUT), rows.length
    ? h("section.card", h("table", h("thead", head), h("tbody", rows)))
    : empty("Nothing has been detected yet", "Species appear here once there are detections to check."));
}

function tooFew({ sample, min_answers: needed }) {
  return h("p.muted", sample.size < needed
    ? `Only ${format.count(sample.size, "detection")} can be checked, which is too few to fit a threshold. Answer them all instead: the counts follow your answers.`
    : `That is too few to fit a threshold. It takes ${needed} answers, and usually 100 for a narrow interval.`);
}

function conclusion({ sample, applied }, wanted, apply) {
  const interval = ([low, , high], text) => `${text(low)} to ${text(high)}`;
  const now = h("p", `Precision now is ${share(sample.precision_now[1])} (95% interval: ${interval(sample.precision_now, share)}).`);
  if (!sample.proposal) return [now, h("p.problem", `No threshold is likely to give ${share(wanted)} precision. Check the detections one by one instead.`)];
  const { threshold, precision, n_discarded: lost, n_right_discarded: rightLost } = sample.proposal;
  const range = threshold[2] === 1 ? `${format.score(threshold[0])} or more, so more answers are needed` : interval(threshold, format.score);
  if (!lost) return [now, h("p", `The detections probably reach ${share(wanted)} with no higher threshold (95% interval of the threshold: ${range}).`)];
  return [now,
    h("p", h("strong", `Proposed threshold: ${format.score(threshold[1])}`), ` (95% interval: ${range}).`),
    h("p", `It gives ${share(precision[1])} precision (${interval(precision, share)}), and discards ${format.number(lost)} of `,
      `${format.count(sample.n_detections, "detection")}, about ${format.number(rightLost)} of them right. Those that you confirmed will still count.`),
    applied !== threshold[1] && h("button.primary", { onclick: () => apply(threshold[1]), "data-key": "apply" }, `Apply ${format.score(threshold[1])}`)];
}

/** Answers lie along the top and the bottom, with the fitted curves between them. */
function chart({ curve, answers, proposal }, applied) {
  const [first, last] = [curve[0].score, curve.at(-1).score + 0.01];
  const x = (score) => (100 * (score - first)) / (last - first);
  const points = (name, at) => curve.map((each) => `${x(each.score + 0.005).toFixed(1)} ${(100 - 100 * each[name][at]).toFixed(1)}`);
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
      h("span"), axis(format.score(first), "score", format.score(last))),
    h("p.footnote", "Solid, with its 95% band: precision of all detections from this score up. Dashed: the chance that one with this score is right. ",
      "Ticks are your answers, right above and wrong below."));
}
