// The opening page's news: the species that a site heard for the first time ever, this year or today.

import { get, NOTHING_STORED } from "./api.js";
import { detectionRow } from "./detection.js";
import { fill, h, reusing } from "./dom.js";
import * as format from "./format.js";

const [FEW, MANY] = [6, 200];
const NAMED_IN_HEADLINE = 3;
const TIMEOUT_MS = 10_000;

/** Its `load` never fails, since the live picture needs no store. */
export function firstsPanel({ choices, remember, refresh, station }) {
  const [headline, card] = [h("p.headline", { hidden: true }), h("section.card.firsts", { hidden: true })];
  const [ofDay, earlier] = [rowList(), rowList()];

  const load = async () => station.has_state && station.state !== "unreachable"
    ? get("firsts", { zone: format.clock.zone, limit: choices.firsts ? MANY : FEW }, TIMEOUT_MS)
      .catch((error) => (error.status === NOTHING_STORED ? {} : { problem: error.message }))
    : {};

  function draw(page) {
    const isToday = [null, ...Object.keys(format.clock.sites)].some((site) => page.day === format.isoDate(Date.now() / 1000, site));
    const rare = page.of_day?.filter((each) => each.first !== "day") ?? [];
    const when = page.day && (isToday ? "today" : `on ${format.period([page.day])}`);
    [card.hidden, headline.hidden] = [!page.day && !page.problem, !rare.length];
    const named = Map.groupBy(rare.slice(0, NAMED_IN_HEADLINE), ({ first, site }) => `first ${first === "ever" ? "ever" : "of the year"} at ${site}`);
    fill(headline, h("strong", `New ${when}, `),
      [...named].map(([kind, rows]) => `${kind}: ${rows.map((each) => each.new_title ?? each.title).join(", ")}`).join("; "),
      rare.length > NAMED_IN_HEADLINE ? " and more. " : ". ",
      h("button.link", { "data-key": "to firsts", onclick: () => card.scrollIntoView() }, "Listen"));
    if (!page.day) return fill(card, h("h2", "Firsts"), h("p.problem", page.problem));
    const [nAll, nShown] = [page.n_of_day + page.n_earlier, page.of_day.length + page.earlier.length];
    const toggle = () => (remember({ firsts: choices.firsts ? "" : "all" }), refresh());
    return fill(card,
      h("h2", `Firsts ${when}`),
      h("p.muted", page.n_of_day ? "The first detection of each species at each site, the rarest kind first. Listen before you trust one." : `Nothing ${isToday ? "has been detected yet" : "was detected on that day"}.`),
      page.n_of_day > 0 && ofDay(page.of_day),
      page.n_earlier > 0 && [h("h3", "New earlier in the year"), earlier(page.earlier)],
      choices.firsts && nShown < nAll && h("p.footnote", `These are ${nShown} of ${format.number(nAll)}.`),
      (choices.firsts || nShown < nAll) && h("button.more", { "data-key": "firsts", onclick: toggle }, choices.firsts ? "Show fewer" : `Show more (${format.number(nAll)} in all)`));
  }

  return { headline, card, load, draw };
}

function rowList() {
  const [list, rowsOf] = [h("ol.detections"), reusing(detectionRow)];
  return (rows) => fill(list, rowsOf(rows));
}
