// Small charts. They take their colours from the style sheet, so they follow the theme.

import { h, percent } from "./dom.js";

const MARGINS_REM = 6; // of the page, the card and the upright axis
const LITTLE_LISTENING = 0.1; // of that in a usual bar

/** How far up a picture a frequency lies, from 0 to 1, given the frequencies at even steps. */
export function heightOf(hz, bandsHz) {
  const above = bandsHz.findIndex((each) => each >= hz);
  if (above <= 0) return above ? 1 : 0;
  const [low, high] = [bandsHz[above - 1], bandsHz[above]];
  return (above - 1 + (hz - low) / (high - low)) / (bandsHz.length - 1);
}

/** The inverse of `heightOf`. */
export function frequencyAt(height, bandsHz) {
  const place = height * (bandsHz.length - 1);
  const below = Math.min(Math.floor(place), bandsHz.length - 2);
  return bandsHz[below] + (place - below) * (bandsHz[below + 1] - bandsHz[below]);
}

/** Round frequencies with their heights, far enough apart to read. */
export function frequencyTicks(bandsHz) {
  const ticks = [];
  for (let power = 1; power < 1e6; power *= 10) {
    for (const hz of [power, 2 * power, 5 * power]) {
      const height = heightOf(hz, bandsHz);
      if (height > (ticks.at(-1)?.height ?? -0.05) + 0.12 && height < 0.94) ticks.push({ hz, height });
    }
  }
  return ticks;
}

/** The value that `share` of the positive ones do not exceed. */
export function quantile(values, share) {
  const sorted = values.filter((each) => each > 0).sort((a, b) => a - b);
  return sorted[Math.floor(share * sorted.length)] ?? 0;
}

/**
 * Counts for each hour listened, as bars. Where nobody listened there is no baseline either.
 * A bar with little listening has a wild rate, so it is drawn thin and does not set the scale.
 */
export function rateBars(counts, hours, label) {
  const enoughHours = LITTLE_LISTENING * quantile(hours, 0.75);
  const rates = counts.map((each, index) => (hours[index] ? each / hours[index] : 0));
  const top = Math.max(...rates.filter((_, index) => hours[index] >= enoughHours)) || Math.max(...rates);
  const bar = (index, height) => {
    const width = hours[index] >= enoughHours ? 0.84 : 0.24;
    return `M${index + (1 - width) / 2} 20h${width}v${-height}h${-width}z`;
  };
  const bars = rates.map((rate, index) => (rate ? bar(index, 2.5 + 17.5 * Math.min(1, rate / top)) : ""));
  const baseline = hours.map((each, index) => (each ? bar(index, 1) : ""));
  const frame = { viewBox: `0 0 ${counts.length} 20`, preserveAspectRatio: "none" };
  return h("svg.bars", { ...frame, role: "img", "aria-label": label },
    h("path.baseline", { d: baseline.join("") }), h("path", { d: bars.join("") }));
}

/** Roughly the share of a chart's width that a label of `widthRem` takes. */
export function labelShare(widthRem) {
  const remPx = parseFloat(getComputedStyle(document.documentElement).fontSize);
  return widthRem / Math.max(widthRem, document.querySelector("main").clientWidth / remPx - MARGINS_REM);
}

export const labelsAcross = (widthRem) => Math.max(2, Math.min(8, Math.floor(1 / labelShare(widthRem))));

export const meter = (share) => h(".meter", h("span", { style: { width: percent(share) } }));

export const axis = (...labels) => h(".axis", labels.map((each) => h("span", each)));
