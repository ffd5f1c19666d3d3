// The frame round the pages: which one shows, the station's health, the theme and signing in.

import { readAddress } from "./address.js";
import { get, NEEDS_TOKEN, post } from "./api.js";
import { checkPage } from "./check.js";
import { stopPlaying } from "./clip.js";
import { clustersPage } from "./clusters.js";
import { fill, h, heading, toast } from "./dom.js";
import { clock } from "./format.js";
import { historyPage } from "./history.js";
import { livePage } from "./live.js";
import { reviewPage } from "./review.js";
import { searchPage } from "./search.js";
import { View } from "./view.js";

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
  archive: ["neutral", "Archive"],
};
const POLL_MS = 2000;
const OUT_OF_REACH_MS = 5000;

const main = document.querySelector("main");
const station = Object.assign(new EventTarget(), { state: "unreachable", recent: [], notices: [] });
let leaving = new AbortController();

async function readStation() {
  try {
    Object.assign(station, await get("station", {}, OUT_OF_REACH_MS));
    Object.assign(clock, { zone: station.zone, offsetS: station.fixed_offset_s, sites: station.site_zones });
    sayZone();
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

function sayZone() {
  const hasOthers = Object.values(clock.sites).some(({ zone }) => zone !== clock.zone);
  const text = `Times are in ${clock.zone}${hasOthers ? ", or in the zone of their site" : ""}.`;
  const footer = document.getElementById("zone");
  if (footer.textContent !== text) footer.textContent = text;
}

function showPage() {
  leaving.abort();
  leaving = new AbortController();
  stopPlaying();
  for (const box of document.querySelectorAll("dialog")) box.close();
  const { name: wanted, choices } = readAddress();
  const name = wanted || (station.state === "archive" ? "history" : "live");
  document.title = "harken";
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === `#${name}` ? "page" : "false");
    if (link.hash === `#${name}`) document.title = `${link.textContent} · harken`;
  }
  const root = h(PAGES.has(name) ? `.${name}` : "div");
  fill(main, root);
  const { signal } = leaving;
  const view = new View(root, { name, choices, station, signal, restart: showPage });
  return view.open(PAGES.get(name) ?? unknownPage);
}

const unknownPage = (root) =>
  fill(root, heading("No such page", "The dashboard has no page at this address. Choose one from the menu."));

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

/** A browser that blocks storage forgets the theme on reloading. */
function withStorage(use) {
  try {
    use(localStorage);
  } catch (error) {
    console.warn(error);
  }
}

function setUpTheme() {
  const { dataset } = document.documentElement;
  withStorage(({ theme }) => theme && (dataset.theme = theme));
  document.getElementById("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
    withStorage((storage) => (storage.theme = dataset.theme === system ? "" : dataset.theme));
  });
}

async function poll() {
  const wasKnown = "zone" in station;
  if (!document.hidden) await readStation().catch(() => location.reload());
  if (!wasKnown && "zone" in station) showPage(); // it was drawn without the station's time zone
  setTimeout(poll, POLL_MS);
}

// Whatever a press fails to do is said, never swallowed.
addEventListener("unhandledrejection", (event) => {
  if (event.reason.status !== undefined) event.preventDefault();
  toast(event.reason.message, { problem: true });
});
// The second click of a double click would land on whatever the first one brought up.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button, a, label, [data-presses]") || event.target.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });
// So would a held Enter, which presses a button or sends a form over and over.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), { capture: true });
setUpTheme();
readStation().then(() => {
  addEventListener("popstate", () => (showPage(), main.focus({ preventScroll: true })));
  showPage();
  setTimeout(poll, POLL_MS);
}, askForToken);
