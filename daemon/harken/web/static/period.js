// Choosing the days that a view of History shows.

import { fill, h, segments } from "./dom.js";
import * as format from "./format.js";

export const MAX_DAYS = 366;
const PERIODS = [[1, "Day"], [7, "Week"], [30, "Month"], [90, "Season"], [365, "Year"]];
const TYPING_PAUSE_MS = 900;

export function periodQuery({ choices: { days, until, source, label }, station }) {
  return { days, until, source, label, running: station.state !== "stopped" && Boolean(station.status) };
}

/**
 * Gives a function that redraws the controls for a calendar, followed by `others`. It also pins the
 * days and `pinned` in the address, so that a bookmark does not move on with the station.
 */
export function periodControls({ choices, go, pin, signal }) {
  let first, last, length;
  const choose = (from, until) => go({ until, days: format.daysBetween(from, until) + 1 });
  const isPossible = (from, until) => from <= until && format.daysBetween(from, until) < MAX_DAYS;
  // A day that cannot be one end of the period moves the whole of it.
  const firstBox = dateBox("First day", signal, (day) => choose(day, isPossible(day, last) ? last : format.addDays(day, length - 1)));
  const lastBox = dateBox("Last day", signal, (day) =>
    choose(length > 1 && isPossible(first, day) ? first : format.addDays(day, 1 - length), day));
  const step = (text, label, sign) => h("button", {
    "aria-label": label, "data-repeats": true,
    onclick: () => go({ days: length, until: format.addDays(choices.until ?? last, sign * length) }),
  }, text);
  const [earlier, later] = [step("‹", "Earlier", -1), step("›", "Later", 1)];
  const [controls, stepper] = [h(".controls"), h(".stepper")];

  return ({ calendar, has_undated: hasUndated }, pinned, ...others) => {
    pin({ ...pinned, days: calendar?.days.length, until: calendar?.days.at(-1) });
    if (!calendar && !choices.undated) return fill(controls, hasUndated && h("p.muted", "These recordings do not say when they were made."), others);
    const periods = segments("Period", [...PERIODS, ...(hasUndated || !calendar ? [["undated", "Undated"]] : [])], calendar?.days.length ?? "undated",
      (value) => go(value === "undated" ? { undated: true } : { undated: "", days: value }));
    if (!calendar) return fill(controls, periods, others);
    [first, last, length] = [calendar.days[0], calendar.days.at(-1), calendar.days.length];
    firstBox.show(first);
    lastBox.show(last);
    [earlier.disabled, later.disabled] = [first <= calendar.first_day, last >= calendar.latest_day];
    const hasFirst = length > 1 || document.activeElement === firstBox.input;
    return fill(controls, periods, fill(stepper, earlier, hasFirst && firstBox.input, lastBox.input, later), others);
  };
}

/** Half a typed date is a date too, so typing counts only at a pause, on Enter or on leaving the box. */
function dateBox(label, signal, choose) {
  const input = h("input", { type: "date", required: true, min: "1970-01-01", max: "2999-12-31", "aria-label": label });
  let isTyping = false;
  let asked, timer;

  function commit() {
    clearTimeout(timer);
    if (signal.aborted || !input.validity.valid || input.value === asked) return;
    choose((asked = input.value));
  }

  input.addEventListener("keydown", ({ key }) => (key === "Enter" ? commit() : (isTyping = true)));
  input.addEventListener("pointerdown", () => (isTyping = false));
  input.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(commit, isTyping ? TYPING_PAUSE_MS : 0))));
  input.addEventListener("blur", () => {
    isTyping = false;
    if (input.validity.valid) commit();
    else input.value = asked;
  });
  const show = (day) => {
    if (isTyping && input.value !== day) return;
    if (input.value !== day) input.value = day;
    input.defaultValue = asked = day;
  };
  return { input, show };
}
