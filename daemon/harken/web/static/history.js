// History: when each species was heard, against when the station listened, and every detection.

import { readAddress } from "./address.js";
import { BAD_REQUEST, get } from "./api.js";
import { axis, rateBars } from "./charts.js";
import { checkAddress } from "./check.js";
import { detectionRow } from "./detection.js";
import { empty, fill, h, heading, reusing, segments, select } from "./dom.js";
import * as format from "./format.js";
import { heatMap } from "./heat.js";
import { levelsView } from "./levels.js";
import { periodControls, periodQuery } from "./period.js";
import { sitesView } from "./sites.js";

const VIEWS = [["", "By time", timeView], ["sites", "By site", sitesView], ["levels", "Sound levels", levelsView]];
const SHOWN = [
  ["all", "All"], ["audio", "With a clip"], ["unreviewed", "Not yet reviewed"],
  ["confirmed", "Confirmed"], ["relabelled", "Relabelled"], ["rejected", "Rejected"],
];
const ORDERS = [["newest", "Newest"], ["oldest", "Oldest"], ["best", "Best"]];
const SCORES = [["", "Any"], ...[0.5, 0.7, 0.8, 0.9, 0.95].map((each) => [each, `${each} or more`])];
const HOURS = Array.from({ length: 25 }, (_, hour) => [hour, format.hour(hour)]);
const FIRST_SPECIES = 8;
const MORE_ROWS = 20;
const OUTAGE_S = 1800;

export function historyPage(root, view) {
  const { choices, go, pin } = view;
  const views = new Map(VIEWS.map(([name, , make]) => [name, make(view)]));

  function load() {
    if (views.has(choices.view ?? "")) return views.get(choices.view ?? "").load();
    throw Object.assign(new Error("History has no such view."), { status: BAD_REQUEST });
  }

  function draw(data) {
    const name = choices.view ?? "";
    if (name === "sites") pin({});
    fill(root,
      heading("History", "What was heard, and when the station was listening.",
        h(".controls", segments("View", VIEWS, name, (value) => go({ view: value, track: "" })))),
      views.get(name).draw(data));
  }

  return view.show({ load, draw });
}

function timeView(view) {
  const { choices, remember, refresh } = view;
  const go = (changes) => view.go({ rows: "", skip: "", ...changes });
  const controls = periodControls({ ...view, go });
  const [listCard, list, rowsOf] = [h("section.card"), h("ol.detections"), reusing(detectionRow)];

  async function load() {
    const { undated, from_hour, to_hour, min_score, show, order, skip, rows, source } = choices;
    const query = { ...periodQuery(view), undated, from_hour, to_hour, min_score, zone: format.zoneOf(source).zone };
    const { at } = readAddress();
    const summary = await get("history", query);
    const days = summary.calendar && { days: summary.calendar.days.length, until: summary.calendar.days.at(-1) };
    return { ...summary, listed: await get("detections", { ...query, ...days, show, order, skip, rows, at }) };
  }

  /** A second press on an hour gives back the whole day. */
  function chooseHour(until, hour) {
    const isChosen = choices.days === "1" && choices.from_hour === String(hour) && choices.to_hour === String(hour + 1);
    return go({ days: 1, until, from_hour: isChosen ? "" : hour, to_hour: isChosen ? "" : hour + 1 });
  }

  function draw(summary) {
    const { calendar, species, title, sources, listed } = summary;
    const { source, label, min_score: minScore } = choices;
    if (!calendar && !summary.has_undated && !source && !choices.undated) {
      return empty("Nothing has been heard yet", "Detections appear here as the station makes them.");
    }
    const named = [...species].sort((a, b) => a.title.localeCompare(b.title)).map((each) => [each.label, each.title]);
    if (label && !species.some((each) => each.label === label)) named.push([label, title]);
    const [fromHour, toHour] = [Number(choices.from_hour ?? 0), Number(choices.to_hour ?? 24)];
    const subject = [
      source ?? (sources.length > 1 ? `All ${sources.length} sites` : sources[0]),
      calendar ? format.period(calendar.days) : "undated",
      calendar?.chosen_hours.includes(false) && `${format.hour(fromHour)} to ${format.hour(toHour)}`,
      calendar && format.zoneOf(source).zone,
      minScore && `scores of ${minScore} or more`,
    ].filter(Boolean).join(" · ");
    return [
      controls(summary, {},
        calendar && select("From", HOURS.slice(0, -1), fromHour, (hour) => go({ from_hour: hour })),
        calendar && select("To", HOURS.slice(1), toHour, (hour) => go({ to_hour: hour })),
        (sources.length > 1 || source) && select("Site", [["", "All"], ...sources.map((each) => [each, each])], source, (value) => go({ source: value })),
        select("Species", [["", "All"], ...named], label, (value) => go({ label: value })),
        select("Score", SCORES, minScore, (value) => go({ min_score: value }))),
      calendar && h("section.card", h("h2", `${title ?? "All species"} by ${calendar.days.length > 1 ? "day and " : ""}hour`), h("p.muted", subject),
        outageNote(calendar, source, () => go({ until: calendar.last_day })), heatMap(calendar, chooseHour)),
      species.length > 0 && speciesCard(species, calendar, subject),
      fill(listCard,
        h("header.heading", h("div", h("h2", title ? `Detections of ${title}` : "Detections"), h("p", subject)),
          h(".controls",
            title && h("a.button", { href: checkAddress(label) }, "Check this species"),
            select("Show", SHOWN, choices.show, (value) => go({ show: value })),
            calendar && select("Order", ORDERS, choices.order, (value) => go({ order: value })))),
        listed.detections.length ? fill(list, rowsOf(listed.detections)) : h("p.muted", "None match."),
        listEnd(listed)),
    ];
  }

  function speciesCard(species, calendar, subject) {
    const toggle = () => (remember({ species: choices.species ? "" : "all" }), refresh());
    const shown = species.filter((each, index) => choices.species || index < FIRST_SPECIES || each.label === choices.label);
    return h("section.card", h("h2", "Species heard"), h("p.muted", subject),
      speciesTable(shown, calendar, choices.label, (label) => go({ label })),
      species.length > FIRST_SPECIES &&
        h("button.more", { "data-key": "species", onclick: toggle }, choices.species ? "Show fewer" : `Show all ${species.length}`));
  }

  /** A list grows up to `max_rows`, and then goes on in parts. */
  function listEnd({ detections: { length }, more, max_rows: maxRows }) {
    const skip = Number(choices.skip ?? 0);
    const grow = () => (remember({ rows: Math.min(maxRows, length + MORE_ROWS) }), refresh());
    const turn = (text, to, rows) => h("button.more", { onclick: () => go({ skip: to || "", rows }).then(() => listCard.scrollIntoView()) }, text);
    return h(".controls",
      skip > 0 && turn(`The ${format.number(Math.min(skip, maxRows))} before`, Math.max(0, skip - maxRows), Math.min(skip, maxRows)),
      more && (length < maxRows ? h("button.more", { "data-key": "more", onclick: grow }, "Show more") : turn("The next ones", skip + length, "")));
  }

  return { load, draw };
}

function outageNote({ listened_until: time, last_day: lastDay, is_current: isCurrent, days, hours }, site, showLast) {
  if (days.at(-1) < lastDay || !(isCurrent ? Date.now() / 1000 - time > OUTAGE_S : !hours.some(Boolean))) return null;
  return h("p.problem", `Nothing has been listened to since about ${format.moment(time, site)}. `,
    days[0] > lastDay && h("button.link", { onclick: showLast }, "Go to that day"));
}

function speciesTable(species, calendar, chosen, choose) {
  const byDay = calendar?.days.length > 1;
  const head = h("tr", h("th", "Species"), h("th.figure", "Detections"),
    byDay && h("th.chart.by-day", calendar.days_per_column > 1 ? "By week" : "By day", axis(format.day(calendar.days[0]), format.day(calendar.days.at(-1)))),
    calendar && h("th.chart.by-hour", "By hour", axis("0", "12", "24")));
  const rows = species.map((each) => h("tr",
    h("th", { scope: "row" },
      h("button.link", { "aria-pressed": each.label === chosen, "data-key": `row ${each.label}`, onclick: () => choose(each.label === chosen ? "" : each.label) }, each.title),
      h("small.latin", each.scientific_name)),
    h("td.figure", format.number(each.total)),
    byDay && h("td.chart.by-day", rateBars(each.by_day, calendar.hours_by_day, `${each.title} by day`)),
    calendar && h("td.chart.by-hour", rateBars(each.by_hour, calendar.hours_by_hour, `${each.title} by hour`))));
  return [
    h("table", h("thead", head), h("tbody", rows)),
    h("p.footnote", "Counts follow your reviews and thresholds.",
      calendar && " Bars are detections for each hour listened: thin where there was little listening, and without a baseline where there was none.",
      calendar?.chosen_hours.includes(false) && " By hour covers the whole day."),
  ];
}
