// Clusters: the kinds of sound that the station has found, for a person to name.

import { get } from "./api.js";
import { axis, rateBars } from "./charts.js";
import { clipButton, findLink } from "./clip.js";
import { empty, fill, h, heading, segments, select } from "./dom.js";
import { editor } from "./edits.js";
import { showExamples } from "./examples.js";
import * as format from "./format.js";
import { kept } from "./kept.js";
import { nameForm, newness } from "./names.js";

const ORDERS = [["most", "Most heard"], ["newest", "Newest"], ["recent", "Heard last"]];
const BACKGROUND = { even: "It comes evenly, day and night.", faint: "It hardly stands out." };
const MAX_LISTED = 4;
const HOLD_ORDER_MS = 60_000;

export async function clustersPage(root, view) {
  const { choices, signal } = view;
  const { edit, undoLink, undos } = editor("clusters", view);
  const forms = new Map(); // a box outlives the redrawing of its card, with its text and its cursor
  let gallery;
  let merging = null;
  let touchedMs = -Infinity;
  const change = (changes) => view.go({ page: "", cluster: "", ...changes });
  const editCluster = (path, body, options) => edit(path, { mixture: gallery.mixture, ...body }, options);
  // By cluster: the `text` of an unsaved name, and the mark that was `seen` when its typing began.
  const drafts = () => kept(`drafts ${gallery.mixture}`, {});

  function startMerging(each) {
    merging = each;
    draw(gallery);
  }

  function saveName(form, name, match) {
    const { cluster, mark, name: before } = form.shown;
    const [unsaved, text] = [drafts(), form.input.value];
    const describe = ({ title }) => {
      if (!title) return `The name of cluster ${cluster} is removed.`;
      if (title === before) return `Cluster ${cluster} stays “${title}”, which is what the station calls it.`;
      return `Cluster ${cluster} is now “${title}”.${newness(match)}`;
    };
    return editCluster("mark", { cluster, name, seen: unsaved[cluster]?.seen ?? mark }, {
      wish: name ? `Name it “${name}” instead` : "Remove the name anyway",
      describe,
      onDone: ({ mark: saved }) => {
        if (form.input.value === text) delete unsaved[cluster];
        else if (unsaved[cluster]) unsaved[cluster].seen = saved;
      },
    });
  }

  function formOf(each) {
    const { cluster } = each;
    const key = `name ${gallery.mixture} ${cluster}`;
    const onInput = (text) => {
      if (text === form.input.defaultValue) delete drafts()[cluster];
      else drafts()[cluster] = { seen: form.shown.mark, ...drafts()[cluster], text };
    };
    const form = forms.get(key) ?? nameForm({
      save: (...name) => saveName(form, ...name), onInput,
      placeholder: "What is this sound?", "aria-label": `Name of cluster ${cluster}`, "data-key": key,
    });
    forms.set(key, Object.assign(form, { shown: each }));
    form.input.defaultValue = each.name ?? "";
    if (drafts()[cluster]?.text === form.input.defaultValue) delete drafts()[cluster];
    const text = drafts()[cluster]?.text ?? form.input.defaultValue;
    if (form.input.value !== text) form.input.value = text;
    return form;
  }

  const toggleNoise = view.guarded(({ cluster, noise, mark }) => editCluster("mark", { cluster, noise: !noise, seen: mark }, {
    wish: noise ? "Take off the mark anyway" : "Mark it as noise anyway",
    describe: () => `Cluster ${cluster} is ${noise ? "no longer " : ""}marked as noise.`,
    onDone: ({ mark: saved }) => drafts()[cluster] && mark.name === drafts()[cluster].seen.name && (drafts()[cluster].seen = saved),
  }));

  const merge = view.guarded((from, into) => editCluster("merge", { cluster: from.cluster, into: into.cluster, seen: [from.mark, into.mark] }, {
    wish: "Merge them anyway",
    describe: () => `Cluster ${from.cluster} is now part of cluster ${into.cluster}.`,
    onDone: () => (merging = null),
  }));

  const separate = view.guarded((cluster) => editCluster("merge", { cluster, into: null }, { describe: () => `Cluster ${cluster} stands alone again.` }));

  const openExamples = view.guarded(async (each) => {
    view.remember({ examples: each.cluster });
    await showExamples(gallery.mixture, each, { undos, signal }).finally(() => view.remember({ examples: "" }));
    if (!signal.aborted) await view.refresh();
  });

  function actions(each) {
    const { cluster } = each;
    const button = (text, key, onclick) => h("button.quiet", { "data-key": `${key} ${cluster}`, onclick }, text);
    if (merging?.cluster === cluster) return h(".actions", button("Cancel the merge", "merge", () => startMerging(null)));
    if (merging) {
      const onclick = () => merge(merging, each);
      return h(".actions", h("button.primary", { "data-key": `merge ${cluster}`, onclick }, `Merge ${merging.cluster} into this`));
    }
    return [formOf(each), h(".actions",
      button("All examples", "examples", () => openExamples(each)),
      each.examples.length > 0 && findLink({ mixture: gallery.mixture, cluster }),
      button("Merge…", "merge", () => startMerging(each)),
      button(each.noise ? "Not noise" : "Noise", "noise", () => toggleNoise(each)))];
  }

  /** Names that were typed on cards which are not on this page. */
  function draftsElsewhere() {
    const away = Object.entries(drafts()).filter(([cluster]) => !gallery.clusters.some((each) => String(each.cluster) === cluster));
    return away.map(([cluster, { text }]) => h("p.footnote", `“${text}” is not saved yet for `,
      h("button.link", { onclick: () => change({ cluster }) }, `cluster ${cluster}`), " · ",
      h("button.link", { onclick: () => (delete drafts()[cluster], draw(gallery)) }, "discard")));
  }

  function card(each) {
    const { cluster } = each;
    const facts = [format.count(each.n_units, "sound"), format.duration(each.duration_s), format.band(each.low_hz, each.high_hz)];
    return h(merging?.cluster === cluster ? "article.card.cluster.chosen" : "article.card.cluster", { "aria-label": `Cluster ${cluster}`, "data-place": cluster },
      h("header", h("h2", each.name ?? `Cluster ${cluster}`), badge(each)),
      h(".examples", each.examples.length
        ? each.examples.map((clip, index) => clipButton(clip, `example ${index + 1} of cluster ${cluster}`, { marked: true }))
        : h(".clip.gone", each.missing ?? "No examples kept")),
      h("p", facts.join(" · "),
        !each.name && !each.noise && each.background && h("small", BACKGROUND[each.background]),
        each.unused_name && h("small", `Not noise brings back its name, “${each.unused_name}”`),
        each.n_new > 0 && h("small", h("button.link", { onclick: () => openExamples(each) }, `Check ${format.count(each.n_new, "new example")}`)),
        each.first_time !== null && h("small", `First heard ${format.moment(each.first_time)}`),
        each.heard_with && h("small", `Often heard during ${each.heard_with}`),
        each.companions.length > 0 && h("small", "Perhaps the same animal as ", each.companions.map((other, index) => [
          index > 0 && ", ",
          h("button.link", { onclick: () => change({ cluster: other.cluster }) }, other.name ?? `cluster ${other.cluster}`)])),
        joinedParts(each),
        each.merged.map((member) => h("small", `Includes cluster ${member} · `,
          h("button.link", { "aria-label": `Separate cluster ${member}`, onclick: () => separate(member) }, "separate")))),
      each.activity && h("div",
        rateBars(each.activity, gallery.activity.hours, `When cluster ${cluster} was heard`),
        axis(format.dayAndMinute(gallery.activity.start), format.dayAndMinute(gallery.activity.end))),
      h("footer", actions(each)));
  }

  function draw(data) {
    gallery = data;
    view.pin({ mixture: gallery.mixture });
    const { counts, clusters, mixtures, page, n_pages: nPages } = gallery;
    const total = Object.values(counts).reduce((a, b) => a + b, 0);
    const title = heading("Clusters",
      "The station sorts every sound into clusters of similar ones. Listen, and name those that you know. " +
      "A name shows on new sounds at once, and the model learns it at the next retraining.");
    if (!total) return fill(root, title, empty("No clusters yet", "They appear here as soon as the station hears a distinct sound."));
    const kinds = [["unnamed", "To name"], ["named", "Named"], ["noise", "Noise"]]
      .map(([kind, text]) => [kind, `${text} (${format.number(counts[kind] ?? 0)})`]);
    const turn = (text, by, disabled) =>
      h("button", { disabled, "data-key": text, onclick: () => change({ page: page + by }).then(() => scrollTo(0, 0)) }, text);
    const find = h("input.number", {
      type: "number", min: 1, value: choices.cluster, "data-key": "find", onchange: () => find.validity.valid && change({ cluster: find.value }),
    });
    fill(root, title,
      h(".controls",
        segments("Show", [["all", "All"], ...kinds], choices.cluster ? null : choices.show ?? "all", (value) => change({ show: value })),
        select("Order", ORDERS, choices.order, (value) => change({ order: value })),
        h("label.field", h("span", "Number"), find),
        mixtures.length > 1 && select("Model", mixtures.map((each) => [each.mixture, `${each.model} (${each.mixture.slice(0, 4)})`]),
          gallery.mixture, (value) => ((merging = null), change({ mixture: value })))),
      merging && h(".banner", { role: "status" }, `Which cluster is the same sound as ${merging.cluster}?`,
        h("button", { onclick: () => startMerging(null) }, "Cancel")),
      draftsElsewhere(),
      clusters.length ? h(".gallery", clusters.map(card)) : empty(choices.cluster ? `There is no cluster ${choices.cluster}` : "None here", "Choose All to see every cluster."),
      nPages > 1 && h(".pager", turn("Previous", -1, page === 0), `Page ${page + 1} of ${nPages}`, turn("Next", 1, page + 1 === nPages)),
      undoLink());
  }

  /** A card that moved between listening and naming would give its name to another cluster. */
  async function load() {
    const { mixture, show, order, cluster, page } = choices;
    const query = { mixture, show, order, cluster, page, zone: format.clock.zone };
    const isHeld = JSON.stringify(query) === JSON.stringify(gallery?.query) && performance.now() - touchedMs < HOLD_ORDER_MS;
    return { ...(await get("clusters", { ...query, held: isHeld ? gallery.clusters.map((each) => each.cluster) : null })), query };
  }

  for (const type of ["pointermove", "pointerdown", "keydown"]) {
    addEventListener(type, () => (touchedMs = performance.now()), { signal, capture: true });
  }
  addEventListener("keydown", ({ key }) => key === "Escape" && merging && startMerging(null), { signal });
  await view.show({ load, draw, keepsUp: () => !merging });
  const opened = gallery?.clusters.find((each) => String(each.cluster) === choices.examples);
  if (opened) openExamples(opened);
}

function badge({ cluster, name, noise, background }) {
  if (name) return h("span.pill.good", `Cluster ${cluster}`);
  if (noise) return h("span.pill.neutral", "Noise");
  return background && h("span.pill.warning", "Likely background");
}

/** The station's own merges, which count the sounds of several numbers as one cluster. */
function joinedParts({ joined }) {
  const parts = joined.slice(0, MAX_LISTED).map((each) => `${format.count(each.n_units, "sound")} from cluster ${each.cluster}`);
  const more = joined.length > MAX_LISTED ? `, and more from ${format.count(joined.length - MAX_LISTED, "other")}` : "";
  return joined.length > 0 && h("small", `Joined by the station: ${parts.join(", ")}${more}`);
}
