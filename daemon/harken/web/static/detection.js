// A detection as a row of a list.

import { clipButton, downloadLink, findLink } from "./clip.js";
import { h } from "./dom.js";
import * as format from "./format.js";

const FIRSTS = { ever: ["first", "★ First ever"], year: ["good", "First of the year"], day: ["neutral", "First of the day"] };

export const firstPill = (first) => first && h(`span.pill.${FIRSTS[first][0]}`, FIRSTS[first][1]);

export function detectionRow(each) {
  const verdict = {
    confirmed: ["good", "Confirmed"], rejected: ["bad", "Rejected"], relabelled: ["warning", `The model said ${each.title}`],
  }[each.verdict];
  const title = each.new_title ?? each.title;
  return h("li", { "data-place": each.event },
    each.clip ? clipButton(each.clip, title) : h(".clip.gone", each.missing),
    h(".about",
      h("strong", title), " ", firstPill(each.first), " ", verdict && h(`span.pill.${verdict[0]}`, verdict[1]),
      h("small", format.place(each)),
      h("small", `Score ${format.score(each.score)} · ${format.duration(each.end_s - each.start_s)}`)),
    each.clip && h(".actions",
      h("a.button.quiet", { href: `#review?event=${each.event}` }, "Review"), findLink(each.clip), downloadLink(each.clip)));
}
