// Live: what one channel hears now, and how every source is.

import { address } from "./api.js";
import { meter } from "./charts.js";
import { fill, h, heading, select } from "./dom.js";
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
  unreachable: ["The station is out of reach", "Check its power and your connection."],
};
const QUIETEST_DB = -90;

export function livePage(root, { station, choices, remember, signal }) {
  const canvas = h("canvas", { role: "img", "aria-label": "Spectrogram of the last few seconds" });
  const scope = new Scope(canvas, station.palette ?? "", signal);
  const [picker, overlay, ranking, recent, sources] = [h("div"), h(".overlay"), h("div"), h("div"), h("div")];
  const pause = h("button", { onclick: () => (pause.textContent = (scope.paused = !scope.paused) ? "Resume" : "Pause") }, "Pause");
  let stream = null;
  let channels = [];
  let watched = null;

  function receive({ data }) {
    const message = JSON.parse(data);
    if (message.channel !== watched?.channel) return;
    if (message.type === "spectrogram") scope.addSpectrogram(message);
    else if (message.type === "detection" || message.type === "cluster") scope.addMark(message);
    else if (message.type === "ranking") {
      scope.addRanking(message);
      fill(ranking, rankingList(message));
    }
    if (overlay.firstChild) showOverlay();
  }

  /** The station draws for as long as the stream is open, so a hidden tab closes it. */
  function watch() {
    const chosen = channels.find((each) => each.text === choices.source) ?? channels[0];
    const wanted = document.hidden || signal.aborted ? undefined : chosen;
    if (wanted?.text === watched?.text && stream?.readyState !== EventSource.CLOSED) return;
    stream?.close();
    scope.clear();
    fill(ranking, h("p.muted", "Nothing yet."));
    watched = wanted;
    stream = wanted && new EventSource(address("live", { source: wanted.source, channel: wanted.channel }));
    stream?.addEventListener("message", receive);
  }

  function showOverlay() {
    const source = station.status?.sources.find((each) => each.source === watched?.source);
    const text = DOWN[station.state] ?? (source && source.state !== "listening"
      ? [SOURCE_STATES[source.state]?.[1], source.problem]
      : scope.isEmpty && ["Waiting for sound"]);
    fill(overlay, text && [h("strong", text[0]), h("span", text[1])]);
  }

  function update() {
    const isUp = !DOWN[station.state];
    const offered = isUp ? station.status.sources.flatMap(channelsOf) : [];
    if (JSON.stringify(offered) !== JSON.stringify(channels)) {
      channels = offered;
      const options = channels.map(({ text }) => [text, text]);
      fill(picker, options.length > 1 && select("Source", options, choices.source, (source) => (remember({ source }), update())));
    }
    watch();
    showOverlay();
    pause.hidden = !isUp;
    fill(recent, recentList(station.recent));
    fill(sources, isUp ? health(station) : h("p.muted", "No word from any source."));
  }

  fill(root,
    heading("Live", "Bright bars are detections, and dim ones guesses. Boxes are single sounds, with their cluster.", h(".controls", picker, pause)),
    h(".scope", canvas, overlay),
    h(".panels",
      h("section.card", h("h2", "Best guesses now"), ranking),
      h("section.card", h("h2", "Latest detections"), recent),
      h("section.card", h("h2", "Sources"), sources)));
  fill(ranking, h("p.muted", "Nothing yet."));
  station.addEventListener("change", update, { signal });
  document.addEventListener("visibilitychange", watch, { signal });
  signal.addEventListener("abort", watch);
  update();
}

const channelsOf = ({ source, channels }) =>
  Array.from({ length: channels ?? 1 }, (_, index) =>
    ({ source, channel: index + 1, text: index ? `${source}, channel ${index + 1}` : source }));

const rankingList = ({ species }) =>
  h("ol.rows.ranking", species.slice(0, 5).map((each) =>
    h("li", h("span", format.title(each)), h("span.figure", format.score(each.score)), meter(each.score))));

function recentList(detections) {
  if (!detections.length) return h("p.muted", "None since the dashboard started.");
  return h("ol.rows", detections.slice(0, 6).map((each) =>
    h("li", h("span", format.title(each)),
      h("span.figure.muted", each.time ? format.timeOfDay(format.unixTime(each.time)) : each.source))));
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
    notices.slice(-3).map(([time, text]) => h("p.notice", h("small", `${format.dayAndMinute(time)}: ${text}`))),
  ];
}
