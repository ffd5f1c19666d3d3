// What every page is built on: its address, the loading of its data, and the guard on its actions.

import { BAD_REQUEST, NOTHING_STORED, UNREACHABLE } from "./api.js";
import { isPlaying } from "./clip.js";
import { empty, fill, h, keepingFocus } from "./dom.js";
import * as format from "./format.js";
import { goToPlace, holdingPlace, savePlace, writeAddress } from "./address.js";

// A page looks again this often, or more rarely if that would take over a twentieth of the time.
const KEEP_UP_MS = 3000;
const KEEP_UP_FACTOR = 20;
// Nobody has looked at what an action brought up in less time than this.
const DOUBLE_PRESS_MS = 300;
const MENU_OPEN_MS = 30_000;

/**
 * One visit to a page. A link, Back, Forward and reload each start a new one from the address.
 *
 * `choices` holds the address's values as text, and `signal` is aborted when the visit ends.
 */
export class View {
  #root; #name; #restart; #page;
  #pinned = {};
  #nLoads = 0;
  #isLoading = false;
  #isActing = false;
  #hasFailed = false;
  #shown = { json: null, time: 0 };
  #dueMs = 0;
  #menuOpenedMs = -Infinity;
  #isPointerDown = false;

  constructor(root, { name, choices, station, signal, restart }) {
    [this.#root, this.#name, this.#restart] = [root, name, restart];
    Object.assign(this, { choices, station, signal });
    const follow = (type, listener) => addEventListener(type, listener, { signal, capture: true });
    const noteMenu = ({ target }) => (this.#menuOpenedMs = target.matches?.("select") ? performance.now() : -Infinity);
    follow("pointerdown", (event) => {
      // A menu swallows the release of the press that opens it.
      this.#isPointerDown = event.button === 0 && !event.target.matches("select");
      noteMenu(event);
    });
    follow("keydown", noteMenu);
    for (const type of ["pointerup", "pointercancel", "contextmenu"]) follow(type, () => (this.#isPointerDown = false));
    for (const type of ["change", "focusout"]) follow(type, () => (this.#menuOpenedMs = -Infinity));
    station.addEventListener("change", () => this.#keepUp(), { signal });
    sayStale();
  }

  /**
   * Show `draw(await load())`, now and after each `go` and `refresh`. Only the newest load is drawn,
   * so `load` must change nothing. While `keepsUp()` holds, it is also repeated every few seconds.
   */
  show = ({ load, draw, keepsUp = () => true }) => {
    this.#page = { load, draw, keepsUp };
    return this.refresh();
  };

  /** A person's choice, which Back takes back. An empty value removes its key. */
  go = (changes) => {
    if (this.signal.aborted) return;
    savePlace();
    this.#pinned = {};
    this.#choose(changes, { push: true });
    if (!this.#page) return this.#restart();
    this.#root.classList.add("outdated");
    return this.refresh();
  };

  /** Change the address without loading anything, and without a step for Back. */
  remember = (changes) => this.#choose(changes);

  /** Write what a default came to in the address, for a bookmark. The open page keeps the default. */
  pin = (values) => {
    this.#pinned = values;
    this.#choose({});
  };

  /** Load and draw again, as after an edit. A failure takes the page's place. */
  refresh = () => this.#load({ isQuiet: false });

  /** Draw what was last loaded again, without asking the station. */
  redraw = () => {
    if (this.#shown.time && !this.signal.aborted) this.#draw(JSON.parse(this.#shown.json));
  };

  /** Wrap an action, so that it is ignored while another runs, just after one, or on an outdated page. */
  guarded = (action) => async (...values) => {
    if (this.#isActing || this.signal.aborted || this.#root.classList.contains("outdated")) return;
    this.#setActing(true);
    try {
      return await action(...values);
    } finally {
      setTimeout(() => this.#setActing(false), DOUBLE_PRESS_MS);
    }
  };

  /** Run `page(root, view)`, and then scroll to where the address was left. */
  async open(page) {
    try {
      await page(this.#root, this);
    } catch (error) {
      this.#fail(error);
    }
    if (!this.signal.aborted) goToPlace();
  }

  #choose(changes, options) {
    for (const [key, value] of Object.entries(changes)) {
      if (value == null || value === "") delete this.choices[key];
      else this.choices[key] = String(value);
    }
    if (!this.signal.aborted) writeAddress(this.#name, { ...this.#pinned, ...this.choices }, options);
  }

  #draw(data) {
    holdingPlace(() => keepingFocus(() => this.#page.draw(data)));
  }

  #setActing(isActing) {
    this.#isActing = isActing;
    this.#root.setAttribute("aria-busy", isActing);
  }

  async #load({ isQuiet }) {
    const [number, startMs] = [++this.#nLoads, performance.now()];
    const isWanted = () => number === this.#nLoads && !this.signal.aborted;
    let factor = KEEP_UP_FACTOR;
    this.#isLoading = true;
    try {
      const data = await this.#page.load();
      if (!isWanted() || (isQuiet && !this.#mayRedraw())) return;
      const json = JSON.stringify(data);
      if (!isQuiet || json !== this.#shown.json) this.#draw(data);
      [this.#shown, this.#hasFailed] = [{ json, time: Date.now() / 1000 }, false];
      this.#root.classList.remove("outdated");
      sayStale();
    } catch (error) {
      if (!isWanted()) return;
      if (error.status === UNREACHABLE) factor = 1; // the time may have gone on a dead connection
      if (isQuiet && !this.#hasFailed) sayStale(this.#shown.time, error.message);
      else this.#fail(error);
    } finally {
      if (isWanted()) {
        this.#isLoading = false;
        this.#dueMs = performance.now() + Math.max(KEEP_UP_MS, factor * (performance.now() - startMs));
      }
    }
  }

  #keepUp() {
    if (this.station.state === "unreachable") {
      if (this.#shown.time && !this.#hasFailed) sayStale(this.#shown.time, "The station is out of reach.");
      this.#dueMs = 0;
    } else if (!this.#page) {
      if (this.#hasFailed && this.#dueMs < performance.now()) this.#restart();
    } else if (!this.#hasFailed && !this.#page.keepsUp()) {
      sayStale();
    } else if (!this.#isLoading && this.#dueMs < performance.now() && this.#mayRedraw()) {
      this.#load({ isQuiet: true });
    }
  }

  /** Nothing is redrawn unasked under a person who is listening, typing, choosing or selecting. */
  #mayRedraw() {
    const focused = document.activeElement;
    const isTyping = focused?.matches("input") && (focused.value !== focused.defaultValue || focused.validity.badInput);
    const isChoosing = performance.now() - this.#menuOpenedMs < MENU_OPEN_MS;
    const isBusy = this.#isActing || this.#isPointerDown || isTyping || isChoosing || isPlaying();
    const isSelecting = getSelection().type === "Range" && !focused?.matches("input");
    return this.#hasFailed || (this.#page.keepsUp() && !isBusy && !isSelecting && !document.querySelector("dialog"));
  }

  #fail(error) {
    if (this.signal.aborted) return;
    const isFault = !("status" in error); // of this script, as when the address holds nonsense
    const isAddress = isFault || error.status === BAD_REQUEST;
    const json = `failed: ${error.message}`;
    if (isFault) console.warn(error);
    this.#dueMs = isAddress ? Infinity : 0;
    this.#root.classList.remove("outdated");
    sayStale();
    if (json === this.#shown.json) return;
    [this.#shown, this.#hasFailed] = [{ json, time: 0 }, true];
    const afresh = Object.keys(this.choices).length > 0 && h("a.button", { href: `#${this.#name}` }, "Open the page afresh");
    const again = h("button", { onclick: () => (this.#page ? this.refresh() : this.#restart()) }, "Try again");
    fill(this.#root, h("h1.unseen", document.title), error.status === NOTHING_STORED
      ? nothingStored(this.station)
      : h(".failure", { role: "alert" },
        empty(isAddress && afresh ? "This address cannot be shown" : "This page cannot be shown",
          isFault ? "Something in it could not be understood." : error.message, h("span.controls", again, afresh))));
  }
}

/** Show the banner that says how old the page is and why. With no arguments, hide it. */
function sayStale(time, reason) {
  const [banner, text] = [document.getElementById("stale"), time ? `This is how things stood at ${format.moment(time)}. ${reason}` : ""];
  if (banner.textContent !== text) banner.textContent = text;
}

const nothingStored = (station) =>
  station.has_state
    ? empty("Nothing has been stored yet", "This page fills up once the station has started listening.")
    : empty("Only the live view is available",
      "To keep detections, clips and clusters, give the same folder to ",
      h("code", "harken listen --state"), " and ", h("code", "harken web --state"), ".");
