// History's sound levels: a long-term spectrogram with detections on it, and percentile spectra.

import { bytesOf, get } from "./api.js";
import { labelsAcross, labelShare } from "./charts.js";
import { empty, h, percent, select } from "./dom.js";
import * as format from "./format.js";
import { periodControls, periodQuery } from "./period.js";

const DAY_S = 86_400;
const MAX_COLUMNS = 1440;
const MARGINS_PX = 130; // of the page, the card and the frequency axis
const TICK_STEPS_S = [60, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200];

export function levelsView(view) {
  const { choices, go, station } = view;
  const controls = periodControls(view);

  function load() {
    const widthPx = document.querySelector("main").clientWidth - MARGINS_PX;
    const columns = Math.max(100, Math.min(MAX_COLUMNS, Math.floor(widthPx * devicePixelRatio)));
    return get("levels", { ...periodQuery(view), columns, track: choices.track, zone: format.clock.zone });
  }

  function draw(page) {
    if (!page.tracks.length) {
      return empty("No sound levels have been measured",
        "Add ", h("code", "--levels"), " to ", h("code", "harken listen"), " or ", h("code", "harken analyze"), ".");
    }
    const { levels, calendar, unit, site } = page;
    const species = [["", "The commonest"], ...(levels?.species ?? [])];
    if (page.title && !species.some(([each]) => each === choices.label)) species.push([choices.label, page.title]);
    const subject = [format.where(site, page.channel), calendar ? `${format.period(calendar.days)}, in ${format.zoneOf(site).zone}` : "undated"].join(" · ");
    const palette = bytesOf(station.palette);
    return [
      controls({ calendar }, { track: page.track },
        page.tracks.length > 1 &&
          select("Site", page.tracks.map((each) => [each, each]), page.track, (track) => go({ track, source: "", days: "", until: "" })),
        species.length > 1 && select("Species", species, choices.label, (label) => go({ label }))),
      levels ? [
        h("section.card", h("h2", `Long-term spectrogram of ${page.track}`), h("p.muted", subject),
          spectrogram(page, palette, (until) => go({ days: 1, until }))),
        h("section.card", h("h2", "Percentile spectra"), h("p.muted", subject), spectra(levels, unit)),
      ] : empty("No levels in this period", `${subject}. Nothing was measured then, or it was digital silence.`),
    ];
  }

  return { load, draw };
}

/** The bands that are a power of ten, each with its place from 0 to 1. */
const decades = (bandsHz) =>
  bandsHz.map((hz, index) => [format.frequency(hz), (index + 0.5) / bandsHz.length]).filter((_, index) => index % 10 === 0);

/** Each label slides along its mark, so that those at the ends stay inside. */
function across(ticks, widthRem) {
  const every = ticks.length > 1 ? Math.ceil(labelShare(widthRem) / (ticks[1][1] - ticks[0][1])) : 1;
  const shown = ticks.filter((_, index) => index % every === 0);
  return h(".across", shown.map(([text, at]) =>
    h("span", { style: { left: percent(at) } }, h("b", { style: { translate: percent(-at) } }, text))));
}

const upward = (ticks) => h(".upward", ticks.map(([text, at]) => h("span", { style: { bottom: percent(at) } }, text)));

/** `shadeAt` gives 0 for a clear pixel. */
function picture(width, height, palette, shadeAt) {
  const [canvas, image] = [h("canvas", { width, height }), new ImageData(width, height)];
  for (let pixel = 0; pixel < width * height; pixel++) {
    const shade = shadeAt(pixel % width, height - 1 - Math.floor(pixel / width));
    if (shade) image.data.set([...palette.subarray(3 * shade, 3 * shade + 3), 255], 4 * pixel);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function spectrogram({ levels, calendar, site, unit }, palette, openDay) {
  const { start, end, bands_hz: bandsHz, scale_db: [lowDb, highDb], marks } = levels;
  const shades = bytesOf(levels.shades);
  const nColumns = shades.length / bandsHz.length;
  const canvas = picture(nColumns, bandsHz.length, palette, (column, band) => shades[column * bandsHz.length + band]);
  const summary = `${format.duration(levels.measured_s)} measured. Each column is the mean square of ${format.duration(levels.column_s)}`
    + (calendar ? `, from ${format.moment(start, site)} to ${format.moment(end, site)}.` : ", with the recordings laid end to end.");
  const onclick = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    const time = start + ((clientX - left) / width) * (end - start);
    openDay(calendar.days[Math.max(0, calendar.midnights.slice(0, -1).findLastIndex((each) => each <= time))]);
  };
  const zooms = calendar?.days.length > 1;
  return [
    h("p.muted", summary),
    h(".level-chart", upward(decades(bandsHz)),
      h(zooms ? ".picture.zooms" : ".picture", { role: "img", "aria-label": summary, "data-presses": true, onclick: zooms ? onclick : () => {} }, h(".unheard", canvas)),
      marks.map((each) => h(".marks", detectionMarks(each.counts),
        h("span", `${each.title}: ${format.count(each.counts.reduce((a, b) => a + b), "detection")}`))),
      across(timeTicks(start, end, calendar, site), 4)),
    h(".legend",
      h("span", h("i.unheard"), "Not measured"),
      h("span.scale", lowDb, picture(255, 1, palette, (column) => column + 1), `${highDb} ${unit} in each band`),
      zooms && h("span", "Press the picture to see one day.")),
  ];
}

/** Round times, each with its place from 0 to 1. Without a calendar they count from the start. */
function timeTicks(start, end, calendar, site) {
  const leastS = (end - start) / labelsAcross(5);
  const stepS = TICK_STEPS_S.find((each) => each >= leastS);
  const from = (first, length, step) => Array.from({ length: Math.ceil(length / step) }, (_, index) => first + index * step);
  let ticks;
  if (!calendar) ticks = from(0, end, stepS ?? DAY_S * Math.ceil(leastS / DAY_S)).map((time) => [format.duration(time), time]);
  else {
    const days = calendar.days.map((day, index) => [format.day(day), calendar.midnights[index]]);
    ticks = stepS
      ? days.flatMap(([day, midnight]) => from(midnight, DAY_S, stepS).map((time) => [time === midnight ? day : format.minute(time, site), time]))
      : days.filter(([, midnight]) => midnight >= start).filter((_, index) => index % Math.ceil(leastS / DAY_S) === 0);
  }
  return ticks.filter(([, time]) => time >= start && time < end).map(([text, time]) => [text, (time - start) / (end - start)]);
}

function detectionMarks(counts) {
  const top = Math.max(...counts);
  const bars = counts.map((count, index) => count ? `M${index} 1v${-0.3 - (0.7 * count) / top}h1V1z` : "");
  return h("svg", { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none", "aria-hidden": true }, h("path", { d: bars.join("") }));
}

function spectra(levels, unit) {
  const { bands_hz: bandsHz, percentiles_db: curves, mean_db: meanDb, percents } = levels;
  const all = [...curves.flat(), ...meanDb].filter((each) => each !== null);
  const stepDb = Math.max(...all) - Math.min(...all) > 80 ? 20 : 10;
  const [lowDb, highDb] = [stepDb * Math.floor(Math.min(...all) / stepDb), stepDb * (Math.floor(Math.max(...all) / stepDb) + 1)];
  const points = (curve) => curve.flatMap((db, band) => (db === null ? [] : `${band + 0.5} ${highDb - db}`));
  const line = (kind, curve) => h(`path.${kind}`, { d: `M${points(curve).join("L")}` });
  const between = (low, high) => h("path.spread", { d: `M${[...points(low), ...points(high).reverse()].join("L")}z` });
  const gridDb = Array.from({ length: (highDb - lowDb) / stepDb + 1 }, (_, index) => lowDb + stepDb * index);
  const grid = [...gridDb.map((db) => `M0 ${highDb - db}H${bandsHz.length}`),
    ...decades(bandsHz).map(([, at]) => `M${at * bandsHz.length} 0V${highDb - lowDb}`)];
  const [p5, , median, , p95] = levels.broadband_percentiles_db;
  const summary = `In ${unit}. The broadband level has a mean square of ${levels.broadband_mean_db} and a median of ${median}, and lies from ${p5} to ${p95} for 90% of the time.`;
  return [
    h("p.muted", summary),
    h(".level-chart", upward(gridDb.map((db) => [`${db} dB`, (db - lowDb) / (highDb - lowDb)])),
      h("svg.picture", { viewBox: `0 0 ${bandsHz.length} ${highDb - lowDb}`, preserveAspectRatio: "none", role: "img", "aria-label": summary },
        h("path.grid", { d: grid.join("") }), between(curves[0], curves[4]), between(curves[1], curves[3]),
        line("median", curves[2]), line("mean", meanDb)),
      across(decades(bandsHz), 3)),
    h(".legend.of-spectra",
      h("span", h("i.median"), "Median"), h("span", h("i.mean"), "Mean square"),
      h("span", h("i.inner"), `${percents[1]}th to ${percents[3]}th percentile`), h("span", h("i.outer"), `${percents[0]}th to ${percents[4]}th`)),
  ];
}
