// Numbers and times as people read them. Times are shown in their site's zone, or else the station's.

export const clock = { zone: "UTC", offsetS: null, sites: {} };

const DAY = { day: "numeric", month: "short" };
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

/** The name of a zone and, if it has no summer time, its offset. */
export function zoneOf(site) {
  const own = Object.hasOwn(clock.sites, site) && clock.sites[site];
  return own ? { zone: own.zone, offsetS: own.fixed_offset_s } : clock;
}

const formatters = new Map(); // making one costs a hundred times as much as using it

function formatted(unixTime, options) {
  const key = JSON.stringify(options);
  if (!formatters.has(key)) formatters.set(key, new Intl.DateTimeFormat(options.locale, options));
  return formatters.get(key).format(1000 * unixTime);
}

function local(unixTime, options, site) {
  const { zone, offsetS } = zoneOf(site);
  const { timeZoneName, ...rest } = options;
  if (offsetS === null) return formatted(unixTime, { ...options, timeZone: zone });
  const text = formatted(unixTime + offsetS, { ...rest, timeZone: "UTC" });
  return timeZoneName ? `${text} ${zone}` : text;
}

export const unixTime = (text) => Date.parse(text) / 1000;

// For axes, whose chart names the zone.
export const timeOfDay = (time, site) => local(time, { ...MINUTE, second: "2-digit" }, site);
export const minute = (time, site) => local(time, MINUTE, site);
export const dayAndMinute = (time, site) => local(time, { ...DAY, ...MINUTE }, site);
export const date = (time, site) => local(time, { ...DAY, year: "numeric" }, site);

/** As 2027-05-01, which is how Swedes write it. */
export const isoDate = (time, site) => local(time, { locale: "sv", dateStyle: "short" }, site);

/** The zone's short name tells apart the two hours that share a number in autumn. */
export const moment = (time, site, more = {}) =>
  local(time, { ...DAY, year: "numeric", ...MINUTE, timeZoneName: "short", ...more }, site);

/** Of a date like 2027-05-01, which has no zone. */
export const day = (date, options = {}) => formatted(unixTime(date), { ...DAY, ...options, timeZone: "UTC" });

export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * 86_400_000).toISOString().slice(0, 10);

export const daysBetween = (first, last) => Math.round((Date.parse(last) - Date.parse(first)) / 86_400_000);

/** A run of dates, with its year. */
export const period = (days) =>
  [...new Set([days[0], days.at(-1)])].map((each) => day(each, { year: "numeric" })).join(" to ");

export const number = (value) => value.toLocaleString([], { maximumFractionDigits: 0 });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const score = (value) => value.toFixed(2);
export const hour = (index) => `${String(index).padStart(2, "0")}:00`;

export function duration(seconds) {
  if (seconds < 1) return seconds ? `${number(1000 * seconds)} ms` : "0 s";
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${Number((seconds / 3600).toFixed(seconds < 36_000 ? 1 : 0)).toLocaleString()} h`;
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

/** A position in a recording, as a player shows it: 1:02:05.0 or 2:05.3. */
export function position(seconds) {
  const tenths = Math.floor(10 * seconds);
  const [hours, minutes] = [Math.floor(tenths / 36_000), Math.floor(tenths / 600) % 60];
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const where = (site, channel) => (channel ? `${site}, channel ${channel}` : site);

/** What `place` needs, from one of the daemon's messages. */
export const heard = (message) => ({ ...message, site: message.site || message.source, time: message.time && unixTime(message.time) });

/** When and where a sound was heard. Every page states it through this. */
export function place({ time, site, file, channel, start_s: startS }) {
  const when = time == null
    ? [file ?? "Undated", startS != null && `at ${position(startS)}`].filter(Boolean).join(" ")
    : moment(time, site, { second: "2-digit" });
  return `${when} · ${where(site, channel)}`;
}
