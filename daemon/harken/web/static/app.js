// The frame round the pages: which one shows, the station's health, the theme and signing in.

import { get, NEEDS_TOKEN, NOTHING_STORED, post } from "./api.js";
import { checkPage } from "./check.js";
import { stopPlaying } from "./clip.js";
import { clustersPage } from "./clusters.js";
import { empty, fill, h, toast } from "./dom.js";
import { clock } from "./format.js";
import { historyPage } from "./history.js";
import { livePage } from "./live.js";
import { reviewPage } from "./review.js";
import { searchPage } from "./search.js";

const PAGES = new Map([
  ["live", livePage], ["history", historyPage], ["clusters", clustersPage], ["review", reviewPage], ["search", searchPage],
  ["check", checkPage],
]);
const HEALTH = {
  ok: ["good", "Listening"],
  degraded: ["warning", "Needs attention"],
  stopped: ["bad", "Stopped"],
  silent: ["bad", "Not listening"],
  unreachable: ["bad", "Out of reach"],
};
const POLL_MS = 2000;
const OUT_OF_REACH_MS = 5000;

const main = document.querySelector("main");
const station = Object.assign(new EventTarget(), { state: "unreachable", recent: [], notices: [] });
let leaving = new AbortController();

async function readStation() {
  try {
    Object.assign(station, await get("station", { zone: clock.zone }, OUT_OF_REACH_MS));
    Object.assign(clock, { zone: station.zone, offsetS: station.fixed_offset_s, sites: station.site_zones });
  } catch (error) {
    if (error.status === NEEDS_TOKEN) throw error;
    station.state = "unreachable";
  }
  const pill = document.getElementById("health");
  const isIdle = station.state === "ok" && !station.status.sources.some((s) => s.state === "listening");
  const [kind, text] = isIdle ? ["good", "Waiting"] : HEALTH[station.state];
  if (pill.textContent !== text) Object.assign(pill, { className: `pill ${kind}`, textContent: text, hidden: false });
  station.dispatchEvent(new Event("change"));
}

/** A page's choices live in the address, so that a view can be bookmarked. */
async function showPage() {
  leaving.abort();
  leaving = new AbortController();
  stopPlaying();
  document.querySelector("dialog")?.close();
  const [wanted, query] = location.hash.slice(1).split("?");
  const name = PAGES.has(wanted) ? wanted : "live";
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === `#${name}` ? "page" : "false");
    if (link.hash === `#${name}`) document.title = `${link.textContent} · harken`;
  }
  const { signal } = leaving;
  const choices = Object.fromEntries(new URLSearchParams(query));
  const remember = (changes) => {
    const given = Object.entries(Object.assign(choices, changes)).filter(([, value]) => value);
    if (!signal.aborted) history.replaceState(null, "", `#${name}?${new URLSearchParams(given)}`);
  };
  // A page with nothing to show yet looks again whenever the station has been asked.
  const soon = (look) => station.addEventListener("change", () => station.state === "unreachable" ? soon(look) : look(), { once: true, signal });
  const root = h(`.${name}`);
  fill(main, root);
  try {
    await PAGES.get(name)(root, { station, choices, remember, signal, soon });
  } catch (error) {
    if (error.status === NOTHING_STORED && station.has_state) soon(showPage);
    fill(root, error.status === NOTHING_STORED ? nothingStored() : empty("This page cannot be shown", error.message));
  }
}

const nothingStored = () =>
  station.has_state
    ? empty("Nothing has been stored yet", "This page fills up once the station has started listening.")
    : empty("Only the live view is available",
      "To keep detections, clips and clusters, give the same folder to ",
      h("code", "harken listen --state"), " and ", h("code", "harken web --state"), ".");

function askForToken() {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const signIn = async (event) => {
    event.preventDefault();
    await post("session", { token: input.value });
    location.reload();
  };
  fill(main, h("form.card.sign-in", { onsubmit: signIn },
    h("h1", "This station is private"),
    h("p.muted", "Whoever set it up has its access token. This browser will remember it."),
    h("label.field", h("span", "Access token"), input),
    h("button.primary", "Open the dashboard")));
  input.focus();
}

function setUpTheme() {
  const { dataset } = document.documentElement;
  if (localStorage.theme) dataset.theme = localStorage.theme;
  document.getElementById("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
    localStorage.theme = dataset.theme === system ? "" : dataset.theme;
  });
}

async function poll() {
  if (!document.hidden) await readStation().catch(() => location.reload());
  setTimeout(poll, POLL_MS);
}

// Whatever a press fails to do is said, never swallowed.
addEventListener("unhandledrejection", (event) => {
  if (event.reason.status) event.preventDefault();
  toast(event.reason.message, { problem: true });
});
setUpTheme();
readStation().then(() => {
  addEventListener("hashchange", () => (showPage(), main.focus({ preventScroll: true }), scrollTo(0, 0)));
  showPage();
  setTimeout(poll, POLL_MS);
}, askForToken);
