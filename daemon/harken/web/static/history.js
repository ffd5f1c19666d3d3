// History: when each species was heard, against when the station listened, and every detection.

import { get, latest } from "./api.js";
import { axis, rateBars } from "./charts.js";
import { checkAddress } from "./check.js";
import { clipButton, downloadLink, findLink } from "./clip.js";
import { empty, fill, h, heading, percent, segments, select } from "./dom.js";
import * as format from "./format.js";
import { levelsView } from "./levels.js";
import { sitesView } from "./sites.js";

const PERIODS = [[1, "Day"], [7, "Week"], [30, "Month"], [90, "Season"], [365, "Year"]];
const SHOWN = [
  ["all", "All"], ["audio", "With a clip"], ["unreviewed", "Not yet reviewed"],
  ["confirmed", "Confirmed"], ["rejected", "Rejected"],
];
const SCORES = [["", "Any"], ...[0.5, 0.7, 0.8, 0.9, 0.95].map((each) => [each, `${each} or more`])];
const FIRST_SPECIES = 8;
const SHADES = 6;

export async function historyPage(root, { station, choices, remember, soon }) {
  const [getSummary, getDetections] = [latest("history"), latest("detections")];
  const list = h("div");
  let allSpecies = false;
  const change = (changes) => (remember(changes), show());

  async function show() {
    const { days, until, source, label, undated, view } = choices;
    const views = segments("View", [["", "By time"], ["sites", "By site"], ["levels", "Sound levels"]], view ?? "", (value) => change({ view: value }));
    const title = heading("History", "What was heard, and when the station was listening.", h(".controls", views));
    if (view === "sites") return sitesView(root, title);
    if (view === "levels") return levelsView(root, title, { choices, change, periodControls, palette: station.palette });
    const { zone } = format.zoneOf(source);
    const summary = await getSummary({ days: days ?? 7, until, source, label, undated, zone });
    const { calendar, species } = summary;
    if (!calendar && !species.length && !source) {
      soon(show);
      return fill(root, title, empty("Nothing has been heard yet", "Detections appear here as the station makes them."));
    }
    const chosen = label && (species.find((each) => each.label === label)?.title ?? label);
    const named = [...species].sort((a, b) => a.title.localeCompare(b.title)).map((each) => [each.label, each.title]);
    if (label && !species.some((each) => each.label === label)) named.push([label, label]);
    fill(root, title,
      h(".controls",
        periodControls(summary, choices, change),
        summary.sources.length > 1 &&
          select("Site", [["", "All"], ...summary.sources.map((each) => [each, each])], source, (value) => change({ source: value })),
        select("Species", [["", "All"], ...named], label, (value) => change({ label: value }))),
      calendar && h("section.card", h("h2", `${chosen || "All species"} by day and hour, in ${zone}`),
        heatMap(calendar, (day) => change({ days: 1, until: day }))),
      species.length > 0 && h("section.card",
        speciesTable(allSpecies ? species : species.slice(0, FIRST_SPECIES), calendar, label, (value) => change({ label: value })),
        species.length > FIRST_SPECIES &&
          h("button.more", { "data-key": "species", onclick: () => ((allSpecies = !allSpecies), show()) },
            allSpecies ? "Show fewer" : `Show all ${species.length}`)),
      h("section.card",
        h("header.heading", h("h2", chosen ? `Detections of ${chosen}` : "Detections"),
          h(".controls",
            chosen && h("a.button", { href: checkAddress(label) }, "Check this species"),
            select("Show", SHOWN, choices.show, (value) => change({ show: value })),
            select("Score", SCORES, choices.min_score, (value) => change({ min_score: value })))),
        list));
    const span = calendar && { start: calendar.midnights[0], end: calendar.midnights.at(-1) };
    await showDetections({ ...span, source, label, show: choices.show, min_score: choices.min_score });
  }

  async function showDetections(query) {
    const [rows, seen] = [h("ol.detections"), new Set()];
    let skip = 0;
    const add = ({ detections, more }) => {
      // New detections push the others down, so a page can repeat the end of the one before.
      rows.append(...detections.filter(({ event }) => !seen.has(event) && seen.add(event)).map(detectionRow));
      skip += detections.length;
      button.hidden = !more;
    };
    const button = h("button.more", { onclick: async () => add(await get("detections", { ...query, skip })) }, "Show more");
    add(await getDetections(query));
    fill(list, seen.size ? rows : h("p.muted", "None match."), button);
  }

  await show();
}

function periodControls({ calendar, has_undated: hasUndated }, choices, change) {
  if (!calendar && !choices.undated) return h("p.muted", "These recordings do not say when they were made.");
  const days = calendar?.days.length;
  const periods = segments("Period", [...PERIODS, ...(hasUndated ? [["undated", "Undated"]] : [])], days ?? "undated",
    (value) => change(value === "undated" ? { undated: "true" } : { undated: "", days: value }));
  if (!calendar) return periods;
  const [first, last] = [calendar.days[0], calendar.days.at(-1)];
  const step = (text, label, by, disabled) => h("button", {
    "aria-label": label, "data-key": label, disabled, onclick: () => change({ until: format.addDays(last, by) }),
  }, text);
  const onchange = ({ target }) => target.validity.valid && change({ until: target.value });
  return [periods, h(".stepper",
    step("‹", "Earlier", -days, first <= calendar.first_day),
    h("input", { type: "date", value: last, min: "1970-01-01", max: "2999-01-01", "aria-label": "Last day", "data-key": "until", onchange }),
    step("›", "Later", days, last >= calendar.last_day))];
}

/** Days run across and hours down; a single day lies on its side. */
function heatMap({ days, detections, hours }, openDay) {
  const rates = detections.map((each, cell) => (hours[cell] ? each / hours[cell] : 0));
  // An hour with a few seconds of listening has a wild rate, which must not set the scale.
  const sorted = rates.filter(Boolean).sort((a, b) => a - b);
  const top = sorted[Math.floor(0.97 * sorted.length)] ?? 0;
  const isOneDay = days.length === 1;
  const gap = days.length > 92 ? 0 : 1;
  const cells = hours.map((listened, cell) => {
    if (!listened) return null;
    const [day, hour] = [Math.floor(cell / 24), cell % 24];
    const shade = Math.min(SHADES - 1, Math.ceil(((SHADES - 1) * rates[cell]) / (top || 1)));
    const text = `${format.day(days[day])} ${format.hour(hour)}: ${format.count(detections[cell], "detection")} in ${format.duration(3600 * listened)}`;
    const [x, y] = isOneDay ? [hour, 0] : [day, hour];
    return h(`rect.shade${shade}`, { x, y, width: 1, height: 1, "stroke-width": gap, "data-day": days[day] }, h("title", text));
  });
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const summary = `${format.count(sum(detections), "detection")} in ${format.duration(3600 * sum(hours))} of listening`;
  const every = Math.ceil(days.length / (innerWidth < 700 ? 4 : 8));
  const across = isOneDay
    ? [0, 6, 12, 18].map((hour) => [format.hour(hour), (hour + 0.5) / 24])
    : days.map((day, index) => [format.day(day), (index + 0.5) / days.length]).filter((_, index) => index % every === 0);
  return [
    h("p.muted", summary),
    h(isOneDay ? ".heat.one-day" : ".heat",
      !isOneDay && h(".hours", [0, 6, 12, 18].map((hour) => h("span", format.hour(hour)))),
      h("svg.unheard", {
        viewBox: isOneDay ? "0 0 24 1" : `0 0 ${days.length} 24`, preserveAspectRatio: "none", role: "img", "aria-label": summary,
        onclick: ({ target }) => target.dataset.day && openDay(target.dataset.day),
      }, cells),
      h(".across", across.map(([text, at]) => h("span", { style: { left: percent(at) } }, text)))),
    h(".legend",
      h("span", h("i.unheard"), "Not listening"),
      h("span", h("i.shade0"), "Nothing heard"),
      top > 0 && h("span", [1, 2, 3, 4, 5].map((shade) => h(`i.shade${shade}`)), `Few to ${format.number(Math.ceil(top))}+ an hour`)),
  ];
}

function speciesTable(species, calendar, chosen, choose) {
  const byDay = calendar?.days.length > 1;
  const head = h("tr", h("th", "Species"), h("th.figure", "Detections"),
    byDay && h("th.chart.by-day", calendar.days_per_column > 1 ? "By week" : "By day", axis(format.day(calendar.days[0]), format.day(calendar.days.at(-1)))),
    calendar && h("th.chart", "By hour", axis("0", "12", "24")));
  const rows = species.map((each) => h("tr",
    h("th", { scope: "row" },
      h("button.link", { "aria-pressed": each.label === chosen, "data-key": `row ${each.label}`, onclick: () => choose(each.label === chosen ? "" : each.label) }, each.title),
      h("small.latin", each.scientific_name)),
    h("td.figure", format.number(each.total)),
    byDay && h("td.chart.by-day", rateBars(each.by_day, calendar.hours_by_day, `${each.title} by day`)),
    calendar && h("td.chart", rateBars(each.by_hour, calendar.hours_by_hour, `${each.title} by hour`))));
  return [
    h("table", h("thead", head), h("tbody", rows)),
    h("p.footnote", calendar && "Bars are detections for each hour listened. ", "Counts follow your reviews and thresholds."),
  ];
}

function detectionRow(each) {
  const verdict = {
    confirmed: ["good", "Confirmed"], rejected: ["bad", "Rejected"], relabelled: ["warning", `Really ${each.new_title}`],
  }[each.verdict];
  return h("li",
    each.clip ? clipButton(each.clip, each.title) : h(".clip.gone", each.missing),
    h(".about",
      h("strong", each.title), " ", verdict && h(`span.pill.${verdict[0]}`, verdict[1]),
      h("small", format.place(each)),
      h("small", `Score ${format.score(each.score)} · ${format.duration(each.end_s - each.start_s)}`)),
    each.clip && h(".actions",
      h("a.button.quiet", { href: `#review?event=${each.event}` }, "Review"), findLink(each.clip), downloadLink(each.clip)));
}
