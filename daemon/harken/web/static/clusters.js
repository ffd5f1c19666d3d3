// Clusters: the kinds of sound that the station has found, for a person to name.

import { get, latest, nameInput, post } from "./api.js";
import { axis, rateBars } from "./charts.js";
import { clipButton, downloadLink, findLink, stopPlaying } from "./clip.js";
import { dialog, empty, fill, h, heading, segments, select, toast } from "./dom.js";
import * as format from "./format.js";

const ORDERS = [["most", "Most heard"], ["newest", "Newest"], ["recent", "Heard last"]];
const BACKGROUND = { even: "It comes evenly, day and night.", faint: "It hardly stands out." };

export async function clustersPage(root, { choices, remember, signal, soon }) {
  const getGallery = latest("clusters");
  let gallery;
  let merging = null;
  const change = (changes) => (remember({ page: "", cluster: "", ...changes }), show());

  async function show() {
    gallery = await getGallery({ ...choices, zone: format.clock.zone });
    draw();
  }

  /** Each change is a path and a body; `undo` is the change that takes it back. */
  async function edit(text, [path, body], undo) {
    await post(path, { mixture: gallery.mixture, ...body });
    merging = null;
    toast(text, { undo: undo && (() => edit("Undone.", undo)) });
    await show();
  }

  const mark = ({ cluster, name, noise }, text, marks) =>
    edit(text, ["mark", { cluster, ...marks }], ["mark", { cluster, name, noise }]);

  function startMerging(cluster) {
    merging = cluster;
    draw();
  }

  function nameForm(each) {
    const key = `name ${each.cluster}`;
    const input = nameInput({
      value: each.name, placeholder: "What is this sound?", "aria-label": `Name of cluster ${each.cluster}`, "data-key": key,
    });
    const save = (event) => {
      event.preventDefault();
      const name = input.value.trim();
      if (!name && !each.name) return input.focus();
      const text = name ? `Cluster ${each.cluster} is now “${name}”.` : "The name is removed.";
      return mark(each, text, { name });
    };
    return h("form.naming", { onsubmit: save }, input, h("button.primary", { "data-key": `save ${key}` }, "Save"));
  }

  function actions(each) {
    const { cluster } = each;
    const button = (text, key, onclick, more) => h("button.quiet", { "data-key": `${key} ${cluster}`, onclick, ...more }, text);
    if (merging === cluster) return h(".actions", button("Cancel the merge", "merge", () => startMerging(null)));
    if (merging) {
      const merge = () => edit(`Cluster ${merging} is now part of cluster ${cluster}.`,
        ["merge", { cluster: merging, into: cluster }], ["merge", { cluster: merging, into: null }]);
      return h(".actions", h("button.primary", { "data-key": `merge ${cluster}`, onclick: merge }, `Merge ${merging} into this`));
    }
    const text = `Cluster ${cluster} is ${each.noise ? "no longer " : ""}marked as noise.`;
    return [nameForm(each), h(".actions",
      button("All examples", "examples", () => showExamples(each)),
      each.examples.length > 0 && findLink({ mixture: gallery.mixture, cluster }),
      button("Merge…", "merge", () => startMerging(cluster)),
      button(each.noise ? "Not noise" : "Noise", "noise", () => mark(each, text, { noise: !each.noise })))];
  }

  function card(each) {
    const { cluster } = each;
    const separate = (member) => edit(`Cluster ${member} stands alone again.`,
      ["merge", { cluster: member, into: null }], ["merge", { cluster: member, into: cluster }]);
    const facts = [format.count(each.n_units, "sound"), format.duration(each.duration_s), format.band(each.low_hz, each.high_hz)];
    return h(merging === cluster ? "article.card.cluster.chosen" : "article.card.cluster", { "aria-label": `Cluster ${cluster}` },
      h("header", h("h2", each.name ?? `Cluster ${cluster}`), badge(each)),
      h(".examples", each.examples.length
        ? each.examples.map((clip, index) => clipButton(clip, `example ${index + 1} of cluster ${cluster}`, { marked: true }))
        : h(".clip.gone", each.missing ?? "No examples kept")),
      h("p", facts.join(" · "),
        each.first_time !== null && h("small", `First heard ${format.moment(each.first_time)}`),
        each.heard_with && h("small", `Often heard during ${each.heard_with}`),
        each.companions.length > 0 && h("small", "Perhaps the same animal as ", each.companions.map((other, index) => [
          index > 0 && ", ",
          h("button.link", { onclick: () => change({ cluster: other.cluster }) }, other.name ?? `cluster ${other.cluster}`)])),
        each.merged.map((member) => h("small", `Includes cluster ${member} · `,
          h("button.link", { "aria-label": `Separate cluster ${member}`, onclick: () => separate(member) }, "separate")))),
      each.activity && h("div",
        rateBars(each.activity, gallery.activity.hours, `When cluster ${cluster} was heard`),
        axis(format.dayAndMinute(gallery.activity.start), format.dayAndMinute(gallery.activity.end))),
      h("footer", actions(each)));
  }

  async function showExamples({ cluster, name }) {
    const examples = await get("examples", { mixture: gallery.mixture, cluster });
    const box = dialog(name ?? `Cluster ${cluster}`,
      h("p.muted", "The bracket marks the sound. Leave out any that is something else, and retraining will not learn it under this name."),
      h(".all-examples", examples.map(example)));
    box.addEventListener("close", () => (stopPlaying(), signal.aborted || show()));
  }

  function draw() {
    const { counts, clusters, mixtures, page, n_pages: nPages } = gallery;
    const total = Object.values(counts).reduce((a, b) => a + b, 0);
    const title = heading("Clusters",
      "The station sorts every sound into clusters of similar ones. Listen, and name those that you know. " +
      "A name shows on new sounds at once, and the model learns it at the next retraining.");
    if (!total) soon(show);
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
        segments("Show", [["all", "All"], ...kinds], choices.show ?? "all", (value) => change({ show: value })),
        select("Order", ORDERS, choices.order, (value) => change({ order: value })),
        h("label.field", h("span", "Number"), find),
        mixtures.length > 1 && select("Model", mixtures.map((each) => [each.mixture, `${each.model} (${each.mixture.slice(0, 4)})`]),
          gallery.mixture, (value) => ((merging = null), change({ mixture: value })))),
      merging && h(".banner", { role: "status" }, `Which cluster is the same sound as ${merging}?`,
        h("button", { onclick: () => startMerging(null) }, "Cancel")),
      clusters.length ? h(".gallery", clusters.map(card)) : empty("None here", "Choose All to see every cluster."),
      nPages > 1 && h(".pager", turn("Previous", -1, page === 0), `Page ${page + 1} of ${nPages}`, turn("Next", 1, page + 1 === nPages)));
  }

  addEventListener("keydown", ({ key }) => key === "Escape" && merging && startMerging(null), { signal });
  await show();
}

function badge({ cluster, name, noise, background }) {
  if (name) return h("span.pill.good", `Cluster ${cluster}`);
  if (noise) return h("span.pill.neutral", "Noise");
  return background && h("span.pill.warning", { title: BACKGROUND[background] }, "Likely background");
}

function example(clip, index) {
  const box = h("input", { type: "checkbox", checked: clip.verdict === "rejected" });
  box.addEventListener("change", async () => {
    try {
      await post("verdict", { event: clip.event, verdict: box.checked ? "rejected" : null });
    } catch (error) {
      box.checked = !box.checked;
      throw error;
    }
  });
  return h("figure", clipButton(clip, `example ${index + 1}`, { marked: true }),
    h("figcaption", h("small", clip.time !== null && `${format.moment(clip.time, clip.site)} · `, clip.site),
      h("label", box, " Leave out"), h(".actions", findLink(clip), downloadLink(clip))));
}
