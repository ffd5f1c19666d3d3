// History by site: what each site listened to and heard, and whether its recorder worked.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { empty, h } from "./dom.js";
import * as format from "./format.js";
import { MAX_DAYS } from "./period.js";

const MAX_SPECIES = 60;

export const sitesView = () => ({ load: () => get("sites"), draw: sitesAndSpecies });

function sitesAndSpecies({ sites, species }) {
  if (!sites.length) return empty("Nothing has been heard yet", "Sites appear here once they have listened.");
  const shown = species.slice(0, MAX_SPECIES);
  const table = (label, head, rows) => h(".scroll", { tabindex: 0, role: "region", "aria-label": label, "data-key": label }, h("table", h("thead", h("tr", head)), h("tbody", rows)));
  return [
    h("section.card", h("h2", "Listening"),
      table("Listening by site", [h("th", "Site"), h("th", "Days"), h("th.figure", "Listened"), h("th.figure", "Species"), h("th", "Recorder")], sites.map(listeningRow))),
    shown.length > 0 && h("section.card", h("h2", "Detections by site"),
      table("Detections by site", [h("th", "Site"), shown.map((each) => h("th.figure.species", each.title))],
        sites.map(({ site, listening, detections }) => h("tr", h("th", { scope: "row" }, site.name),
          shown.map(({ label }) => h("td.figure", detections[label]
            ? h("a", { href: historyAddress(site, listening, label) }, format.number(detections[label]))
            : h("span.muted", listening.heard_s ? "0" : "–")))))),
      h("p.footnote", "These cover all that is stored, and follow your reviews and thresholds. A dash means that the site did not listen.",
        species.length > shown.length && ` The survey export has the other ${species.length - shown.length} species.`))];
}

/** The site's own days, or the last year of them. */
function historyAddress(site, { first_time: first, last_time: last }, label) {
  const [from, until] = first === null ? [] : [first, Math.max(first, last - 0.001)].map((each) => format.isoDate(each, site.name));
  const days = until && Math.min(MAX_DAYS, format.daysBetween(from, until) + 1);
  return addressOf("history", { source: site.name, label, days, until });
}

function listeningRow({ site, listening, detections, concerns }) {
  const { first_time: first, last_time: last } = listening;
  const position = site.latitude !== null && `${site.latitude}, ${site.longitude}`;
  return h("tr",
    h("th", { scope: "row" }, h("a", { href: historyAddress(site, listening) }, site.name), h("small", [position, format.zoneOf(site.name).zone].filter(Boolean).join(" · "))),
    h("td.dates", first === null ? (listening.heard_s ? "Undated" : "–") : `${format.date(first, site.name)} to ${format.date(last, site.name)}`),
    h("td.figure", format.duration(listening.heard_s)),
    h("td.figure", Object.keys(detections).length),
    h("td", site.recorder && h("small", site.recorder), concerns.length ? concerns.map((each) => h("p.problem", each)) : h("span.muted", "No fault found")));
}
