// Live: what one channel hears now, and how every source is.

import { addressOf } from "./address.js";
import { address, get, NOTHING_STORED } from "./api.js";
import { drawable } from "./box.js";
import { meter } from "./charts.js";
import { firstPill } from "./detection.js";
import { fill, h, heading, select } from "./dom.js";
import { firstsPanel } from "./firsts.js";
import * as format from "./format.js";
import { Scope } from "./scope.js";

const SOURCE_STATES = {
  starting: ["neutral", "Starting"],
  listening: ["good", "Listening"],
  no_signal: ["bad", "No signal"],
  stalled: ["bad", "Stalled"],
  absent: ["bad", "Not found"],
  waiting: ["neutral", "Waiting for files"],
  asleep: ["neutral", "Asleep"],
  finished: ["neutral", "Finished"],
};
const DOWN = {
  stopped: ["The station has stopped", "This page carries on when it is started again."],
  silent: ["The station is not listening", "Nothing is coming from harken listen. Is it running?"],
  archive: ["There is no live sound", "These results come from files. Live shows the sound while harken listen is running."],
  unreachable: ["The station is out of reach", "Check its power and your connection."],
};
const QUIETEST_DB = -90;

export function livePage(root, view) {
  const { station, choices, signal } = view;
  const canvas = h("canvas", { role: "img", "aria-label": "Spectrogram of the last few seconds" });
  const scope = new Scope(canvas, () => station.palette, signal);
  const [picker, overlay, caption, boxProblem] = [h("div"), h(".overlay"), h("span"), h("p.problem", { role: "status" })];
  const [ranking, recent, sources, firsts] = [h("div"), h("div"), h("div"), firstsPanel(view)];
  const pause = h("button", { onclick: () => setPaused(!scope.paused) }, "Pause");
  const hint = h("span", "To search for a sound, pause and drag a box round it.");
  const picture = h(".scope", canvas, overlay);
  const outline = drawable(picture, { onStart: () => scope.isEmpty || setPaused(true), onDrawn: view.guarded(searchBox) });
  const panels = h(".panels",
    h("section.card", h("h2", "Best guesses now"), ranking),
    h("section.card", h("h2", "Latest detections"), recent),
    h("section.card", h("h2", "Sources"), sources));
  let stream = null;
  let watched = null;
  let offered = "";
  let isRefused = false;

  const chosenStatus = () => station.status?.sources.find((each) => each.source === choices.source);
  const isHearing = () => !DOWN[station.state] && chosenStatus()?.state === "listening";

  function setPaused(isPaused) {
    if (isPaused === scope.paused) return;
    scope.paused = isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    picture.classList.toggle("paused", isPaused);
    outline(null);
    fill(boxProblem);
    showState();
  }

  async function searchBox(box) {
    const sound = scope.soundIn(box);
    if (!sound) return outline(null);
    const { source, file, channel, time, start_s, end_s, low_hz, high_hz } = sound;
    const { span, problem } = await get("drawn", { source, file, channel, time, start_s, end_s, low_hz, high_hz }).catch((error) => {
      if (error.status !== NOTHING_STORED) throw error;
      return { problem: "No audio is stored, so none can be searched. The station and the dashboard both need --state" };
    });
    if (signal.aborted || !scope.paused) return;
    if (span) location.hash = addressOf("search", { span: JSON.stringify(span) });
    else fill(boxProblem, `${problem}. `, h("button.link", { onclick: view.guarded(() => searchBox(box)) }, "Try again"));
  }

  function receive({ data }) {
    const message = JSON.parse(data);
    if (message.channel !== watched?.channel) return;
    if (message.type === "spectrogram") scope.addSpectrogram(message);
    else if (message.type === "detection" || message.type === "cluster") scope.addMark(message);
    else if (message.type === "ranking") {
      scope.addRanking(message);
      fill(ranking, h("small", format.place(format.heard(message))), rankingList(message));
    }
    if (message.type === "spectrogram") showState();
  }

  /** The station draws for as long as the stream is open, so a hidden tab closes it. */
  function watch() {
    const isWanted = chosenStatus() && !DOWN[station.state] && !document.hidden && !signal.aborted;
    const wanted = isWanted ? { source: choices.source, channel: Number(choices.channel ?? 1) } : null;
    if (JSON.stringify(wanted) === JSON.stringify(watched) && stream?.readyState !== EventSource.CLOSED) return;
    stream?.close();
    scope.clear();
    fill(ranking);
    watched = wanted;
    stream = wanted && new EventSource(address("live", wanted));
    stream?.addEventListener("message", receive);
    stream?.addEventListener("open", () => (isRefused = false));
    stream?.addEventListener("error", ({ target }) => (isRefused = target.readyState === EventSource.CLOSED));
  }

  /** A title and a reason, if the picture is not the chosen channel's sound of now. */
  function trouble() {
    const source = chosenStatus();
    if (DOWN[station.state]) return DOWN[station.state];
    if (!source) return [`The station has no source called “${choices.source}”`, "Choose another above."];
    if (source.channels && !channelsOf(source).some(({ channel }) => String(channel) === (choices.channel ?? "1"))) {
      return [`${source.source} has no channel ${choices.channel}`, "Choose another above."];
    }
    if (isRefused && station.refusal) return [station.refusal, "This one starts when another is closed."];
    if (source.state !== "listening") return [`${source.source}: ${SOURCE_STATES[source.state]?.[1] ?? source.state}`, source.problem];
    return scope.isEmpty && ["Waiting for sound"];
  }

  function showState() {
    const [text, { latest }] = [!(scope.paused && !scope.isEmpty) && trouble(), scope];
    fill(overlay, text && [h("strong", text[0]), h("span", text[1])]);
    const place = latest ? `up to ${format.place(latest)}${latest.time && latest.file ? ` · ${latest.file}` : ""}` : "";
    const withheld = scope.hasWithheld ? " Grey parts are withheld, since someone may be speaking." : "";
    caption.textContent = place ? `${scope.paused ? "Paused. The sound" : "The sound"} ${place}.${withheld}` : "";
    picture.classList.toggle("down", Boolean(DOWN[station.state]) && scope.isEmpty);
    pause.hidden = scope.isEmpty && !scope.paused;
    hint.hidden = scope.isEmpty;
  }

  function showPicker() {
    const channels = (station.status?.sources ?? []).flatMap(channelsOf);
    const first = channels.find(({ state }) => state === "listening") ?? channels[0];
    if (!choices.source && first) view.remember({ source: first.source });
    const chosen = choices.source && format.where(choices.source, choices.channel ?? 1);
    const options = channels.map(({ source, channel }) => Array(2).fill(format.where(source, channel)));
    if (offered === (offered = JSON.stringify([options, chosen]))) return;
    const choose = (text) => {
      const { source, channel } = channels[options.findIndex(([each]) => each === text)];
      view.go({ source, channel: channel > 1 ? channel : "" });
      setPaused(false);
      update();
    };
    fill(picker, options.some(([each]) => each !== chosen) && select("Source", options, chosen, choose));
  }

  function update() {
    showPicker();
    watch();
    showState();
    panels.hidden = station.state === "archive";
    if (!isHearing() || !ranking.firstChild) fill(ranking, h("p.muted", isHearing() ? "Nothing yet." : "None, since this source is not listening."));
    fill(recent, recentList(station.recent));
    fill(sources, DOWN[station.state] ? h("p.muted", "No word from any source.") : health(station));
  }

  fill(root,
    heading("Live", "Bright bars are detections, and dim ones guesses. Boxes are single sounds, with their cluster.", h(".controls", picker, pause)),
    firsts.headline,
    h("div", picture, h("p.footnote.under-scope", caption, hint), boxProblem),
    panels,
    firsts.card);
  station.addEventListener("change", update, { signal });
  document.addEventListener("visibilitychange", watch, { signal });
  signal.addEventListener("abort", watch);
  update();
  return view.show(firsts);
}

const channelsOf = ({ source, state, channels }) =>
  Array.from({ length: channels ?? 1 }, (_, index) => ({ source, state, channel: index + 1 }));

const rankingList = ({ species }) =>
  h("ol.rows.ranking", species.slice(0, 5).map((each) =>
    h("li", h("span", format.title(each)), h("span.figure", format.score(each.score)), meter(each.score))));

function recentList(detections) {
  if (!detections.length) return h("p.muted", "None since the dashboard started.");
  return h("ol.rows", detections.slice(0, 5).map((each) =>
    h("li", h("span", format.title(each), " ", firstPill(each.first)), h("span.figure", format.score(each.score)),
      h("small", format.place(format.heard(each))))));
}

function health({ status, notices }) {
  const sources = status.sources.map((each) => {
    const [kind, text] = SOURCE_STATES[each.state] ?? ["neutral", each.state];
    const facts = [
      each.level_db !== null && `level ${format.number(each.level_db)} dB`,
      `${format.duration(each.analysed_s)} analysed`,
      each.lag_s >= 2 && `${format.duration(each.lag_s)} behind`,
      each.dropped_s > 0 && `${format.duration(each.dropped_s)} lost`,
      `model ${each.model}`,
    ];
    return h("li.source",
      h("strong", each.source), h(`span.pill.${each.problem && kind !== "bad" ? "warning" : kind}`, text),
      each.level_db !== null && meter(Math.max(0, 1 - each.level_db / QUIETEST_DB)),
      h("small", facts.filter(Boolean).join(" · ")),
      [each.problem, each.warning].map((problem) => problem && h("p.problem", problem)));
  });
  return [
    h("ul.rows", sources),
    status.outputs.map((each) => each.problem && h("p.problem", `${each.output}: ${each.problem}`)),
    notices.slice(-3).map(([time, text]) => h("p.notice", h("small", `${format.moment(time)}: ${text}`))),
  ];
}
