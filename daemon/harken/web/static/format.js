// Numbers and times as people read them. Times are shown in the station's zone.

export const clock = { zone: Intl.DateTimeFormat().resolvedOptions().timeZone, offsetS: null };

const DAY = { day: "numeric", month: "short" };
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

function local(unixTime, options) {
  const timeZone = clock.offsetS === null ? clock.zone : "UTC";
  return new Date(1000 * (unixTime + clock.offsetS)).toLocaleString([], { ...options, timeZone });
}

export const unixTime = (text) => Date.parse(text) / 1000;
export const timeOfDay = (time) => local(time, { ...MINUTE, second: "2-digit" });
export const dayAndMinute = (time) => local(time, { ...DAY, ...MINUTE });
export const moment = (time) => local(time, { ...DAY, year: "numeric", ...MINUTE });

/** Of a date like 2027-05-01, which has no zone. */
export const day = (date, options = {}) =>
  new Date(date).toLocaleDateString([], { ...DAY, ...options, timeZone: "UTC" });

export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * 86_400_000).toISOString().slice(0, 10);

export const number = (value) => value.toLocaleString([], { maximumFractionDigits: 0 });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const score = (value) => value.toFixed(2);
export const hour = (index) => `${String(index).padStart(2, "0")}:00`;

export function duration(seconds) {
  if (seconds < 1) return seconds ? `${number(1000 * seconds)} ms` : "0 s";
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

export const frequency = (hz) => (hz < 1000 ? `${number(hz)} Hz` : `${Number((hz / 1000).toFixed(1))} kHz`);

export const band = (lowHz, highHz) =>
  highHz < 1000
    ? `${number(lowHz)}–${frequency(highHz)}`
    : `${(lowHz / 1000).toFixed(1)}–${(highHz / 1000).toFixed(1)} kHz`;

/** "Great Tit (song)" for Parmaj_song, by the rule of labels.py. */
export function title({ label, common_name: name }) {
  const kind = label.split("_").at(-1);
  const isLower = kind === kind.toLowerCase() && kind !== kind.toUpperCase();
  if (!name) return label;
  return kind !== label && isLower && !name.toLowerCase().includes(kind) ? `${name} (${kind})` : name;
}

/** When and where a detection was heard. */
export function place({ time, source, file, channel, start_s: startS }) {
  const where = time === null
    ? `${(file ?? source).split("/").at(-1)} at ${duration(startS)}`
    : `${moment(time)} · ${source}`;
  return channel > 1 ? `${where}, channel ${channel}` : where;
}
