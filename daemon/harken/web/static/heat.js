// Detections by day and hour. Shape, not colour alone, says how much the station listened.

import { labelsAcross, quantile } from "./charts.js";
import { h, percent } from "./dom.js";
import * as format from "./format.js";

const SHADES = 6;
const MAX_DAYS_WITH_COUNTS = 7;

/** `choose(day, hour)` is called for a cell that is pressed. */
export function heatMap(calendar, choose) {
  const { days, detections, hours, chosen_hours: isChosen, hardly_minutes: hardlyMinutes } = calendar;
  const rates = detections.map((each, cell) => (hours[cell] ? each / Math.max(hours[cell], hardlyMinutes / 60) : 0));
  const top = quantile(rates, 0.97);
  const lengths = new Map(calendar.odd_cells);
  const cells = hours.map((listened, cell) => {
    const isToCome = cell >= calendar.n_cells_begun || lengths.get(cell) === 0;
    const kind = 60 * listened >= hardlyMinutes ? "listened" : listened ? "hardly" : isToCome ? "to-come" : "unheard";
    const shade = Math.min(SHADES - 1, Math.ceil(((SHADES - 1) * rates[cell]) / (top || 1)));
    // A thin bar needs a strong shade to be seen at all.
    return { kind, shade: kind === "hardly" && shade ? Math.max(3, shade) : shade, day: days[Math.floor(cell / 24)], hour: cell % 24, count: detections[cell], listened, isChosen: isChosen[cell % 24] };
  });
  const sum = (name) => cells.reduce((total, each) => total + (each.isChosen ? each[name] : 0), 0);
  const summary = sum("listened")
    ? `${format.count(sum("count"), "detection")} in ${format.duration(3600 * sum("listened"))} of listening`
    : "Nobody was listening then";
  const hasCounts = days.length <= MAX_DAYS_WITH_COUNTS;
  const swatch = (kind, text) => h("span", h(`i.cell.${kind}.shade0`, kind === "listened" && (hasCounts ? "0" : "")), text);
  return [
    h("p", h("strong", summary)),
    days.length === 1 ? oneDay(cells, choose) : manyDays(cells, days, { hasCounts, summary, choose }),
    h(".legend",
      swatch("unheard", "Not listening"),
      swatch("hardly", `Hardly listened (under ${hardlyMinutes} min)`),
      swatch("listened", "Nothing heard"),
      top > 0 && h("span", [1, 2, 3, 4, 5].map((shade) => h(`i.cell.listened.shade${shade}`)), `Few to ${format.number(Math.ceil(top))}+ an hour`)),
    [...lengths].map(([cell, length]) => h("p.footnote",
      `The clocks change on ${format.day(cells[cell].day)}, so its cell for ${format.hour(cell % 24)} ${length ? `holds ${format.duration(3600 * length)}` : "is empty"}.`)),
  ];
}

const classesOf = ({ kind, shade, isChosen }) => `cell.${kind}.shade${shade}${isChosen ? "" : ".left-out"}`;

function description({ kind, day, hour, count, listened }) {
  const heard = listened ? `${format.count(count, "detection")} in ${format.duration(3600 * listened)}` : kind === "unheard" ? "not listening" : "no time yet";
  return `${format.day(day)} ${format.hour(hour)}: ${heard}`;
}

function oneDay(cells, choose) {
  const isNarrowed = cells.some((each) => !each.isChosen);
  return h(".day-hours", cells.map((each) =>
    h("button", {
      "aria-pressed": isNarrowed && each.isChosen, "data-key": `hour ${each.hour}`, disabled: each.kind === "to-come",
      title: description(each), onclick: () => choose(each.day, each.hour),
    },
    h("small", format.hour(each.hour)),
    h(`span.${classesOf({ ...each, isChosen: true })}`, each.listened > 0 && h("b", format.number(each.count))),
    h("small", each.listened ? format.duration(3600 * each.listened) : each.kind === "unheard" ? "off" : "–"))));
}

/** Days run across and hours down. */
function manyDays(cells, days, { hasCounts, summary, choose }) {
  const cellAt = ({ clientX, clientY, currentTarget }) => {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const index = (share, n) => Math.max(0, Math.min(n - 1, Math.floor(share * n)));
    return cells[24 * index((clientX - left) / width, days.length) + index((clientY - top) / height, 24)];
  };
  const every = Math.ceil(days.length / labelsAcross(hasCounts ? 3.2 : 4));
  return h(hasCounts ? ".heat.with-counts" : ".heat",
    h(".hours", { "aria-hidden": true }, [0, 3, 6, 9, 12, 15, 18, 21].map((hour) => h("span", format.hour(hour)))),
    h(".cells", {
      role: "img", "aria-label": summary, "data-presses": true,
      onclick: (event) => choose(cellAt(event).day, cellAt(event).hour),
      onpointermove: (event) => (event.currentTarget.title = description(cellAt(event))),
    }, hasCounts ? cells.map((each) => h(`.${classesOf(each)}`, each.listened > 0 && h("b", format.number(each.count)))) : picture(cells, days.length)),
    h(".across", { "aria-hidden": true }, days.map((day, index) => index % every === 0 &&
      h("span", { style: { left: percent((index + 0.5) / days.length) } }, format.day(day)))));
}

/** One path for each look, since a year has 8,760 cells. They lie on a hatched ground. */
function picture(cells, nDays) {
  const paths = new Map();
  cells.forEach((each, cell) => {
    if (each.kind === "unheard") return;
    const [x, [y, height]] = [Math.floor(cell / 24), each.kind === "hardly" ? [each.hour + 0.6, 0.4] : [each.hour, 1]];
    const classes = `${each.kind}.shade${each.shade}`;
    paths.set(classes, `${paths.get(classes) ?? ""}M${x} ${y}h1v${height}h-1z`);
  });
  const leftOut = cells.slice(0, 24).map((each) => (each.isChosen ? "" : `M0 ${each.hour}h${nDays}v1H0z`));
  return h(nDays > 92 ? "svg.unheard" : "svg.unheard.ruled", { viewBox: `0 0 ${nDays} 24`, preserveAspectRatio: "none" },
    [...paths].map(([classes, d]) => h(`path.${classes}`, { d })), h("path.veil", { d: leftOut.join("") }));
}
