// Search: the sounds most like an example. Each yes or no reranks the rest.

import { get, nameInput, post } from "./api.js";
import { boxPicker } from "./box.js";
import { clipButton, findLink, stopPlaying } from "./clip.js";
import { dialog, empty, fill, h, heading, toast } from "./dom.js";
import * as format from "./format.js";

export async function searchPage(root, { choices, remember, signal }) {
  if (!choices.event && !choices.span && !choices.cluster) return startPage(root);
  let found, hits, player;
  let answers = [];
  let skipped = new Set();
  let busy = false;

  const answered = (given) => ({
    search: found.search,
    yes: given.filter((each) => each.yes).map((each) => each.row),
    no: given.filter((each) => !each.yes).map((each) => each.row),
  });
  const waiting = () => hits.filter((each) => !skipped.has(each.row));

  // A key pressed twice must not judge a hit that has not been shown.
  const alone = (action) => async (...values) => {
    if (busy) return;
    busy = true;
    root.setAttribute("aria-busy", true);
    try {
      await action(...values);
    } finally {
      busy = false;
      root.removeAttribute("aria-busy");
    }
  };

  async function start(box) {
    found = await post("search", {
      event: choices.event ? Number(choices.event) : null,
      span: choices.span ? JSON.parse(choices.span) : null,
      mixture: choices.mixture ?? "",
      cluster: Number(choices.cluster ?? 0),
      box,
    });
    remember({ box: box?.join() });
    [hits, answers, skipped] = [found.hits, [], new Set()];
    draw();
  }

  const rerank = alone(async (given, { play }) => {
    ({ hits } = await post("rerank", answered(given)));
    answers = given;
    draw({ play });
  });

  const answer = (hit, yes) => rerank([...answers, { row: hit.row, yes }], { play: hit === waiting()[0] });
  const undo = () => rerank(answers.slice(0, -1), { play: false });
  const skip = () => (skipped.add(waiting()[0].row), draw({ play: true }));

  function teach() {
    const input = nameInput({ required: true, "aria-label": "Name of the class", placeholder: "A species, or any name" });
    const save = async (event) => {
      event.preventDefault();
      const { title } = await post("teach", { ...answered(answers), name: input.value });
      box.close();
      toast(`The model learns “${title}” at the next harken train.`);
    };
    const box = dialog("What is this sound?",
      h("p.muted", "The example and your answers become its examples. Some from different days or places teach it best."),
      h("form.naming", { onsubmit: save }, input, h("button.primary", "Teach")));
    input.focus();
  }

  const nYes = () => answers.filter((each) => each.yes).length;
  const actions = ([hit] = waiting()) => [
    ["Yes", "Y", () => answer(hit, true), hit, "primary"],
    ["No", "N", () => answer(hit, false), hit, "danger"],
    ["Skip", "S", skip, hit, "plain"],
    ["Undo", "U", undo, answers.length, "plain"],
    ["Teach this…", "T", teach, nYes() >= found.min_yes, "plain"],
  ];

  function onKey(event) {
    const isTyping = event.target.matches("input") || document.querySelector("dialog");
    if (!found || isTyping || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const key = event.key.toUpperCase();
    const [, , action, enabled] = actions().find((each) => each[1] === key) ?? [];
    if (key !== "P" && !enabled) return;
    event.preventDefault();
    return key === "P" ? player?.click() : action();
  }

  const other = (hit, index) => h("figure", { "aria-label": `Hit ${index + 2}` },
    clipButton(hit.clip, `hit ${index + 2}`, { marked: true }),
    h("figcaption", h("small", `${format.score(hit.score)} · ${format.place(hit)}`),
      h(".actions",
        h("button.quiet", { onclick: ({ detail }) => detail < 2 && answer(hit, true) }, "Yes"),
        h("button.quiet", { onclick: ({ detail }) => detail < 2 && answer(hit, false) }, "No"),
        findLink(hit.clip))));

  function draw({ play = false } = {}) {
    if (signal.aborted) return;
    const [hit, ...rest] = waiting();
    const [startS, endS, lowHz, highHz] = found.box;
    stopPlaying();
    player = hit && clipButton(hit.clip, "the hit", { marked: true, scale: true });
    const needed = found.min_yes - nYes();
    fill(root,
      heading("Search", "These sounds are the most like the example. Say yes or no, and the rest are ranked again."),
      h(".pair",
        h("section.card",
          h("h2", found.n_examples > 1 ? `The first of ${found.n_examples} examples` : "The example"),
          boxPicker(found.example, found.box, alone(start)),
          h("p.footnote", `${format.duration(endS - startS)}, ${format.band(lowHz, highHz)}. Drag a box to search afresh for another part.`)),
        h("section.card.question",
          h("h2", { "aria-live": "polite" }, hit ? "Is this the same sound?" : "No more hits can be played"),
          player,
          hit && h("p.footnote", `Score ${format.score(hit.score)} · ${format.place(hit)}`, h("span.keys", " · ", h("kbd", "P"), " plays")),
          h(".verdicts", actions().map(([text, key, action, enabled, kind]) =>
            h(`button.${kind}`, { onclick: ({ detail }) => detail < 2 && action(), disabled: !enabled, "data-key": key, "aria-keyshortcuts": key },
              text, h("kbd", { "aria-hidden": true }, key)))),
          h("p.footnote", { role: "status" }, `${nYes()} yes, ${answers.length - nYes()} no`, needed > 0 && ` · ${needed} more yes to teach it`))),
      rest.length > 0 && h("section.card", h("h2", "Next"), h(".hits", rest.map(other))));
    if (play) player?.click();
  }

  addEventListener("keydown", onKey, { signal });
  fill(root, empty("Searching…", "The station is comparing the example with all that it has heard."));
  await start(choices.box?.split(",").map(Number));
}

async function startPage(root) {
  const taught = await get("taught");
  const forget = ({ label, title }) => {
    const confirm = async () => (await post("forget", { label }), box.close(), startPage(root));
    const box = dialog(`Forget the answers for ${title}?`, h("button.danger", { onclick: confirm }, "Forget them"));
  };
  fill(root,
    heading("Search", "Hear one call, and find all the others."),
    empty("Choose an example", "Press Find more beside a clip in ", h("a", { href: "#history" }, "History"), " or ",
      h("a", { href: "#review" }, "Review"), ", or on one of the ", h("a", { href: "#clusters" }, "Clusters"), "."),
    taught.length > 0 && h("section.card", h("h2", "Taught from searches"), h("ul.rows", taught.map((each) =>
      h("li", h("span", each.title, h("small", `${each.n_yes} yes, ${each.n_no} no`)),
        h("button.quiet", { "aria-label": `Forget ${each.title}`, onclick: () => forget(each) }, "Forget…"))))));
}
