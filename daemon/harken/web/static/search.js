// Search: the sounds most like an example. Each yes or no reranks the rest.

import { get, post } from "./api.js";
import { boxPicker } from "./box.js";
import { clipButton, findLink, stopPlaying } from "./clip.js";
import { closed, dialog, empty, fill, h, heading, toast } from "./dom.js";
import { editor } from "./edits.js";
import * as format from "./format.js";
import { answerButtons, followKeys, playHint } from "./keys.js";
import { askForName, newness } from "./names.js";

const SEARCH_TIMEOUT_MS = 300_000; // a large store on a busy station can take minutes
const ABOUT = "These sounds are the most like the example. Say yes or no, and the rest are ranked again.";
const [YES, NO, SKIP] = "yns";

// The address holds the answers, as in y3_1_12.5: yes to recording 3, channel 1, at 12.5 s.
const stepOf = (answer, hit) => answer + hit.spot.join("_");

export function searchPage(root, view) {
  const { choices } = view;
  const { edit, undoLink } = editor("search", view);
  if (!choices.event && !choices.span && !choices.cluster) return startPage(root, view, { edit, undoLink });
  let found, player;

  const steps = () => choices.answers?.split("-") ?? [];
  const count = (answer) => steps().filter((each) => each[0] === answer).length;
  const request = () => ({
    example: {
      event: choices.event ? JSON.parse(choices.event) : null,
      span: choices.span ? JSON.parse(choices.span) : null,
      mixture: choices.mixture ?? "",
      cluster: JSON.parse(choices.cluster ?? 0),
      box: choices.box && JSON.parse(`[${choices.box}]`),
    },
    search: found?.search,
    answers: steps().filter((each) => each[0] !== SKIP)
      .map((each) => [...each.slice(1).split("_").map((number) => JSON.parse(number)), each[0] === YES]),
  });

  const setSteps = view.guarded(async (given, { play }) => {
    view.remember({ answers: given.join("-") });
    await view.refresh();
    if (play && player?.isConnected) player.click();
  });

  function drawBox(box) {
    if (steps().length) toast("A new box starts the answers afresh.", { undo: () => history.back() });
    return view.go({ box: box.join(), answers: "" });
  }

  const teach = view.guarded(() => askForName("What is this sound?",
    "The example and your answers become its examples. Some from different days or places teach it best.", {
      "aria-label": "Name of the class",
      button: "Teach",
      save: (name, match) => edit("teach", { ...request(), name }, {
        wish: "Replace those answers",
        describe: ({ title }) => `The model learns “${title}” at the next harken train.${newness(match)}`,
      }),
    }));

  function draw(reply) {
    found = reply;
    const [hit, ...rest] = found.hits.filter((each) => !steps().includes(stepOf(SKIP, each)));
    const [startS, endS, lowHz, highHz] = found.box;
    const [needed, hasRoom] = [found.min_yes - count(YES), count(YES) + count(NO) < found.max_answers];
    const answer = (kind, to) => () => setSteps([...steps(), stepOf(kind, to)], { play: to === hit });
    const other = (each, index) => h("figure", { "aria-label": `Hit ${index + 2}`, "data-place": each.spot.join("_") },
      clipButton(each.clip, `hit ${index + 2}`, { marked: true }),
      h("figcaption", h("small", `${format.score(each.score)} · ${format.place(each)}`),
        h(".actions",
          h("button.quiet", { onclick: answer(YES, each), disabled: !hasRoom, "data-judges": true }, "Yes"),
          h("button.quiet", { onclick: answer(NO, each), disabled: !hasRoom, "data-judges": true }, "No"),
          findLink(each.clip))));
    stopPlaying();
    player = hit && clipButton(hit.clip, "the hit", { marked: true, scale: true, key: "P" });
    fill(root,
      heading("Search", ABOUT),
      h(".pair",
        h("section.card",
          h("h2", found.n_examples > 1 ? `The first of ${found.n_examples} examples` : "The example"),
          boxPicker(found.example, found.box, view.guarded(drawBox)),
          h("p.footnote", format.place(found.example)),
          h("p.footnote", `${format.duration(endS - startS)}, ${format.band(lowHz, highHz)}. Drag a box to search afresh for another part.`)),
        h("section.card.question",
          h("h2", { "aria-live": "polite" }, hit ? "Is this the same sound?" : "No more hits can be played"),
          player,
          hit && h("p.footnote", `Score ${format.score(hit.score)} · ${format.place(hit)}`, playHint()),
          answerButtons([
            ["Yes", "Y", answer(YES, hit), hit && hasRoom, "primary"],
            ["No", "N", answer(NO, hit), hit && hasRoom, "danger"],
            ["Skip", "S", answer(SKIP, hit), hit],
            ["Undo", "U", () => setSteps(steps().slice(0, -1), { play: false }), steps().length],
            ["Teach this…", "T", teach, needed <= 0],
          ]),
          h("p.footnote", { role: "status" }, `${count(YES)} yes, ${count(NO)} no`,
            needed > 0 && ` · ${needed} more yes to teach it`, !hasRoom && " · That is as many as one search takes."),
          undoLink())),
      rest.length > 0 && h("section.card", h("h2", "Next"), h(".hits", rest.map(other))));
  }

  followKeys(root, view.signal);
  fill(root, heading("Search", ABOUT), empty("Searching…", "The station is comparing the example with all that it has heard."));
  return view.show({ load: () => post("search", request(), SEARCH_TIMEOUT_MS), draw, keepsUp: () => false });
}

function startPage(root, view, { edit, undoLink }) {
  const forget = view.guarded(async ({ label, title }) => {
    const box = dialog(`Forget the answers for ${title}?`, h("button.danger", { onclick: () => box.close("forget") }, "Forget them"));
    if (await closed(box)) await edit("forget", { label }, { describe: () => `The answers for ${title} are forgotten.` });
  });
  const draw = (taught) => fill(root,
    heading("Search", "Hear one call, and find all the others."),
    empty("Choose an example", "Press Find more beside a clip in ", h("a", { href: "#history" }, "History"), " or ",
      h("a", { href: "#review" }, "Review"), ", or on one of the ", h("a", { href: "#clusters" }, "Clusters"), "."),
    taught.length > 0 && h("section.card", h("h2", "Taught from searches"), h("ul.rows", taught.map((each) =>
      h("li", h("span", each.title, h("small", `${each.n_yes} yes, ${each.n_no} no`)),
        h("button.quiet", { "aria-label": `Forget ${each.title}`, onclick: () => forget(each) }, "Forget…"))))),
    undoLink());
  return view.show({ load: () => get("taught"), draw });
}
