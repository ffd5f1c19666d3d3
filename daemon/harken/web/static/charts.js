// Small charts. They take their colours from the style sheet, so they follow the theme.

import { h, percent } from "./dom.js";

/** How far up a picture a frequency lies, from 0 to 1, given the frequencies at even steps. */
export function heightOf(hz, bandsHz) {
  const above = bandsHz.findIndex((each) => each >= hz);
  if (above <= 0) return above ? 1 : 0;
  const [low, high] = [bandsHz[above - 1], bandsHz[above]];
  return (above - 1 + (hz - low) / (high - low)) / (bandsHz.length - 1);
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

/** Counts for each hour listened, as bars. Where nobody listened there is no baseline either. */
export function rateBars(counts, hours, label) {
  const rates = counts.map((each, index) => (hours[index] ? each / hours[index] : 0));
  const top = Math.max(...rates) || 1;
  const bar = (index, height) => `M${index + 0.08} 20h.84v${-height}h-.84z`;
  const bars = rates.map((rate, index) => (rate ? bar(index, 1.5 + (18.5 * rate) / top) : ""));
  const baseline = hours.map((each, index) => (each ? bar(index, 0.8) : ""));
  const frame = { viewBox: `0 0 ${counts.length} 20`, preserveAspectRatio: "none" };
  return h("svg.bars", { ...frame, role: "img", "aria-label": label },
    h("path.baseline", { d: baseline.join("") }), h("path", { d: bars.join("") }));
}

export const meter = (share) => h(".meter", h("span", { style: { width: percent(share) } }));

export const axis = (...labels) => h(".axis", labels.map((each) => h("span", each)));
